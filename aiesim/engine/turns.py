"""Finds the stages that do again what earlier ones did, such as a model's second layer.

A load starts the array afresh. So if all the stages from one load to the next equal those after an
earlier load, but for the tensors that they move, they take the same course.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from aiesim.errors import RefusedError
from aiesim.program.model import Program, Stage
from aiesim.program.sharing import number_configurations, number_repeats, tensors_used


class Turn(NamedTuple):
    """A stage's turn on the array. Stages are given by their index."""

    configuration: int  # the first stage that has the same one
    original: int  # the stage that it repeats, or itself
    renamed: Mapping[str, str]  # its own tensors, by the original's; empty for an original


def plan_turns(program: Program) -> list[Turn]:
    """Gives each stage its turn. In a foreign program none repeats, as data may steer it."""
    stages = program.stages
    configurations = number_configurations(stages)
    _check_continuations(stages, configurations)
    if program.foreign or len(set(configurations)) == len(stages):
        return [Turn(number, index, {}) for index, number in enumerate(configurations)]
    repeats, tensors = number_repeats(program), {tensor.name for tensor in program.tensors}
    firsts: dict[Hashable, tuple[range, list[str]]] = {}
    turns = []
    for load in _loads(stages):
        sequences = (stages[load.start].tasks, *(stages[index].sequence for index in load))
        names = [name for sequence in sequences for name in tensors_used(sequence, tensors)]
        key = tuple(repeats[index] for index in load), tuple(map(names.index, names))
        originals, their_names = firsts.setdefault(key, (load, names))
        renamed = {} if originals is load else dict(zip(their_names, names, strict=True))
        turns += [Turn(configurations[load.start], original, renamed) for original in originals]
    return turns


def _loads(stages: Sequence[Stage]) -> Iterator[range]:
    """Yields each stage that loads a configuration, with those that continue it."""
    starts = [index for index, stage in enumerate(stages) if not (index and stage.continues)]
    return map(range, starts, [*starts[1:], len(stages)])


def _check_continuations(stages: Sequence[Stage], configurations: Sequence[int]) -> None:
    for index, stage in enumerate(stages[1:], 1):
        if stage.continues and configurations[index] != configurations[index - 1]:
            raise RefusedError(
                f"stage {stage.name} continues stage {stages[index - 1].name}, and differs from "
                "it in more than its sequence"
            )
