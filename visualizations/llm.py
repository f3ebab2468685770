"""A language model's report for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import RenderableType

from visualizations.terminal import labelled, line, paragraphs, tabulated
from visualizations.text import count, duration, energy, figure, percent, size
from visualizations.views.tables import Table

_PHASES = ("prefill", "decode")
_EXACT_IS_SLOWER = (
    "--math fast takes the approximations that AMD's kernels use, for a quicker prompt"
)


def llm_summary(report: Mapping[str, Any]) -> RenderableType:
    """Makes what `aiesim llm` prints, from the report that its `--json` gives."""
    headline = (
        f"Predicted on {report['device']['name']}, with {report['weights']} weights and "
        f"{report['math']} math: the first token {duration(report['prefill_us'])} after a prompt "
        f"of {count(report['context'], 'token')}, then {figure(report['tokens_per_second'])} "
        "tokens a second"
    )
    table = Table(("", "Prompt", "Each token"), [*_rows(*(report[each] for each in _PHASES))])
    facts = [
        ("Prompt", report["prefill"]["verdict"]),
        ("Each token", report["decode"]["verdict"]),
        ("Accuracy", report["decode"]["accuracy"]),
        ("Untimed", "; ".join(report["untimed"])),
        *([("Note", _EXACT_IS_SLOWER)] if report["math"] == "exact" else []),
        *(("Warning", warning) for each in _PHASES for warning in report[each]["warnings"]),
    ]
    return paragraphs([line(headline, "bold"), tabulated(table), labelled(facts)])


def _rows(*phases: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    yield "Time", *(duration(each["time_us"]) for each in phases)
    for kind in dict.fromkeys(kind for each in phases for kind in each["time_us_by_kind"]):
        shares = (each["time_us_by_kind"].get(kind, 0) / each["time_us"] for each in phases)
        yield f"  {kind}", *(percent(share) if share else "" for share in shares)
    yield "Of it, switches", *(duration(each["switch_us"]) for each in phases)
    yield "Read from DRAM", *(size(each["dram_read_bytes"]) for each in phases)
    if all(each["energy_uj"] is not None for each in phases):
        yield "Energy", *(energy(each["energy_uj"]) for each in phases)
    for purpose in phases[0]["memory_bytes"]:
        yield f"Memory, {purpose}", *(size(each["memory_bytes"][purpose]) for each in phases)
