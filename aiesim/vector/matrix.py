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
    origins: tuple[int, ...]  # as in a `Selection`
    pieces: tuple[int, ...]  # of the instruction's operand type, into which each is split

    def extent(self, role: Role | None) -> int:
        return self.kernel.extent(self.kernel.loops_of(role))

    @property
    def is_thin(self) -> bool:
        """Tells whether it has just one row or column for an instruction that takes more."""
        rows, _, columns = self.instruction.shape
        streams = any(parameter.cascade for parameter in self.kernel.parameters)
        is_line = self.extent("M") == 1 < rows or self.extent("N") == 1 < columns
        return is_line and not self.instruction.bfp16 and not streams

    @cached_property
    def variation(self) -> list[frozenset[int]]:
        return variation_of(self.kernel, self.steps)

    def preparing(self, side: int) -> list[int]:
        """Gives the steps that a factor needs, in order."""
        needed = {self.factors[side]}
        for value in reversed(range(len(self.steps))):
            if value in needed:
                needed.update(self.steps[value].args)
        return sorted(needed)


def matrix_loop(kernel: Kernel, core: CoreSpec) -> MatrixLoop:
    kernel, instruction = approximated(kernel, core), kernel.instruction
    assert instruction
    given = [kernel.types[value] for value in kernel.steps[-1].args]
    native = instruction.a, instruction.b
    counts = tuple(map(pieces, given, native))
    operands = tuple(map(_operand_type, given, native))
    return MatrixLoop(kernel, instruction, *select(kernel, operands), counts)


def _operand_type(given: DType, native: DType) -> DType:
    """Gives the type that a factor is brought to, before any splitting into pieces."""
    if native.is_float:
        return DType.F32 if pieces(given, native) > 1 else native
    return given if given.bits >= native.bits else native


def register_blocks(blocks: int, unroll: int) -> list[tuple[int, int]]:
    """(size, count) of the whole register blocks along one axis, and of the remainder."""
    whole, rest = divmod(blocks, unroll)
    return [(size, count) for size, count in ((unroll, whole), (rest, 1)) if size and count]
