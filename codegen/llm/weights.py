"""A network's constant inputs: the checkpoint's tensors in its formats, and the tables of RoPE."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType
from codegen.llm.config import ModelConfig
from codegen.llm.files import Checkpoint
from codegen.llm.network import COSINES, SINES, Transformer

_BF16 = numpy_dtype(DType.BF16)


def load_weights(network: Transformer, checkpoint: Checkpoint) -> Iterator[tuple[str, Array]]:
    workload = network.workload
    for name, (shapes, scales) in network.weights.items():
        parts = [checkpoint.tensor(key, shape) for key, shape in shapes.items()]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        whole = whole.reshape(workload.shape(workload.tensors[name]))
        if scales:
            yield from zip((name, scales), quantised(whole), strict=True)
        else:
            yield name, whole.astype(_BF16, copy=False)


def quantised(groups: Array) -> tuple[Array, Array]:
    """Rounds each group along the last axis to i4, with the scale that makes its extreme -8."""
    wide = groups.astype(np.float32)
    least, greatest = DType.I4.limits
    extremes = np.take_along_axis(wide, np.abs(wide).argmax(-1, keepdims=True), -1)
    scales = (extremes / least).astype(_BF16)
    np.divide(wide, scales.astype(np.float32), out=wide, where=scales != 0)
    levels = np.clip(np.rint(wide, out=wide), least, greatest, out=wide).astype(np.int8)
    return levels.astype(numpy_dtype(DType.I4)), scales[..., 0]


def rope_tables(config: ModelConfig, positions: Sequence[int]) -> dict[str, Array]:
    angles = np.outer(positions, _frequencies(config))
    sines = np.stack([-np.sin(angles), np.sin(angles)], axis=1)
    return {COSINES: np.cos(angles).astype(_BF16), SINES: sines.astype(_BF16)}


def _frequencies(config: ModelConfig) -> Array:
    rope, size = config.rope, config.head_size
    plain: Array = rope.rope_theta ** (-np.arange(0, size, 2) / size)
    if rope.rope_type != "llama3":
        return plain / (rope.factor if rope.rope_type == "linear" else 1)
    # Llama 3 slows the pairs that turn less than once in its first context, and keeps the fast.
    turns = plain * rope.original_max_position_embeddings / (2 * np.pi)
    kept = np.interp(turns, (rope.low_freq_factor, rope.high_freq_factor), (0, 1))
    scaled: Array = plain * (kept + (1 - kept) / rope.factor)
    return scaled
