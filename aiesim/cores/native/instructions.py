"""The vector instructions that every kernel is lowered to, and the intrinsic that runs one.

An instruction is a loop over the addresses `target`, `x` and `y`, and a `count`. Most work LANES
elements at a time, and so read and write up to a whole vector beyond their count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from aiesim.cores.native import formats
from aiesim.cores.native.axes import AxisReduction, repeat_runs, splat
from aiesim.cores.native.multiply import PRODUCTS, multiply, pair_rows
from aiesim.cores.native.values import (
    F32,
    I8,
    I16,
    I32,
    I64,
    LlvmValue,
    Type,
    cases,
    define,
    intrinsic,
    loop,
)
from aiesim.dtypes import DType
from aiesim.ops.model import Combiner, Op
from aiesim.ops.table import INTRINSICS, OPS

Emitter = Callable[[LlvmValue, LlvmValue, LlvmValue, LlvmValue], None]

LANES = 16
RUN_BYTES = (32, 16, 8, 4, 2, 1)
RUNS_PER_STEP = 4

_HALF = LANES // 2  # for long bodies, which gain nothing from more but compile time


def _unary(
    element: Type, function: Callable[[LlvmValue], LlvmValue], lanes: int = LANES
) -> Emitter:
    def emit(target: LlvmValue, x: LlvmValue, _: LlvmValue, count: LlvmValue) -> None:
        with loop(count, lanes) as at:
            target.store(function(x.load(element, at, lanes)), at)

    return emit


def _move(target: LlvmValue, number: LlvmValue, _: LlvmValue, __: LlvmValue) -> None:
    """Stores the number that is given in place of an address."""
    target.store(number)


def _copy(target: LlvmValue, x: LlvmValue, _: LlvmValue, size: LlvmValue) -> None:
    target.write_bytes("memmove", x.pointer(I8), size)


def _gather(
    size: int, target: LlvmValue, x: LlvmValue, offsets: LlvmValue, runs: LlvmValue
) -> None:
    """Collects runs of `size` bytes from i32 byte offsets."""
    with loop(runs, RUNS_PER_STEP) as first:
        for run in (first + step for step in range(RUNS_PER_STEP)):
            offset = offsets.load(I32, run).cast("zext", I64)
            target.store(x.load(I8, offset, size), run * size)


def _scatter(
    size: int, target: LlvmValue, x: LlvmValue, offsets: LlvmValue, runs: LlvmValue
) -> None:
    with loop(runs) as run:
        target.store(x.load(I8, run * size, size), offsets.load(I32, run).cast("zext", I64))


def _unpack_nibbles(target: LlvmValue, x: LlvmValue, _: LlvmValue, size: LlvmValue) -> None:
    with loop(size, LANES) as at:
        pairs = x.load(I8, at, LANES)
        target.store(pairs.interleave(pairs >> 4), at * 2)


def _scatter_nibbles(target: LlvmValue, x: LlvmValue, offsets: LlvmValue, count: LlvmValue) -> None:
    with loop(count) as at:
        offset = offsets.load(I32, at).cast("zext", I64)
        shift = ((offset & 1) * 4).cast("trunc", I8)
        kept = target.load(I8, offset >> 1) & shift.like(15) << shift.like(4) - shift
        target.store(kept | (x.load(I8, at) & 15) << shift, offset >> 1)


def _apply(
    op: Op,
    element: Type,
    lanes: int,
    target: LlvmValue,
    x: LlvmValue,
    y: LlvmValue,
    count: LlvmValue,
) -> None:
    """Emits an op of the table. The target holds any third argument, and a condition is an i32."""
    assert op.values
    elements = [I32 if op.types == "selection" else element, element, element][: op.arity]
    with loop(count, lanes) as at:
        places = zip((x, y, target), elements, strict=False)
        result = op.values(*(place.load(each, at, lanes) for place, each in places))
        target.store(result.cast("zext", I32) if op.types == "comparison" else result, at)


def _table_instructions() -> Iterator[tuple[str, Emitter]]:
    for dtype, element, lanes in (
        (DType.F32, F32, LANES),
        (DType.I32, I32, LANES),
        (DType.I64, I64, 4),
    ):
        for op in (OPS | INTRINSICS).values():
            if op.values and (dtype.is_float or op.types != "float"):
                width = _HALF if op.types == "float" and op.arity == 1 else lanes
                yield f"{op.name} {dtype}", partial(_apply, op, element, width)
        for combiner in get_args(Combiner):
            reduction = AxisReduction(
                element, lanes, OPS[combiner].values, OPS[combiner].identity(dtype)
            )
            yield f"{combiner} rows {dtype}", reduction.of_rows
            yield f"{combiner} columns {dtype}", reduction.of_columns


_MOVES: dict[str, Emitter] = {
    "move": _move,
    "copy": _copy,
    "splat 4": partial(splat, I32),
    "splat 8": partial(splat, I64),
    "repeat": repeat_runs,
    "pair rows": pair_rows,
    "unpack nibbles": _unpack_nibbles,
    "scatter nibbles": _scatter_nibbles,
    **{f"gather {size}": partial(_gather, size) for size in RUN_BYTES},
    **{f"scatter {size}": partial(_scatter, size) for size in RUN_BYTES},
}

_CONVERSIONS: dict[str, Emitter] = {
    "i4 to i32": _unary(I8, formats.from_i4),
    "u4 to i32": _unary(I8, lambda x: x.cast("zext", I32) & 15),
    "i8 to i16": _unary(I8, lambda x: x.cast("sext", I16)),
    "i8 to i32": _unary(I8, lambda x: x.cast("sext", I32)),
    "u8 to i32": _unary(I8, lambda x: x.cast("zext", I32)),
    "i16 to i32": _unary(I16, lambda x: x.cast("sext", I32)),
    "i32 to i64": _unary(I32, lambda x: x.cast("sext", I64)),
    "i64 to i32": _unary(I64, lambda x: x.cast("trunc", I32)),
    "i32 to i16": _unary(I32, lambda x: x.cast("trunc", I16)),
    "i32 to i8": _unary(I32, lambda x: x.cast("trunc", I8)),
    "i8 to f32": _unary(I8, lambda x: x.cast("sitofp", F32)),
    "i32 to f32": _unary(I32, lambda x: x.cast("sitofp", F32)),
    "i64 to f32": _unary(I64, lambda x: x.cast("sitofp", F32), 4),
    "bf16 to f32": _unary(I16, formats.from_bf16),
    "f16 to f32": _unary(I16, formats.from_f16, _HALF),
    "f32 to i32": _unary(F32, partial(formats.to_integer, element=I32), _HALF),
    "f32 to i64": _unary(F32, partial(formats.to_integer, element=I64), 4),
    "nearest_even to whole": _unary(F32, lambda x: x.call("rint")),
    "floor to whole": _unary(F32, lambda x: x.call("floor")),
    "nearest_even to bf16": _unary(F32, formats.to_bf16, _HALF),
    "floor to bf16": _unary(F32, formats.floored(formats.to_bf16, formats.from_bf16), _HALF),
    "nearest_even to f16": _unary(F32, formats.to_f16, _HALF),
    "floor to f16": _unary(F32, formats.floored(formats.to_f16, formats.from_f16), _HALF),
    "nearest_even to bfp16": _unary(
        F32, partial(formats.through_bfp16, rounding="rint"), formats.BFP_BLOCK
    ),
    "floor to bfp16": _unary(
        F32, partial(formats.through_bfp16, rounding="floor"), formats.BFP_BLOCK
    ),
}

_PRODUCTS: dict[str, Emitter] = {
    f"matmul {name}": partial(multiply, product) for name, product in PRODUCTS.items()
}

_INSTRUCTIONS = _MOVES | _CONVERSIONS | _PRODUCTS | dict(_table_instructions())
OPCODES = {name: opcode for opcode, name in enumerate(_INSTRUCTIONS)}


@intrinsic
def execute(
    opcode: LlvmValue, target: LlvmValue, x: LlvmValue, y: LlvmValue, count: LlvmValue
) -> None:
    """Runs one instruction."""
    builder = opcode.builder
    operands = [operand.raw for operand in (target, x, y, count)]
    with cases(opcode) as case:
        for name, emit in _INSTRUCTIONS.items():
            with case(OPCODES[name]):
                builder.call(define(builder.module, name, len(operands), emit), operands)
