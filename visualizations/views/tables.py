"""A report's tables, as text."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from aiesim.device.model import Tile
from aiesim.program.labels import Allocation
from aiesim.report.model import Report, StageReport, Traffic
from visualizations.text import duration, figure, percent, size
from visualizations.views.array import Link
from visualizations.views.facts import BOUNDS
from visualizations.views.memory import MemoryMap
from visualizations.views.stages import by_stage

ROUTES = {
    "l3_to_l2": "DRAM to L2",
    "l2_to_l1": "L2 to L1",
    "l1_to_l2": "L1 to L2",
    "l2_to_l3": "L2 to DRAM",
    "l3_to_l1": "DRAM to L1",
    "l1_to_l3": "L1 to DRAM",
    "other": "other",
}

LOOPS = {
    "time": "for {dim} in range({extent})",
    "rows": "for {dim} in rows({extent})",
    "columns": "for {dim} in columns({extent})",
    "kernel": "for {dim} in kernel({extent})",
}


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    text_columns: int = 1  # the rest are numbers


def allocations(report: Report, stage: int) -> Table:
    rows: list[tuple[str, ...]] = []
    for level in ("L1", "L2"):
        held = [each for each in report.stages[stage].allocations if each.level == level]
        for each in held:
            shape = "x".join(map(str, each.shape))
            sizes = f"{each.bytes:,}", str(each.depth), f"{each.bytes * each.depth:,}"
            rows.append((each.name, level, shape, each.dtype, *sizes))
        scope, held = _one_core(report, stage, held) if level == "L1" else ("the array", held)
        if held:
            once = sum(each.bytes for each in held)
            total = sum(each.bytes * each.depth for each in held)
            rows.append((f"all, for {scope}", level, "", "", f"{once:,}", "", f"{total:,}"))
    return Table(("Allocation", "Level", "Shape", "Type", "Bytes", "Depth", "Total"), rows, 4)


def _one_core(report: Report, stage: int, held: list[Allocation]) -> tuple[str, list[Allocation]]:
    """Gives the allocations of the fullest core. Cores need not all hold the same ones."""
    names: defaultdict[Tile, set[str | None]] = defaultdict(set)
    for buffer in report.buffers:
        if buffer.stage == stage:
            names[buffer.tile].add(buffer.allocation)
    cores = [own for each in names.values() if (own := [a for a in held if a.name in each])]
    totals = [sum(each.bytes * each.depth for each in own) for own in cores]
    scope = "a core" if len(set(totals)) <= 1 else "the fullest core"
    return scope, cores[totals.index(max(totals))] if cores else held


def links(ranked: Sequence[Link]) -> Table:
    return Table(
        ("Link", "Bytes", "Ports", "Of capacity", "Busiest stream"),
        [
            (
                f"{rank}. {link.source} to {link.target}",
                size(link.bytes),
                *(
                    ("", "", "")
                    if link.of_capacity is None
                    else (str(link.ports), percent(link.of_capacity), percent(link.of_one_port))
                ),
            )
            for rank, link in enumerate(ranked, 1)
        ],
    )


def kernels(report: Report, stage: int) -> Table:
    used = (each for each in report.kernels if each.stage == stage)
    rows: list[tuple[str, ...]] = [(k.name, f"{k.calls:,}", figure(k.cycles)) for k in used]
    return Table(("Kernel", "Calls", "Cycles a call"), rows)


def traffic(delivered: Traffic) -> Table:
    return Table(
        ("Traffic", "Bytes", ""),
        [
            (ROUTES[route], f"{nbytes:,}", size(nbytes))
            for route, nbytes in asdict(delivered).items()
            if nbytes
        ],
    )


def host_steps(report: Report) -> Table:
    return Table(
        ("Host step", "Bytes", "Time"),
        [(step.what, f"{step.bytes:,}", duration(step.time_us)) for step in report.host_steps],
    )


def stages(report: Report) -> Table:
    rows: list[tuple[str, ...]] = []
    for stage, part in zip(report.stages, by_stage(report), strict=True):
        if stage.cycles or not rows:
            leader = stage.name
        elif not stage.reconfiguration_us:  # It runs at once with an earlier stage.
            rows.append((stage.name, f"with {leader}", *[""] * 4, str(stage.cores), "", ""))
            continue
        time_us = stage.cycles / report.device.clock_mhz + stage.reconfiguration_us
        parts = duration(stage.reconfiguration_us), f"{stage.cycles:,}", str(stage.cores)
        whole = duration(time_us), percent(time_us / report.time_us)
        bound = BOUNDS[stage.bound] if stage.bound else ""
        rows.append((stage.name, *whole, bound, *parts, *map(size, part.dram_bytes())))
    header = "Stage", "Time", "Share", "Bound", "Switch", "Cycles", "Cores"
    return Table((*header, "DRAM read", "DRAM written"), rows)


def tensors(report: Report) -> Table:
    return Table(
        ("Tensor", "Role", "Kept in", "Vector width", "K width", "DMA run, bytes"),
        [
            (
                name,
                label.role,
                _level(label.home) + ", packed" * label.packed,
                str(label.vector_width),
                str(label.k_width or ""),
                f"{label.dma_run_bytes:,}",
            )
            for name, label in report.tensors.items()
        ],
        3,
    )


def blocks(memory: MemoryMap) -> Table:
    rows: list[tuple[str, ...]] = []
    for block in memory.blocks:
        banks = memory.banks_of(block)
        span = f"{banks[0]}-{banks[-1]}" if len(banks) > 1 else str(banks[0])
        rows.append((block.name, f"{block.address:#x}", f"{block.bytes:,}", span))
    return Table(("Buffer", "Address", "Bytes", "Banks"), rows)


def loops(stage: StageReport) -> Table:
    names = list(dict.fromkeys(name for loop in stage.loops for name in loop.levels))
    rows = [
        (
            "  " * depth + LOOPS[loop.kind].format(dim=loop.dim, extent=loop.extent),
            *(_level(loop.levels.get(name, "")) for name in names),
        )
        for depth, loop in enumerate(stage.loops)
    ]
    return Table(("Loop", *names), rows, 1 + len(names))


def _level(name: str) -> str:
    return "DRAM" if name == "L3" else name
