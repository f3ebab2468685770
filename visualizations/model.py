"""A model's report for the terminal, alone or beside another."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from visualizations.comparison import outcome, ratios
from visualizations.terminal import labelled, line, paragraphs, tabulated
from visualizations.text import duration, percent
from visualizations.views import model as view
from visualizations.views.facts import BOUNDS
from visualizations.views.model import Record
from visualizations.views.tables import ROUTES, Table

LAYERS_SHOWN = 10
_LONGEST_NAME = 36  # which leaves a row within 80 columns


def model_summary(model: Record) -> RenderableType:
    """Makes what `aiesim run` prints for a model, from the report that its `--json` gives."""
    warnings = (("Warning", line(warning, "yellow")) for warning in model["warnings"])
    return paragraphs(
        [
            line(view.headline(model), "bold"),
            labelled([*warnings, *view.model_facts(model)]),
            tabulated(_slowest_layers(model)),
            tabulated(_kinds(model)),
        ]
    )


def _slowest_layers(model: Record) -> Table:
    def figures(layers: Sequence[Record]) -> tuple[str, str]:
        time_us = sum(layer["time_us"] for layer in layers)
        return duration(time_us), percent(time_us / model["time_us"])

    ranked = [layer for _, layer in view.numbered_slowest_first(model)]
    rows: list[tuple[str, ...]] = [
        (view.tail(e["name"], _LONGEST_NAME), e["kind"], _bound(e), *figures([e]))
        for e in ranked[:LAYERS_SHOWN]
    ]
    if rest := ranked[LAYERS_SHOWN:]:
        rows.append((f"{len(rest):,} more", "", "", *figures(rest)))
    return Table(("Slowest layers", "Kind", "Bound", "Time", "Share"), rows, 3)


def _bound(layer: Record) -> str:
    return "(overlaps)" if layer["runs_during"] else BOUNDS[layer["bound"]]


def _kinds(model: Record) -> Table:
    rows: list[tuple[str, ...]] = [
        (kind, f"{layers or ''}", duration(time_us), percent(time_us / model["time_us"]))
        for kind, layers, time_us, _ in view.by_kind(model)
    ]
    return Table(("Kind", "Layers", "Time", "Share"), rows)


def model_comparison(a: Record, b: Record, names: tuple[str, str]) -> RenderableType:
    """Makes what `aiesim compare` prints for two models."""
    sentence = outcome((a["time_us"], a["macs"]), (b["time_us"], b["macs"]))
    first, second = _layer_times(a), _layer_times(b)
    changed = [name for name in first if name in second and first[name] != second[name]]
    changed.sort(key=lambda name: -abs(first[name] - second[name]))
    shown = ({name: times[name] for name in changed[:LAYERS_SHOWN]} for times in (first, second))
    return paragraphs(
        [
            line(sentence, "bold"),
            *(labelled(_introduction(*each)) for each in zip("AB", names, (a, b), strict=True)),
            tabulated(ratios("Time", _times(a), _times(b), duration)),
            tabulated(ratios("Layers that differ most", next(shown), next(shown), duration)),
            tabulated(ratios("Work", _work(a), _work(b), "{:,}".format)),
            tabulated(ratios("Bytes", _bytes(a), _bytes(b), "{:,}".format)),
        ]
    )


def _introduction(label: str, name: str, model: Record) -> Iterator[tuple[str, str]]:
    yield label, name
    yield "", view.headline(model)
    yield from (("Warning", warning) for warning in model["warnings"])
    yield from (e for e in view.model_facts(model) if e[0] in ("Check", "Accuracy", "Untimed"))


def _layer_times(model: Record) -> dict[str, float]:
    times = {layer["name"]: 0.0 for layer in model["layers"]}
    for layer in model["layers"]:
        times[layer["name"]] += layer["time_us"]
    return times


def _times(model: Record) -> dict[str, float]:
    return {"total": model["time_us"]} | {e.label: e.time_us for e in view.by_kind(model)}


def _work(model: Record) -> dict[str, int]:
    counts = {"layers": len(model["layers"]), "untimed nodes": len(model["untimed"])}
    return {"cycles": model["cycles"], "useful MACs": model["macs"], **counts}


def _bytes(model: Record) -> dict[str, int]:
    return {ROUTES[route]: nbytes for route, nbytes in model["traffic"].items()}
