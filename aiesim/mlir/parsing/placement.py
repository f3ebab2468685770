"""Tiles, and places for the logical tiles that IRON leaves to the compiler."""

from __future__ import annotations

from collections import Counter
from statistics import fmean

from aiesim.device.model import Device, Tile
from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.parsing.stage import StageBuilder

_KINDS = {"CoreTile": "core", "MemTile": "mem", "ShimNOCTile": "shim"}  # in the order of placing
_UNPLACED = "?"


def place_tiles(ops: list[OpNode], stage: StageBuilder) -> None:
    """Gives each tile op its Tile."""
    device, columns = stage.device, stage.columns
    for op in ops:
        if op.name in ("aie.tile", "aie.logical_tile"):
            op.ignore("controller_id")
        if op.name == "aie.tile":
            op.results[0].meaning = tile = Tile(op.get("col", int), op.get("row", int))
            if not device.contains(tile) or tile.col >= columns:
                raise op.error(
                    f"is at {tile}, and the device has columns 0 to {columns - 1} and rows 0 to "
                    f"{device.rows - 1}"
                )
    logical = [op for op in ops if op.name == "aie.logical_tile"]
    placer = _Placer(device, columns, ops)
    for op in sorted(
        logical, key=lambda op: (list(_KINDS).index(op.choice("kind", _KINDS)), _is_free(op))
    ):
        op.results[0].meaning = placer.place(op)
        if _is_free(op):
            stage.note("aiesim placed the logical tiles; AMD's placer may choose other places")


def _is_free(op: OpNode) -> bool:
    return _UNPLACED in (op.fields["col"], op.fields["row"])


class _Placer:
    """Cores fill columns in order. Other tiles go near the tiles that they exchange data with."""

    def __init__(self, device: Device, columns: int, ops: list[OpNode]) -> None:
        self.device = device
        self.grid = [Tile(col, row) for col in range(columns) for row in range(device.rows)]
        self.tiles = [op.results[0] for op in ops if op.name in ("aie.tile", "aie.logical_tile")]
        self.streams = [
            [op.get("producer", SsaValue), *op.items("consumers", SsaValue)]
            if op.name == "aie.objectfifo"
            else [op.get("source", SsaValue), op.get("dest", SsaValue)]
            for op in ops
            if op.name in ("aie.objectfifo", "aie.flow")
        ]

    def place(self, op: OpNode) -> Tile:
        value, kind = op.results[0], _KINDS[op.choice("kind", _KINDS)]
        wanted = [
            None if op.get(key, object) == _UNPLACED else op.get(key, int) for key in ("col", "row")
        ]
        candidates = [
            tile
            for tile in self.grid
            if self.device.kind(tile) == kind
            and all(want in (None, have) for want, have in zip(wanted, tile, strict=True))
            and (not _is_free(op) or self._has_room(tile, value))
        ]
        if not candidates:
            raise op.error(f"finds no {kind} tile there that is free and has enough DMA channels")
        peers = [peer.meaning for stream in self.streams if value in stream for peer in stream]
        columns = [peer.col for peer in peers if isinstance(peer, Tile) and kind != "core"]
        middle = fmean(columns or [0])
        return min(candidates, key=lambda tile: abs(tile.col - middle))

    def _has_room(self, tile: Tile, value: SsaValue) -> bool:
        others = [each for each in self.tiles if each.meaning == tile]
        if self.device.kind(tile) == "core":
            return not others
        if tile.row == 0 and tile.col not in self.device.shim_dma_columns:
            return False
        here = {value, *others}
        used = Counter(
            index > 0 for stream in self.streams for index, end in enumerate(stream) if end in here
        )
        dma = self.device.spec(tile).dma
        return used[False] <= dma.mm2s_channels and used[True] <= dma.s2mm_channels
