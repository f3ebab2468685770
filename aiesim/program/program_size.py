"""An estimate of a core's program memory. No compiler is run, so it is a rough one.

It counts a start-up routine, one 16-byte bundle for each scalar statement and each argument of a
call, and a body for each kernel that the core calls. It is there to catch code that was unrolled
with the problem, and errs on the small side so as to refuse nothing that would fit.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from aiesim.program.code import Call, Statement, walk
from aiesim.program.kernels import AnyKernel, Kernel

BUNDLE_BYTES = 16
_START_UP_BUNDLES = 16
_MATMUL_BUNDLES = 64  # also taken for a user's kernel, whose code is unknown
_ELEMENTWISE_BUNDLES = 8  # and one more for each step


def program_bytes(body: Iterable[Statement], kernels: Mapping[str, AnyKernel]) -> int:
    statements = list(walk(body))
    calls = [statement for statement in statements if isinstance(statement, Call)]
    bundles = _START_UP_BUNDLES + len(statements) + sum(len(call.args) for call in calls)
    bundles += sum(_kernel_bundles(kernels[name]) for name in {call.kernel for call in calls})
    return bundles * BUNDLE_BYTES


def _kernel_bundles(kernel: AnyKernel) -> int:
    if isinstance(kernel, Kernel) and not kernel.instruction:
        return _ELEMENTWISE_BUNDLES + len(kernel.steps)
    return _MATMUL_BUNDLES
