"""Object FIFOs and their links, as the text declares them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.mlir.parsing.descriptors import read_dims, read_padding
from aiesim.mlir.parsing.nodes import Dense, OpNode
from aiesim.mlir.parsing.stage import declare, look_up
from aiesim.mlir.spelling import MemRef
from aiesim.program.fabric import Channel, Stride

FIFO_OPS = ("aie.objectfifo", "aie.objectfifo.link", "aie.objectfifo.allocate")
MAX_COUNT = 256  # of a depth or a repeat. The device's own limits are lower, and checked later.
_ANY_CHANNEL = -1


@dataclass
class ObjectFifo:
    op: OpNode
    name: str
    producer: Tile
    consumers: list[Tile]
    channels: list[Channel]  # the producer's first; a negative number means any
    depths: list[int]  # one for all, or the producer's and then each consumer's
    type: MemRef
    dtype: DType
    to_stream: tuple[Stride, ...]
    from_stream: list[tuple[Stride, ...]]
    padding: tuple[tuple[int, int], ...]
    pad_value: int
    initial: list[Dense]
    repeat: int  # how often each object is sent
    rounds: int | None  # how often a mem tile goes round its ring; None is for ever
    synchronized: bool
    needs_dma: bool
    home: Tile | None  # where shared buffers are asked to be
    is_linked: bool = False


@dataclass(frozen=True)
class FifoLink:
    op: OpNode
    ins: list[ObjectFifo]
    outs: list[ObjectFifo]
    tile: Tile
    offsets: list[int]  # where each part of a join or a split starts


def read_fifos(ops: list[OpNode]) -> tuple[list[ObjectFifo], list[FifoLink]]:
    fifos: dict[str, ObjectFifo] = {}
    for op in ops:
        if op.name == "aie.objectfifo":
            declare(op, fifos, _fifo(op))
    for op in ops:
        if op.name == "aie.objectfifo.allocate":
            look_up(op, op.get("fifo", str), fifos, "object FIFO").home = op.get("tile", Tile)
    links = [_link(op, fifos) for op in ops if op.name == "aie.objectfifo.link"]
    return list(fifos.values()), links


def _fifo(op: OpNode) -> ObjectFifo:
    producer, consumers = op.get("producer", Tile), op.items("consumers", Tile)
    if not consumers or len(set(consumers)) != len(consumers):
        raise op.error("needs at least one consumer, and each on a tile of its own")
    is_list = isinstance(op.fields["depth"], list)
    depths = op.items("depth", int) if is_list else [op.get("depth", int)]
    if len(depths) not in (1, 1 + len(consumers)):
        raise op.error("needs one depth, or one for the producer and one for each consumer")
    repeat = op.get("repeat_count", int, 1)
    if not (0 <= min(depths) <= max(depths) <= MAX_COUNT and 1 <= repeat <= MAX_COUNT):
        raise op.error(f"needs depths and a `repeat_count` of 1 to {MAX_COUNT}")
    op.require("plio", False, "the programmable logic is not modelled")

    type, dtype = op.memref(op.get("type", MemRef))
    to_stream = read_dims(op, "to_stream")
    from_stream = [_from_stream(op, dims) for dims in op.items("from_stream", list)]
    transforms = bool(to_stream or any(from_stream) or "repeat_count" in op.fields)
    shared_by = op.get("via_shared_mem", int, None)
    return ObjectFifo(
        op,
        op.get("sym_name", str),
        producer,
        consumers,
        _channels(op, producer, consumers),
        depths,
        type,
        dtype,
        to_stream,
        from_stream,
        read_padding(op, "padDimensions", to_stream),
        op.get("padValue", int, 0),
        op.items("initValues", Dense),
        repeat,
        op.get("iter_count", int, None),
        synchronized=not op.get("disable_synchronization", bool, False),
        needs_dma=op.get("via_DMA", bool, False) or transforms or len(consumers) > 1,
        home=None if shared_by is None else consumers[0] if shared_by else producer,
    )


def _from_stream(op: OpNode, dims: list[object]) -> tuple[Stride, ...]:
    records = (op.check(dim, dict, "a dimension") for dim in dims)
    return tuple(
        Stride(*op.record(each, "dimensionsFromStream", "size", "stride")) for each in records
    )


def _channels(op: OpNode, producer: Tile, consumers: list[Tile]) -> list[Channel]:
    numbers = op.items("cons_dma_channels", int) or [_ANY_CHANNEL] * len(consumers)
    if len(numbers) != len(consumers):
        raise op.error("needs one entry of `cons_dma_channels` for each consumer")
    source = Channel(producer, "MM2S", op.get("prod_dma_channel", int, _ANY_CHANNEL))
    return [source, *(Channel(tile, "S2MM", n) for tile, n in zip(consumers, numbers, strict=True))]


def _link(op: OpNode, fifos: dict[str, ObjectFifo]) -> FifoLink:
    ins, outs = (
        [look_up(op, name, fifos, "object FIFO") for name in op.items(key, str)]
        for key in ("ins", "outs")
    )
    if min(len(ins), len(outs)) != 1:
        raise op.error("needs one input or one output: it either joins or splits")
    tile = outs[0].producer
    if any(out.producer != tile for out in outs) or any(tile not in each.consumers for each in ins):
        raise op.error("needs one tile that consumes all its inputs and produces all its outputs")
    if len({out.repeat for out in outs}) > 1 or len({f.dtype.bits for f in ins + outs}) > 1:
        raise op.error(
            "needs FIFOs with elements of one width, and outputs with one `repeat_count`"
        )
    for fifo in ins + outs:
        fifo.is_linked = True

    joins = len(ins) > 1
    parts, whole = (ins, outs[0]) if joins else (outs, ins[0])
    offsets = op.items("src_offsets" if joins else "dst_offsets", int)
    if "src_offsets" not in op.fields:  # before the offsets were written, parts lay end to end
        offsets = [sum(part.type.elements for part in parts[:i]) for i in range(len(parts))]
    if op.items("dst_offsets" if joins else "src_offsets", int) not in ([], [0]):
        raise op.error("has offsets on the side that has a single FIFO")
    offsets = offsets or [0]
    bounds = [-1, *offsets, whole.type.elements]
    if len(offsets) != len(parts) or any(a >= b for a, b in pairwise(bounds)):
        raise op.error(f"needs {len(parts)} rising offsets below {whole.type.elements:,}")
    return FifoLink(op, ins, outs, tile, offsets)
