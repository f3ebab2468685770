"""Reads a run's measurements out of the machine of each stage."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from aiesim.dtypes import WORD_BITS
from aiesim.engine import tables as t
from aiesim.engine.limits import MAX_TRACE_SPANS
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.series import StageSeries, joined
from aiesim.jit.rows import table_over
from aiesim.program.fabric import Channel
from aiesim.report import measurements as m
from aiesim.report.model import Activity, Span, Trace

_REASONS = {
    t.CONFLICT: m.BANK_CONFLICT,
    t.DRAM: m.DRAM,
    t.NO_DATA: m.NO_DATA,
    t.BACK_PRESSURE: m.BACK_PRESSURE,
    t.IDLE: m.IDLE,
    t.LOCKS: m.LOCKS,
    t.SETUP: m.SETUP,
}
_HOST_WORK = {
    t.PUSH: "push",
    t.AWAIT: "await",
    t.WRITE_WORD: "write",
    t.SET_LOCK: "set lock",
    t.RESTART: "reset",
}
_OWN_DELAYS = (t.WORKING, t.SCALAR, t.CONFLICT, t.DRAM, t.LOCKS, t.SETUP)  # that nobody ends


class Recorder:
    """One clock runs through all the stages, and stands still between them."""

    def __init__(self, first_cycle: int, traced_stages: int = 0, measures: bool = True) -> None:
        self.traces = traced_stages > 0
        self._traced_stages = traced_stages
        self.warnings: list[str] = []
        self._measures = measures
        self._cycle = first_cycle
        self._stages: list[m.StageMeasurements] = []
        self._series: list[StageSeries] = []  # of each stage
        self._spans: list[Span] = []
        self._gaps: list[range] = []

    def attach(self, lowered: LoweredStage) -> None:
        """Starts a stage's account. Work that began in the stage before counts from now on."""
        machine = lowered.machine
        lowered.tallies[...] = 0
        for index in range(machine.actor_count):
            actor = machine.actors[index]
            if actor.clock > self._cycle:
                lowered.tallies[index, actor.reason] = actor.clock - self._cycle
            else:
                actor.clock = self._cycle
        if not machine.events:
            machine.now = self._cycle
        machine.span_count = machine.span_room = 0
        lowered.calls.start_counting()
        self._bins = np.zeros((t.SERIES, t.BINS), np.int64)
        machine.series = table_over(self._bins)
        machine.series_start, machine.bin_bits = self._cycle, 0
        if self.traces:
            # A stage may take up to twice an even share of what is left, so that each has a trace.
            room, stages = (
                MAX_TRACE_SPANS - len(self._spans),
                self._traced_stages - len(self._stages),
            )
            machine.span_room = max(1, 2 * room // (stages + 1))
            self._span_rows = np.zeros((machine.span_room, len(t.SpanRow._fields_)), np.int64)
            machine.spans = table_over(self._span_rows, t.SpanRow)

    def collect(self, lowered: LoweredStage, warnings: tuple[str, ...]) -> None:
        machine = lowered.machine
        end = machine.actors[t.HOST].clock
        self.warnings += warnings
        if not self._measures:
            self._cycle = end
            return
        reasons = _REASONS | {number: name for name, number in lowered.locks.reasons.items()}
        if machine.span_count:
            self._collect_spans(lowered, reasons, end)
        flow_bytes = tuple(flow.words * WORD_BITS // 8 for flow in lowered.transfers.flows)
        moved: Counter[Channel] = Counter()
        for flow, size in zip(lowered.stage.flows, flow_bytes, strict=True):
            moved.update(dict.fromkeys((flow.source, *flow.destinations), size))
        activity = tuple(
            _activity(lowered, index, len(self._stages), end, reasons, moved)
            for index in range(machine.actor_count)
        )
        measured = m.StageMeasurements(
            start_cycle=self._cycle,
            cycles=end - self._cycle,
            activity=activity,
            flow_bytes=flow_bytes,
            tensor_bytes=sum({e.tensor.name: e.tensor.nbytes for e in lowered.in_dram}.values()),
            kernels=tuple(m.KernelUse(*use) for use in lowered.calls.made()),
            warnings=warnings,
        )
        self._stages.append(measured)
        self._series.append(StageSeries(self._bins, machine.bin_bits))
        self._cycle = end

    def repeat(self, original: int) -> None:
        """Counts a stage that does just what an earlier one did, and so need not be simulated."""
        if not self._measures:
            return
        measured, index = self._stages[original], len(self._stages)
        activity = tuple(replace(each, stage=index) for each in measured.activity)
        self._stages.append(replace(measured, start_cycle=self._cycle, activity=activity))
        self._series.append(self._series[original])
        self._cycle += measured.cycles

    def _collect_spans(self, lowered: LoweredStage, reasons: dict[int, str], end: int) -> None:
        machine = lowered.machine
        first_activity = sum(len(stage.activity) for stage in self._stages)
        rows = self._span_rows[: machine.span_count].tolist()
        for actor, reason, subject, start, cycles, waker in rows:
            if start < end:
                name = reasons.get(reason) or _work(lowered, actor, reason, subject)
                cycles = min(cycles, end - start)
                alone = reason in _OWN_DELAYS or waker in (t.NONE, actor)
                ended_by = None if alone else first_activity + waker
                self._spans.append(
                    Span(first_activity + actor, start, cycles, name, reason in reasons, ended_by)
                )
        if not machine.span_room and machine.trace_cut_at < end:
            self._gaps.append(range(machine.trace_cut_at, end))

    def measurements(self) -> m.Measurements:
        starts = (stage.start_cycle for stage in self._stages)
        series = joined(zip(starts, self._series, strict=True), self._cycle)
        cut_at = self._gaps[0].start if self._gaps else None
        trace = Trace(tuple(self._spans), cut_at, tuple(self._gaps)) if self.traces else None
        return m.Measurements(tuple(self._stages), series, trace)


def _work(lowered: LoweredStage, actor: int, reason: int, subject: int) -> str:
    if reason == t.SCALAR:
        return "scalar code"
    if actor == t.HOST:
        return _HOST_WORK[lowered.machine.host_ops[subject].kind]
    if actor >= lowered.first_core:
        return lowered.stage.kernels[subject].name
    buffer = lowered.transfers.descriptor_sources[subject].buffer
    return lowered.logical_names.get(buffer) or lowered.renamed.get(buffer, buffer)


def _activity(
    lowered: LoweredStage,
    index: int,
    stage: int,
    end: int,
    reasons: dict[int, str],
    moved: Counter[Channel],
) -> Activity:
    tallies = _tallies_until(lowered.tallies[index].tolist(), lowered.machine.actors[index], end)
    busy = tallies[t.WORKING] + tallies[t.SCALAR]
    waits = {name: tallies[number] for number, name in reasons.items() if tallies[number]}
    name = lowered.actor_name(index)
    if index == t.HOST:
        return Activity("host", "host", None, stage, busy, waits)
    if index >= lowered.first_core:
        tile = lowered.stage.cores[index - lowered.first_core].tile
        return Activity(name, "core", tile, stage, busy, waits)
    channel = lowered.transfers.channels[index - 1]
    return Activity(name, channel.direction, channel.tile, stage, busy, waits, moved[channel])


def _tallies_until(tallies: list[int], actor: t.Actor, end: int) -> list[int]:
    """A wait that never ended is idleness, and what was under way at the end is cut short."""
    tallies[t.IDLE] += max(0, end - actor.clock)
    excess = max(0, actor.clock - end)
    for reason in (actor.reason, *range(len(tallies))) if excess else ():
        cut = min(excess, tallies[reason])
        tallies[reason] -= cut
        excess -= cut
    return tallies
