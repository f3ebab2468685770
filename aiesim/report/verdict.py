"""What limits a run.

Each resource's load is the share of the longest stage for which it is at work. The most loaded one
is the bound, unless fixed costs outweigh the array's time or no resource is loaded much.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aiesim.device.model import Device
from aiesim.program.model import Program
from aiesim.report.measurements import BANK_CONFLICT, DRAM, StageMeasurements
from aiesim.report.model import Activity, Bound, Roofline
from aiesim.report.roofline import Demand

_LOADED = 0.5  # the least load that makes a resource the bound
_WAITS_FOR_DRAM = 0.1  # of its busy time, beyond which a channel is held up by DRAM

_OPENINGS = {
    "compute": "Bound by compute",
    "dram": "Bound by DRAM",
    "stream": "Bound by a stream",
    "overhead": "Bound by overhead",
}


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


class _Load(NamedTuple):
    bound: Bound
    share: float
    finding: str


def judge(
    program: Program,
    measured: Sequence[StageMeasurements],
    demands: Sequence[Demand],
    times: Times,
    roofline: Roofline,
) -> Verdict:
    if times.array <= _LOADED * times.total:
        bound, _, finding = _fixed_cost(times)
    else:
        index = max(range(len(measured)), key=lambda index: measured[index].cycles)
        bound, _, finding = _heaviest(program.device, measured[index], demands[index])
        if len(measured) > 1:
            finding = f"in stage {program.stages[index].name}, {finding}"
    cycles = sum(stage.cycles for stage in measured)
    gap = (
        f"; the array takes {cycles / roofline.cycles:,.2f}x the roofline's {roofline.cycles:,} "
        "cycles"
        if roofline.cycles
        else ""
    )
    return Verdict(bound, f"{_OPENINGS[bound]}: {finding}{gap}.")


def array_bound(device: Device, measured: StageMeasurements, demand: Demand) -> Bound:
    """Tells what limits a stage while the array runs it."""
    return _heaviest(device, measured, demand).bound


def _fixed_cost(times: Times) -> _Load:
    costs = dict(zip(("dispatch", "reconfiguration", "host steps"), times[1:], strict=True))
    name = max(costs, key=costs.__getitem__)
    share = costs[name] / times.total if times.total else 0.0
    finding = f"{share:.0%} of the time goes to {name}"
    return _Load("overhead", share, finding)


def _heaviest(device: Device, measured: StageMeasurements, demand: Demand) -> _Load:
    heaviest = max(_loads(device, measured, demand), key=lambda load: load.share)
    if heaviest.share >= _LOADED or heaviest.bound == "overhead":
        return heaviest
    finding = (
        "transfers and compute mostly wait for each other, and nothing is at work for more than "
        f"{heaviest.share:.0%} of the time"
    )
    return _Load("overhead", heaviest.share, finding)


def _loads(device: Device, measured: StageMeasurements, demand: Demand) -> Iterator[_Load]:
    width = device.timing.stream.bytes_per_cycle
    of_peak = demand.dram_cycles / measured.cycles
    for each in measured.activity:
        share = _at_work(each) / measured.cycles
        if each.kind == "core":
            finding = f"{each.name} is busy {each.busy / measured.cycles:.0%} of the time"
            if (stalled := share - each.busy / measured.cycles) >= 0.005:
                finding += f" and loses {stalled:.0%} to bank conflicts"
            if demand.matmul_cycles:
                finding += f", and matmul calls run at {demand.efficiency:.0%} of peak"
            yield _Load("compute", share, finding)
        elif each.kind == "host":
            finding = f"the host is busy with its sequence {share:.0%} of the time"
            yield _Load("overhead", share, finding)
        elif each.waits.get(DRAM, 0) <= _WAITS_FOR_DRAM * each.busy:
            finding = f"{each.name} moves its {width} B a cycle {share:.0%} of the time"
            yield _Load("stream", share, finding)
        elif each.tile and each.tile.row == 0:
            yield _dram_load(each, share, of_peak)
    finding = f"it runs at {of_peak:.0%} of its peak bandwidth"
    yield _Load("dram", of_peak, finding)


def _dram_load(shim: Activity, share: float, of_peak: float) -> _Load:
    verb = "reads" if shim.kind == "MM2S" else "writes"
    finding = (
        f"{shim.name} {verb} or waits for DRAM {share:.0%} of the time, and DRAM runs at "
        f"{of_peak:.0%} of its peak bandwidth"
    )
    return _Load("dram", share, finding)


def _at_work(activity: Activity) -> int:
    return activity.busy + activity.waits.get(BANK_CONFLICT, 0) + activity.waits.get(DRAM, 0)
