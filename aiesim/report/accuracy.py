"""How far a run's predicted time can be trusted, by what its machine was measured to do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiesim.device.loading import machines_of
from aiesim.device.timing import RULES, Calibration, Coverage, Work
from aiesim.program.kernels import AnyKernel, Kernel
from aiesim.program.model import Program
from aiesim.program.switching import dispatch_us
from aiesim.report.measurements import StageMeasurements
from aiesim.report.model import DeviceSummary, Report

_DISPATCH = "dispatch"
WORKS: dict[Work, str] = {"matmul": "matmuls", "operator": "vector operators"}


def with_accuracy(
    program: Program, report: Report, stages: Sequence[StageMeasurements]
) -> DeviceSummary:
    """Gives the report's summary of its device, with what is known of the error of this run."""
    device = program.device
    calibration = device.calibration
    if calibration is None:
        sentence = f"{device.name} is uncalibrated: the error of its times has not been measured."
        if machines := ", ".join(each.name for each in machines_of(device.name)):
            sentence += f" Its calibrated machines are {machines}; --device chooses one."
        return replace(report.device, accuracy=sentence, unmeasured_share=1.0)
    shares = _time_shares(report, stages, dispatch_us(program, device))
    covered = {
        coverage: share
        for coverage in calibration.coverage
        if (share := sum(shares.pop(work, 0) for work in _works(coverage)))
    }
    shares.pop(_DISPATCH, None)
    sentences = [_errors(device.name, calibration, list(covered)), _gaps(shares)]
    if sum(shares.values()) > 0.5:  # An error that holds for the lesser part must not lead.
        sentences.reverse()
    if calibration.rules != RULES:
        sentences.append(
            "The fit was made under another release's timing rules, and its error may have "
            "changed; refit with `aiesim calibrate MEASUREMENTS.csv --device FILE -o FILE`."
        )
    errors = [(c.held_out_error_percent, share) for c, share in covered.items()]
    weighted = [error * share for error, share in errors if error is not None]
    return replace(
        report.device,
        mean_error_percent=calibration.mean_error_percent,
        accuracy=" ".join(filter(None, sentences)),
        held_out_error_percent=sum(weighted) / sum(covered.values()) if weighted else None,
        unmeasured_share=sum(shares.values()),
    )


def _time_shares(
    report: Report, stages: Sequence[StageMeasurements], bare_dispatch_us: float
) -> dict[str, float]:
    """Shares out the time by kind of work. A stage's goes to its kernels, by their cycles."""
    first_load_us = report.dispatch_us - bare_dispatch_us
    switches_us = first_load_us + sum(stage.reconfiguration_us for stage in report.stages)
    times: dict[str, float] = {
        _DISPATCH: bare_dispatch_us,
        "switching between stages": switches_us,
        "host steps": sum(step.time_us for step in report.host_steps),
    }
    for stage in stages:
        cycles: Counter[str] = Counter()
        for use in stage.kernels:
            if work := _work_of(use.kernel):
                cycles[work] += use.cycles
        cycles = +cycles or Counter(["copies"])
        for work, count in cycles.items():
            share = count / cycles.total()
            times[work] = times.get(work, 0) + share * stage.cycles / report.device.clock_mhz
    return {work: time / report.time_us for work, time in times.items() if time}


def dtypes_in(program: Program, work: Work) -> set[str]:
    """Gives the operand types with which a measurement of this program covers a kind of work."""
    kernels = [kernel for stage in program.stages for kernel in stage.kernels]
    found = set(filter(None, map(_work_of, kernels)))
    if not found and work == "operator":
        return {str(tensor.view.dtype) for tensor in program.tensors}
    ending = f" {WORKS[work]}"
    return {each.removesuffix(ending) for each in found if each.endswith(ending)}


def _work_of(kernel: AnyKernel) -> str | None:
    """Names a kernel's kind of work. One that only clears, copies or narrows is part of any."""
    if not isinstance(kernel, Kernel):
        return "your own kernels"
    if not kernel.instruction and all(step.op in ("constant", "convert") for step in kernel.steps):
        return None
    operands = " by ".join(dict.fromkeys(str(each.dtype) for each in kernel.inputs))
    if kernel.instruction and kernel.instruction.bfp16:
        operands = "bfp16"  # It runs many times as fast as the bf16 that it stands for.
    if kernel.instruction and all(kernel.extent(kernel.loops_of(role)) > 1 for role in ("M", "N")):
        return f"{operands} {WORKS['matmul']}"
    if kernel.instruction:  # A matrix times a vector is measured as an operator.
        return f"{operands} {WORKS['operator']}"
    if kernel.fast:
        has_floats = any(each.dtype.is_float for each in kernel.parameters)
        return f"{'bf16' if has_floats else operands} {WORKS['operator']}"
    return f"{WORKS['operator']} with exact math"


def _works(coverage: Coverage) -> Iterator[str]:
    yield from (f"{dtype} {WORKS[coverage.work]}" for dtype in coverage.dtypes)
    if coverage.work == "operator":
        yield "copies"


def _errors(name: str, calibration: Calibration, covered: list[Coverage]) -> str:
    if all(each.held_out_error_percent is None for each in calibration.coverage):
        return (
            f"Predictions for {name} are off by {calibration.mean_error_percent:.1f}% on average, "
            f"over {calibration.measurements} measurements of {calibration.machine} that were "
            "all fitted; expect more on a new design."
        )
    if not covered:
        kinds = " and ".join(WORKS[each.work] for each in calibration.coverage)
        return f"{name} was measured only on {kinds} unlike this run's, so its error is not known."
    errors = " and ".join(
        f"{each.held_out_error_percent:.1f}% over {each.measurements} {WORKS[each.work]}"
        for each in covered
        if each.held_out_error_percent is not None
    )
    if not errors:
        return f"{name} has too few measurements of such work to cross-validate its error."
    return f"For this run's kinds of work, {name}'s cross-validated mean error is {errors}."


def _gaps(shares: dict[str, float]) -> str:
    if not shares:
        return ""
    largest = sorted(shares, key=shares.__getitem__, reverse=True)[:3]
    parts = [f"{work} ({_percent(shares[work])})" for work in largest]
    named = ", ".join(parts if len(shares) > 1 else largest)
    total = _percent(sum(shares.values()))
    return f"No measurement of this machine covers {total} of the time: {named}."


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "under 1%"
