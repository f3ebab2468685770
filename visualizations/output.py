"""The pictures in an `--out` folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from aiesim.documents.files import write_atomically
from aiesim.report.model import Report, Trace
from visualizations.page.rendering import report_html
from visualizations.perfetto import cut_notice, trace_json, trimmed
from visualizations.plots.canvas import png
from visualizations.plots.memory import plot_memory
from visualizations.plots.traffic import plot_traffic


def write_views(
    directory: str | Path,
    report: Report,
    trace: Trace | None,
    program_text: str | None,
    *,
    name: str = "",
    values: Mapping[str, str] | None = None,
    layers: Sequence[Mapping[str, object]] = (),
) -> list[str]:
    """Writes memory.png, traffic.png, report.html and, given a trace, trace.json.

    The page is headed by the design's `name`, and the `values` of the tensors that it computes.
    In a model's design, `layers` has the row of the model's report for each stage.
    Returns what a user should be told: that the trace was cut, if it was.
    """
    notices = []
    files: dict[str, str | bytes] = {}
    if trace is not None:
        files["trace.json"] = trace_json(report, trace := trimmed(report, trace))
        if trace.gaps:
            notices.append(cut_notice(report, trace.gaps))
    files["report.html"] = report_html(report, program_text, notices, trace, name, values, layers)
    files["memory.png"] = png(plot_memory(report))
    files["traffic.png"] = png(plot_traffic(report))
    for name, content in files.items():
        write_atomically(Path(directory) / name, content)
    return notices
