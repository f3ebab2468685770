"""The Plan: one stage, as the mapping passes fill it in."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from math import lcm, prod
from typing import Literal, NamedTuple, get_args

from aiesim.device.model import Device, Tile
from aiesim.dtypes import DType
from aiesim.program.fabric import Channel
from codegen.graph.model import SIDES, Graph, Group, Operand
from codegen.mapping.choice import Choice
from codegen.mapping.indexing import Digits, Index, Layout, factor_out, only, volume
from codegen.mapping.tiling import Tiling
from codegen.mapping.windows import Addressing, Window
from codegen.workload.model import Affine, Expr

# A digit that rounds a tile up to what a DMA can move. No design can name a dim so.
FILLER = "(filler)"

# A port is one of a core's DMA channels. Each operand takes the input port of its side.
INPUT_PORTS = SIDES
OUTPUT_PORT = 2


@dataclass(frozen=True)
class Backing:
    """A whole tensor's store: in DRAM or, at `l2_address`, spread over the mem tiles."""

    name: str
    tensor: str
    layout: Layout
    form: Literal["dense", "strips", "tiles"] = "dense"  # tiles: padded, and cut for one use
    l2_address: int | None = None
    # The elements that its buffer has to spare before and after it, where edge tiles read on.
    margins: tuple[int, int] = (0, 0)


Arrival = Literal["once", "held", "step", "shared", "private"]


class Fifo(NamedTuple):
    """Tiles that travel together under one set of locks, as in an object FIFO of MLIR-AIE.

    Operands come for every `step` along K, or are `held` through a block's steps. The epilogue's
    inputs come after them: `shared` ones are the same for all the cores that share an operand,
    and `private` ones differ from core to core. What is the same in every block may come `once`.
    """

    port: int
    arrival: Arrival


OUTPUTS = Fifo(OUTPUT_PORT, "private")


class Use(NamedTuple):
    """A tensor, as read or computed for an operand or, with None, in the epilogue."""

    tensor: str
    operand: Operand | None = None


@dataclass(frozen=True)
class Local:
    """A buffer that every core has: for a tensor's tile, a prepared operand or a sum."""

    name: str
    use: Use | None
    dtype: DType
    dims: tuple[str, ...]
    layout: Layout
    shape: tuple[int, ...]
    sums: Expr | None = None  # the product, or the running reduction, that accumulates here
    depth: int = 1
    fifo: Fifo | None = None  # None if no DMA touches it
    backing: Backing | None = None
    origin: Backing | None = None  # where a host step copies `backing` from, or to
    shuffled: bool = False  # a DMA cannot deliver the layout that the core wants
    in_backing: Addressing = field(default_factory=lambda: Addressing(Layout((), ())))
    # Where a tile can pass its tensor's end. A kernel then sets what lies beyond to `fill`.
    edges: tuple[Window, ...] = ()
    fill: float = 0

    @property
    def is_on_chip(self) -> bool:
        """Tells whether the whole tensor lies in the mem tiles."""
        return self.backing is not None and self.backing.l2_address is not None

    @property
    def nbytes(self) -> int:
        return self.dtype.bytes_of(prod(self.shape))

    @property
    def tile_elements(self) -> int:
        return volume(self.layout.digits)

    @property
    def tile_bytes(self) -> int:
        return self.dtype.bytes_of(self.tile_elements)


class Part(NamedTuple):
    """The cores of a stream that get, or give, the same tile."""

    cores: tuple[Tile, ...]
    packet: int | None


@dataclass(frozen=True)
class Stream:
    """One DMA channel of a link tile, and the cores at its other end.

    A link tile is the mem tile of a column with a shim DMA, or the shim where there is none.
    """

    port: int
    channel: Channel
    parts: dict[Fifo, tuple[Part, ...]]

    @property
    def cores(self) -> tuple[Tile, ...]:
        return tuple(core for part in next(iter(self.parts.values())) for core in part.cores)


class Reuse(NamedTuple):
    """How a port's operands stay in L2: `panels` of all of K, each sent in `rounds` blocks."""

    panels: int
    rounds: int


class StepLimit(NamedTuple):
    """How many steps a block needs, where a mask hides all of K beyond some position."""

    last: Affine  # the last position that the mask lets through, by where the block starts
    positions: int  # in a run of steps, after which every ring is back at its first copy
    run: int
    steps: int  # of a block that skips none

    def steps_at(self, block: Index) -> int:
        last = self.last.constant + sum(factor * block[dim] for dim, factor in self.last.terms)
        return min(self.steps, (max(0, last) // self.positions + 1) * self.run)


@dataclass(frozen=True)
class Plan:
    graph: Graph
    group: Group
    choice: Choice
    tiling: Tiling
    locals: tuple[Local, ...] = ()
    streams: tuple[Stream, ...] = ()
    panel_depth: int = 1  # of an operand that stays in L2 one panel at a time
    limit: StepLimit | None = None

    @property
    def device(self) -> Device:
        return self.graph.device

    @cached_property
    def fifos(self) -> dict[Fifo, tuple[Local, ...]]:
        """Port by port, in the order in which they travel."""
        order = get_args(Arrival)
        found = {local.fifo for local in self.locals if local.fifo}
        ordered = sorted(found, key=lambda fifo: (fifo.port, order.index(fifo.arrival)))
        return {b: tuple(local for local in self.locals if local.fifo == b) for b in ordered}

    def local(self, use: Use) -> Local:
        return next(local for local in self.locals if local.use == use)

    def accumulator(self, sums: Expr) -> Local:
        return next(local for local in self.locals if local.sums == sums)

    def is_padded(self, local: Local) -> bool:
        return any(map(self.tiling.is_padded, local.dims))

    def dims_of(self, fifo: Fifo) -> set[str]:
        """Gives the dims along which a FIFO's tiles differ."""
        return {dim for local in self.fifos.get(fifo, ()) for dim in local.dims}

    def follows_operands(self, fifo: Fifo) -> bool:
        """Tells whether a FIFO holds epilogue inputs that share a channel with an operand."""
        is_for_epilogue = fifo.arrival in ("shared", "private")
        return is_for_epilogue and Fifo(fifo.port, "step") in self.fifos

    def is_staged(self, port: int) -> bool:
        """Tells whether a port's tiles pass through buffers in L2, and not straight through."""
        return port in self._staged_ports

    @cached_property
    def _staged_ports(self) -> set[int]:
        direct = {local.fifo.port for local in self.locals if local.fifo and local.is_on_chip}
        return {*INPUT_PORTS, OUTPUT_PORT} - direct if self.device.mem_rows else set()

    def reuse(self, port: int) -> Reuse | None:
        """Tells how a port's operands stay in L2, from the innermost loops that take them again."""
        dims = self.dims_of(Fifo(port, "step")) if port in self.choice.resident else ()
        if not dims or not self.is_staged(port):
            return None
        runs = groupby(reversed(self.tiling.block_loops), key=lambda loop: loop.dim not in dims)
        panels = 1
        for repeats, loops in runs:
            blocks = prod(len(loop.starts) for loop in loops)
            if repeats:
                return Reuse(panels, blocks)
            panels = blocks
        return None

    def fetch_steps(self, port: int) -> int:
        """Tells how many k tiles a port brings into L2 at a time."""
        if Fifo(port, "step") not in self.fifos or not self.is_staged(port):
            return 1
        return self.tiling.steps if self.reuse(port) else self.choice.l2_steps

    def fetched(self, fifo: Fifo) -> Digits:
        """Gives the k steps that L2 holds of a FIFO at a time."""
        if fifo.arrival != "step":
            return ()
        return factor_out(self.tiling.k_steps, self.fetch_steps(fifo.port))[1]

    def steps_in(self, block: int) -> int:
        """Counts the k tiles that a block takes. It skips those that a mask hides wholly."""
        return self.limit.steps_at(self.tiling.blocks[block]) if self.limit else self.tiling.steps

    @cached_property
    def total_steps(self) -> int:
        if not self.limit:
            return self.tiling.block_count * self.tiling.steps
        return sum(map(self.limit.steps_at, self.tiling.blocks))

    def l2_depth(self, fifo: Fifo) -> int:
        """Gives a FIFO's copies in L2.

        The chain of a port with a resident operand spans at most one run. If that is too short for
        all its rings to come round together, each takes a depth with which it does by itself.
        """
        depth, reuse = self._wanted_l2_depth(fifo), self.reuse(fifo.port)
        if not reuse:
            return depth
        rounds = {
            e: reuse.rounds if e.arrival == "step" else 1 for e in self.fifos if e.port == fifo.port
        }
        blocks = self.tiling.block_count
        if lcm(*(rounds[each] * self._wanted_l2_depth(each) for each in rounds)) <= blocks:
            return depth
        return max(each for each in range(1, depth + 1) if blocks // rounds[fifo] % each == 0)

    def _wanted_l2_depth(self, fifo: Fifo) -> int:
        if fifo.arrival == "once":
            return 1
        if self.follows_operands(fifo):
            return min(self.choice.l2_depth, *(local.depth for local in self.fifos[fifo]))
        reuse = self.reuse(fifo.port) if fifo.arrival == "step" else None
        if reuse is None:
            return self.choice.l2_depth
        return reuse.panels if reuse.panels > 1 else self.panel_depth

    def l2_layout(self, local: Local) -> Layout:
        """Lays a part of a tensor out in L2 in its backing store's order, for long DRAM runs."""
        assert local.fifo
        fetched = (e for e in only(self.fetched(local.fifo), local.dims) if e.size > 1)
        return local.in_backing.layout.dense_box((*fetched, *local.layout.digits))

    def l2_part_bytes(self, local: Local) -> int:
        return local.dtype.bytes_of(volume(self.l2_layout(local).digits))
