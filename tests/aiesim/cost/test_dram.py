"""Each cause of DRAM time by itself, at 1 GHz, where a nanosecond is a cycle."""

import numpy as np
import pytest

from aiesim.cost import dram
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.program.fabric import Channel

FREE = {
    "gb_per_s": 1e6,
    "channel_gb_per_s": 1e6,
    "duplex_share": 1,
    "line_bytes": 64,
    "request_bytes": 256,
    "page_bytes": 4096,
    **dict.fromkeys(["request_ns", "page_switch_ns", "page_open_ns"], 0),
    **dict.fromkeys(["turnaround_share", "sibling_share", "load_share"], 0),
}
READ = Channel(Tile(0, 0), "MM2S", 0)
SIBLING = Channel(Tile(0, 0), "MM2S", 1)
FAR_READ = Channel(Tile(1, 0), "MM2S", 0)
WRITE = Channel(Tile(0, 0), "S2MM", 0)


def rows(run, stride, count=64):
    return ((count, stride), (run, 1))


def cycles_a_segment(constants, channels, dims, offset=0, segments=200):
    """Of the slowest channel, when each moves the same pattern again as soon as it is done."""
    device = load_device({"base": "npu1", "clock_mhz": 1000, "timing": {"dram": FREE | constants}})
    nbytes = int(np.prod([size for size, _ in dims]))
    prices = np.array([dram.price(device, each, offset, nbytes, dims, 8) for each in channels])
    state = np.zeros(dram.STATE_FIELDS, np.int64)
    clocks = dict.fromkeys(range(len(channels)), 0)
    for _ in range(segments):
        for row in sorted(clocks, key=clocks.get):
            clocks[row] = dram.serve(state, prices, row, clocks[row], nbytes)
    return pytest.approx(max(clocks.values()) / segments, rel=0.01)


@pytest.mark.parametrize(
    ("dims", "offset", "lines_a_row"),
    [
        (rows(64, 1024), 0, 1),
        (rows(16, 1024), 0, 1),
        (rows(64, 1024), 32, 2),
        (rows(48, 1024 + 16), 0, 1.5),
        (rows(16, 16), 0, 0.25),
    ],
)
def test_the_bus_moves_whole_lines(dims, offset, lines_a_row):
    assert cycles_a_segment({"gb_per_s": 16}, [READ], dims, offset) == 64 * lines_a_row * 4


@pytest.mark.parametrize(
    ("other", "turnaround", "cycles"), [(FAR_READ, 0, 512), (WRITE, 0, 256), (WRITE, 1, 508)]
)
def test_channels_share_the_bus(other, turnaround, cycles):
    constants = {"gb_per_s": 16, "turnaround_share": turnaround}
    assert cycles_a_segment(constants, [READ, other], rows(64, 1024)) == cycles


@pytest.mark.parametrize(("duplex", "cycles"), [(1, 256), (1 / 3, 384), (0, 512)])
def test_long_rows_move_both_ways_at_once_as_far_as_the_memory_allows(duplex, cycles):
    constants = {"gb_per_s": 16, "turnaround_share": 1, "duplex_share": duplex}
    assert cycles_a_segment(constants, [READ, WRITE], ((4096, 1),)) == cycles


def test_a_channel_has_a_rate_of_its_own():
    assert cycles_a_segment({"channel_gb_per_s": 8}, [READ, SIBLING], ((4096, 1),)) == 512


@pytest.mark.parametrize(("run", "requests"), [(4, 1), (256, 1), (260, 2)])
def test_a_channel_pays_by_request(run, requests):
    assert cycles_a_segment({"request_ns": 10}, [READ, FAR_READ], rows(run, 1024)) == 640 * requests


@pytest.mark.parametrize(("stride", "switches"), [(1024, 63 / 4), (4096, 63), (16384, 63)])
def test_a_read_pays_for_leaving_its_page(stride, switches):
    assert cycles_a_segment({"page_switch_ns": 20}, [READ], rows(64, stride)) == 20 * switches


def test_a_descriptor_opens_each_page_once_and_all_channels_queue_for_that():
    tiles_of_the_same_rows = ((16, 64), *rows(64, 8192))
    for dims in rows(64, 8192), tiles_of_the_same_rows:
        assert cycles_a_segment({"page_open_ns": 10}, [READ, FAR_READ], dims) == 2 * 640


def test_a_write_never_waits_for_a_page():
    constants = {"request_ns": 10, "page_open_ns": 100, "page_switch_ns": 100}
    assert cycles_a_segment(constants, [WRITE], rows(64, 8192)) == 640


@pytest.mark.parametrize(("other", "cycles"), [(SIBLING, 960), (FAR_READ, 640), (WRITE, 640)])
def test_the_readers_of_one_shim_slow_each_other(other, cycles):
    constants = {"request_ns": 10, "sibling_share": 0.5}
    assert cycles_a_segment(constants, [READ, other], rows(64, 1024)) == cycles


def test_requests_are_slower_under_load():
    constants = {"request_ns": 10, "gb_per_s": 32, "load_share": 0.5}
    assert cycles_a_segment(constants, [READ, FAR_READ], rows(64, 1024)) == 640 + 0.5 * 2 * 128


@pytest.mark.parametrize(("run", "cycles_a_page"), [(64, 10), (32, 12), (16, 13)])
def test_a_page_opens_more_slowly_for_part_of_a_line(run, cycles_a_page):
    constants = {"page_open_ns": 10, "partial_line_share": 0.4}
    assert cycles_a_segment(constants, [READ], rows(run, 8192)) == 64 * cycles_a_page
