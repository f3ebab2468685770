"""What the calibrated machines of a plain chip would make of a program."""

from __future__ import annotations

from dataclasses import replace

from aiesim.device.loading import load_device, machines_of
from aiesim.program.model import Program
from aiesim.simulation import Result, simulate

# A longer run is not repeated unasked. Setting up a unit takes about as long as 100 calls.
_MOST_CALLS = 100_000
_CALLS_OF_A_UNIT = 100


def with_machines_compared(program: Program, result: Result) -> Result:
    """Gives the result, whose accuracy also gives this program's time on each fitting machine."""
    report = result.report
    machines = machines_of(program.device.name)
    if not machines or program.device != load_device(program.device.name):
        return result
    work = "matmul" if report.macs else "operator"
    measured = [
        machine
        for machine in machines
        if machine.calibration and any(each.work == work for each in machine.calibration.coverage)
    ]
    calls = sum(each.calls for each in report.kernels) + _CALLS_OF_A_UNIT * len(report.activity)
    if calls > _MOST_CALLS:
        names = ",".join(machine.name for machine in measured or machines)
        addition = f"To compare them on a design, sweep it with `--vary device={names}`."
    else:
        times = {
            each.name: simulate(replace(program, device=each), timing_only=True).report.time_us
            for each in measured or machines
        }
        ratios = (f"{time / report.time_us:.2f}x on {name}" for name, time in times.items())
        addition = f"This program's predicted time is {', '.join(ratios)}."
    device = replace(report.device, accuracy=f"{report.device.accuracy} {addition}")
    return replace(result, report=replace(report, device=device))
