"""Builds the Report from a Program and what the engine measured of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from math import prod

from aiesim.device.model import Device, Tile
from aiesim.program.fabric import Channel
from aiesim.program.kernels import Kernel
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.program.switching import dispatch_us, switch_times
from aiesim.report.accuracy import with_accuracy
from aiesim.report.energy import energy_parts
from aiesim.report.measurements import Measurements, StageMeasurements
from aiesim.report.model import (
    DeviceSummary,
    HostStep,
    KernelReport,
    LinkTraffic,
    PlacedBuffer,
    Report,
    StageReport,
    Traffic,
)
from aiesim.report.roofline import Demand, roofline
from aiesim.report.verdict import Times, array_bound, judge
from aiesim.verifier.toolchain import toolchain_findings

DRIVER_TIMEOUT_US = 2_000_000
_SIDES = {(0, 1): "north", (0, -1): "south", (1, 0): "east", (-1, 0): "west"}
_LEVELS = {"shim": "l3", "mem": "l2", "core": "l1"}


def build_report(
    program: Program, measurements: Measurements, warnings: Sequence[str] = ()
) -> Report:
    device = program.device
    runs = list(zip(program.stages, measurements.stages, strict=True))
    demands = [Demand.of(device, *run) for run in runs]
    first_load_us, switch_us = switch_times(program)
    stages = tuple(
        _stage_report(device, *run, demands[index], switch_us[index])
        for index, run in enumerate(runs)
    )
    host_steps = tuple(_host_steps(program))
    cycles = sum(stage.cycles for stage in stages)
    times = Times(
        array=cycles / device.clock_mhz,
        dispatch=dispatch_us(program, device) + first_load_us,
        reconfiguration=sum(stage.reconfiguration_us for stage in stages),
        host_steps=sum(step.time_us for step in host_steps),
    )
    limit = roofline(device, demands)
    verdict = judge(program, measurements.stages, demands, times, limit)
    labels = [stage.labels for stage in program.stages]
    matmul_cycles = sum(demand.matmul_cycles for demand in demands)
    report = Report(
        device=_device_summary(device),
        cycles=cycles,
        time_us=times.total,
        dispatch_us=times.dispatch,
        macs=sum(stage.macs for stage in stages),
        utilization=sum(demand.compute_cycles for demand in demands) / max(1, cycles),
        kernel_macs_per_cycle=sum(stage.executed_macs for stage in stages) / max(1, matmul_cycles),
        bound=verdict.bound,
        verdict=verdict.sentence,
        advice=(),
        roofline=limit,
        allocations=tuple(dict.fromkeys(each for label in labels for each in label.allocations)),
        buffers=tuple(_buffers(program)),
        traffic=_total(stage.traffic for stage in stages),
        links=tuple(link for index, run in enumerate(runs) for link in _links(device, index, *run)),
        host_steps=host_steps,
        l3_scratch_bytes=sum(each.nbytes for each in program.tensors if each.kind == "scratch"),
        layout_conversions=sum(len(label.conversions) for label in labels),
        roles=next((dict(label.roles) for label in labels if label.roles), {}),
        tensors={
            name: next(first.tensors[name] for first in labels if name in first.tensors)
            for label in labels
            for name in label.tensors
        },
        stages=stages,
        activity=tuple(each for stage in measurements.stages for each in stage.activity),
        series=measurements.series,
        toolchain=toolchain_findings(program),
        kernels=tuple(
            kernel
            for index, stage in enumerate(measurements.stages)
            for kernel in _kernels(device, index, stage)
        ),
        warnings=(
            *warnings,
            *(each for stage in measurements.stages for each in stage.warnings),
            *_timeout_warning(times),
        ),
    )
    energy = energy_parts(device, report, measurements.stages)
    return replace(
        report,
        device=with_accuracy(program, report, measurements.stages),
        energy_uj=sum(energy.values()) if energy else None,
        energy=energy,
    )


def _stage_report(
    device: Device, stage: Stage, measured: StageMeasurements, demand: Demand, switch_us: float
) -> StageReport:
    labels = stage.labels
    array_us = measured.cycles / device.clock_mhz
    return StageReport(
        name=stage.name,
        start_cycle=measured.start_cycle,
        cycles=measured.cycles,
        reconfiguration_us=switch_us,
        macs=demand.macs,
        utilization=demand.compute_cycles / max(1, measured.cycles),
        executed_macs=demand.executed_macs,
        cores=demand.cores,
        idle_cores=labels.idle_cores,
        schedule=labels.schedule,
        allocations=labels.allocations,
        loops=labels.loops,
        traffic=_traffic(device, stage, measured),
        conversions=labels.conversions,
        notes=labels.notes,
        time_us=array_us + switch_us,
        bound="overhead" if switch_us >= array_us else array_bound(device, measured, demand),
    )


def _kernels(device: Device, index: int, measured: StageMeasurements) -> Iterator[KernelReport]:
    """Cycles inside a call leave out entering and leaving it, as a trace's two markers do."""
    calls, cycles = Counter[str](), Counter[str]()
    for use in measured.kernels:
        calls[use.kernel.name] += use.calls
        is_priced = isinstance(use.kernel, Kernel) or not use.kernel.cycles
        outside = round(use.calls * device.timing.kernel.call_cycles) if is_priced else 0
        cycles[use.kernel.name] += max(use.cycles - outside, use.calls)
    return (KernelReport(name, index, calls[name], cycles[name] / calls[name]) for name in +calls)


def _traffic(device: Device, stage: Stage, measured: StageMeasurements) -> Traffic:
    delivered = asdict(Traffic())
    for flow, size in zip(stage.flows, measured.flow_bytes, strict=True):
        source = _LEVELS[device.kind(flow.source.tile)]
        for destination in flow.destinations:
            route = f"{source}_to_{_LEVELS[device.kind(destination.tile)]}"
            delivered[route if route in delivered else "other"] += size
    return Traffic(**delivered)


def _total(parts: Iterable[Traffic]) -> Traffic:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(asdict(part))
    return Traffic(**total)


def _links(
    device: Device, index: int, stage: Stage, measured: StageMeasurements
) -> Iterator[LinkTraffic]:
    carried: defaultdict[tuple[Tile, Tile], Counter[Channel]] = defaultdict(Counter)
    for flow, size in zip(stage.flows, measured.flow_bytes, strict=True):
        for link in set(flow.links):
            carried[link][flow.source] += size
    for (source, target), by_sender in sorted(carried.items()):
        side = _SIDES[target.col - source.col, target.row - source.row]
        ports = getattr(device.spec(source).ports, side)
        yield LinkTraffic(source, target, by_sender.total(), index, ports, max(by_sender.values()))


def _buffers(program: Program) -> Iterator[PlacedBuffer]:
    for index, stage in enumerate(program.stages):
        for core in stage.cores:
            if core.stack_bytes:
                yield PlacedBuffer("stack", None, core.tile, 0, core.stack_bytes, index)
        for each in stage.buffers:
            address = each.address or 0
            yield PlacedBuffer(each.name, each.allocation, each.tile, address, each.nbytes, index)


def _host_steps(program: Program) -> Iterator[HostStep]:
    tensors = {tensor.name: tensor for tensor in program.tensors}
    bytes_per_us = program.device.timing.host.copy_gb_per_s * 1000
    for step in program.steps:
        if isinstance(step, HostCopy):
            source = tensors[step.source]
            size = source.view.dtype.bytes_of(prod(source.shape)) + tensors[step.target].nbytes
            yield HostStep(step.what, size, size / bytes_per_us)


def _device_summary(device: Device) -> DeviceSummary:
    tiles = [Tile(0, row) for row in range(device.rows)]
    memories = {str(device.kind(t)): memory for t in tiles if (memory := device.spec(t).memory)}
    return DeviceSummary(
        name=device.name,
        clock_mhz=device.clock_mhz,
        columns=device.columns,
        row_kinds=tuple(map(device.kind, tiles)),
        memory_bytes={kind: memory.bytes for kind, memory in memories.items()},
        banks={kind: memory.banks for kind, memory in memories.items()},
        stream_bytes_per_cycle=device.timing.stream.bytes_per_cycle,
        energy_basis=device.energy.basis if device.energy else "",
    )


def _timeout_warning(times: Times) -> Iterator[str]:
    on_device = times.total - times.host_steps
    if on_device > DRIVER_TIMEOUT_US:
        yield (
            f"the predicted time of {on_device / 1e6:.1f} s is over 2 s, at which the driver's "
            "default timeout would end the run; split the work, or raise the timeout"
        )
