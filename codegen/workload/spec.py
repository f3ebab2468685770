"""A workload as a design states it: values are text, and sizes may be open."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from aiesim.documents.validation import TensorDType


@dataclass(frozen=True)
class TensorSpec:
    dims: tuple[str, ...]
    dtype: TensorDType
    strides: tuple[int, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class InputSpec(TensorSpec):
    same_as: str | None = None  # another input, whose array this one reads under other dims


@dataclass(frozen=True, kw_only=True)
class DefinitionSpec(TensorSpec):
    value: str


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    dims: dict[str, int | None]
    inputs: dict[str, InputSpec]
    temporaries: dict[str, DefinitionSpec] = field(default_factory=dict)
    outputs: dict[str, DefinitionSpec]

    def entries(self) -> Iterator[tuple[str, str, TensorSpec]]:
        """Yields every tensor, as (section, name, spec)."""
        yield from (("inputs", name, spec) for name, spec in self.inputs.items())
        yield from (("temporaries", name, spec) for name, spec in self.temporaries.items())
        yield from (("outputs", name, spec) for name, spec in self.outputs.items())
