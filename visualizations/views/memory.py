"""The tiles' address maps. Tiles that are laid out alike share one."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle

from aiesim.device.model import Tile, TileKind
from aiesim.report.model import PlacedBuffer, Report
from visualizations import palette
from visualizations.text import count, percent, size, tile_set

MAX_KEY = 24


@dataclass(frozen=True, order=True)
class Block:
    address: int
    bytes: int
    name: str
    owner: str  # the tensor whose colour it takes


@dataclass(frozen=True)
class BlockRun:
    """Blocks of one name and size that lie end to end, and so share a label."""

    block: Block  # the first
    copies: int

    @property
    def bytes(self) -> int:
        return self.block.bytes * self.copies

    @property
    def caption(self) -> str:
        return f"{self.copies} x " * (self.copies > 1) + size(self.block.bytes)


@dataclass(frozen=True)
class MemoryMap:
    kind: TileKind
    tiles: list[Tile]
    capacity: int
    banks: int
    blocks: tuple[Block, ...]

    @property
    def used(self) -> int:
        return sum(block.bytes for block in self.blocks)

    @property
    def runs(self) -> list[BlockRun]:
        runs: list[BlockRun] = []
        for block in self.blocks:
            last = runs[-1] if runs else None
            if last and block == replace(last.block, address=last.block.address + last.bytes):
                runs[-1] = BlockRun(last.block, last.copies + 1)
            else:
                runs.append(BlockRun(block, 1))
        return runs

    @property
    def title(self) -> str:
        return f"{count(len(self.tiles), f'{self.kind} tile')} at {tile_set(self.tiles)}"

    @property
    def fill(self) -> str:
        share, free = percent(self.used / self.capacity), f"{self.capacity - self.used:,} B free"
        return f"{self.used:,} B of {size(self.capacity)} ({share}), {free}, in {self.banking}"

    @property
    def interleaved(self) -> bool:
        """Tells whether the banks take turns every few bytes, as a mem tile's do."""
        return self.kind == "mem"

    @property
    def banking(self) -> str:
        if self.interleaved:
            return count(self.banks, "interleaved bank")
        return f"{count(self.banks, 'bank')} of {size(self.capacity / self.banks)}"

    @property
    def sections(self) -> list[tuple[int, str]]:
        """Gives the address and the label of each bank or, where they are interleaved, quarter."""
        parts = 4 if self.interleaved else self.banks
        starts = (part * self.capacity // parts for part in range(parts))
        return [
            (start, f"{start:#x}" if self.interleaved else f"bank {bank}, {start:#x}")
            for bank, start in enumerate(starts)
        ]

    def banks_of(self, block: Block) -> range:
        if self.interleaved:
            return range(self.banks)
        first, last = block.address, block.address + max(block.bytes, 1) - 1
        return range(first * self.banks // self.capacity, last * self.banks // self.capacity + 1)


def memory_maps(report: Report, stage: int) -> list[MemoryMap]:
    """Gives the maps of one stage, cores first."""
    blocks: dict[Tile, list[Block]] = {}
    for buffer in report.buffers:
        if buffer.stage == stage:
            block = Block(buffer.address, buffer.bytes, _name(buffer), _owner(buffer))
            blocks.setdefault(buffer.tile, []).append(block)
    device = report.device
    alike: dict[tuple[TileKind, tuple[Block, ...]], list[Tile]] = {}
    for tile in sorted(blocks):
        alike.setdefault((device.row_kinds[tile.row], tuple(sorted(blocks[tile]))), []).append(tile)
    maps = [
        MemoryMap(kind, tiles, device.memory_bytes[kind], device.banks[kind], layout)
        for (kind, layout), tiles in alike.items()
    ]
    return sorted(maps, key=lambda each: each.kind != "core")


def fullest_tile(report: Report, kind: TileKind) -> int:
    """Gives the most bytes that a tile of this kind holds in any stage."""
    maps = (each for stage in range(len(report.stages)) for each in memory_maps(report, stage))
    return max((each.used for each in maps if each.kind == kind), default=0)


def owner_colours(report: Report) -> dict[str, str]:
    """Gives a colour for each tensor, the same in every level and stage."""
    owners = dict.fromkeys(map(_owner, report.buffers))
    colours = cycle(palette.TENSORS)
    return {owner: palette.STACK if owner == "stack" else next(colours) for owner in owners}


def key(maps: Iterable[MemoryMap], colours: dict[str, str]) -> dict[str, str]:
    owners = dict.fromkeys(block.owner for each in maps for block in each.blocks)
    return {owner: colours[owner] for owner in list(owners)[:MAX_KEY]}


def _name(buffer: PlacedBuffer) -> str:
    return buffer.allocation or buffer.name


def _owner(buffer: PlacedBuffer) -> str:
    return _name(buffer).removesuffix("_local").removesuffix("_shared")
