"""The routines of a stage, as the tables that compiled code reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aiesim.cores.routines.assembler import Assembler
from aiesim.cores.routines.elementwise import lower_elementwise
from aiesim.cores.routines.matmul import lower_matmul
from aiesim.program.kernels import Elementwise, Kernel, Matmul

# The columns of `Library.routines`. A kernel writes its arguments from FIRST_OUTPUT on.
FIRST_ROW, END_ROW, FIRST_OUTPUT, ARITY = range(4)

_ROW_WIDTH = 9


class Library:
    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self._assemblers = [Assembler() for _ in kernels]  # they own tables that rows point at
        routines = []
        rows: list[tuple[int, ...]] = []
        for code, kernel in zip(self._assemblers, kernels, strict=True):
            inputs, outputs = _lower(code, kernel)
            routines.append((len(rows), len(rows) + len(code.rows), inputs, inputs + outputs))
            rows.extend(row.flat() for row in code.rows)
        self.routines = np.array(routines, np.int64).reshape(-1, ARITY + 1)
        self.rows = np.array(rows, np.int64).reshape(-1, _ROW_WIDTH)
        self.arity = int(self.routines[:, ARITY].max(initial=0))
        self.scratch_bytes = max((code.scratch_bytes for code in self._assemblers), default=0)


def _lower(code: Assembler, kernel: Kernel) -> tuple[int, int]:
    """Returns how many buffers the kernel only reads, and how many it writes."""
    if isinstance(kernel, Matmul):
        lower_matmul(code, kernel)
        return 2, 1
    if isinstance(kernel, Elementwise):
        lower_elementwise(code, kernel)
        return len(kernel.inputs), len(kernel.outputs)
    return 0, 0  # Python runs an External
