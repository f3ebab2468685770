"""The statements of a core while they are being read, and the values that they can use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.parsing.stage import Memory
from aiesim.mlir.spelling import Names
from aiesim.program.code import BufferRef, Let, Statement, Value, Var


@dataclass
class CodeBuilder:
    """The statements of the block that is being read."""

    names: Names
    statements: list[Statement] = field(default_factory=list)

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)

    def variable(self, hint: str) -> Var:
        return Var(self.names.fresh(hint))

    @contextmanager
    def block(self) -> Iterator[list[Statement]]:
        outer, self.statements = self.statements, []
        yield self.statements
        self.statements = outer

    def scaled(self, op: OpNode, index: Value, step: Value, offset: Value) -> Value:
        """Works out `index * step + offset`, with no statement for what is known already."""
        for name, operand, neutral in (("muli", step, 1), ("addi", offset, 0)):
            if isinstance(index, int) and isinstance(operand, int):
                index = index * operand if name == "muli" else index + operand
            elif operand != neutral:
                args, index = (index, operand), self.variable("index")
                self.add(Let(index, name, args, line=op.line))
        return index


def scalar_values(op: OpNode, operands: Sequence[SsaValue]) -> tuple[Value, ...]:
    values: list[Value] = []
    for operand in operands:
        meaning = operand.meaning
        if isinstance(meaning, Memory):
            meaning = BufferRef(meaning.name)
        if not isinstance(meaning, int | float | Var | BufferRef):
            raise op.error(
                f"needs %{operand.name} to be a number or a whole buffer that it can see"
            )
        values.append(meaning)
    return tuple(values)
