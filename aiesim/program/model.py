"""The Program: array stages and host steps over tensors in DRAM."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from aiesim.device.model import Device, Tile
from aiesim.program.code import Statement
from aiesim.program.fabric import Buffer, Channel, Flow, Lock, Task
from aiesim.program.kernels import Kernel, View
from aiesim.program.labels import StageLabels
from aiesim.program.source import Located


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
    """The host stores a run-time parameter in a buffer."""

    buffer: str
    word: int
    value: int


@dataclass(frozen=True, slots=True)
class SetLock(Located):
    lock: str
    value: int


# For a Task, the host writes its descriptors and pushes it on its channel's queue.
HostOp = Task | Await | WriteWord | SetLock


@dataclass(frozen=True, slots=True)
class Stage(Located):
    """One configuration of the array. It ends when the host has run its sequence."""

    name: str
    buffers: tuple[Buffer, ...] = ()
    locks: tuple[Lock, ...] = ()
    flows: tuple[Flow, ...] = ()
    tasks: tuple[Task, ...] = ()  # queued as the stage is loaded
    kernels: tuple[Kernel, ...] = ()
    cores: tuple[Core, ...] = ()
    sequence: tuple[HostOp, ...] = ()
    labels: StageLabels = field(default_factory=StageLabels)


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
    """

    device: Device
    tensors: tuple[DramTensor, ...]
    steps: tuple[Stage | HostCopy, ...]
    foreign: bool = False
    source: str | None = field(default=None, compare=False)  # names the text it was parsed from

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(step for step in self.steps if isinstance(step, Stage))
