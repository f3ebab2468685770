"""Formulas: ops in terms of other ops, written once for all who compute, print or price them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

TO_BF16 = "to_bf16"  # what `Symbol.as_bf16` asks for; it is no op of the table


@dataclass(frozen=True, eq=False)
class Symbol:
    """A value in a formula. `emit(op, *arguments)` makes the next; a number is a constant."""

    emit: Callable[..., Any]
    value: Any
    has_instructions: bool  # whether the core has instructions for its smooth functions

    def apply(self, op: str, *others: Symbol | float) -> Symbol:
        return self._of(op, self, *others)

    def as_bf16(self) -> Symbol:
        return self.apply(TO_BF16)

    def choose(self, if_true: Symbol | float, if_false: Symbol | float) -> Symbol:
        return self.apply("where", if_true, if_false)

    def polynomial(self, coefficients: Sequence[float]) -> Symbol:
        """Evaluates a polynomial by Horner's rule. The constant term comes first."""
        total = self * coefficients[-1] + coefficients[-2]
        for coefficient in reversed(coefficients[:-2]):
            total = total * self + coefficient
        return total

    def __add__(self, other: Symbol | float) -> Symbol:
        return self.apply("add", other)

    def __sub__(self, other: Symbol | float) -> Symbol:
        return self.apply("sub", other)

    def __mul__(self, other: Symbol | float) -> Symbol:
        return self.apply("mul", other)

    def __truediv__(self, other: Symbol | float) -> Symbol:
        return self.apply("div", other)

    def __rsub__(self, other: float) -> Symbol:
        return self._of("sub", other, self)

    def __rtruediv__(self, other: float) -> Symbol:
        return self._of("div", other, self)

    def __neg__(self) -> Symbol:
        return self.apply("neg")

    def __lt__(self, other: Symbol | float) -> Symbol:
        return self.apply("less", other)

    def __gt__(self, other: Symbol | float) -> Symbol:
        return self.apply("greater", other)

    def _of(self, op: str, *arguments: Symbol | float) -> Symbol:
        values = (each.value if isinstance(each, Symbol) else each for each in arguments)
        return Symbol(self.emit, self.emit(op, *values), self.has_instructions)


Formula = Callable[..., Symbol]


def expand(
    formula: Formula, emit: Callable[..., Any], *arguments: Any, has_instructions: bool = False
) -> Any:
    """Gives the value that `emit` gives for a formula of these arguments."""
    return formula(*(Symbol(emit, each, has_instructions) for each in arguments)).value
