"""Advice: other schedules for a design that were generated, simulated and found faster."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

import yaml

from aiesim.errors import Error
from aiesim.report.model import Report, Suggestion
from aiesim.simulation import simulate
from codegen.design.format import to_plain
from codegen.design.model import Design
from codegen.mapping import shorthand
from codegen.mapping.choice import ArrayAxis
from codegen.mapping.plan import Plan
from codegen.mapping.settings import mapping_of
from codegen.pipeline import generate
from codegen.schedule import Cores, Mapping, Spread
from codegen.search.best_first import Search
from codegen.search.chains import with_rows
from codegen.search.defaults import PLANS
from codegen.search.space import Space
from codegen.search.work import task_cycles, work_of
from codegen.tuning.freedom import open_space

_LEAST_GAIN = 0.02  # of the whole time
_PLANS = 32

# What aiesim itself spends, counted in simulated kernel calls. A clock would make the advice
# depend on the load of the machine. `python -m benchmarks.tuning advice` checks the outcome.
_SHARE_OF_A_RUN = 0.4
_TO_START = 1_400_000
_TO_PLAN = 7_000
_TO_SET_UP_A_CORE = 9_000
_TO_WRITE_A_DESCRIPTOR = 150
_MACS_OF_A_CALL = 20_000  # when values are computed

_TUNE = "`aiesim tune` searches further."


def with_advice(design: Design, plans: Sequence[Plan], report: Report) -> Report:
    """The report of a design's run, with faster schedules for its longest stage.

    Looking for them adds at most half to the time of `aiesim run`.
    """
    longest = max(zip(plans, report.stages, strict=True), key=lambda pair: pair[1].cycles)[0]
    others = [plan for plan in plans if plan is not longest]
    again = sum(map(_running_cost, others)) + sum(map(_choosing_cost, others))
    values = 0 if report.check is None else report.macs / _MACS_OF_A_CALL
    spent = _TO_START + values + again + _running_cost(longest) + _choosing_cost(longest)
    allowance = _SHARE_OF_A_RUN * spent - _PLANS * _TO_PLAN
    least_cycles = _LEAST_GAIN * report.time_us * report.device.clock_mhz
    found: list[Suggestion] = []
    is_cut_short = allowance < again
    for plan in () if is_cut_short else _promising(longest, least_cycles):
        if is_cut_short := (cost := again + _running_cost(plan)) > allowance:
            break
        allowance -= cost
        with suppress(Error):
            changes = _changes(plan)
            time_us = simulate(
                generate(design.with_overrides(changes)), timing_only=True
            ).report.time_us
            if time_us < (1 - _LEAST_GAIN) * (found[0].time_us if found else report.time_us):
                found.insert(0, Suggestion(_text(changes, time_us, report), changes, time_us))
    advice = tuple(each.text for each in found)
    if not found and is_cut_short:
        advice = (f"No other schedule was simulated, as that would slow this run down; {_TUNE}",)
    elif not found:
        advice = (f"A short search found no faster schedule; {_TUNE}",)
    return replace(report, suggestions=tuple(found), advice=advice)


def _promising(plan: Plan, least_cycles: float) -> Iterator[Plan]:
    """The best estimate on the cores that the design allows, and then on all that there are."""
    graph, group, choice = plan.graph, plan.group, plan.choice
    space = open_space(graph, (), None, group, choice.on_chip)
    search = Search(with_rows(space, choice) if choice.on_chip else space)
    start = replace(choice, buffers=())
    # A default has tried the seeds already.
    search.run(_PLANS, [start], is_seeded=graph.schedule.of_stage(group.name) != Mapping())
    best = min(search.planned, key=search.score, default=choice)
    rows, cols = graph.device.core_rows, best.cols.cores if best.on_chip else graph.device.columns
    wider = replace(
        best, rows=ArrayAxis(rows, best.rows.dims), cols=ArrayAxis(cols, best.cols.dims)
    )
    to_beat = search.estimate(choice)
    for each in (best, wider):
        if search.estimate(each) < to_beat - least_cycles:
            to_beat = search.estimate(each)
            yield search.planned[each].plan


def _changes(plan: Plan) -> dict[str, Any]:
    """The fewest keys that make a design give this plan. A tile settles all other defaults."""
    graph, group, choice = plan.graph, plan.group, plan.choice
    given, wanted = graph.schedule.of_stage(group.name), mapping_of(graph, group, choice)
    # A key that the design has can be overruled, but not taken away from one stage.
    depths = {local.backing.tensor: local.depth for local in plan.locals if local.backing}
    wanted = replace(
        wanted,
        buffers={name: depths.get(name, depth) for name, depth in given.buffers.items()},
        block=choice.extents if given.block else wanted.block,
        spread=wanted.spread
        if given.spread == Spread()
        else Spread(choice.rows.dims, choice.cols.dims),
        order=choice.order if given.order else wanted.order,
        on_chip=given.on_chip,
    )
    cores = Cores(
        given.cores.rows or graph.device.core_rows, given.cores.cols or graph.device.columns
    )
    implied = replace(
        shorthand.stock(replace(given, dataflow=wanted.dataflow)),
        dataflow=shorthand.stock(given).dataflow,
        cores=cores,
        l2_k=given.l2_k or wanted.tile.k,
    )
    place = f"schedule.stages.{group.name}" if len(graph.groups) > 1 else "schedule"
    before = to_plain(implied)
    return {f"{place}.{key}": e for key, e in to_plain(wanted).items() if e != before.get(key)}


def _text(changes: dict[str, Any], time_us: float, report: Report) -> str:
    def written(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=inf)[1:-2]

    flags = (f"--set {shlex.quote(f'{key}={written(value)}')}" for key, value in changes.items())
    gain = report.time_us / time_us
    return f"For a predicted {time_us:,.1f} us, {gain:.2f}x as fast, add `{' '.join(flags)}`"


def _running_cost(plan: Plan) -> float:
    work, cores = work_of(plan), len(plan.tiling.cores)
    descriptors = work.host.cycles / task_cycles(plan.device)
    calls = work.blocks * (work.steps + 1)
    return cores * (calls + _TO_SET_UP_A_CORE) + descriptors * _TO_WRITE_A_DESCRIPTOR


def _choosing_cost(plan: Plan) -> float:
    return _TO_PLAN * (PLANS if Space.left_open(plan.graph, plan.group).open_dims else 1)
