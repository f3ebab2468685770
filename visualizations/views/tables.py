"""A report's tables, as text."""

from dataclasses import asdict, dataclass

from aiesim.report.model import Report, StageReport, Traffic
from visualizations.text import duration, size
from visualizations.views.memory import MemoryMap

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


def allocations(stage: StageReport) -> Table:
    rows: list[tuple[str, ...]] = []
    for level, scope in (("L1", "a core"), ("L2", "the array")):
        held = [each for each in stage.allocations if each.level == level]
        for each in held:
            shape = "x".join(map(str, each.shape))
            sizes = f"{each.bytes:,}", str(each.depth), f"{each.bytes * each.depth:,}"
            rows.append((each.name, level, shape, each.dtype, *sizes))
        if held:
            once = sum(each.bytes for each in held)
            total = sum(each.bytes * each.depth for each in held)
            rows.append((f"all, for {scope}", level, "", "", f"{once:,}", "", f"{total:,}"))
    return Table(("Allocation", "Level", "Shape", "Type", "Bytes", "Depth", "Total"), rows, 4)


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
    return Table(
        ("Stage", "Cores", "Cycles", "Reconfiguration", "DRAM read", "DRAM written"),
        [
            (
                stage.name,
                str(stage.cores),
                f"{stage.cycles:,}",
                duration(stage.reconfiguration_us),
                size(stage.traffic.l3_to_l2 + stage.traffic.l3_to_l1),
                size(stage.traffic.l2_to_l3 + stage.traffic.l1_to_l3),
            )
            for stage in report.stages
        ],
    )


def tensors(report: Report) -> Table:
    return Table(
        ("Tensor", "Role", "Home", "Vector width", "K width", "DMA run, bytes"),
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
