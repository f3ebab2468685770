"""The routines of a stage, as the tables that compiled code reads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aiesim.cores.routines.assembler import Assembler
from aiesim.cores.routines.outputs import lower_kernel
from aiesim.device.model import CoreSpec
from aiesim.program.kernels import AnyKernel, Kernel
from aiesim.vector.approximation import approximated

# The columns of `Library.routines`. A kernel writes its arguments from FIRST_OUTPUT on.
FIRST_ROW, END_ROW, FIRST_OUTPUT, ARITY, SCALARS = range(5)

_ROW_WIDTH = 9


class Library:
    def __init__(self, core: CoreSpec, kernels: Sequence[AnyKernel]) -> None:
        self._assemblers = [Assembler() for _ in kernels]  # they own tables that rows point at
        routines = []
        rows: list[tuple[int, ...]] = []
        for code, kernel in zip(self._assemblers, kernels, strict=True):
            counts = _lower(code, core, kernel)
            routines.append((len(rows), len(rows) + len(code.rows), *counts))
            rows.extend(row.flat() for row in code.rows)
        self.routines = np.array(routines, np.int64).reshape(-1, SCALARS + 1)
        self.rows = np.array(rows, np.int64).reshape(-1, _ROW_WIDTH)
        self.arity = int(self.routines[:, ARITY:].sum(axis=1).max(initial=0))
        self.scratch_bytes = max((code.scratch_bytes for code in self._assemblers), default=0)


def _lower(code: Assembler, core: CoreSpec, kernel: AnyKernel) -> tuple[int, int, int]:
    """Returns how many buffers the kernel only reads, how many it takes, and its scalars."""
    if not isinstance(kernel, Kernel):
        return 0, 0, 0  # Python runs it
    lower_kernel(code, approximated(kernel, core))
    return len(kernel.inputs), len(kernel.parameters), kernel.scalars
