"""The points of a sweep, each as a whole design that needs no file."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import NamedTuple

import aiesim
import codegen
from aiesim.device.loading import device_to_dict
from aiesim.device.migration import value_at
from aiesim.errors import RefusedError
from codegen.design.model import Design

MAX_POINTS = 100_000
TUNING = "tuning"  # the key beside a point's design that holds the arguments of `tune`


@dataclass(frozen=True)
class Point:
    values: dict[str, object]  # by varied key
    design: str | None  # as JSON, with every number of its device; None if it is no valid design
    refusal: str = ""

    @property
    def key(self) -> str:
        """Gives a hash of all that the point's result depends on."""
        return hashlib.sha256(f"{code_version()}\n{self.design}".encode()).hexdigest()


class PointTuning(NamedTuple):
    """How to tune each point. What the user set or varied in the schedule stays as given."""

    budget: int | None
    set_keys: tuple[str, ...]


def make_points(
    design: Design,
    vary: Mapping[str, Sequence[object]],
    fixed: Mapping[str, object],
    tuning: PointTuning | None = None,
) -> list[Point]:
    """Gives the product of the lists, the last key changing fastest.

    `fixed` is what has been set in the design; it also holds inside a key that is varied whole.
    """
    _check(vary, fixed)
    inner = {key: fixed[key] for key in fixed if key.startswith(tuple(f"{each}." for each in vary))}
    combinations = (dict(zip(vary, values, strict=True)) for values in product(*vary.values()))
    points = [_point(design, values, inner, tuning) for values in combinations]
    if not any(point.design for point in points):
        raise RefusedError(
            f"no point of the sweep is a valid design; the first: {points[0].refusal}"
        )
    return points


def _check(vary: Mapping[str, Sequence[object]], fixed: Mapping[str, object]) -> None:
    total = prod(map(len, vary.values()))
    if total > MAX_POINTS:
        raise RefusedError(
            f"the sweep has {total:,} points, and the limit is {MAX_POINTS:,}; shorten a list"
        )
    for key, values in vary.items():
        if key in fixed:
            raise RefusedError(f"{key} is both set and varied; do one or the other")
        if not values:
            raise RefusedError(f"{key} is varied over no values")
        if len(set(map(repr, values))) < len(values):
            raise RefusedError(f"{key} is varied over a list that repeats a value")


def _point(
    design: Design, values: dict[str, object], fixed: dict[str, object], tuning: PointTuning | None
) -> Point:
    try:
        changed = design.with_overrides(fixed | values)
    except RefusedError as error:
        return Point(values, None, str(error))
    data = changed.to_dict() | {"device": device_to_dict(changed.device)}
    if tuning is not None:
        given = (key for key in (*tuning.set_keys, *values) if value_at(data, key) is not None)
        data[TUNING] = {"budget": tuning.budget, "keep": _tunable(given)}
    return Point(values, json.dumps(data))


def _tunable(dotted: Iterable[str]) -> list[str]:
    """Gives the tuner's name for each of these keys that it would otherwise be free to change."""
    from codegen.tuning.freedom import KEYS  # The tuner is slow to import.

    paths = (key.split(".")[1:] for key in dotted if key.startswith("schedule."))
    names = ((".".join(path[:2]), path[0]) for path in paths)
    return sorted({inner if inner in KEYS else outer for inner, outer in names if outer in KEYS})


@cache
def code_version() -> str:
    """Gives the release and a hash of its source, which tells its checkouts apart."""
    digest = hashlib.sha256()
    for package in aiesim, codegen:
        for source in sorted(Path(package.__path__[0]).rglob("*.py"), key=Path.as_posix):
            digest.update(source.read_text(encoding="utf-8").encode())
    return f"{aiesim.__version__}+{digest.hexdigest()[:12]}"
