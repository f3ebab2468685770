"""What stages can have in common: a configuration, and a host sequence on other tensors."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from aiesim.program.fabric import Task
from aiesim.program.model import HostOp, Program, Stage


def configuration(stage: Stage) -> tuple[object, ...]:
    """Gives all that loading a stage sets up, in a form that can be compared."""
    return (
        stage.cores,
        stage.buffers,
        stage.locks,
        stage.flows,
        stage.tasks,
        stage.kernels,
        stage.token_routes,
        stage.cascades,
    )


def number_configurations(stages: Sequence[Stage]) -> list[int]:
    """Gives each stage the index of the first stage that has its configuration."""
    firsts: list[tuple[tuple[object, ...], int]] = []
    numbers = []
    for index, own in enumerate(map(configuration, stages)):
        numbers.append(next((first for other, first in firsts if other == own), index))
        if numbers[-1] == index:
            firsts.append((own, index))
    return numbers


def number_repeats(program: Program) -> list[int]:
    """Gives each stage the index of the first that does the same, perhaps to other tensors.

    What holds for the one holds for the other, as their tensors agree in type and in length.
    """
    stages = program.stages
    types = {tensor.name: (tensor.view.dtype, tensor.elements) for tensor in program.tensors}
    firsts: dict[Hashable, list[int]] = {}
    numbers = []
    for index, number in enumerate(number_configurations(stages)):
        own = stages[index].sequence
        used = tensors_used(own, types)
        alike = firsts.setdefault((number, len(own), *map(types.get, used)), [])
        same = (at for at in alike if with_operands(stages[at].sequence, used, types) == own)
        numbers.append(next(same, index))
        if numbers[-1] == index:
            alike.append(index)
    return numbers


def with_operands(
    sequence: Sequence[HostOp], others: Sequence[str], tensors: Container[str]
) -> Sequence[HostOp]:
    """Gives a sequence with `others` in the place of the tensors that it moves, in their order."""
    return on_tensors(sequence, dict(zip(tensors_used(sequence, tensors), others, strict=True)))


def tensors_used(sequence: Sequence[HostOp], tensors: Container[str]) -> list[str]:
    """Lists the tensors that a sequence moves, in the order in which it first does."""
    return [name for name in dict.fromkeys(_as_view(sequence).names) if name in tensors]


def on_tensors(sequence: Sequence[HostOp], renamed: Mapping[str, str]) -> Sequence[HostOp]:
    """Gives the same sequence with other tensors in the place of some."""
    view = _as_view(sequence)
    return replace(view, names=tuple(renamed.get(name, name) for name in view.names))


@dataclass(frozen=True, eq=False)
class _SequenceView(Sequence[HostOp]):
    """A host sequence on other tensors, whose ops are built only once somebody reads them.

    A model's layers have a million descriptors between them, and few users need each layer's own.
    """

    model: Sequence[HostOp]
    model_names: tuple[str, ...]  # of all that the model's descriptors move, in order
    names: tuple[str, ...]  # that stand in their places

    @cached_property
    def _ops(self) -> tuple[HostOp, ...]:
        pairs = zip(self.model_names, self.names, strict=True)
        renamed = {old: new for old, new in pairs if old != new}

        def moved(task: Task) -> Task:
            if not any(d.buffer in renamed for d in task.chain):
                return task
            chain = (replace(d, buffer=renamed.get(d.buffer, d.buffer)) for d in task.chain)
            return replace(task, chain=tuple(chain))

        return tuple(moved(op) if renamed and isinstance(op, Task) else op for op in self.model)

    def __len__(self) -> int:
        return len(self.model)

    def __getitem__(self, index: Any) -> Any:
        return self._ops[index]

    def __iter__(self) -> Iterator[HostOp]:
        return iter(self._ops)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _SequenceView):
            return self._ops == other
        return self.names == other.names if self.model is other.model else self._ops == other._ops

    def __hash__(self) -> int:
        return hash(self._ops)


def _as_view(sequence: Sequence[HostOp]) -> _SequenceView:
    if isinstance(sequence, _SequenceView):
        return sequence
    moved = (d.buffer for op in sequence if isinstance(op, Task) for d in op.chain)
    names = tuple(dict.fromkeys(moved))
    return _SequenceView(sequence, names, names)
