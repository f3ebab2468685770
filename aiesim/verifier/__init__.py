"""The verifier: refuses a Program that the device could not hold or run.

Every limit is the device's, so generated and foreign programs meet the same ones. What depends on
timing, such as a full queue or a deadlock, is left to the simulation.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from aiesim.errors import RefusedError
from aiesim.program.model import Program, Stage
from aiesim.program.sharing import number_configurations, number_repeats
from aiesim.program.source import refusals_in
from aiesim.verifier.cores import check_cores
from aiesim.verifier.flows import check_flows
from aiesim.verifier.host import check_host_copy, check_sequence, check_tensors
from aiesim.verifier.kernels import check_kernels
from aiesim.verifier.memory import check_buffers, check_locks
from aiesim.verifier.scope import Scope
from aiesim.verifier.tasks import check_tasks

__all__ = ["verify"]

_Check = Callable[[Scope], None]
_CONFIGURATION_CHECKS = check_buffers, check_locks, check_flows, check_kernels, check_cores
_SEQUENCE_CHECKS = check_tasks, check_sequence


def verify(program: Program) -> None:
    """Raises a RefusedError for the first fault, with its place, the need and the limit."""
    with refusals_in(program.source):
        check_tensors(program)
        checks = _checks_by_stage(program)
        for step in program.steps:
            if isinstance(step, Stage):
                _verify_stage(program, step, next(checks))
            else:
                check_host_copy(program, step)


def _checks_by_stage(program: Program) -> Iterator[tuple[_Check, ...]]:
    """A configuration is checked in the first stage that has it, and so is a sequence."""
    numbers = zip(number_configurations(program.stages), number_repeats(program), strict=True)
    for index, (configuration, sequence) in enumerate(numbers):
        yield (
            *(_CONFIGURATION_CHECKS if configuration == index else ()),
            *(_SEQUENCE_CHECKS if sequence == index else ()),
        )


def _verify_stage(program: Program, stage: Stage, checks: Sequence[_Check]) -> None:
    if not checks:
        return
    try:
        scope = Scope(program, stage)
        for check in checks:
            check(scope)
    except RefusedError as error:
        if len(program.stages) > 1:
            error.args = (f"stage {stage.name}: {error}",)
        raise
