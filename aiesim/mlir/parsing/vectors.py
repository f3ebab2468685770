"""A core's vector values, each held as the scalar values of its lanes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from aiesim.mlir.parsing.code import CodeBuilder, scalar_values
from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.parsing.stage import StageBuilder
from aiesim.mlir.spelling import Type
from aiesim.program.code import BufferRef, GetCascade, Load, PutCascade, Store, Value, Var

MAX_LANES = 256

_NOTE = "vector code in MLIR is timed as scalar code, a lane at a time; a chip is much faster"
_Element = Callable[[OpNode, list[SsaValue]], tuple[Var | BufferRef, tuple[Value, ...]]]
_VECTOR = re.compile(r"vector<(\d{1,9})x(\w+)>")


@dataclass(frozen=True, slots=True)
class VectorValue:
    KIND: ClassVar[str] = "a vector"
    values: tuple[Value, ...]


def vector_type(type: Type) -> tuple[int, str] | None:
    """Gives the number of lanes and their type, for a vector of one dimension."""
    match = _VECTOR.fullmatch(str(type))
    return (int(match[1]), match[2]) if match and 0 < int(match[1]) <= MAX_LANES else None


class VectorReader:
    """`element` gives the buffer and the indices that a memref and its index operands mean."""

    def __init__(
        self, code: CodeBuilder, stage: StageBuilder, core: OpNode, element: _Element
    ) -> None:
        self.code = code
        self.stage = stage
        self.element = element
        self.extracts: dict[object, list[OpNode]] = defaultdict(list)  # by vector
        for op in core.walk():
            if op.name == "vector.extract":
                self.extracts[op.fields["vector"]].append(op)
        self.readers: dict[str, Callable[[OpNode], None]] = {
            "aie.put_cascade": self._put,
            "aie.get_cascade": self._get,
            "vector.extract": _extract,
            "vector.insert": _insert,
            **dict.fromkeys(("vector.load", "vector.transfer_read"), self._load),
            **dict.fromkeys(("vector.store", "vector.transfer_write"), self._store),
            **dict.fromkeys(("vector.from_elements", "vector.broadcast", "vector.splat"), _gather),
        }

    def define(self, op: OpNode) -> tuple[Var, ...]:
        """Gives each lane of the op's result a variable."""
        self.stage.note(_NOTE)
        result = op.results[0]
        variables = tuple(self.code.variable(result.name) for _ in range(_type(op, result)[0]))
        result.meaning = VectorValue(variables)
        return variables

    def operands_by_lane(self, op: OpNode) -> list[tuple[Value, ...]]:
        """A scalar among them, such as the condition of a select, is the same for every lane."""
        count, _ = _type(op, op.results[0])
        columns = [
            each.meaning.values
            if isinstance(each.meaning, VectorValue)
            else scalar_values(op, [each]) * count
            for each in op.operands
        ]
        if any(len(column) != count for column in columns):
            raise op.error(f"needs operands of {count} lanes")
        return list(zip(*columns, strict=True))

    def _elements(
        self, op: OpNode, count: int
    ) -> Iterator[tuple[Var | BufferRef, tuple[Value, ...]]]:
        buffer, indices = self.element(
            op, [op.get("buffer", SsaValue), *op.items("indices", SsaValue)]
        )
        if "transfer" in op.name and op.fields.get("in_bounds") != [True]:
            raise op.error("needs `in_bounds = [true]`, as its masking is not modelled")
        op.ignore("in_bounds")
        if not indices:
            raise op.error("needs a buffer of at least one dimension")
        for lane in range(count):
            yield buffer, (*indices[:-1], self.code.scaled(op, indices[-1], 1, lane))

    def _load(self, op: OpNode) -> None:
        results = self.define(op)
        for result, element in zip(results, self._elements(op, len(results)), strict=True):
            self.code.add(Load(result, *element, line=op.line))

    def _store(self, op: OpNode) -> None:
        self.stage.note(_NOTE)
        values = op.get("vector", VectorValue).values
        for value, element in zip(values, self._elements(op, len(values)), strict=True):
            self.code.add(Store(value, *element, line=op.line))

    def _put(self, op: OpNode) -> None:
        lanes = list(op.get("vector", VectorValue).values)
        while len(lanes) > 1 and str(lanes[-1]) in ("0", "0.0"):  # the rest of a word is zeros
            lanes.pop()
        self.code.add(PutCascade(tuple(lanes), _type(op, op.operands[0])[1], line=op.line))

    def _get(self, op: OpNode) -> None:
        """The lanes take the names that their extracts give them, and end with the last in use."""
        vector = op.results[0]
        count, type = _type(op, vector)
        names = {_position(each, count): each.results[0].name for each in self.extracts[vector]}
        if vector.uses == len(self.extracts[vector]):
            count = max(names, default=0) + 1
        lanes = tuple(self.code.variable(names.get(lane, vector.name)) for lane in range(count))
        vector.meaning = VectorValue(lanes)
        self.code.add(GetCascade(lanes, type, line=op.line))


def _type(op: OpNode, vector: SsaValue) -> tuple[int, str]:
    if (found := vector_type(vector.type)) is None:
        raise op.error(f"has the type {vector.type}; use a flat vector of up to {MAX_LANES} lanes")
    return found


def _position(op: OpNode, count: int) -> int:
    positions = op.items("position", int)
    if len(positions) != 1 or positions[0] not in range(count):
        raise op.error(f"needs one constant position below {count}")
    return positions[0]


def _extract(op: OpNode) -> None:
    values = op.get("vector", VectorValue).values
    op.results[0].meaning = values[_position(op, len(values))]


def _insert(op: OpNode) -> None:
    values = list(op.get("vector", VectorValue).values)
    (values[_position(op, len(values))],) = scalar_values(op, op.operands[:1])
    op.bind(op.results, [VectorValue(tuple(values))])


def _gather(op: OpNode) -> None:
    count, scalars = _type(op, op.results[0])[0], scalar_values(op, op.operands)
    values = scalars if op.name == "vector.from_elements" else scalars * count
    if len(values) != count:
        raise op.error(f"needs {count} scalars")
    op.results[0].meaning = VectorValue(values)
