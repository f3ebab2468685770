"""The Program: array stages and host steps over tensors in DRAM."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from aiesim.device.model import Device, Tile
from aiesim.program.code import Statement
from aiesim.program.fabric import Buffer, Cascade, Channel, Flow, Lock, Task, TokenRoute
from aiesim.program.kernels import AnyKernel, View
from aiesim.program.labels import StageLabels
from aiesim.program.source import Located

# How stages are joined: in one stream of instructions, as an xclbin each, or as a context each.
Switching = Literal["fused", "xclbin", "context"]


@dataclass(frozen=True, slots=True)
class DramTensor(Located):
    """A host buffer of `elements` elements, and where a logical array of `shape` lies in it.

    The view sees the array reshaped to `extents`, which may merge adjacent dims, and its axes may
    be longer than those by padding. Inputs are zero where the array does not lie. An `inout` is
    for a foreign program that does not say which of the two it is.
    """

    name: str
    kind: Literal["input", "output", "inout", "scratch"]
    shape: tuple[int, ...]
    extents: tuple[int, ...]
    view: View
    elements: int
    offset: int = 0  # of the array's first element; tiles at its edges may read on either side

    @property
    def nbytes(self) -> int:
        return self.view.dtype.bytes_of(self.elements)


@dataclass(frozen=True, slots=True)
class Core(Located):
    """A core's program. Its stack takes the first `stack_bytes` of its tile's memory."""

    tile: Tile
    body: tuple[Statement, ...]
    stack_bytes: int


@dataclass(frozen=True, slots=True)
class Await(Located):
    """The host waits for the next completion token of a channel."""

    channel: Channel


@dataclass(frozen=True, slots=True)
class WriteWord(Located):
    """The host stores a run-time parameter in a buffer. Bits outside `mask` stay as they are."""

    buffer: str
    word: int
    value: int
    mask: int = 0xFFFFFFFF


@dataclass(frozen=True, slots=True)
class SetLock(Located):
    lock: str
    value: int


@dataclass(frozen=True, slots=True)
class ResetChannel(Located):
    """The host stops a channel, which drops its running task and those in its queue."""

    channel: Channel


@dataclass(frozen=True, slots=True)
class RestartCore(Located):
    """The host starts a core's program again. Locks and memory stay as they are."""

    tile: Tile


# For a Task, the host writes its descriptors and pushes it on its channel's queue.
HostOp = Task | Await | WriteWord | SetLock | ResetChannel | RestartCore


@dataclass(frozen=True, slots=True)
class Stage(Located):
    """One configuration of the array. It ends when the host has run its sequence.

    Loading it starts its cores, locks and channels afresh, and keeps the memories. One that
    `continues` loads nothing: it has the configuration of the stage before it, and runs its own
    sequence on the array as that stage left it.
    """

    name: str
    buffers: tuple[Buffer, ...] = ()
    locks: tuple[Lock, ...] = ()
    flows: tuple[Flow, ...] = ()
    tasks: tuple[Task, ...] = ()  # queued as the stage is loaded
    kernels: tuple[AnyKernel, ...] = ()
    cores: tuple[Core, ...] = ()
    sequence: Sequence[HostOp] = ()
    labels: StageLabels = field(default_factory=StageLabels)
    token_routes: tuple[TokenRoute, ...] = ()
    cascades: tuple[Cascade, ...] = ()
    continues: bool = False


@dataclass(frozen=True, slots=True)
class HostCopy(Located):
    """A host step: zero `target`, then copy the array of `source` into its layout."""

    what: str
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Program:
    """A `foreign` one came from another tool, and says less of what it means.

    Its flat arguments may stand for matrices, and it may not mind the order of its packets.

    A program with one configuration is loaded once, and each further run finds the array as the
    last left it, unless the program `reloads` that configuration at the start of every run.
    """

    device: Device
    tensors: tuple[DramTensor, ...]
    steps: tuple[Stage | HostCopy, ...]
    foreign: bool = False
    source: str | None = field(default=None, compare=False)  # names the text it was parsed from
    reloads: bool = False
    switch: Switching = "fused"

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(step for step in self.steps if isinstance(step, Stage))

    def with_stages(self, stages: Iterable[Stage]) -> Program:
        """Puts other stages in the places of these, between the same host steps."""
        others = iter(stages)
        steps = [next(others) if isinstance(step, Stage) else step for step in self.steps]
        return replace(self, steps=tuple(steps))
