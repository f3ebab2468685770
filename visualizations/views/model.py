"""A model's report in tables and sentences, from the plain data of its report.json.

The first release stored no kinds, switches or outputs, so those keys may be missing. Each of
its layers was a matrix product, with a dispatch of its own.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from visualizations.text import count, duration, energy, percent
from visualizations.views.facts import BOUNDS

Record = Mapping[str, Any]

DISPATCH = "dispatch"


class TimeShare(NamedTuple):
    """The part of a model's time that some of its layers take."""

    label: str
    layers: int
    time_us: float
    switch_us: float  # of that time


def headline(model: Record) -> str:
    left_out = ", without the host's nodes" if model["untimed"] else ""
    return (
        f"Predicted {duration(model['time_us'])} on {model['device']['name']} for "
        f"{count(len(model['layers']), 'layer')}{left_out}"
    )


def numbered_slowest_first(model: Record) -> list[tuple[int, Record]]:
    """Gives each layer with its place in the order of running, counted from 1."""
    return sorted(enumerate(model["layers"], 1), key=lambda each: -each[1]["time_us"])


def by_kind(model: Record) -> list[TimeShare]:
    return _shares(model, lambda layer: layer.get("kind", "matrix product"))


def by_bound(model: Record) -> list[TimeShare]:
    return _shares(model, lambda layer: BOUNDS[layer["bound"]])


def _shares(model: Record, label_of: Callable[[Record], str]) -> list[TimeShare]:
    """Gives each group's share of the time, the slowest first, and then the dispatch's."""
    groups: dict[str, list[Record]] = defaultdict(list)
    for layer in model["layers"]:
        groups[label_of(layer)].append(layer)
    shares = [
        TimeShare(label, len(layers), _total(layers, "time_us"), _total(layers, "switch_us"))
        for label, layers in groups.items()
    ]
    shares.sort(key=lambda share: -share.time_us)
    is_apart = all("stage" in layer for layer in model["layers"])
    return shares + [TimeShare(DISPATCH, 0, model["dispatch_us"], 0)] * is_apart


def _total(layers: Sequence[Record], key: str) -> float:
    return float(sum(layer.get(key, 0) for layer in layers))


def check(model: Record) -> str:
    if model["check"] is None:
        return "none: this run computed no values"
    if not model["check"]["passed"]:
        return f"FAILED: {model['check']['failure']}"
    if not model.get("outputs"):
        return "every layer matches NumPy"
    worst = max(model["outputs"], key=lambda output: output["error"] / output["allowed"])
    return (
        f"every layer matches NumPy, and the outputs are within {worst['error']:.3%} of "
        f"onnxruntime's, where {worst['allowed']:.3%} is allowed"
    )


def layer_check(layer: Record) -> str:
    """Gives the largest error of a layer beside the one that is allowed there."""
    if (found := layer["check"]) is None:
        return ""
    if not found["passed"]:
        return "FAILED"
    allowed = "any" if found["allowed_error"] is None else f"{found['allowed_error']:.2g}"
    return f"{found['max_abs_error']:.2g} of {allowed}"


def model_facts(model: Record) -> Iterator[tuple[str, str]]:
    yield "Check", check(model)
    yield "Accuracy", model["device"]["accuracy"]
    switches = _total(model["layers"], "switch_us")
    copies = sum(_total(layer["host_steps"], "time_us") for layer in model["layers"])
    parts = {
        "array": model["time_us"] - model["dispatch_us"] - switches - copies,
        DISPATCH: model["dispatch_us"],
        "reconfiguration": switches,
        "host steps": copies,
    }
    yield "Time", " + ".join(f"{duration(time)} {part}" for part, time in parts.items() if time)
    if model["macs"]:
        yield "Work", f"{model['macs']:,} MACs, at {percent(model['utilization'])} utilization"
    if model.get("energy_uj"):
        yield "Energy", f"{energy(model['energy_uj'])} without the host's CPU"
    hosted = Counter(node["op"] for node in model["untimed"]).most_common()
    yield "Untimed", ", ".join(f"{number} {op}" for op, number in hosted) or "none"


def tail(name: str, length: int) -> str:
    """Keeps the end of a node's name, which says most, as in /encoder/layer.0/output/Add."""
    return name if len(name) <= length else "..." + name[3 - length :]
