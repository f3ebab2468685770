"""The shape of a device description. The numbers are in `builtin/*.yaml`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from aiesim.device.energy import EnergySpec
from aiesim.device.timing import Calibration, Timing
from aiesim.dtypes import DType

TileKind = Literal["shim", "mem", "core"]


class Tile(NamedTuple):
    """A place in the grid. Row 0 is the shim."""

    col: int
    row: int

    def __str__(self) -> str:
        return f"({self.col}, {self.row})"


@dataclass(frozen=True)
class MemorySpec:
    bytes: int
    banks: int
    alignment_bytes: int


@dataclass(frozen=True)
class DmaSpec:
    """A tile's DMA engine. Lengths, wraps and steps count 32-bit words."""

    mm2s_channels: int
    s2mm_channels: int
    descriptors: int
    dimensions: int  # 1 is linear transfers only
    wrap_bits: int  # sizes are at most 2^bits - 1, but for the outermost dimension's
    step_bits: int  # strides are 1 to 2^bits, as is the iteration's
    length_bits: int  # lengths are at most 2^bits - 1
    iterations: int  # 1 where a descriptor cannot iterate
    task_repeats: int  # 1 where a task cannot repeat
    queue_depth: int
    address_alignment_bytes: int
    descriptor_pools: int = 1  # channel c reaches only the (c mod pools)-th share of descriptors
    zero_padding: tuple[int, ...] = ()  # most zeros MM2S adds on a side, innermost dimension first
    neighbour_channels: int = 0  # how many channels also reach the tiles east and west


@dataclass(frozen=True)
class Ports:
    """Stream ports that leave a switch, by direction."""

    north: int
    south: int
    east: int
    west: int


@dataclass(frozen=True)
class TileSpec:
    dma: DmaSpec
    locks: int
    ports: Ports
    memory: MemorySpec | None = None


@dataclass(frozen=True)
class Instruction:
    """A matrix instruction: A(r, s) times B(s, t), added to an accumulator."""

    a: DType
    b: DType
    accumulator: DType
    shape: tuple[int, int, int]  # r, s, t
    issues: int = 1  # cycles of the vector unit for one r x s x t product
    unroll: tuple[int, int] = (2, 2)  # blocks of C along m and n that a kernel keeps in registers
    bfp16: bool = False  # takes bf16 through block floating point, and only on request
    b_transposed: bool = False  # reads B's block as (t, s)


@dataclass(frozen=True)
class CoreSpec:
    vector_bits: int  # of one load or store
    stack_bytes: int
    program_bytes: int
    neighbours: Literal["west", "checkerboard"]  # checkerboard: east in place of west on even rows
    instructions: tuple[Instruction, ...]
    smooth_functions: Literal["tables", "instructions"]  # how `math: fast` approximates them


@dataclass(frozen=True)
class Device:
    name: str
    description: str
    mlir_name: str  # what `aie.device` calls it
    clock_mhz: float
    columns: int
    mem_rows: int
    core_rows: int
    shim_dma_columns: tuple[int, ...]
    max_lock_value: int  # 1 means binary locks
    packet_ids: int
    packet_rules_per_port: int
    core: CoreSpec
    core_tile: TileSpec
    shim_tile: TileSpec
    timing: Timing
    mem_tile: TileSpec | None = None
    calibration: Calibration | None = None
    energy: EnergySpec | None = field(default=None, hash=False)

    @property
    def cores(self) -> int:
        return self.columns * self.core_rows

    @property
    def memory_bytes(self) -> int:
        """Gives the bytes of L1 and L2 in all tiles together."""
        memories = (self.spec(Tile(0, row)).memory for row in range(self.rows))
        return self.columns * sum(memory.bytes for memory in memories if memory)

    @property
    def first_core_row(self) -> int:
        return 1 + self.mem_rows

    @property
    def rows(self) -> int:
        return self.first_core_row + self.core_rows

    @property
    def binary_locks(self) -> bool:
        return self.max_lock_value == 1

    def contains(self, tile: Tile) -> bool:
        return 0 <= tile.col < self.columns and 0 <= tile.row < self.rows

    def kind(self, tile: Tile) -> TileKind:
        if tile.row == 0:
            return "shim"
        return "mem" if tile.row < self.first_core_row else "core"

    def spec(self, tile: Tile) -> TileSpec:
        if tile.row == 0:
            return self.shim_tile
        if tile.row < self.first_core_row and self.mem_tile is not None:
            return self.mem_tile
        return self.core_tile

    def descriptor_ids(self, tile: Tile, channel: int) -> range:
        """Gives the descriptors that a DMA channel of this number can run."""
        dma = self.spec(tile).dma
        share = dma.descriptors // dma.descriptor_pools
        first = channel % dma.descriptor_pools * share
        return range(first, first + share)

    def cascade_targets(self, core: Tile) -> tuple[Tile, ...]:
        """Gives the cores that a core's cascade can lead to: the one to the south, and to the east.

        The first generation's is fixed, and runs along each row away from the shared memory.
        """
        ahead = [Tile(core.col, core.row - 1), Tile(core.col + 1, core.row)]
        if self.core.neighbours == "checkerboard":
            ahead = [Tile(core.col + (1 if core.row % 2 else -1), core.row)]
        cores = (tile for tile in ahead if self.contains(tile) and self.kind(tile) == "core")
        return tuple(cores) if self.kind(core) == "core" else ()

    def reach(self, core: Tile) -> tuple[Tile, ...]:
        """Gives the tiles whose memory and locks a core can use, its own first."""
        east = self.core.neighbours == "checkerboard" and core.row % 2 == 0
        around = (
            core,
            Tile(core.col, core.row + 1),
            Tile(core.col, core.row - 1),
            Tile(core.col + (1 if east else -1), core.row),
        )
        return tuple(tile for tile in around if self.contains(tile) and self.kind(tile) == "core")
