"""A design that needs more than its device has is refused in the design's own terms."""

import pytest

from aiesim.errors import RefusedError
from codegen.pipeline import generate
from tests.codegen.generator.rig import matmul, report_of


def small(device=None, **schedule):
    device = {"base": "npu1", **(device or {})}
    return matmul(32, 32, 32, bias=True, device=device, cores=(2, 2), tile=(8, 8, 8), **schedule)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (
            {"buffers": {"A": 70}},
            "70 copies of A in a core would share a lock, and a lock of npu1 counts to 63; "
            "change `schedule.buffers`",
        ),
        (
            {"l2_depth": 70},
            "70 copies of A in a mem tile would share a lock, and a lock of npu1 counts to 63; "
            "change `schedule.l2_depth`",
        ),
        (
            {"device": {"mem_tile": {"locks": 6}}},
            "the buffers of C need 10 locks in mem tile (0, 1), which has 6",
        ),
        (
            {"device": {"core_tile": {"dma": {"s2mm_channels": 1}}}},
            "a core tile needs 2 S2MM and 1 MM2S channels for this workload, "
            "and one of npu1 has 1 and 2",
        ),
        (
            {"device": {"shim_tile": {"dma": {"mm2s_channels": 1}}}},
            "a shim tile needs 1 S2MM and 2 MM2S channels",
        ),
        (
            {"device": {"mem_tile": {"dma": {"s2mm_channels": 2}}}},
            "a mem tile needs 3 S2MM and 3 MM2S channels",
        ),
    ],
)
def test_a_refusal_names_the_need_and_the_limit(design, message):
    with pytest.raises(RefusedError) as refusal:
        generate(small(**design))
    assert message in str(refusal.value)


def test_mem_tiles_may_have_binary_locks():
    design = small({"max_lock_value": 1}, dataflow="resident", l2_depth=3)
    assert report_of(design).check.passed
