"""The verifier: refuses a Program that the device could not hold or run.

Every limit is the device's, so generated and foreign programs meet the same ones. What depends on
timing, such as a full queue or a deadlock, is left to the simulation.
"""

from __future__ import annotations

from aiesim.errors import RefusedError
from aiesim.program.model import Program, Stage
from aiesim.program.source import refusals_in
from aiesim.verifier.cores import check_cores
from aiesim.verifier.flows import check_flows
from aiesim.verifier.host import check_host_copy, check_sequence, check_tensors
from aiesim.verifier.kernels import check_kernels
from aiesim.verifier.memory import check_buffers, check_locks
from aiesim.verifier.scope import Scope
from aiesim.verifier.tasks import check_tasks

__all__ = ["verify"]

_STAGE_CHECKS = (
    check_buffers,
    check_locks,
    check_flows,
    check_kernels,
    check_cores,
    check_tasks,
    check_sequence,
)


def verify(program: Program) -> None:
    """Raises a RefusedError for the first fault, with its place, the need and the limit."""
    with refusals_in(program.source):
        check_tensors(program)
        for step in program.steps:
            if isinstance(step, Stage):
                _verify_stage(program, step)
            else:
                check_host_copy(program, step)


def _verify_stage(program: Program, stage: Stage) -> None:
    try:
        scope = Scope(program, stage)
        for check in _STAGE_CHECKS:
            check(scope)
    except RefusedError as error:
        if len(program.stages) > 1:
            error.args = (f"stage {stage.name}: {error}",)
        raise
