"""Putting the copies of `aiesim.host_steps` in their places among the stages."""

from __future__ import annotations

from dataclasses import dataclass, replace

from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.records import check_record
from aiesim.program.dram_use import moved_by_shims
from aiesim.program.fabric import Task
from aiesim.program.model import Await, HostCopy, Stage

_Steps = list[Stage | HostCopy]


@dataclass(frozen=True)
class _HostStep:
    after_stages: int
    what: str
    source: str
    target: str


def with_host_steps(
    module: OpNode, stages: list[Stage], is_lowered: bool
) -> tuple[Stage | HostCopy, ...]:
    """Counts the stages before each copy, unless lowering has joined those of one load."""
    records = module.items("aiesim.host_steps", dict)
    given = [check_record(module, "aiesim.host_steps", each, _HostStep) for each in records]
    copies = [HostCopy(each.what, each.source, each.target, line=module.line) for each in given]
    if is_lowered:
        return tuple(_by_dependence(stages, copies))
    steps: list[tuple[float, Stage | HostCopy]] = list(enumerate(stages))
    for step, copy in zip(given, copies, strict=True):
        if not 0 <= step.after_stages <= len(stages):
            raise module.error(f"has a host step after {step.after_stages} of {len(stages)} stages")
        steps.append((step.after_stages - 0.5, copy))
    return tuple(step for _, step in sorted(steps, key=lambda entry: entry[0]))


def _by_dependence(stages: list[Stage], copies: list[HostCopy]) -> _Steps:
    """Puts the copies of inputs first, and each of the others as late as it can be."""
    made = {name for stage in stages for name in moved_by_shims(stage, "S2MM")}
    first, later = list[HostCopy](), list[HostCopy]()
    for copy in copies:
        (later if copy.source in made else first).append(copy)
        made |= {copy.target} if copy.source in made else set()
    steps: _Steps = [*stages]
    for copy in reversed(later):
        at = next((at for at, step in enumerate(steps) if copy.target in _read(step)), len(steps))
        steps[at : at + 1] = _before(copy, steps[at]) if at < len(steps) else [copy]
    return [*first, *steps]


def _read(step: Stage | HostCopy) -> set[str]:
    return moved_by_shims(step, "MM2S") if isinstance(step, Stage) else {step.source}


def _before(copy: HostCopy, reader: Stage | HostCopy) -> _Steps:
    """Cuts a stage after its last wait before it reads what a copy makes."""
    if isinstance(reader, HostCopy):
        return [copy, reader]
    ops, cut = reader.sequence, 0
    for at, op in enumerate(ops, 1):
        if isinstance(op, Task) and any(each.buffer == copy.target for each in op.chain):
            break
        cut = at if isinstance(op, Await) else cut
    if not cut:
        return [copy, reader]
    rest = replace(reader, sequence=ops[cut:], continues=True)
    return [replace(reader, sequence=ops[:cut]), copy, rest]
