"""What a language model takes on a device: its two programs, each simulated whole."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from aiesim.errors import RefusedError
from aiesim.program.model import Program
from aiesim.program.sharing import tensors_used
from aiesim.report.model import Report
from aiesim.simulation import simulate
from codegen.llm.generation import HOST_WORK
from codegen.llm.network import Transformer, cache_bytes, cache_of
from codegen.llm.programs import Deployment

SCHEMA = 1


@dataclass(frozen=True)
class Phase:
    """The prompt's program or a further token's, and its timing-only run."""

    program: Program
    report: Report
    memory_bytes: dict[str, int]  # in DRAM, by purpose

    @property
    def time_by_kind(self) -> dict[str, float]:
        """Gives the time of the dispatch and of each kind of stage, the longest first."""
        times = defaultdict[str, float](float, dispatch=self.report.dispatch_us)
        for stage in self.report.stages:
            times[re.sub(r"^L\d+_", "", stage.name)] += stage.time_us or 0
        return dict(sorted(times.items(), key=lambda each: -each[1]))

    def to_dict(self) -> dict[str, Any]:
        keys = ("time_us", "cycles", "macs", "utilization", "bound", "verdict", "energy_uj")
        return {
            **{key: getattr(self.report, key) for key in keys},
            "switch_us": sum(stage.reconfiguration_us for stage in self.report.stages),
            "dram_read_bytes": self.report.dram_bytes()[0],
            "memory_bytes": self.memory_bytes,
            "time_us_by_kind": self.time_by_kind,
            "accuracy": self.report.device.accuracy,
            "warnings": list(self.report.all_warnings),
        }


@dataclass(frozen=True)
class Prediction:
    deployment: Deployment
    context: int
    prefill: Phase
    decode: Phase

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "kind": "llm",
            "device": asdict(self.decode.report.device),
            "weights": self.deployment.weights,
            "math": self.deployment.math,
            "context": self.context,
            "prefill_us": self.prefill.report.time_us,
            "decode_us": self.decode.report.time_us,
            "tokens_per_second": 1e6 / self.decode.report.time_us,
            "prefill": self.prefill.to_dict(),
            "decode": self.decode.to_dict(),
            "untimed": list(HOST_WORK),
        }


def predict(
    deployment: Deployment, context: int, progress: Callable[[float], None] = lambda _: None
) -> Prediction:
    """Times a prompt of `context` tokens, and one more token after it. No weights are needed."""
    check_length(deployment, context, "the context")
    prefill = _phase(deployment, *deployment.prefill(context), lambda done: progress(done * 0.9))
    decode = _phase(deployment, *deployment.decode(context), lambda done: progress(0.9 + done / 10))
    return Prediction(deployment, context, prefill, decode)


def check_length(deployment: Deployment, tokens: int, what: str) -> None:
    if tokens > (most := deployment.config.max_position_embeddings):
        raise RefusedError(
            f"{what} would be {tokens:,} tokens, and the model's max_position_embeddings is "
            f"{most:,}; ask for fewer"
        )


def _phase(
    deployment: Deployment,
    network: Transformer,
    program: Program,
    progress: Callable[[float], None],
) -> Phase:
    report = simulate(program, timing_only=True, progress=progress).report
    layers = range(deployment.config.num_hidden_layers)
    weights = {*network.weights, *network.matrices}
    cache = {name for layer in layers for name in cache_of(layer)}
    sizes = {tensor.name: tensor.nbytes for tensor in program.tensors}
    others = {name: size for name, size in sizes.items() if name not in weights | cache}
    memory = {
        "weights": sum(sizes[name] for name in weights),
        "cache": cache_bytes(deployment.config, network.workload.sizes["s"]),
        "activations": _most_alive(program, others),
    }
    return Phase(program, report, memory)


def _most_alive(program: Program, sizes: dict[str, int]) -> int:
    """Gives the most bytes that some tensors take at once, from first use to last."""
    lives: dict[str, range] = {}
    for at, stage in enumerate(program.stages):
        for name in tensors_used(stage.sequence, sizes):
            lives[name] = range(lives[name].start if name in lives else at, at + 1)
    stages = range(len(program.stages))
    return max(sum(sizes[name] for name, life in lives.items() if at in life) for at in stages)
