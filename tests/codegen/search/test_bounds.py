"""No simulation may come out below a lower bound, and the estimate should be near it."""

import random
from contextlib import suppress
from functools import cache
from statistics import median

import numpy as np
import pytest

from aiesim.cost import kernel_cost
from aiesim.errors import CapacityError
from aiesim.simulation import simulate
from benchmarks.problems import product
from benchmarks.tuning_problems import mlp
from codegen import load_design
from codegen.design.examples import find_file
from codegen.mapping.kernels import kernels
from codegen.mapping.planning import plan_stages
from codegen.pipeline import build_graph, compile_choices
from codegen.schedule import Cores, Mapping
from codegen.search.bounds import cut_bounds, plan_bound
from codegen.search.chains import choose
from codegen.search.cuts import Cuts
from codegen.search.draft import plan_stage
from codegen.search.estimate import estimate
from codegen.search.space import Space
from codegen.search.tuning.trials import Trial
from codegen.search.work import Work

# Where one part of the chip is slow, its term of the bound is the one under test.
SLOW_DRAM = {"base": "npu1", "timing": {"dram": {"gb_per_s": 0.5, "turnaround_share": 0.4}}}
FAST_DRAM = {"base": "npu1", "timing": {"dram": {"gb_per_s": 1e6, "request_ns": 0}}}
DESIGNS = {
    "plain": product("ryzen-8700g", 128, 96, 128),
    "slow DRAM": product(SLOW_DRAM, 64, 64, 96),
    "fast DRAM": product(FAST_DRAM, 96, 128, 64, "i8 i32", b_dims="nk"),
    "ragged": product("npu1", 50, 70, 33, "bf16 bf16", value="gelu(A @ B + bias)"),
    "one row": product("npu2", 1, 256, 128, "i8 i8", prepacked=["B"]),
    "batched": product("npu2", 32, 32, 64, batch=3, bfp16=True),
    "no mem tiles": product("vc1902", 32, 48, 64, "i8 i32"),
    "two rows of mem tiles": product("ve2802", 64, 64, 64, "i16 i32"),
    "many dims": find_file("many_dims"),
    "pointwise": find_file("pointwise"),
    "prepared operand": find_file("dequantise"),
}
DRAWS = 6
MOST_STEPS = 200


def graph_of(source):
    design = load_design(source)
    return build_graph(design.workload(), design.schedule, design.device)


def cuts_of(graph):
    space = Space(graph, graph.groups[0], Mapping(), Cores(3, 3))
    tiles = Cuts.of_tiles(space)
    return tiles.where(tiles.l1_room >= 0).on_arrays(space.rows, space.cols)


@cache
def samples(name):
    """Of random choices: the cut's bound, the plan's bound, the estimate and the simulation."""
    graph, draw, found = graph_of(DESIGNS[name]), random.Random(name), []
    cuts = cuts_of(graph)
    cuts = cuts.where(cuts.blocks * cuts.tiles["K"] <= MOST_STEPS)
    bounds = cut_bounds(cuts)
    while len(found) < DRAWS:
        at = draw.randrange(len(cuts))
        choice = draw.choice([*cuts.space.variants(cuts.choice(at))])
        with suppress(CapacityError):
            work = Work(plan_stage(graph, graph.groups[0], choice))
            report = simulate(
                compile_choices(graph, [work.plan.choice]).program, timing_only=True
            ).report
            found.append((bounds[at], plan_bound(work), estimate(work), Trial((), report).cycles))
    return found


@pytest.mark.parametrize("name", DESIGNS)
def test_no_simulation_is_below_a_bound(name):
    for of_cut, of_plan, _, simulated in samples(name):
        assert 0 < of_cut <= simulated
        assert 0 < of_plan <= simulated


def test_bounds_are_tight_enough_to_prune():
    assert median(bound / cycles for name in DESIGNS for _, bound, _, cycles in samples(name)) > 0.7


def test_the_estimate_tracks_the_simulator():
    errors = [abs(guess / cycles - 1) for name in DESIGNS for *_, guess, cycles in samples(name)]
    assert median(errors) < 0.1


@pytest.mark.parametrize("on_chip", [True, False])
def test_bounds_hold_for_each_stage_of_a_chain(on_chip):
    graph = graph_of(mlp("npu1", 64, 64, 128, 64, on_chip=on_chip, cores={"rows": 2, "cols": 2}))
    choices = choose(graph)
    plans = plan_stages(graph, list(zip(graph.groups, choices, strict=True)))
    report = simulate(compile_choices(graph, choices).program, timing_only=True).report
    for plan, stage in zip(plans, report.stages, strict=True):
        assert stage.cycles / 3 < plan_bound(Work(plan)) <= stage.cycles


@pytest.mark.parametrize("name", ["plain", "batched", "no mem tiles"])
def test_probes_give_the_cost_models_cycles_for_any_packed_tile(name):
    graph = graph_of(DESIGNS[name])
    cuts = cuts_of(graph)
    for at in np.linspace(0, len(cuts) - 1, 12, dtype=int):
        plan = plan_stage(graph, graph.groups[0], cuts.choice(at))
        ((kernel, _),) = kernels(plan).each_step
        loops = kernel_cost(graph.device, kernel).cycles - graph.device.timing.kernel.call_cycles
        if any(local.shuffled for local in plan.locals):
            assert cuts.matmul_cycles[at] <= loops + 0.51
        else:
            assert cuts.matmul_cycles[at] == pytest.approx(loops, abs=0.51)
