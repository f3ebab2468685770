"""What AMD's compiler would refuse or miscompile in a program that the hardware could run.

The rules are those of mlir-aie at commit 3ca0193, and hold for Ryzen AI devices.
"""

from __future__ import annotations

from aiesim.program.model import Program
from aiesim.program.sharing import number_configurations, number_repeats
from aiesim.program.toolchain import is_ryzen
from aiesim.verifier.scope import Scope
from aiesim.verifier.toolchain.configuration import (
    configuration_findings,
    driver_findings,
    token_findings,
)
from aiesim.verifier.toolchain.descriptors import descriptor_findings
from aiesim.verifier.toolchain.findings import Finding

__all__ = ["toolchain_findings"]


def toolchain_findings(program: Program) -> tuple[str, ...]:
    """Gives a sentence for each rule that a verified program breaks, with the first place."""
    if not is_ryzen(program.device):
        return ()
    stages = program.stages
    by_rule: dict[str, list[tuple[str, Finding]]] = {}
    configurations = number_configurations(stages)
    for index in dict.fromkeys(number_repeats(program)):
        stage = stages[index]
        scope = Scope(program, stage)
        findings = [*descriptor_findings(scope, from_host=True), *token_findings(scope)]
        if configurations[index] == index:
            findings += descriptor_findings(scope, from_host=False)
            findings += configuration_findings(scope)
        for finding in findings:
            by_rule.setdefault(finding.rule, []).append((stage.name, finding))
    for name, finding in driver_findings(stages):
        by_rule.setdefault(finding.rule, []).append((name, finding))
    return tuple(
        finding.sentence(name if len(stages) > 1 else None, len(others))
        for (name, finding), *others in by_rule.values()
    )
