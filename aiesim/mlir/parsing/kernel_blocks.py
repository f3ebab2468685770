"""The `scf.for` loops that take a kernel through its arrays block by block.

Each stands for one of the outermost loops of the kernel's `linalg.generic`, which then has the
size 1 there. So the arrays that the kernel keeps on the stack need hold only one block.
"""

from __future__ import annotations

from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.spelling import MemRef, block_type

_DYNAMIC = -(2**63)


def outer_loops(function: OpNode) -> tuple[dict[SsaValue, int], list[OpNode]]:
    """Gives the trips of each loop by its variable, outermost first, and all the other ops."""
    trips: dict[SsaValue, int] = {}
    ops, others = function.body().ops, list[OpNode]()
    while True:
        *ops, end = [op for op in ops if op.name != "arith.constant"] or [function]
        if end.name not in ("func.return", "scf.yield"):
            ops.append(end)
        if not ops or ops[-1].name != "scf.for":
            return trips, others + ops
        *before, loop = ops
        if any(op.name not in ("memref.reinterpret_cast", "memref.alloca") for op in before):
            raise loop.error("must hold all the work of its kernel")
        start, stop, step = (loop.check(bound, int, "each bound") for bound in loop.operands[:3])
        if (start, step) != (0, 1) or stop < 1 or loop.results:
            raise loop.error("must count from 0 in steps of 1 in a kernel, and carry nothing")
        trips[loop.body().args[0]] = stop
        ops, others = loop.body().ops, others + before


def block_dims(op: OpNode, source: MemRef, trips: dict[SsaValue, int]) -> dict[int, int]:
    """Reads a `memref.subview`: for each dim that it takes one by one, the number of the loop."""
    offsets, sizes, steps = (op.items(f"static_{k}", int) for k in ("offsets", "sizes", "strides"))
    dims = [dim for dim, offset in enumerate(offsets) if offset == _DYNAMIC]
    counters = op.operands[1:]
    block = [1 if dim in dims else size for dim, size in enumerate(source.shape)]
    if (
        sizes != block
        or {*steps} != {1}
        or not {*offsets} <= {0, _DYNAMIC}
        or [trips.get(each) for each in counters] != [source.shape[dim] for dim in dims]
        or str(op.results[0].type) != block_type(block, source.element, source.strides)
    ):
        raise op.error("must take each dim whole, or one by one with the variable of a loop")
    return {dim: [*trips].index(each) for dim, each in zip(dims, counters, strict=True)}
