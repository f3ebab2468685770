from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.allocation import allocate
from aiesim.program.fabric import Buffer

NPU1 = load_device("npu1")
CORE, MEM = Tile(0, 2), Tile(0, 1)
BANK = 16384


def copies(name, size, depth=1, tile=CORE):
    return [Buffer(f"{name}{i}", tile, (size,), DType.I8, allocation=name) for i in range(depth)]


def banks(buffers, allocation):
    return {
        bank
        for b in buffers
        if b.allocation == allocation
        for bank in range(b.address // BANK, (b.address + b.nbytes - 1) // BANK + 1)
    }


def assert_sound(buffers, stack, capacity=65536):
    extents = sorted((b.address, b.address + b.nbytes) for b in buffers)
    assert extents[0][0] >= stack
    assert extents[-1][1] <= capacity
    assert all(end <= start for (_, end), (start, _) in pairwise(extents))


def test_each_logical_buffer_gets_a_bank_of_its_own():
    wanted = copies("A", 8192, 2) + copies("B", 8192, 2) + copies("C", 16384) + copies("bias", 256)
    placed = allocate(NPU1, wanted, {CORE: 1024})
    assert [b.name for b in placed] == [b.name for b in wanted]
    assert [banks(placed, name) for name in ("A", "B", "C", "bias")] == [{1}, {2}, {3}, {0}]


def test_a_tight_fit_is_packed_with_the_operands_apart():
    wanted = copies("A", 8064, 2) + copies("B", 8064, 2) + copies("C", 32000)
    placed = allocate(NPU1, wanted, {CORE: 1024})
    assert 1024 + sum(b.nbytes for b in placed) == 65280
    assert_sound(placed, 1024)
    assert not banks(placed, "A") & banks(placed, "B")


def test_given_addresses_are_kept_and_avoided():
    fixed = Buffer("fixed", MEM, (100,), DType.I8, address=64)
    small, kept, large = allocate(
        NPU1, [*copies("small", 64, tile=MEM), fixed, *copies("large", 128, tile=MEM)], {}
    )
    assert (small.address, kept) == (0, fixed)
    assert large.address >= 164


def test_too_little_room_names_the_shortfall():
    wanted = copies("A", 8192, 2) + copies("B", 8192, 2) + copies("C", 16384, 2)
    with pytest.raises(CapacityError) as refusal:
        allocate(NPU1, wanted, {CORE: 1024})
    assert refusal.value.resource == "L1 memory"
    assert str(refusal.value) == (
        "tile (0, 2) needs 66,560 B (A0 8,192 B, A1 8,192 B, B0 8,192 B, B1 8,192 B, "
        "C0 16,384 B, C1 16,384 B, the stack 1,024 B) and has 65,536 B: 1,024 B short; "
        "use smaller buffers or fewer copies"
    )


def test_fixed_addresses_can_leave_no_gap():
    middle = Buffer("middle", CORE, (32,), DType.I8, address=32768)
    with pytest.raises(CapacityError, match="fixed addresses leave no gap"):
        allocate(NPU1, [middle, *copies("A", 40000)], {})


def test_a_shim_has_no_memory():
    with pytest.raises(RefusedError, match="a shim, which has no memory"):
        allocate(NPU1, copies("A", 4, tile=Tile(0, 0)), {})


@given(st.lists(st.tuples(st.integers(1, 14000), st.integers(1, 3)), min_size=1, max_size=6))
def test_all_that_fits_is_placed(sizes):
    wanted = [b for i, (size, depth) in enumerate(sizes) for b in copies(f"t{i}_", size, depth)]
    if 1024 + sum(-(-b.nbytes // 32) * 32 for b in wanted) > 65536:
        with pytest.raises(CapacityError, match="short"):
            allocate(NPU1, wanted, {CORE: 1024})
    else:
        placed = allocate(NPU1, wanted, {CORE: 1024})
        assert_sound(placed, 1024)
        assert all(b.address % 32 == 0 for b in placed)
