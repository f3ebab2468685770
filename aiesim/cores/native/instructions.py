"""The vector instructions that every kernel is lowered to, and the intrinsic that runs one.

An instruction is a loop over the addresses `target`, `x` and `y`, and a `count`. Most work LANES
elements at a time, and so read and write up to a whole vector beyond their count.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from numba.core import cgutils

from aiesim.cores.native import formats, functions
from aiesim.cores.native.multiply import PRODUCTS, multiply, pair_rows
from aiesim.cores.native.values import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Type,
    Value,
    bits_of,
    cases,
    define,
    intrinsic,
    loop,
)

Emitter = Callable[[Value, Value, Value, Value], None]

LANES = 16
RUN_BYTES = (32, 16, 8, 4, 2, 1)
RUNS_PER_STEP = 4

_HALF = LANES // 2  # for long bodies, which gain nothing from more but compile time


def _unary(element: Type, function: Callable[[Value], Value], lanes: int = LANES) -> Emitter:
    def emit(target: Value, x: Value, _: Value, count: Value) -> None:
        with loop(count, lanes) as at:
            target.store(function(x.load(element, at, lanes)), at)

    return emit


def _binary(element: Type, function: Callable[..., Value], lanes: int = LANES) -> Emitter:
    def emit(target: Value, x: Value, y: Value, count: Value) -> None:
        with loop(count, lanes) as at:
            target.store(function(x.load(element, at, lanes), y.load(element, at, lanes)), at)

    return emit


def _copy(target: Value, x: Value, _: Value, size: Value) -> None:
    cgutils.raw_memmove(size.builder, target.pointer(I8), x.pointer(I8), size.raw, 1)


def _fill(target: Value, pattern: Value, _: Value, size: Value) -> None:
    """Repeats the 8 bytes that are given in place of an address."""
    with loop(size, 8 * _HALF) as at:
        (target + at).store(pattern.splat(_HALF))


def _gather(size: int, target: Value, x: Value, offsets: Value, runs: Value) -> None:
    """Collects runs of `size` bytes from i32 byte offsets."""
    with loop(runs, RUNS_PER_STEP) as first:
        for run in (first + step for step in range(RUNS_PER_STEP)):
            offset = offsets.load(I32, run).cast("zext", I64)
            target.store(x.load(I8, offset, size), run * size)


def _scatter(size: int, target: Value, x: Value, offsets: Value, runs: Value) -> None:
    with loop(runs) as run:
        target.store(x.load(I8, run * size, size), offsets.load(I32, run).cast("zext", I64))


def _unpack_nibbles(target: Value, x: Value, _: Value, size: Value) -> None:
    with loop(size, LANES) as at:
        pairs = x.load(I8, at, LANES)
        target.store(pairs.interleave(pairs >> 4), at * 2)


def _scatter_nibbles(target: Value, x: Value, offsets: Value, count: Value) -> None:
    with loop(count) as at:
        offset = offsets.load(I32, at).cast("zext", I64)
        shift = ((offset & 1) * 4).cast("trunc", I8)
        kept = target.load(I8, offset >> 1) & shift.like(15) << shift.like(4) - shift
        target.store(kept | (x.load(I8, at) & 15) << shift, offset >> 1)


def _integer_arithmetic(name: str, element: Type, lanes: int) -> dict[str, Emitter]:
    operations: dict[str, Callable[[Value, Value], Value]] = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "minimum": Value.minimum,
        "maximum": Value.maximum,
        "shr": lambda x, y: x >> y.maximum(0).minimum(bits_of(element) - 1),
    }
    return {f"{op} {name}": _binary(element, apply, lanes) for op, apply in operations.items()}


_MOVES: dict[str, Emitter] = {
    "copy": _copy,
    "fill": _fill,
    "pair rows": pair_rows,
    "unpack nibbles": _unpack_nibbles,
    "scatter nibbles": _scatter_nibbles,
    **{f"gather {size}": partial(_gather, size) for size in RUN_BYTES},
    **{f"scatter {size}": partial(_scatter, size) for size in RUN_BYTES},
}

_CONVERSIONS: dict[str, Emitter] = {
    "i4 to i32": _unary(I8, formats.from_i4),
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

_ARITHMETIC: dict[str, Emitter] = {
    **{f"matmul {name}": partial(multiply, product) for name, product in PRODUCTS.items()},
    "add f32": _binary(F32, operator.add),
    "sub f32": _binary(F32, operator.sub),
    "mul f32": _binary(F32, operator.mul),
    "div f32": _binary(F32, operator.truediv),
    "minimum f32": _binary(F32, functions.minimum),
    "maximum f32": _binary(F32, functions.maximum),
    "shr f32": _binary(F32, functions.shift_right, _HALF),
    "gelu f32": _unary(F32, functions.gelu, _HALF),
    "silu f32": _unary(F32, functions.silu, _HALF),
    "sigmoid f32": _unary(F32, functions.sigmoid, _HALF),
    "tanh f32": _unary(F32, functions.tanh, _HALF),
    **_integer_arithmetic("i32", I32, LANES),
    **_integer_arithmetic("i64", I64, 4),
}

_INSTRUCTIONS = _MOVES | _CONVERSIONS | _ARITHMETIC
OPCODES = {name: opcode for opcode, name in enumerate(_INSTRUCTIONS)}


@intrinsic
def execute(opcode: Value, target: Value, x: Value, y: Value, count: Value) -> None:
    """Runs one instruction."""
    builder = opcode.builder
    operands = [operand.raw for operand in (target, x, y, count)]
    with cases(opcode) as case:
        for name, emit in _INSTRUCTIONS.items():
            with case(OPCODES[name]):
                builder.call(define(builder.module, name, len(operands), emit), operands)
