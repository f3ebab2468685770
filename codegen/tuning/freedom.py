"""What the tuner may change in a design, and how it writes down what it found."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from operator import attrgetter
from typing import Any

from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from codegen.graph.model import Graph, Group, Product
from codegen.mapping.settings import mapping_of, settings_of
from codegen.schedule import Mapping, Schedule, TileSizes
from codegen.search.space import Space
from codegen.tuning.trials import Choices

_TILE_KEYS = ("tile.m", "tile.n", "tile.k")
_PLAIN_KEYS = (
    *("block", "spread", "order", "cores", "buffers"),
    *("l2_k", "l2_depth", "dataflow", "loop_order"),
)
KEYS = ("tile", *_TILE_KEYS, *_PLAIN_KEYS)


def kept_keys(graph: Graph, keep: Iterable[str]) -> frozenset[str]:
    """Each key must be one that the design gives, for some stage."""
    givens = [graph.schedule.of_stage(group.name) for group in graph.groups]
    keys: set[str] = set()
    for key in (key.strip().removeprefix("schedule.") for key in keep):
        if key not in KEYS:
            raise RefusedError(f"the tuner cannot keep {key!r}; {suggestion(key, KEYS)}")
        value_of = attrgetter(key)
        if all(value_of(given) == value_of(Mapping()) for given in givens):
            raise RefusedError(f"the design gives no schedule.{key} to keep; set one")
        keys.update(_TILE_KEYS if key == "tile" else [key])
    return frozenset(keys)


def open_space(
    graph: Graph, keys: Collection[str], wish: bool | None, group: Group, on_chip: Iterable[str]
) -> Space:
    """Opens all but the kept keys. `wish` stands in for `on_chip`, where the design has none."""
    given = graph.schedule.of_stage(group.name)
    kept: dict[str, Any] = {key: getattr(given, key) for key in _PLAIN_KEYS if key in keys}
    sides = {key[-1]: attrgetter(key)(given) for key in _TILE_KEYS if key in keys}
    if depends_on_k(graph, group):
        sides["k"] = given.tile.k
        reduced = {e for dim in group.roles["K"] for e in (dim, *graph.merged.get(dim, ()))}
        kept.setdefault("block", {dim: e for dim, e in given.block.items() if dim in reduced})
    settings_of(graph, group, Mapping(given.cores))  # to refuse more cores than there are
    stays = wish if given.on_chip is None else given.on_chip
    fixed = Mapping(tile=TileSizes(**sides), on_chip=stays, **kept)
    return Space(graph, group, fixed, given.cores, frozenset(on_chip))


def depends_on_k(graph: Graph, group: Group) -> bool:
    """Tells whether sums are rounded or clamped after each k tile. Wrapping loses nothing."""

    def loses_something(product: Product) -> bool:
        stored, wide = product.stored, product.instruction.accumulator
        return stored != wide and (stored.is_float or wide.is_float or graph.schedule.saturate)

    return graph.schedule.accumulate == "output" and any(map(loses_something, group.products))


def written(graph: Graph, choices: Choices) -> Schedule:
    """Gives a schedule that leaves the generator nothing to choose."""
    stages = {
        group.name: mapping_of(graph, group, choice)
        for group, choice in zip(graph.groups, choices, strict=True)
    }
    if len(stages) == 1:
        common, stages = stages.popitem()[1], {}
    else:
        common = Mapping(cores=graph.schedule.cores)
    keys = {key.name: getattr(common, key.name) for key in fields(Mapping)}
    return replace(graph.schedule, stages=stages, **keys)
