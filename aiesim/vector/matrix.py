"""The loops of a kernel that has a matrix instruction, and the steps that make its factors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from aiesim.device.instructions import pieces
from aiesim.device.model import CoreSpec, Instruction
from aiesim.dtypes import DType
from aiesim.program.kernels import Kernel, Role, Step
from aiesim.vector.approximation import approximated
from aiesim.vector.selection import select, variation_of


@dataclass(frozen=True)
class MatrixLoop:
    """For each register block of C, a loop along k loads and prepares blocks of A and B."""

    kernel: Kernel
    instruction: Instruction
    steps: tuple[Step, ...]
    factors: tuple[int, ...]  # the steps that give a block of A and of B

    def extent(self, role: Role | None) -> int:
        return self.kernel.extent(self.kernel.loops_of(role))

    @property
    def is_thin(self) -> bool:
        """Whether one row or one column is all that it has for an instruction that takes more."""
        rows, _, columns = self.instruction.shape
        streams = any(parameter.cascade for parameter in self.kernel.parameters)
        is_line = self.extent("M") == 1 < rows or self.extent("N") == 1 < columns
        return is_line and not self.instruction.bfp16 and not streams

    @cached_property
    def variation(self) -> list[frozenset[int]]:
        return variation_of(self.kernel, self.steps)

    def preparing(self, side: int) -> list[int]:
        """The steps that a factor needs, in order."""
        needed = {self.factors[side]}
        for value in reversed(range(len(self.steps))):
            if value in needed:
                needed.update(self.steps[value].args)
        return sorted(needed)


def matrix_loop(kernel: Kernel, core: CoreSpec) -> MatrixLoop:
    kernel, instruction = approximated(kernel, core), kernel.instruction
    assert instruction
    given = [kernel.types[value] for value in kernel.steps[-1].args]
    operands = _operand_types(given, instruction)
    return MatrixLoop(kernel, instruction, *select(kernel, operands))


def _operand_types(given: list[DType], instruction: Instruction) -> tuple[DType, ...]:
    """The types in which factors are handed over. The library splits those that are too wide."""
    native = instruction.a, instruction.b
    if instruction.accumulator.is_float:
        splits = any(pieces(*each) > 1 for each in zip(given, native, strict=True))
        return (DType.F32, DType.F32) if splits else native
    return tuple(
        own if own.bits >= its.bits else its for own, its in zip(given, native, strict=True)
    )
