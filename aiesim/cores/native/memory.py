"""Intrinsics over raw addresses: strided copies for the DMAs, and counters that threads share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from aiesim.cores.native.values import I8, I64, Value, loop

_SHORT_RUNS = (4, 8, 16, 32)  # in bytes; a call of memcpy would cost more than such a run


def _emitting(emit: Callable[..., Value | None], arity: int, result: Any = types.void) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(*(Value(builder, argument) for argument in arguments))
        return value.raw if value else None

    return result(*[types.int64] * arity), generate


@intrinsic
def copy_runs(
    _: Any, target: Any, target_step: Any, source: Any, source_step: Any, size: Any, runs: Any
) -> Any:
    """Copies `runs` runs of `size` bytes, which lie a step apart."""
    return _emitting(_copy_runs, 6)


def _copy_runs(
    target: Value, target_step: Value, source: Value, source_step: Value, size: Value, runs: Value
) -> None:
    builder = size.builder
    long_runs, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(size.raw, long_runs)
    for short in _SHORT_RUNS:
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(short, builder.block)
        with loop(runs) as run:
            target.store(source.load(I8, run * source_step, short), run * target_step)
        builder.branch(done)
    builder.position_at_end(long_runs)
    with loop(runs) as run:
        ends = target.pointer(I8, run * target_step), source.pointer(I8, run * source_step)
        cgutils.raw_memcpy(builder, *ends, size.raw, 1)
    builder.branch(done)
    builder.position_at_end(done)


@intrinsic
def fill_bytes(_: Any, target: Any, byte: Any, size: Any) -> Any:
    def emit(target: Value, byte: Value, size: Value) -> None:
        cgutils.memset(size.builder, target.pointer(I8), size.raw, byte.cast("trunc", I8).raw)

    return _emitting(emit, 3)


@intrinsic
def read_counter(_: Any, address: Any) -> Any:
    def emit(address: Value) -> Value:
        return address.wrap(address.builder.load_atomic(address.pointer(I64), "seq_cst", 8))

    return _emitting(emit, 1, types.int64)


@intrinsic
def raise_counter(_: Any, address: Any) -> Any:
    def emit(address: Value) -> None:
        address.builder.atomic_rmw("add", address.pointer(I64), I64(1), "seq_cst")

    return _emitting(emit, 1)


@intrinsic
def raise_counter_from(_: Any, address: Any, expected: Any) -> Any:
    """Adds one if the counter is still as expected, and says whether it was."""

    def emit(address: Value, expected: Value) -> Value:
        builder = address.builder
        outcome = builder.cmpxchg(address.pointer(I64), expected.raw, (expected + 1).raw, "seq_cst")
        return address.wrap(builder.extract_value(outcome, 1))

    return _emitting(emit, 2, types.boolean)
