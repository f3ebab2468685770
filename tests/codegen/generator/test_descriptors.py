"""Cutting and folding keep a transfer's addresses, and stay within a DMA's limits."""

from dataclasses import replace
from itertools import accumulate, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiesim.device.loading import load_device
from aiesim.dtypes import DType
from aiesim.program.fabric import Stride, UseLock
from aiesim.program.toolchain import PatternLimits
from codegen.lowering.descriptors import Piece, joined, legalise
from codegen.lowering.folding import fold
from codegen.lowering.moves import Move, TimeWindow, TransferShape

TAKE, GIVE = UseLock("free", "acquire_ge"), UseLock("full", "release")
DMA = replace(
    load_device("npu1").shim_tile.dma,
    wrap_bits=3,
    step_bits=6,
    length_bits=7,
    iterations=4,
    task_repeats=6,
)
patterns = st.lists(
    st.builds(Stride, st.integers(1, 12), st.sampled_from([0, 1, 2, 5, 12, 64, 65, 500])),
    min_size=1,
    max_size=4,
)


def addresses(pattern, offset):
    shifts = product(*([at * stride for at in range(size)] for size, stride in pattern))
    return [offset + sum(shift) for shift in shifts]


@given(patterns, st.integers(1, 5))
def test_a_move_keeps_its_addresses_and_its_locks(pattern, descriptors):
    move = Move(
        TransferShape("x", DType.I32, tuple(pattern), None, TAKE, GIVE), 7, TimeWindow(0, 1)
    )
    pieces = list(legalise([move], DMA, PatternLimits(DMA.dimensions)))
    runs = list(fold(pieces, DMA, descriptors))
    visited = [
        address
        for chain, repeat, advances in runs
        for turn in range(repeat)
        for piece, advance in zip(chain, advances or [0] * len(chain), strict=True)
        for address in addresses(piece.access.pattern, piece.offset + turn * advance)
    ]
    assert visited == addresses(pattern, 7)
    assert [piece.access.acquire for piece in pieces] == [TAKE] + [None] * (len(pieces) - 1)
    assert [piece.access.release for piece in pieces] == [None] * (len(pieces) - 1) + [GIVE]
    for chain, repeat, advances in runs:
        assert len(chain) <= descriptors
        assert repeat <= (DMA.iterations if any(advances) else DMA.task_repeats)
    for access, _, _ in pieces:
        assert len(access.pattern) <= DMA.dimensions
        assert access.elements < 2**DMA.length_bits
        assert all(1 <= stride <= 2**DMA.step_bits for _, stride in access.pattern)
        assert all(size < 2**DMA.wrap_bits for size, _ in access.pattern[1:])


@given(st.lists(st.tuples(st.sampled_from([0, 6, 10, 70, -6]), st.booleans()), max_size=40))
def test_joining_keeps_addresses_and_locks(steps):
    plain = TransferShape("x", DType.I32, (Stride(6, 1),))
    offsets = accumulate(step for step, _ in steps for _ in range(5))
    shapes = [
        plain._replace(acquire=TAKE) if locks else plain for _, locks in steps for _ in range(5)
    ]
    pieces = [Piece(*each, time) for time, each in enumerate(zip(shapes, offsets, strict=True))]
    found = joined(pieces, DMA, PatternLimits(DMA.dimensions))

    def visits(pieces):
        return [at for piece in pieces for at in addresses(piece.access.pattern, piece.offset)]

    assert visits(found) == visits(pieces)
    assert [p for p in found if p.access.acquire] == [p for p in pieces if p.access.acquire]
    assert all(piece.access.elements < 2**DMA.length_bits for piece in found)


@pytest.mark.parametrize(("step", "pattern"), [(6, ((30, 1),)), (10, ((5, 10), (6, 1)))])
def test_evenly_spaced_short_runs_are_one_transfer(step, pattern):
    plain = TransferShape("x", DType.I32, (Stride(6, 1),))
    pieces = [Piece(plain, step * at, at) for at in range(5)]
    (piece,) = joined(pieces, DMA, PatternLimits(DMA.dimensions))
    assert piece.access.pattern == pattern
