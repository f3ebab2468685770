import json
from itertools import product as combinations
from pathlib import Path

import numpy as np
import pytest
import yaml

from aiesim import CapacityError, RefusedError, load_device, simulate
from benchmarks.problems import product
from benchmarks.tuning_problems import layers, mlp, tensor
from codegen import generate, load_design, run_design, tune
from codegen.calibration.designs import gemm_design
from codegen.calibration.measurements import GEMMS, Gemm, read_measurements

TWO_BY_TWO = {"rows": 2, "cols": 2}
POOR_TILE = {"m": 8, "n": 8, "k": 8}


def small(types="bf16 f32", **schedule):
    return product(
        "npu1", 32, 32, 64, types, **{"cores": TWO_BY_TWO, "tile": POOR_TILE, **schedule}
    )


def predict(design):
    return simulate(generate(load_design(design)), timing_only=True).report


def outputs(design):
    return run_design(design).result.outputs["C"]


def test_it_finds_the_exhaustive_optimum_and_knows_it():
    kept = {"buffers": dict.fromkeys("ABC", 2), "dataflow": "output_stationary", "l2_depth": 2}
    cycles = []
    for rows, cols, m, n, (k, l2_k) in combinations(
        (1, 2), (1, 2), (4, 8), (4, 8, 16), ((8, 8), (8, 16), (16, 16))
    ):
        cut = {"cores": {"rows": rows, "cols": cols}, "tile": {"m": m, "n": n, "k": k}}
        cycles.append(predict(product("npu1", 8, 16, 16, l2_k=l2_k, **cut, **kept)).cycles)
    tuning = tune(load_design(product("npu1", 8, 16, 16, cores=TWO_BY_TWO, **kept)), keep=kept)
    assert tuning.is_optimal
    assert tuning.report.cycles == min(cycles)
    assert len(tuning.ranking) < len(cycles)
    assert tuning.rejected["a lower bound"] > 0


def test_it_finds_the_best_way_to_feed_a_given_tile():
    given = {"cores": {"rows": 1, "cols": 1}, "tile": {"m": 32, "n": 32, "k": 32}}
    flows = [("output_stationary", "mn")]
    flows += combinations(("a_resident", "b_resident", "resident"), ("mn", "nm"))
    cycles = [
        predict(product("npu1", 64, 96, 64, **given, **feed)).cycles
        for (dataflow, order), l2_k, c in combinations(flows, (32, 64), (1, 2))
        for feed in [{"dataflow": dataflow, "loop_order": order, "l2_k": l2_k, "buffers": {"C": c}}]
    ]
    tuning = tune(load_design(product("npu1", 64, 96, 64, **given)), keep=["tile"])
    assert tuning.is_optimal
    assert tuning.report.cycles <= min(cycles) < max(cycles)
    assert tuning.design.to_dict()["schedule"]["tile"] == given["tile"]


def test_a_given_tile_is_only_the_start_and_cores_are_the_most():
    design = load_design(small())
    shares = []
    tuning = tune(design, budget=8, progress=shares.append)
    assert tuning.baseline.report.cycles == predict(small()).cycles > 1.2 * tuning.report.cycles
    assert len(tuning.ranking) == 8
    assert not tuning.is_optimal
    times = [candidate.report.time_us for candidate in tuning.ranking]
    assert times == sorted(times)
    for candidate in tuning.ranking:
        assert max(vars(candidate.design.schedule.cores).values()) <= 2
        assert predict(candidate.design.to_dict()).cycles == candidate.report.cycles
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1
    assert tune(design, budget=8).to_dict() == tuning.to_dict()


@pytest.mark.parametrize(
    ("types", "numerics", "k_stays"),
    [
        ("bf16 bf16", {"accumulate": "output", "rounding": "floor"}, True),
        ("i8 i8", {"accumulate": "output", "saturate": True}, True),
        ("i8 i8", {"accumulate": "output"}, False),
        ("bf16 bf16", {"rounding": "floor"}, False),
    ],
)
def test_the_values_do_not_change(types, numerics, k_stays):
    design = load_design(small(types, **numerics))
    tuning = tune(design, budget=6)
    assert tuning.design.schedule.tile != design.schedule.tile
    assert all(each.design.schedule.tile.k == 8 for each in tuning.ranking) == k_stays
    assert bool(tuning.notes) == k_stays
    np.testing.assert_array_equal(outputs(tuning.design), outputs(design))


@pytest.mark.parametrize("on_chip", [True, False])
def test_every_stage_of_a_chain_is_tuned_and_replays(on_chip):
    design = mlp("npu1", 32, 64, 128, 64, cores=TWO_BY_TWO, tile=POOR_TILE, on_chip=on_chip)
    tuning = tune(load_design(design), budget=8)
    for tuned, given in zip(tuning.report.stages, tuning.baseline.report.stages, strict=True):
        assert tuned.cycles < given.cycles
    assert (tuning.report.l3_scratch_bytes == 0) == on_chip
    for candidate in tuning.ranking:
        assert predict(candidate.design.to_dict()).cycles == candidate.report.cycles
    assert run_design(tuning.design).result.report.check.passed


@pytest.mark.parametrize(("channels", "taps"), [(3, 3), (6, 5)])
def test_a_convolution_whose_terms_fill_no_whole_instruction_replays(channels, taps):
    workload = {
        "dims": {"h": 8, "w": 8, "c": channels, "r": taps, "s": taps, "o": 8},
        "inputs": {"X": tensor("h w c"), "W": tensor("r s c o")},
        "outputs": {"Y": tensor("h w o", value="X[h + r - 1, w + s - 1, c] @ W")},
    }
    design = {"device": "npu2", "workload": workload, "schedule": {"cores": TWO_BY_TWO}}
    tuning = tune(load_design(design), budget=3)
    for candidate in tuning.ranking:
        assert predict(candidate.design.to_dict()).time_us == candidate.report.time_us
    assert run_design(tuning.design).result.report.check.passed


def test_it_minimises_energy_if_asked():
    design = load_design(product("npu1", 64, 64, 64, cores=TWO_BY_TWO, tile=POOR_TILE))
    thrifty, fast = (tune(design, budget=10, objective=each) for each in ("energy", "time"))
    energies = [candidate.report.energy_uj for candidate in thrifty.ranking]
    assert energies == sorted(energies)
    assert energies[0] <= fast.report.energy_uj < thrifty.baseline.report.energy_uj


def test_equal_stages_are_tuned_as_one():
    design = layers("npu1", 5, 32, 32, cores=TWO_BY_TWO, tile=POOR_TILE, on_chip=False)
    tuning = tune(load_design(design), budget=7)
    assert tuning.report.time_us < tuning.baseline.report.time_us
    for candidate in tuning.ranking:
        inner = [*candidate.report.stages[1:-1]]
        assert len({str(stage.schedule["tile"]) for stage in inner}) == 1


def test_a_pointwise_stage_is_tuned_and_replays():
    tuning = tune(load_design("pointwise"), budget=3)
    assert predict(tuning.design.to_dict()).cycles == tuning.report.cycles


def test_a_design_that_does_not_fit_is_tuned_to_one_that_does():
    design = product("npu1", 256, 256, 64, cores=TWO_BY_TWO, tile={"m": 256, "n": 256, "k": 64})
    tuning = tune(load_design(design), budget=2)
    assert tuning.baseline is None
    assert "cannot be built as it is given" in tuning.notes[0]
    assert tuning.rejected["L1 memory"] > 0
    with pytest.raises(CapacityError, match="B short"):
        tune(load_design(design), keep=["tile"])


def test_it_beats_the_stock_design_at_2048_cubed():
    design = product("ryzen-8700g", 2048, 2048, 2048, tile={"m": 64, "k": 64, "n": 32})
    tuning = tune(load_design(design), budget=2)
    assert tuning.baseline.report.time_us >= 1.35 * tuning.report.time_us


@pytest.mark.parametrize(
    ("machine", "m", "dtype"),
    [("ryzen-7940hs", 4224, "bf16"), ("ryzen-8700g", 1024, "bf16")],
)
def test_it_matches_published_designs_without_being_told_them(machine, m, dtype):
    """benchmarks/tuning.py does this for every measured problem. The first here is the closest."""
    rows = [
        row
        for row in read_measurements(GEMMS, Gemm)
        if (row.machine, row.m, row.in_dtype) == (machine, m, dtype)
    ]
    designs = [gemm_design(row, load_device(machine)) for row in rows if row.k == rows[0].k]
    numerics = {key: designs[0]["schedule"][key] for key in ("accumulate", "bfp16")}
    tuning = tune(load_design({**designs[0], "schedule": numerics}), budget=4)
    assert tuning.report.time_us <= min(predict(design).time_us for design in designs)


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        (small(), {"budget": 0}, "at least 1 simulation, not 0"),
        (small(), {"objective": "power"}, "cannot minimise 'power'; choose from time, energy"),
        (small(), {"keep": ["tiles"]}, "cannot keep 'tiles'; did you mean 'tile'"),
        (small(), {"keep": ["l2_k"]}, "gives no schedule.l2_k to keep"),
        (small(cores={"rows": 9}), {}, r"schedule\.cores\.rows.* more than the 4 rows"),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(RefusedError, match=message):
        tune(load_design(design), **options)


def test_the_command_prints_a_ranking_and_writes_a_design_that_replays(cli):
    Path("design.yaml").write_text(yaml.safe_dump(small()))
    status, out, _ = cli("tune", "design.yaml", "-o", "best.yaml", "--budget", 4)
    assert status == 0
    assert "Simulated 4 candidates." in out
    assert "4*" in out
    found = json.loads(cli("tune", "design.yaml", "--budget", 4, "--json").out)
    assert all(
        f"{count:,} for {reason}" in " ".join(out.split())
        for reason, count in found["rejected"].items()
    )
    assert yaml.safe_load(Path("best.yaml").read_text()) == found["design"]
    replayed = json.loads(cli("run", "best.yaml", "--json").out)
    assert replayed["cycles"] == found["cycles"] == found["ranking"][0]["cycles"]
    assert replayed["check"]["passed"]


def test_the_command_loses_neither_the_input_nor_the_search(cli):
    Path("design.yaml").write_text(yaml.safe_dump(small()))
    status, _, err = cli("tune", "design.yaml", "-o", "design.yaml")
    assert (status, "is the input" in err) == (2, True)
    status, out, err = cli("tune", "design.yaml", "-o", "design.yaml/best.yaml", "--budget", 1)
    assert (status, "cannot be written" in err, "Simulated 1 candidate." in out) == (2, True, True)


def test_of_many_stages_the_command_lists_only_those_that_changed(cli):
    design = layers("npu1", 8, 16, 16, cores={"rows": 1, "cols": 1}, tile=POOR_TILE, on_chip=False)
    Path("d.yaml").write_text(yaml.safe_dump(design, sort_keys=False))
    out = cli("tune", "d.yaml", "--budget", "2").out
    assert "Only the stages that differ from the design as given are listed" in out
    assert (out.count(" H"), out.count("and 4 more")) == (4, 1)


def test_a_stage_that_streams_may_try_a_dim_along_the_columns_that_its_neighbour_lacks():
    tuning = tune(load_design(mlp("npu1", 256, 256, 1024, 256)), budget=8)
    assert tuning.rejected["streaming"]
