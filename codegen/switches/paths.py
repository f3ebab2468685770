"""The fastest path through a program's stages, with the loaded configuration as its state.

Stages need no switch if they move their tiles alike, lie side by side, or stream to each other.
Each of those costs a stage some speed, which the switches that it saves have to pay for.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from aiesim.device.model import Device
from aiesim.program.switching import load_us
from codegen.mapping.choice import Choice
from codegen.search.space import WORDS_OF_A_CORE


class Option(NamedTuple):
    """A way to run one stage, or a few that belong together."""

    choices: tuple[Choice, ...]
    cycles: float  # without the load that comes first
    fabric: Hashable  # equal for options that can share their cores; None shares with nothing
    columns: int
    cores: int


class _Path(NamedTuple):
    cycles: float
    loading: float  # the part of the cycles that went on the last configuration
    fabrics: frozenset[Hashable]  # of that configuration
    columns: int
    is_first_load: bool
    taken: tuple[_Path, Option] | None = None


def fastest(device: Device, options: Sequence[Iterable[Option]]) -> list[Choice]:
    """Gives a choice for each stage. `options` has those that start at each stage."""
    reached: list[dict[Hashable, _Path]] = [{} for _ in range(len(options) + 1)]
    reached[0][None] = _Path(0, 0, frozenset(), 0, True)
    for at, starting in enumerate(options):
        for option in starting if reached[at] else ():
            known = reached[at + len(option.choices)]
            for path in _extended(device, [*reached[at].values()], option):
                # Of paths that leave the same room, only the fastest goes on.
                key = path.is_first_load, path.columns, option.fabric
                if key not in known or path.cycles < known[key].cycles:
                    known[key] = path
    # A program with only one configuration stays loaded from run to run.
    path = min(reached[-1].values(), key=lambda e: e.cycles - e.loading * e.is_first_load)
    choices: list[Choice] = []
    while path.taken:
        path, option = path.taken
        choices[:0] = option.choices
    return choices


def load_cycles(device: Device, cores: int) -> float:
    """Estimates how long a stream of instructions takes to configure so many cores."""
    return load_us(device, "fused", cores * WORDS_OF_A_CORE) * device.clock_mhz


def _extended(device: Device, paths: Sequence[_Path], option: Option) -> Iterable[_Path]:
    """Runs an option after a switch, and on each configuration that has it or has room for it."""
    load, fabric = load_cycles(device, option.cores), frozenset([option.fabric])
    best = min(paths, key=lambda path: path.cycles)
    is_first = best.taken is None and option.fabric is not None
    cycles = best.cycles + load + option.cycles
    yield _Path(cycles, load, fabric, option.columns, is_first, (best, option))
    for path in (path for path in paths if path.taken and option.fabric is not None):
        is_new = option.fabric not in path.fabrics
        added = (load - load_cycles(device, 0)) * is_new
        if (columns := path.columns + option.columns * is_new) <= device.columns:
            yield _Path(
                path.cycles + added + option.cycles,
                path.loading + added,
                path.fabrics | fabric,
                columns,
                path.is_first_load,
                (path, option),
            )
