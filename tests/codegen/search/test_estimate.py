"""No simulation may come out below a lower bound, and the estimate should be near it."""

import random
from functools import cache
from math import inf
from statistics import median

import numpy as np
import pytest

from aiesim import load_device
from aiesim.cost import dram
from aiesim.device.model import Tile
from aiesim.program.fabric import Channel
from aiesim.simulation import simulate
from benchmarks.problems import product
from benchmarks.tuning_problems import attention, convolution, four_bit, mlp, norm
from codegen import load_design
from codegen.design.examples import find_file
from codegen.mapping.choice import ArrayAxis, Choice
from codegen.mapping.planning import plan_stages
from codegen.pipeline import build_graph, compile_choices
from codegen.schedule import Cores, Mapping
from codegen.search.best_first import Search
from codegen.search.bound import lower_bound
from codegen.search.space import Space
from codegen.search.work import work_of
from codegen.switches.choosing import choose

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
    "4-bit": four_bit("ryzen-ai-350", 1, 256, 256),
    "attention": attention("npu2", 32, 128, causal=True),
    "convolution": convolution("npu1", 8, 16),
    "norm": norm("npu2", 32, 256),
}
DRAWS = 5
MOST_STEPS = 200


def graph_of(source):
    design = load_design(source)
    return build_graph(design.workload(), design.schedule, design.device)


def random_choice(space, draw):
    block = {dim: draw.choice(space.extents(dim)) for dim in space.sizes}
    (rows, cols), (resident, order) = draw.choice(space.spreads), draw.choice(space.residencies)
    return Choice(
        tuple(block.items()),
        ArrayAxis(draw.choice(space.rows), rows),
        ArrayAxis(draw.choice(space.cols), cols),
        order,
        draw.choice(space.l2_steps(block)),
        draw.choice(space.l2_depths),
        resident,
        draw.choice(space.l1_depths),
    )


@cache
def samples(name):
    """The bound, the estimate and the simulated cycles of random choices, with host copies."""
    graph, draw, found = graph_of(DESIGNS[name]), random.Random(name), []
    search = Search(Space(graph, graph.groups[0], Mapping(), Cores(3, 3)), margin=inf)
    while len(found) < DRAWS:
        choice = random_choice(search.space, draw)
        if search.estimate(choice) == inf:
            continue
        work = search.planned[choice].work
        if work.blocks * work.steps <= MOST_STEPS:
            report = simulate(compile_choices(graph, [choice]).program, timing_only=True).report
            copying = sum(step.time_us for step in report.host_steps) * report.device.clock_mhz
            found.append((lower_bound(work), search.estimate(choice), report.cycles + copying))
    return found


@pytest.mark.parametrize("name", DESIGNS)
def test_no_simulation_is_below_the_bound(name):
    for bound, _, simulated in samples(name):
        assert 0 < bound <= simulated


def test_the_bound_is_tight_enough_to_prune():
    assert median(bound / cycles for name in DESIGNS for bound, _, cycles in samples(name)) > 0.7


def test_the_estimate_tracks_the_simulator_even_at_its_worst():
    errors = [abs(guess / cycles - 1) for name in DESIGNS for _, guess, cycles in samples(name)]
    assert median(errors) < 0.1
    assert max(errors) < 0.5


@pytest.mark.parametrize("on_chip", [True, False])
def test_bounds_hold_for_each_stage_of_a_chain(on_chip):
    graph = graph_of(mlp("npu1", 64, 64, 128, 64, on_chip=on_chip, cores={"rows": 2, "cols": 2}))
    choices = choose(graph)
    plans = plan_stages(graph, list(zip(graph.groups, choices, strict=True)))
    report = simulate(compile_choices(graph, choices).program, timing_only=True).report
    for plan, stage in zip(plans, report.stages, strict=True):
        assert stage.cycles / 3 < lower_bound(work_of(plan)) <= stage.cycles


@pytest.mark.parametrize("run", [8, 64, 4096])
@pytest.mark.parametrize("machine", ["npu1", "ryzen-ai-350"])
def test_the_steady_state_of_dram_is_what_its_queue_comes_to(machine, run):
    device, rows = load_device(machine), [(16, 8192), (run, 1)]
    ends = [("MM2S", 0), ("MM2S", 1), ("S2MM", 0)]
    channels = [Channel(Tile(col, 0), *end) for col in range(3) for end in ends]
    traffic = [
        (dram.price(device, channel, 0, 16 * run, rows, 8), 16 * run * (1 + at % 4))
        for at, channel in enumerate(channels)
    ]
    prices, state = np.array([row for row, _ in traffic]), np.zeros(dram.STATE_FIELDS, np.int64)
    done = [
        max(dram.serve(state, prices, at, 0, nbytes) for at, (_, nbytes) in enumerate(traffic))
        for _ in range(100)
    ]
    assert dram.steady_cycles(traffic) == pytest.approx(done[-1] / 100, rel=0.02)
