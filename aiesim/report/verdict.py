"""What limits a run, and what to try.

Each resource's load is the share of the longest stage for which it is at work. The most loaded one
is the bound, unless fixed costs outweigh the array's time or no resource is loaded much.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aiesim.program.model import Program, Stage
from aiesim.report.measurements import BANK_CONFLICT, DRAM, StageMeasurements
from aiesim.report.model import Activity, Bound, Roofline
from aiesim.report.roofline import Demand

_LOADED = 0.5  # the least load that makes a resource the bound
_WORTH_TUNING = 0.2  # the array's least share of the time for advice on the array
_NOTABLE = 0.1  # the least share of lost cycles that is worth advice

_OPENINGS = {
    "compute": "Bound by compute",
    "dram": "Bound by DRAM",
    "stream": "Bound by a stream",
    "overhead": "Bound by overhead",
}
_FIXED_COST_ADVICE = {
    "dispatch": "Give each dispatch more work: batch several problems into one run.",
    "reconfiguration": "Use fewer stages, or give each more work: every stage reloads the array.",
    "host steps": "Avoid the host's copies: use sizes that are multiples of the tile, or list "
    "constant inputs in `schedule.prepacked`.",
}
_LESS_TRAFFIC = (
    "Read less from DRAM: keep an operand in the mem tiles with `schedule.dataflow`, or use larger "
    "tiles in m and n."
)
_LONGER_ROWS = (
    "Fetch longer rows from DRAM: raise `schedule.l2_k` or the tile's innermost size, or list "
    "constant inputs in `schedule.prepacked`."
)
_NARROWER_TYPES = "Use narrower types: no schedule helps, as the tensors cross DRAM just once."


class Times(NamedTuple):
    """The parts of the host's time, in microseconds."""

    array: float
    dispatch: float
    reconfiguration: float
    host_steps: float

    @property
    def total(self) -> float:
        return sum(self)


class Verdict(NamedTuple):
    bound: Bound
    sentence: str
    advice: tuple[str, ...]


class _Load(NamedTuple):
    bound: Bound
    share: float
    finding: str
    advice: str


def judge(
    program: Program,
    measured: Sequence[StageMeasurements],
    demands: Sequence[Demand],
    times: Times,
    roofline: Roofline,
) -> Verdict:
    loads: list[_Load] = []
    advice: list[str] = []
    if any(stage.cycles for stage in measured):
        index = max(range(len(measured)), key=lambda index: measured[index].cycles)
        stage, longest, demand = program.stages[index], measured[index], demands[index]
        load = _heaviest(list(_loads(program, longest, demand)))
        where = f"in stage {stage.name}, " if len(measured) > 1 else ""
        loads.append(load._replace(finding=where + load.finding))
        advice += _losses(stage, longest, demand, load.bound)
    if times.array <= _LOADED * times.total:
        if times.array < _WORTH_TUNING * times.total:
            loads, advice = [], []
        loads.insert(0, _fixed_cost(times))
    bound, _, finding, _ = loads[0]
    cycles = sum(stage.cycles for stage in measured)
    gap = (
        f"; the array takes {cycles / roofline.cycles:,.2f}x the roofline's {roofline.cycles:,} "
        "cycles"
        if roofline.cycles
        else ""
    )
    advice[:0] = (load.advice for load in loads if load.advice)
    return Verdict(bound, f"{_OPENINGS[bound]}: {finding}{gap}.", tuple(advice))


def _fixed_cost(times: Times) -> _Load:
    costs = dict(zip(_FIXED_COST_ADVICE, times[1:], strict=True))
    name = max(costs, key=costs.__getitem__)
    share = costs[name] / times.total if times.total else 0.0
    return _Load(
        "overhead", share, f"{share:.0%} of the time goes to {name}", _FIXED_COST_ADVICE[name]
    )


def _heaviest(loads: list[_Load]) -> _Load:
    heaviest = max(loads, key=lambda load: load.share)
    if heaviest.share >= _LOADED or heaviest.bound == "overhead":
        return heaviest
    return _Load(
        "overhead",
        heaviest.share,
        f"transfers and compute mostly wait for each other ({heaviest.finding}, and nothing is "
        "busier)",
        "Overlap transfers with compute: give buffers a depth of 2, and each core several tiles.",
    )


def _loads(program: Program, stage: StageMeasurements, demand: Demand) -> Iterator[_Load]:
    width = program.device.timing.stream.bytes_per_cycle
    of_peak = demand.dram_cycles / stage.cycles
    rereads = demand.dram_bytes > (1 + _NOTABLE) * stage.tensor_bytes
    less_traffic = _LESS_TRAFFIC if rereads else _NARROWER_TYPES
    for each in stage.activity:
        share = _at_work(each) / stage.cycles
        if each.kind == "core":
            finding = f"{each.name} is busy {share:.0%} of the time"
            if demand.matmul_cycles:
                finding += f", and matmul calls run at {_efficiency(demand):.0%} of peak"
            device = program.device
            spare = demand.cores < device.columns * device.core_rows
            advice = f"Use more cores: {demand.cores} of {device.columns * device.core_rows} work."
            yield _Load("compute", share, finding, advice if spare else "")
        elif each.kind == "host":
            finding = f"the host is busy with its sequence {share:.0%} of the time"
            yield _Load("overhead", share, finding, "Move more with each task: use larger tiles.")
        elif each.waits.get(DRAM, 0) <= _NOTABLE * each.busy:
            finding = f"{each.name} moves its {width} B a cycle {share:.0%} of the time"
            advice = "Do more work for each byte streamed: use larger tiles, or narrower types."
            yield _Load("stream", share, finding, advice)
        elif each.tile and each.tile.row == 0:
            yield _dram_load(each, share, of_peak, less_traffic)
    yield _Load("dram", of_peak, f"it runs at {of_peak:.0%} of its peak bandwidth", less_traffic)


def _dram_load(shim: Activity, share: float, of_peak: float, less_traffic: str) -> _Load:
    verb = "reads" if shim.kind == "MM2S" else "writes"
    finding = (
        f"{shim.name} {verb} it or waits for it {share:.0%} of the time, and it runs at "
        f"{of_peak:.0%} of its peak bandwidth"
    )
    near_peak = of_peak > (1 - 2 * _NOTABLE) * share
    return _Load("dram", share, finding, less_traffic if near_peak else _LONGER_ROWS)


def _at_work(activity: Activity) -> int:
    return activity.busy + activity.waits.get(BANK_CONFLICT, 0) + activity.waits.get(DRAM, 0)


def _efficiency(demand: Demand) -> float:
    return demand.executed_macs / demand.matmul_cycles / demand.core_peak


def _losses(
    stage: Stage, measured: StageMeasurements, demand: Demand, bound: Bound
) -> Iterator[str]:
    """Advice on what the cores lose, whatever the bound."""
    waits: Counter[str] = Counter()
    for each in measured.activity:
        if each.kind == "core":
            waits.update(each.waits)
    core_cycles = max(1, demand.cores * measured.cycles)
    for allocation in stage.labels.allocations:
        share = waits[f"buffer {allocation.name}"] / core_cycles
        if allocation.level == "L1" and allocation.depth == 1 and share > _NOTABLE / 2:
            yield (
                f"Give {allocation.name} a depth of 2 in `schedule.buffers`, if it fits: cores "
                f"wait {share:.0%} of the time for its only copy."
            )
    if (share := waits[BANK_CONFLICT] / core_cycles) > _NOTABLE:
        yield (
            f"Use smaller tiles, so that a call's buffers lie in different banks: conflicts take "
            f"{share:.0%} of the cores' time."
        )
    if bound == "compute" and demand.matmul_cycles and _efficiency(demand) < 1 - 2 * _NOTABLE:
        yield "Raise `schedule.tile.k`: every call loads and stores all of its C."
    if bound == "compute" and demand.macs < (1 - _NOTABLE) * demand.executed_macs:
        share = 1 - demand.macs / demand.executed_macs
        yield f"Choose tiles that divide the problem: {share:.0%} of the MACs are padding."
