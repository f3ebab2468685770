"""A Llama in plain f32 NumPy, which shares no code with the generator. Runs are judged by it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def logits(config: Mapping[str, Any], weights: Mapping[str, Any], tokens: Sequence[int]) -> Floats:
    """The logits after each of the tokens, from one pass over all of them."""
    heads = config["num_attention_heads"]
    key_heads = config.get("num_key_value_heads", heads)
    size = config.get("head_dim", config["hidden_size"] // heads)
    position = np.arange(len(tokens))
    back = position[:, None] - position
    window = config.get("sliding_window") if config["model_type"] == "mistral" else None
    is_seen = (back >= 0) & (back < (window or len(tokens)))
    turns = np.exp(1j * position[:, None, None] * _frequencies(config, size))

    def weight(key: str) -> Floats:
        return np.asarray(weights[key], np.float32)

    def linear(x: Floats, key: str) -> Floats:
        bias = weight(f"{key}.bias") if f"{key}.bias" in weights else 0
        return x @ weight(f"{key}.weight").T + bias

    def norm(x: Floats, key: str) -> Floats:
        square = (x * x).mean(-1, keepdims=True)
        return np.asarray(x / np.sqrt(square + config["rms_norm_eps"]) * weight(f"{key}.weight"))

    def turned(x: Floats) -> Floats:
        pairs = (x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns
        return np.concatenate([pairs.real, pairs.imag], -1).astype(np.float32)

    x = weight("model.embed_tokens.weight")[list(tokens)]
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (
            linear(h, f"{layer}.self_attn.{name}_proj").reshape(len(tokens), -1, size)
            for name in "qkv"
        )
        k, v = (np.repeat(each, heads // key_heads, axis=1) for each in (turned(k), v))
        scores = np.where(is_seen, np.einsum("thd,shd->hts", turned(q), k) / size**0.5, -np.inf)
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = np.einsum("hts,shd->thd", shares / shares.sum(-1, keepdims=True), v)
        x = x + linear(mixed.reshape(len(tokens), -1), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(h, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    head = "model.embed_tokens" if config.get("tie_word_embeddings") else "lm_head"
    return linear(norm(x, "model.norm"), head)


def cosine(first: Floats, second: Floats) -> float:
    return float(first @ second / np.linalg.norm(first) / np.linalg.norm(second))


def _frequencies(config: Mapping[str, Any], size: int) -> Floats:
    plain = 1 / config.get("rope_theta", 10_000) ** (np.arange(size // 2) * 2 / size)
    scaling = config.get("rope_scaling")
    if not scaling:
        return np.asarray(plain)
    low, high = scaling["low_freq_factor"], scaling["high_freq_factor"]
    wavelengths = 2 * np.pi / plain
    smooth = (scaling["original_max_position_embeddings"] / wavelengths - low) / (high - low)
    smooth = np.clip(smooth, 0, 1)
    return np.asarray((1 - smooth) * plain / scaling["factor"] + smooth * plain)
