"""Intrinsics over raw addresses: strided copies for the DMAs, and counters that threads share."""

from __future__ import annotations

from aiesim.cores.native.values import I8, I32, I64, LlvmValue, cases, intrinsic, loop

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
            start = source.pointer(I8, run * source_step)
            (target + run * target_step).write_bytes("memcpy", start, size)


@intrinsic
def fill_bytes(target: LlvmValue, byte: LlvmValue, size: LlvmValue) -> None:
    target.write_bytes("memset", byte.cast("trunc", I8).raw, size)


@intrinsic
def fill_words(target: LlvmValue, word: LlvmValue, count: LlvmValue) -> None:
    with loop(count) as at:
        target.store(word.cast("trunc", I32), at)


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
