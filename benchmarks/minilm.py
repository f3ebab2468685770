"""Runs Xenova/all-MiniLM-L6-v2 end to end in bf16, and compares it with onnxruntime in f32.

python -m benchmarks.minilm [--device npu2]

It then times `aiesim run` on 128 tokens against the floor of docs/speed.md. Use an idle machine.
"""

import argparse
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from aiesim.arrays import Array
from benchmarks.speed_processes import Sandbox
from codegen.models.running import run_model

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LEAST_SIMILARITY = 0.999
MOST_FLOORS = 25
MOST_WEIGHTS = 3
ROUNDS = 3
# Each word is in the vocabulary, so splitting at spaces is what the model's tokenizer would do.
SENTENCES = (
    "The array keeps each partial sum in a core until the last tile has arrived.",
    "A small boat crossed the harbor at dawn, and nobody on the shore noticed it.",
    "How much memory does this design need?",
    "Bread tastes better on the day that it comes out of the oven.",
)


def tokenized() -> dict[str, Array]:
    vocabulary = Path(hf_hub_download(REPOSITORY, "vocab.txt")).read_text(encoding="utf-8")
    number = {word: index for index, word in enumerate(vocabulary.split("\n"))}
    rows = [["[CLS]", *re.findall(r"\w+|\S", text.lower()), "[SEP]"] for text in SENTENCES]
    length = max(map(len, rows))
    ids = np.array([[number[word] for word in row] + [0] * (length - len(row)) for row in rows])
    mask = (ids != 0).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def least_cosine(a: Array, b: Array) -> float:
    norms = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return float(((a * b).sum(axis=-1) / norms).min())


def is_quick_and_small(model: str, device: str) -> bool:
    command = (sys.executable, "-m", "aiesim_cli", "run", model, "--device", device)
    command += ("--dtype", "bf16", "--shape", "input_ids=1x128")
    with TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        runs = [[sandbox.run(*e) for e in (command, sandbox.floor())] for _ in range(1 + ROUNDS)]
    ours, floor = (min(column) for column in zip(*runs[1:], strict=True))
    floors = ours.seconds / floor.seconds
    weights = Path(model).stat().st_size  # which are in f32
    above_idle = (ours.peak_bytes - floor.peak_bytes) / weights
    print(f"whole process: {ours.seconds:.1f} s, {floors:.1f}x the floor (at most {MOST_FLOORS}x)")
    print(
        f"peak memory: {ours.peak_bytes / 2**20:.0f} MiB, {ours.peak_bytes / weights:.1f}x the "
        f"weights; above idle, {above_idle:.1f}x (at most {MOST_WEIGHTS}x)"
    )
    return floors <= MOST_FLOORS and above_idle <= MOST_WEIGHTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="npu1")
    arguments = parser.parse_args()
    model, inputs = hf_hub_download(REPOSITORY, "onnx/model.onnx"), tokenized()

    started = time.process_time()
    run = run_model(model, inputs, dtype="bf16", overrides={"device": arguments.device})
    seconds = time.process_time() - started
    (ours,) = run.outputs.values()
    (theirs,) = onnxruntime.InferenceSession(model).run(None, inputs)

    report, mask = run.report, inputs["attention_mask"][:, :, None]
    tokens = least_cosine(ours, theirs)
    sentences = least_cosine((ours * mask).sum(axis=1), (theirs * mask).sum(axis=1))
    print(f"{len(SENTENCES)} sentences of {mask.shape[1]} tokens, in {seconds:.1f} s of CPU time")
    print(f"{len(report.layers)} layers on the array, with {len(report.designs)} dispatch")
    print(f"on the host, untimed: {', '.join(node.op for node in report.untimed)}")
    print(f"predicted time: {report.total('time_us') / 1000:.2f} ms")
    print(f"check of each layer and of the output: {report.check}")
    print(f"least cosine similarity: {tokens:.6f} of a token, {sentences:.6f} of a sentence")
    passed = report.check is not None and report.check.passed
    passed &= all(node.op == "Gather" for node in report.untimed)
    passed &= is_quick_and_small(model, arguments.device)
    sys.exit(0 if passed and min(tokens, sentences) >= LEAST_SIMILARITY else 1)


if __name__ == "__main__":
    main()
