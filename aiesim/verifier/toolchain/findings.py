"""One place where a program breaks a rule of AMD's compiler."""

from __future__ import annotations

from typing import NamedTuple

from aiesim.program.source import Located


class Finding(NamedTuple):
    part: Located
    fault: str
    rule: str  # what the compiler demands, and a way to meet that

    def sentence(self, stage: str | None, others: int) -> str:
        place = f"stage {stage}: " if stage else ""
        place += "" if self.part.line is None else f"line {self.part.line}: "
        more = f" (and {others:,} more)" if others else ""
        return f"{place}{self.fault}{more}, and {self.rule}"
