"""The pass that lets neighbouring stages keep one configuration."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from aiesim.device.model import Device
from aiesim.errors import CapacityError
from aiesim.program.labels import StageLabels
from aiesim.program.model import Program, Stage, Switching
from aiesim.program.sharing import number_configurations
from aiesim.program.toolchain import is_ryzen
from codegen.lowering.renaming import renamed
from codegen.sharing.columns import Placed, Shift, columns_of, side_by_side
from codegen.sharing.variants import (
    code_key,
    fabric_key,
    memory_renaming,
    merge_variants,
    selecting,
)


class _Kind(NamedTuple):
    """The first stage that moves its data as some stage does, and the first with its code too."""

    fabric: int
    code: int


@dataclass(frozen=True)
class _Configuration:
    stage: Stage
    variants: dict[int, list[int]]  # by fabric
    shifts: dict[int, Shift]  # by fabric


def share_configurations(program: Program) -> Placed:
    """Gives each run of stages that fit on the array together one configuration.

    load a, run a, load b, run b    ->    load a and b, run a, run b

    Stages that differ only in their names always share theirs. Where `can_merge`, so do those that
    differ only in their cores' code, and narrow ones lie side by side.
    """
    if len(program.stages) < 2:
        return Placed(program, [0] * len(program.stages))
    stages, shifts = zip(*_Sharer(program).stages(), strict=True)
    return Placed(program.with_stages(stages), list(shifts))


def can_merge(device: Device, switch: Switching) -> bool:
    """Tells whether stages that differ may have one configuration.

    That takes a host that writes run-time parameters between them, and columns that are all alike.
    """
    are_alike = len(device.shim_dma_columns) == device.columns
    return switch == "fused" and is_ryzen(device) and are_alike


class _Sharer:
    def __init__(self, program: Program) -> None:
        self._device, self._stages = program.device, program.stages
        self._merges = can_merge(program.device, program.switch)
        self._kinds = list(_kinds(self._stages))
        pairs = zip(self._kinds, self._stages, strict=True)
        self._pinned = {kind.fabric for kind, stage in pairs if _hands_over_on_chip(stage)}
        self._configuration = cache(self._build)

    def stages(self) -> Iterator[tuple[Stage, int]]:
        """Makes each run as long as it can be, and yields its stages with their shifts."""
        start, count = 0, len(self._stages)
        while start < count:
            end = start + 1
            while end < count and self._configuration(frozenset(self._kinds[start : end + 1])):
                end += 1
            configuration = self._configuration(frozenset(self._kinds[start:end]))
            assert configuration
            for index in range(start, end):
                stage = replace(self._stage_on(configuration, index), continues=index > start)
                yield stage, configuration.shifts[self._kinds[index].fabric].columns
            start = end

    def _build(self, kinds: frozenset[_Kind]) -> _Configuration | None:
        """Makes the configuration for some kinds of stage, if they fit on the array together."""
        if len(kinds) > 1 and not self._merges:
            return None
        variants: dict[int, list[int]] = {}
        for fabric, code in sorted(kinds):
            variants.setdefault(fabric, []).append(code)
        width = sum(len(columns_of(self._stages[fabric])) for fabric in variants)
        if len(variants) > 1 and (width > self._device.columns or self._pinned & variants.keys()):
            return None
        try:
            parts = [self._with_variants(codes) for codes in variants.values()]
        except CapacityError:
            return None
        stage, shifts = side_by_side(parts) if len(parts) > 1 else (parts[0], [Shift({}, 0)])
        return _Configuration(stage, variants, dict(zip(variants, shifts, strict=True)))

    def _with_variants(self, codes: Sequence[int]) -> Stage:
        stages = [self._stages[code] for code in codes]
        return stages[0] if len(stages) == 1 else merge_variants(self._device, stages)

    def _stage_on(self, configuration: _Configuration, index: int) -> Stage:
        stage, (fabric, code) = self._stages[index], self._kinds[index]
        codes, shift = configuration.variants[fabric], configuration.shifts[fabric]
        model, sequence, labels = self._stages[codes[0]], stage.sequence, stage.labels
        if model.buffers is not stage.buffers:
            sequence = renamed(tuple(sequence), memory_renaming(stage, model))
        if len(codes) > 1 and sequence:
            sequence = selecting(model, sequence, codes.index(code))
        if shift.columns:
            sequence = renamed(tuple(sequence), *shift)
        if len(configuration.shifts) > 1:
            labels = _beside_others(stage, shift, configuration.stage)
        return replace(configuration.stage, name=stage.name, sequence=sequence, labels=labels)


def _beside_others(stage: Stage, shift: Shift, whole: Stage) -> StageLabels:
    """Counts the cores of a stage's neighbours among those that it leaves idle."""
    labels, own = stage.labels, renamed(tuple(core.tile for core in stage.cores), *shift)
    others = (core.tile for core in whole.cores if core.tile not in own)
    idle = sorted({*renamed(labels.idle_cores, *shift), *others})
    note = f"it starts at column {min(own).col}, beside other stages that stay loaded"
    return replace(labels, idle_cores=tuple(idle), notes=(*labels.notes, note))


def _hands_over_on_chip(stage: Stage) -> bool:
    """Tells whether a tensor in the mem tiles ties a stage to its columns."""
    return any(tensor.home == "L2" for tensor in stage.labels.tensors.values())


def _kinds(stages: Sequence[Stage]) -> Iterator[_Kind]:
    fabrics: dict[Hashable, int] = {}
    codes: dict[Hashable, int] = {}
    kinds: dict[int, _Kind] = {}
    for first in number_configurations(stages):
        if first not in kinds:
            fabric = fabrics.setdefault(fabric_key(stages[first]), first)
            kinds[first] = _Kind(fabric, codes.setdefault((fabric, code_key(stages[first])), first))
        yield kinds[first]
