"""Descriptors, their chains, and the DMA programs of tiles."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from aiesim.device.model import Tile
from aiesim.mlir.parsing.arguments import PackedTensor
from aiesim.mlir.parsing.nodes import OpBlock, OpNode
from aiesim.mlir.parsing.stage import (
    DECLARATIONS,
    UNASSIGNED,
    Memory,
    StageBuilder,
    read_channel,
    read_use_lock,
)
from aiesim.mlir.patterns import simplified
from aiesim.mlir.spelling import DMA_OPS
from aiesim.program.fabric import Descriptor, Stride, Task, UseLock
from aiesim.program.nibbles import in_nibbles


def read_packet(op: OpNode) -> int | None:
    packet = op.get("packet", dict, None)
    if packet is None:
        return None
    return op.record({"pkt_type": 0} | packet, "packet", "pkt_id", "pkt_type")[0]


def read_dims(op: OpNode, key: str) -> tuple[Stride, ...]:
    return tuple(Stride(*dim) for dim in op.records(key, "size", "stride"))


def read_sizes_and_strides(op: OpNode) -> tuple[Stride, ...]:
    sizes, strides = op.items("sizes", int), op.items("strides", int)
    if len(sizes) != len(strides):
        raise op.error(f"has {len(sizes)} sizes and {len(strides)} strides")
    return tuple(map(Stride, sizes, strides))


def read_padding(op: OpNode, key: str, dims: tuple[Stride, ...]) -> tuple[tuple[int, int], ...]:
    """Reads padding, which counts from the innermost dimension and may omit the outer ones."""
    pads = [(a, b) for a, b in op.records(key, "const_pad_before", "const_pad_after")]
    return (*[(0, 0)] * (len(dims) - len(pads)), *pads) if pads else ()


def padded_with(descriptor: Descriptor, word: int) -> Descriptor:
    return replace(descriptor, pad_value=word % 2**32) if descriptor.padding else descriptor


def refuse_shim_padding(op: OpNode) -> None:
    for dim in range(3):
        for side in ("before", "after"):
            op.require(f"d{dim}_zero_{side}", 0, "a shim cannot pad")


def as_compiled(stage: StageBuilder, tile: Tile, descriptor: Descriptor) -> Descriptor:
    """Gives a descriptor as the chip runs it: its last dimension ends only with the length."""
    if not stage.foreign:
        return descriptor
    dims = descriptor.dims
    if len(dims) == stage.device.spec(tile).dma.dimensions and not descriptor.padding:
        inner = prod(dim.size for dim in dims[1:])
        if inner > 0 and descriptor.length % inner == 0:
            dims = (Stride(descriptor.length // inner, dims[0].stride), *dims[1:])
    return simplified(replace(descriptor, dims=dims))


def read_static_tasks(stage: StageBuilder, ops: list[OpNode]) -> None:
    found = [entry for op in ops for entry in _tile_tasks(stage, op)]
    order = [start.get("aiesim.order", int, index) for index, (start, _) in enumerate(found)]
    stage.tasks += [found[index][1] for index in sorted(range(len(found)), key=order.__getitem__)]


def _tile_tasks(stage: StageBuilder, op: OpNode) -> list[tuple[OpNode, Task]]:
    tile = op.get("tile", Tile)
    kind = stage.device.kind(tile)
    if op.name != DMA_OPS[kind]:
        raise op.error(f"cannot program tile {tile}, which is a {kind} tile")
    tasks = []
    blocks = op.regions[0]
    seen: list[OpBlock] = []
    block = blocks[0] if blocks else None
    while block is not None:
        if block in seen:
            raise op.error("starts its channels in a circle; end the last `aie.dma_start`")
        seen.append(block)
        ops, block = block.ops, None
        for start in ops:
            if start.name == "aie.dma":
                chain = tuple(_descriptor(start, start.body(i)) for i in range(len(start.regions)))
                loop_to = 0 if start.get("loop", bool, True) else None
            elif start.name == "aie.dma_start" and start is ops[-1]:
                chain, loop_to = _read_chain(start, start.get("dest", OpBlock), seen)
                block = start.get("chain", OpBlock)
            elif start.name in DECLARATIONS or (start.name == "aie.end" and start is ops[-1]):
                continue
            else:
                raise start.unsupported("outside a descriptor's block")
            chain = tuple(as_compiled(stage, tile, descriptor) for descriptor in chain)
            tasks.append((start, _static_task(start, tile, chain, loop_to)))
    _refuse_unreached(blocks, seen)
    return tasks


def _static_task(
    op: OpNode, tile: Tile, chain: tuple[Descriptor, ...], loop_to: int | None
) -> Task:
    op.ignore("sym_name")
    if word := op.get("pad_value", int, 0):
        chain = tuple(padded_with(descriptor, word) for descriptor in chain)
    repeat, token = op.get("repeat_count", int, 0) + 1, op.get("aiesim.issue_token", bool, False)
    return Task(read_channel(op, tile), chain, repeat, loop_to, token, line=op.line)


def read_host_chain(op: OpNode) -> tuple[tuple[Descriptor, ...], int | None]:
    blocks = op.regions[0]
    if not blocks:
        raise op.error("has no descriptor")
    first, seen = blocks[0], [blocks[0]]
    if [each.name for each in first.ops] == ["aie.next_bd"]:
        first = first.ops[0].get("dest", OpBlock)
    found = _read_chain(op, first, seen)
    _refuse_unreached(blocks, seen)
    return found


def _refuse_unreached(blocks: list[OpBlock], seen: list[OpBlock]) -> None:
    reached = set(seen)
    for block in blocks:
        if block not in reached and not _is_end(block) and block.ops:
            raise block.ops[0].error("is in a block that no channel reaches; link it or remove it")


def _is_end(block: OpBlock) -> bool:
    return [op.name for op in block.ops] == ["aie.end"]


def _read_chain(
    owner: OpNode, block: OpBlock | None, seen: list[OpBlock]
) -> tuple[tuple[Descriptor, ...], int | None]:
    """Gives the descriptors from `block` on, and the one to which the last links back."""
    blocks: dict[OpBlock, int] = {}
    while block is not None and block not in blocks and not _is_end(block):
        blocks[block] = len(blocks)
        last = block.ops[-1] if block.ops else owner
        if last.name not in ("aie.next_bd", "aie.end"):
            raise last.error("needs `aie.next_bd` or `aie.end` to end the descriptor's block")
        block = last.get("dest", OpBlock) if last.name == "aie.next_bd" else None
    if not blocks:
        raise owner.error("has no descriptor")
    seen += blocks
    return tuple(_descriptor(owner, each) for each in blocks), blocks.get(block) if block else None


def _descriptor(owner: OpNode, block: OpBlock) -> Descriptor:
    transfers: list[OpNode] = []
    locks: dict[bool, UseLock] = {}  # by whether it is the release
    packet = None
    for op in block.ops:
        if op.name == "aie.dma_bd":
            transfers.append(op)
        elif op.name == "aie.use_lock":
            use = read_use_lock(op)
            if locks.setdefault(use.action == "release", use) is not use:
                raise op.error("is one too many: a descriptor has one acquire and one release")
        elif op.name == "aie.dma_bd_packet":
            op.ignore("pkt_type")
            packet = op.get("pkt_id", int)
        elif op.name != "arith.constant" and not (
            op is block.ops[-1] and op.name in ("aie.next_bd", "aie.end")
        ):
            raise op.unsupported("in a descriptor's block")
    if len(transfers) != 1:
        raise (*transfers, *block.ops, owner)[0].error("needs a block with one `aie.dma_bd`")
    descriptor = _transfer(transfers[0], locks.get(False), locks.get(True))
    return descriptor if packet is None else replace(descriptor, packet=packet)


def _transfer(op: OpNode, acquire: UseLock | None, release: UseLock | None) -> Descriptor:
    memory, id = op.get("buffer", Memory), op.get("bd_id", int, None)
    if id is not None and id < 0:
        raise op.error(f"has the id {id}; ids start at 0")
    dims = read_sizes_and_strides(op) or read_dims(op, "dimensions")
    op.ignore("next_bd_id", "burst_length")  # the blocks give the links; bursts are not modelled
    iteration = None
    if steps := op.get("iteration", dict, None):
        size, stride, current = op.record(
            {"current": 0} | steps, "iteration", "size", "stride", "current"
        )
        if current:
            raise op.error("starts its iteration part of the way through, which is not modelled")
        iteration = Stride(size, stride)
    descriptor = Descriptor(
        UNASSIGNED if id is None else id,
        memory.name,
        memory.offset + op.get("offset", int, 0) + op.get("offset_parameter", int, 0),
        op.get("len", int, memory.elements),
        dims,
        iteration,
        acquire,
        release,
        read_packet(op),
        read_padding(op, "pad_dimensions", dims),
        line=op.line,
    )
    descriptor = padded_with(descriptor, op.get("pad_value", int, 0))
    return in_nibbles(descriptor) if isinstance(memory, PackedTensor) else descriptor
