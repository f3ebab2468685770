"""`block`, `spread` and `order`, and the shorthand for them."""

import pytest

from aiesim import RefusedError, simulate
from benchmarks.problems import product
from codegen import generate, load_design, run_design

CORES = {"rows": 2, "cols": 2}
BLOCK = {"m": 16, "n": 16, "k": 16}
PLAIN = {"cores": CORES, "l2_k": 16, "l2_depth": 2, "dataflow": "output_stationary"}


def predict(design):
    return simulate(generate(load_design(design)), timing_only=True).report


def loops(report, kind):
    return [(loop.dim, loop.extent) for loop in report.stages[0].loops if loop.kind == kind]


def test_the_shorthand_means_the_same():
    short = product(
        "npu1", 64, 96, 32, cores=CORES, tile=BLOCK, dataflow="split_n", loop_order="nm"
    )
    spread = {"rows": ["n"], "cols": ["n"]}
    by_dim = product("npu1", 64, 96, 32, **PLAIN, block=BLOCK, spread=spread, order=["n", "m"])
    assert generate(load_design(short)) == generate(load_design(by_dim))


@pytest.mark.parametrize("dataflow", ["output_stationary", "resident"])
@pytest.mark.parametrize(
    ("rows", "cols", "order"),
    [("n", "m", "bmn"), ("m", "m", "nbm"), ("n", "n", "mnb"), ("", "mn", "bnm")],
)
def test_any_spread_and_order_is_right_and_its_report_gives_it_again(rows, cols, order, dataflow):
    keys = {"block": {**BLOCK, "b": 2}, "spread": {"rows": [*rows], "cols": [*cols]}}
    keys |= {**PLAIN, "order": [*order], "dataflow": dataflow}
    design = product("npu1", 128, 128, 32, batch=4, value="A @ B + bias", **keys)
    report = run_design(load_design(design)).result.report
    assert report.check.passed
    assert [dim for dim, _ in loops(report, "time")] == [*order, "k"]
    assert [dim for dim, _ in loops(report, "rows")] == [*rows]
    assert ("b", 2) in loops(report, "kernel")
    again = predict({**design, "schedule": report.stages[0].schedule})
    assert (again.cycles, again.stages[0].loops) == (report.cycles, report.stages[0].loops)


def merged(**schedule):
    design = product("npu1", 8, 32, 32, batch=8, **schedule)
    design["workload"]["inputs"]["B"]["dims"] = ["k", "n"]
    return design


@pytest.mark.parametrize(
    ("block", "extent"), [({"m": 4}, 4), ({"b": 2}, 16), ({"b": 4, "m": 8}, 32), ({"b*m": 8}, 8)]
)
def test_the_parts_of_a_merged_dim_stand_for_it(block, extent):
    report = predict(merged(block=block, spread={"rows": ["b"]}, cores=CORES))
    assert ("b*m", extent) in loops(report, "kernel")
    assert loops(report, "rows") == [("b*m", 2)]


def test_block_wins_over_tile_with_a_note():
    (stage,) = predict(product("npu1", 64, 64, 32, tile=BLOCK, block={"n": 32})).stages
    assert "tile.n has no effect: block makes it 32" in stage.notes


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"block": {"x": 8}}, r"schedule\.block\.x: there is no dim x; choose from"),
        ({"block": {"m": 0}}, r"schedule\.block\.m: must be from 1"),
        ({"block": {"k": 12}}, r"schedule\.block\.k: 12 is not a multiple of 8: .*; try 16"),
        ({"block": {"b": 3, "m": 2}}, r"block\.m: the block's 6 along b\*m is not .*; try 4"),
        ({"stages": {"C": {"block": {"n": 5}}}}, r"stages\.C\.block\.n: 5 is not a multiple"),
        ({"stages": {"C": {"order": ["q"]}}}, r"stages\.C\.order.*: stage C has no dim q"),
        ({"spread": {"rows": ["N"]}}, r"spread\.rows.*: there is no dim N; did you mean 'n'"),
        ({"spread": {"rows": "n"}}, r"spread\.rows: must be a list"),
        ({"spread": {"rows": ["k"], "cols": ["k"]}}, r"spread: .*rows or the columns, not both"),
        ({"order": ["k"]}, r"schedule\.order: k is reduced .*; leave it out"),
    ],
)
def test_refusals(schedule, message):
    with pytest.raises(RefusedError, match=message):
        generate(load_design(merged(**schedule)))
