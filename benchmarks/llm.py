"""Language models at their real sizes: their logits, their predicted times and our own speed.

python -m benchmarks.llm [logits] [times] [speed]
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Literal

import ml_dtypes  # noqa: F401  (NumPy needs it to read bf16 weights)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from aiesim import load_device
from benchmarks import plain_llama
from benchmarks.measuring import Row, print_headings, print_row
from benchmarks.speed_processes import AIESIM, Sandbox
from codegen.llm.config import read_config
from codegen.llm.files import ModelFiles
from codegen.llm.generation import greedy_logits
from codegen.llm.prediction import predict
from codegen.llm.programs import Deployment

DEVICE = "ryzen-ai-350"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The capital of France is"
STEPS = 16
LEAST_COSINE = 0.999
LLAMA_1B = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "vocab_size": 128256,
    "tie_word_embeddings": True,
}
# Llama-3.2-1B in 4 bits on a Ryzen AI 7 350, from FastFlowLM/FastFlowLM at 43a5bab65,
# docs/docs/benchmarks/llama3_results.md.
DECODE_TOKENS_A_SECOND, PREFILL_TOKENS_A_SECOND = 64.5, 2136
_MIB = 2**20


def least_cosine(math: Literal["exact", "fast"]) -> float:
    """Generates with SmolLM2, and compares each step's logits with plain f32 NumPy's."""
    files = ModelFiles(SMOL)
    deployment = Deployment(read_config(files.config()), load_device(DEVICE), "bf16", math)
    tokenizer = files.tokenizer()
    prompt = list(tokenizer.encode(PROMPT).ids)
    found = list(greedy_logits(deployment, files.checkpoint(), prompt, STEPS))
    tokens = [*prompt, *(int(each.argmax()) for each in found)]
    config, weights = json.loads(files.config().read_bytes()), _smol_weights()
    expected = plain_llama.logits(config, weights, tokens[:-1])[len(prompt) - 1 :]
    least = min(map(plain_llama.cosine, found, expected))
    print(f"math {math}: least cosine {least:.6f} in {STEPS} steps; {tokenizer.decode(tokens)!r}")
    return least


def times(sandbox: Sandbox) -> Iterator[Row]:
    config = read_config(sandbox.write("config.json", json.dumps(LLAMA_1B)))
    deployment = Deployment(config, load_device(DEVICE), "q4", "fast")
    decode = predict(deployment, 1024).decode.report
    prefill = predict(deployment, 2048).prefill.report
    floor = decode.roofline.cycles / decode.device.clock_mhz / 1e6
    name, seconds = "Llama-3.2-1B, predicted", decode.time_us / 1e6
    yield Row(f"{name} decode at 1,024", seconds, 1 / DECODE_TOKENS_A_SECOND, "FastFlowLM", 1.25)
    yield Row("  against what DRAM allows", seconds, floor, "the roofline")
    measured = 2048 / PREFILL_TOKENS_A_SECOND
    yield Row(f"{name} prefill of 2,048", prefill.time_us / 1e6, measured, "FastFlowLM", 1)


def speed(sandbox: Sandbox) -> Iterator[Row]:
    floor = min(sandbox.run(*sandbox.floor()) for _ in range(4))
    config = sandbox.write("config.json", json.dumps(LLAMA_1B))
    sandbox.run(AIESIM, "run", "mlp")  # fills the caches
    timed = sandbox.run(AIESIM, "llm", config, "--weights", "q4", "--context", "2048")
    yield Row("Llama-3.2-1B, timing only", timed.seconds, floor.seconds, "the floor", 30)

    files = ModelFiles(SMOL)
    deployment = Deployment(read_config(files.config()), load_device(DEVICE))
    prompt = list(files.tokenizer().encode(PROMPT).ids)
    ends = [perf_counter() for _ in greedy_logits(deployment, files.checkpoint(), prompt, 8)]
    token = min(end - start for start, end in pairwise(ends))
    yield Row("A token of SmolLM2, with values", token, floor.seconds, "the floor", 3)

    whole = sandbox.run(AIESIM, "llm", SMOL, "--prompt", PROMPT)
    as_f32 = 4 * sum(each.size for each in _smol_weights().values()) / _MIB
    yield Row(f"  {STEPS} tokens, whole process", whole.seconds, floor.seconds, "the floor")
    yield Row("  its peak memory", whole.peak_bytes / _MIB, as_f32, "weights as f32", 3, "MiB")


def _smol_weights() -> dict[str, plain_llama.Floats]:
    return load_file(hf_hub_download(SMOL, "model.safetensors"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["logits", "times", "speed"])
    parts = parser.parse_args().parts
    passed = True
    if "logits" in parts:
        passed = least_cosine("exact") >= LEAST_COSINE
        least_cosine("fast")
    with TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        print_headings()
        for part in (times, speed):
            for row in part(sandbox) if part.__name__ in parts else ():
                print_row(row)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
