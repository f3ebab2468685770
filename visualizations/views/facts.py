"""A report in sentences and labelled lines."""

from aiesim.report.model import Report, StageReport
from visualizations.text import count, duration, energy, figure, percent, tile_set

BOUNDS = {
    "compute": "compute",
    "dram": "DRAM",
    "stream": "streams",
    "overhead": "overhead",
}
ENERGY_PARTS = {"macs": "MACs", "vector_ops": "vector work", "l1": "L1", "l2": "L2", "dram": "DRAM"}


def cores_used(report: Report) -> int:
    return max((stage.cores for stage in report.stages), default=0)


def core_load(report: Report) -> tuple[str, str]:
    """Gives the cores' utilization and its caption or, with no matmul of ours, their busy time."""
    cores = count(cores_used(report), "core")
    available = sum(stage.cores * stage.cycles for stage in report.stages)
    if report.utilization or not available:
        return percent(report.utilization), f"utilization of {cores}"
    busy = sum(each.busy for each in report.activity if each.kind == "core")
    return percent(busy / available), f"busy time on {cores}"


def headline(report: Report) -> str:
    load = " ".join(core_load(report))
    return f"Predicted {duration(report.time_us)} on {report.device.name}: {load}"


def check(report: Report) -> str:
    if report.check is None:
        return "values not checked against a reference"
    error = f"largest error {report.check.max_abs_error:.3g}"
    if report.check.allowed_error is not None:
        error += f", where {report.check.allowed_error:.3g} is allowed"
    return f"passed, {error}" if report.check.passed else f"FAILED: {report.check.failure or error}"


def time_parts(report: Report) -> dict[str, float]:
    """Microseconds by where the host's time goes."""
    return {
        "array": report.cycles / report.device.clock_mhz,
        "dispatch": report.dispatch_us,
        "reconfiguration": sum(stage.reconfiguration_us for stage in report.stages),
        "host steps": sum(step.time_us for step in report.host_steps),
    }


def outside_stages(report: Report) -> str:
    """Says where the time goes that no stage's share includes."""
    parts = time_parts(report)
    rest = {part: parts[part] for part in ("dispatch", "host steps") if parts[part]}
    time = sum(rest.values())
    share = percent(time / report.time_us)
    return f"The other {duration(time)}, or {share}, is {' and '.join(rest)}." if rest else ""


def run_facts(report: Report) -> dict[str, str]:
    parts = (f"{duration(time)} {part}" for part, time in time_parts(report).items() if time)
    lines = {
        "Time": " + ".join(parts),
        "Cycles": f"{report.cycles:,} at {report.device.clock_mhz:g} MHz",
        "Work": _work(report),
        "Energy": _energy(report),
        "Roles": ", ".join(f"{dim}: {role}" for dim, role in report.roles.items()),
        "Scratch": f"{report.l3_scratch_bytes:,} B of DRAM" if report.l3_scratch_bytes else "",
    }
    return {label: line for label, line in lines.items() if line}


def _energy(report: Report) -> str:
    if not report.energy_uj:
        return ""
    total, parts = report.energy_uj, report.energy
    largest = sorted(parts, key=parts.__getitem__, reverse=True)
    shares = (
        f"{parts[part] / total:.0%} {ENERGY_PARTS.get(part, part)}"
        for part in largest
        if parts[part] >= 0.005 * total
    )
    basis = report.device.energy_basis
    return f"{energy(total)} without the host's CPU: {', '.join(shares)} ({basis})"


def _work(report: Report) -> str:
    if not report.macs:
        return ""
    gops = 2 * report.macs / report.time_us / 1e3  # over the time that the host sees
    rate = f"{figure(gops)} GOPS" if gops < 1e3 else f"{figure(gops / 1e3)} TOPS"
    return (
        f"{report.macs:,} MACs, {rate}; "
        f"{figure(report.kernel_macs_per_cycle)} MACs a cycle in a call"
    )


def stage_facts(stage: StageReport) -> list[tuple[str, str]]:
    """Lists what the stage spends on other things than useful work, and the generator's notes."""
    lines = []
    if (extra := stage.executed_macs - stage.macs) > 0:
        share = percent(extra / stage.executed_macs)
        lines.append(("Padding", f"{extra:,} extra MACs, {share} of those executed"))
    if stage.idle_cores:
        idle = f"{count(len(stage.idle_cores), 'core')} without work: {tile_set(stage.idle_cores)}"
        lines.append(("Idle", idle))
    lines += [("Conversion", conversion) for conversion in stage.conversions]
    return lines + [("Note", note) for note in stage.notes]
