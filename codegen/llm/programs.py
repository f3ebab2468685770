"""The two programs of a language model: one for the prompt, and one for each further token."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from aiesim.device.model import Device
from aiesim.program.model import Program
from codegen.llm import network
from codegen.llm.config import ModelConfig
from codegen.llm.network import Transformer, WeightFormat
from codegen.pipeline import compile_workload
from codegen.schedule import Schedule


@dataclass(frozen=True)
class Deployment:
    """A model, and how it is put on a device."""

    config: ModelConfig
    device: Device
    weights: WeightFormat = "bf16"
    math: Literal["exact", "fast"] = "exact"

    def prefill(self, tokens: int) -> tuple[Transformer, Program]:
        """Compiles the prompt's program. Beside 4-bit weights, bfp16 adds little error."""
        has_bfp16 = any(instruction.bfp16 for instruction in self.device.core.instructions)
        built = network.prefill(self.config, self.weights, tokens)
        return built, self._compile(
            built, bfp16=has_bfp16 and (self.weights, self.math) == ("q4", "fast")
        )

    def decode(self, cached: int) -> tuple[Transformer, Program]:
        built = network.decode(self.config, self.weights, cached)
        return built, self._compile(built, bfp16=False)

    def _compile(self, built: Transformer, bfp16: bool) -> Program:
        schedule = Schedule(math=self.math, bfp16=bfp16, prepacked=built.matrices)
        return compile_workload(built.workload, schedule, self.device).program
