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
from codegen.mapping.plan import Plan
from codegen.mapping.settings import mapping_of
from codegen.pipeline import generate
from codegen.schedule import Cores, Mapping, Spread
from codegen.search.best_first import Planned, Search
from codegen.search.chains import with_rows
from codegen.search.space import Space
from codegen.search.work import task_cycles
from codegen.tuning.freedom import open_space

_LEAST_GAIN = 0.02  # of the whole time
_MOST_PLANS = 32

# Roughly what aiesim itself spends, in milliseconds, of which only the ratios matter. A clock
# would make the advice depend on the machine's load. `python -m benchmarks.tuning advice` checks.
_SHARE_OF_A_RUN = 0.4
_TO_START = 850
_TO_PLAN = 16
_TO_CHOOSE = 120  # for a stage that the design leaves open
_TO_SET_UP_A_CORE = 2.5
_TO_CALL = 0.0006
_TO_WRITE_A_DESCRIPTOR = 0.2
_TO_MULTIPLY = 3e-8  # when values are computed

_TUNE = "`aiesim tune` searches further."


def with_advice(design: Design, plans: Sequence[Plan], report: Report) -> Report:
    """Adds faster schedules for the longest stage to the report of a design's run.

    Looking for them adds at most half to the time of `aiesim run`.
    """
    longest = max(zip(plans, report.stages, strict=True), key=lambda pair: pair[1].cycles)[0]
    running = _cost_of_run(plans, report)
    again = running + sum(_cost_of_choice(plan) for plan in plans if plan is not longest)
    values = 0 if report.check is None else report.macs * _TO_MULTIPLY
    allowance = _SHARE_OF_A_RUN * (_TO_START + values + again + _cost_of_choice(longest))
    others = again - running / len(plans)
    # The search gets what one more run leaves, and no more than half.
    count = min(_MOST_PLANS, int(min(allowance - others, allowance / 2) / _TO_PLAN))
    allowance -= count * _TO_PLAN
    least_cycles = _LEAST_GAIN * report.time_us * report.device.clock_mhz
    found: list[Suggestion] = []
    is_cut_short = count < 2
    for planned in () if is_cut_short else _promising(longest, count, least_cycles):
        allowance -= others + _cost_of_stage(planned)
        if is_cut_short := allowance < 0:
            break
        with suppress(Error):
            changes = _changes(planned.plan)
            program = generate(design.with_overrides(changes))
            time_us = simulate(program, timing_only=True).report.time_us
            if time_us < (1 - _LEAST_GAIN) * (found[0].time_us if found else report.time_us):
                found.insert(0, Suggestion(_text(changes, time_us, report), changes, time_us))
    advice = tuple(each.text for each in found)
    if not found and is_cut_short:
        advice = (f"No other schedule was simulated, as that would slow this run down; {_TUNE}",)
    elif not found:
        advice = (f"A short search found no faster schedule; {_TUNE}",)
    return replace(report, suggestions=tuple(found), advice=advice)


def _promising(plan: Plan, count: int, least_cycles: float) -> Iterator[Planned]:
    """Gives the best of so many plans on the cores that the design allows, and then on all."""
    graph, group, choice = plan.graph, plan.group, plan.choice
    space = open_space(graph, (), None, group, choice.on_chip)
    search = Search(with_rows(space, choice) if choice.on_chip else space, 1 - _LEAST_GAIN)
    to_beat = search.estimate(choice)
    # A default has had the hasty search from the seeds already.
    is_given = graph.schedule.of_stage(group.name) != Mapping()
    search.run(
        count,
        [replace(choice, buffers=())],
        is_seeded=is_given,
        good_enough=0 if is_given else None,
    )
    best = next(iter(search.ranked()), choice)
    rows, cols = graph.device.core_rows, best.cols.cores if best.on_chip else graph.device.columns
    wider = replace(best, rows=best.rows._replace(cores=rows), cols=best.cols._replace(cores=cols))
    for each in (best, wider):
        if search.estimate(each) < to_beat - least_cycles:
            to_beat = search.estimate(each)
            yield search.planned[each]


def _changes(plan: Plan) -> dict[str, Any]:
    """Gives the fewest keys that make a design take this plan. A tile settles all defaults."""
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
    before, written = to_plain(implied), to_plain(given)
    changes: dict[str, Any] = {}
    for key, value in to_plain(wanted).items():
        if isinstance(value, dict) and written.get(key):
            # The user may have set one entry of it, and that would outrank the whole.
            inner = (name for name in value if value[name] != before[key].get(name))
            changes |= {f"{place}.{key}.{name}": value[name] for name in inner}
        elif value != before.get(key):
            changes[f"{place}.{key}"] = value
    return changes


def _text(changes: dict[str, Any], time_us: float, report: Report) -> str:
    def written(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=inf)[1:-2]

    flags = (f"--set {shlex.quote(f'{key}={written(value)}')}" for key, value in changes.items())
    gain = report.time_us / time_us
    return f"For a predicted {time_us:,.1f} us, {gain:.2f}x as fast, add `{' '.join(flags)}`"


def _cost_of_run(plans: Sequence[Plan], report: Report) -> float:
    hosting = sum(each.busy for each in report.activity if each.kind == "host")
    cores, calls = sum(e.cores for e in report.stages), sum(e.calls for e in report.kernels)
    return _cost(cores, calls, hosting / task_cycles(plans[0].device))


def _cost_of_stage(planned: Planned) -> float:
    work, cores = planned.work, len(planned.plan.tiling.cores)
    calls = cores * work.blocks * (work.steps * len(work.body.each_step) + len(work.body.after))
    return _cost(cores, calls, work.host.cycles / task_cycles(work.device))


def _cost(cores: int, calls: float, descriptors: float) -> float:
    return cores * _TO_SET_UP_A_CORE + calls * _TO_CALL + descriptors * _TO_WRITE_A_DESCRIPTOR


def _cost_of_choice(plan: Plan) -> float:
    return _TO_CHOOSE if Space.left_open(plan.graph, plan.group).open_dims else _TO_PLAN
