"""Where the cycles of the cores and the DMA channels go."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from aiesim.report.measurements import IDLE
from aiesim.report.model import Activity, Report
from visualizations import palette
from visualizations.text import whole_percent

BUSY = "busy"

GROUPS = {
    ("core", "core"): "cores",
    ("core", "S2MM"): "core DMA in",
    ("core", "MM2S"): "core DMA out",
    ("mem", "S2MM"): "mem tile DMA in",
    ("mem", "MM2S"): "mem tile DMA out",
    ("shim", "MM2S"): "DRAM reads",
    ("shim", "S2MM"): "DRAM writes",
    (None, "host"): "host",
}


@dataclass(frozen=True)
class Split:
    """Shares of time that sum to 1: busy first, then each reason for waiting."""

    name: str
    shares: dict[str, float]

    @property
    def gist(self) -> str:
        """Gives the busy share and the longest wait."""
        waits = sorted((share, why) for why, share in self.shares.items() if why != BUSY)
        parts = [(self.shares.get(BUSY, 0), BUSY), *waits[-1:]]
        return ", ".join(f"{whole_percent(share)} {what}" for share, what in parts)


def _split(name: str, cycles: Counter[str]) -> Split:
    total = cycles.total()
    return Split(name, {why: cycles[why] / total for why in in_order(+cycles)})


def family(reason: str) -> str:
    """Locks that guard no buffer have a name for each tile, and count as one reason in a mean."""
    return "a lock" if reason.startswith("lock ") else reason


def in_order(reasons: Iterable[str]) -> list[str]:
    """Busy comes first, and idle last."""
    return sorted(reasons, key=lambda reason: (reason != BUSY, reason == IDLE, reason.lower()))


def group_splits(report: Report, stage: int | None = None, with_idle: bool = False) -> list[Split]:
    """Takes the mean over each kind of unit, in one stage or over the whole run.

    It leaves out the units that have no work in their stage, such as those of another stage that
    stays loaded beside it.
    """
    groups = {name: Counter[str]() for name in GROUPS.values()}
    for activity in report.activity:
        if stage in (None, activity.stage) and (with_idle or _has_work(report, activity)):
            place = None if activity.tile is None else report.device.row_kinds[activity.tile.row]
            cycles = groups[GROUPS[place, activity.kind]]
            cycles[BUSY] += activity.busy
            for reason, waited in activity.waits.items():
                cycles[family(reason)] += waited
    return [_split(name, cycles) for name, cycles in groups.items() if cycles]


def _has_work(report: Report, unit: Activity) -> bool:
    if unit.kind == "core":
        return unit.tile not in report.stages[unit.stage].idle_cores
    return unit.kind == "host" or unit.bytes > 0


def by_tile(report: Report) -> list[Activity]:
    """Sorts the units: the host first, and then each tile's core before its channels."""
    return sorted(report.activity, key=lambda each: (each.tile or (), each.kind != "core"))


def reason_colours(splits: Sequence[Split]) -> dict[str, str]:
    """Gives the largest reasons a colour each, and the rest a shared grey."""
    return lasting_colours([splits])[0]


def lasting_colours(stages: Sequence[Sequence[Split]]) -> list[dict[str, str]]:
    """Colours each stage's reasons. One keeps its colour, and shares it as late as it can."""
    colours = {BUSY: palette.GREEN} | palette.WAITS
    uses = Counter(dict.fromkeys(palette.BUFFER_WAITS, 0))
    keys = []
    for splits in stages:
        weights: Counter[str] = Counter()
        for each in splits:
            weights.update(each.shares)
        taken = {colours[reason] for reason in weights if reason in colours}
        for reason in (reason for reason, _ in weights.most_common() if reason not in colours):
            free = (colour for colour in uses if colour not in taken)
            colours[reason] = min(free, key=uses.__getitem__, default=palette.MUTED)
            if colours[reason] in uses:
                uses[colours[reason]] += 1
                taken.add(colours[reason])
        keys.append({reason: colours[reason] for reason in in_order(weights)})
    return keys


def reason_key(colours: dict[str, str]) -> dict[str, str]:
    return {"other" if colour == palette.MUTED else why: colour for why, colour in colours.items()}
