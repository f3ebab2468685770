"""Intrinsics over raw addresses: strided copies for the DMAs, and counters that threads share."""

from __future__ import annotations

from typing import Any

from numba import extending
from numba.core import cgutils, types

from aiesim.cores.native.values import I8, I64, LlvmValue, cases, intrinsic, loop

_SHORT_RUNS = (4, 8, 16, 32)  # in bytes; a call of memcpy would cost more than such a run


@intrinsic
def copy_runs(
    target: LlvmValue,
    target_step: LlvmValue,
    source: LlvmValue,
    source_step: LlvmValue,
    size: LlvmValue,
    runs: LlvmValue,
) -> None:
    """Copies `runs` runs of `size` bytes, which lie a step apart."""
    with cases(size) as case:
        for short in _SHORT_RUNS:
            with case(short), loop(runs) as run:
                target.store(source.load(I8, run * source_step, short), run * target_step)
        with loop(runs) as run:
            ends = target.pointer(I8, run * target_step), source.pointer(I8, run * source_step)
            cgutils.raw_memcpy(size.builder, ends[0], ends[1], size.raw, 1)


@intrinsic
def fill_bytes(target: LlvmValue, byte: LlvmValue, size: LlvmValue) -> None:
    cgutils.memset(size.builder, target.pointer(I8), size.raw, byte.cast("trunc", I8).raw)


@intrinsic
def read_counter(address: LlvmValue) -> LlvmValue:
    return address.wrap(address.builder.load_atomic(address.pointer(I64), "seq_cst", 8))


@intrinsic
def raise_counter(address: LlvmValue) -> None:
    address.builder.atomic_rmw("add", address.pointer(I64), I64(1), "seq_cst")


@intrinsic
def raise_counter_from(address: LlvmValue, expected: LlvmValue) -> LlvmValue:
    """Adds one if the counter is still as expected. Returns 1 if it was, and otherwise 0."""
    builder = address.builder
    outcome = builder.cmpxchg(address.pointer(I64), expected.raw, (expected + 1).raw, "seq_cst")
    return address.wrap(builder.extract_value(outcome, 1)).cast("zext", I64)


def _table_at(context: Any, address: Any, rows: Any, width: Any) -> Any:
    """The array of 64-bit integers that lies at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        data = builder.inttoptr(arguments[0], I64.as_pointer())
        strides = [builder.mul(arguments[2], I64(8)), I64(8)]
        context.populate_array(
            array, data=data, shape=list(arguments[1:]), strides=strides, itemsize=8, meminfo=None
        )
        return array._getvalue()

    return types.Array(types.int64, 2, "C")(*[types.int64] * 3), generate


table_at: Any = extending.intrinsic(_table_at)
