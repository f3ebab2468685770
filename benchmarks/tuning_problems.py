"""The varied designs on which defaults are compared with the tuner. None of them has a tile."""

from __future__ import annotations

import random
from collections.abc import Iterator
from functools import partial

from benchmarks.problems import Design, product


def mlp(device: str, m: int, k: int, hidden: int, n: int, **schedule: object) -> Design:
    return {
        "device": device,
        "workload": {
            "dims": {"m": m, "k": k, "h": hidden, "n": n},
            "inputs": {
                "X": {"dims": ["m", "k"], "dtype": "bf16"},
                "W1": {"dims": ["k", "h"], "dtype": "bf16"},
                "W2": {"dims": ["h", "n"], "dtype": "bf16"},
            },
            "temporaries": {"H": {"dims": ["m", "h"], "dtype": "bf16", "value": "relu(X @ W1)"}},
            "outputs": {"Y": {"dims": ["m", "n"], "dtype": "f32", "value": "H @ W2"}},
        },
        "schedule": schedule,
    }


def layers(device: str, count: int, tokens: int, width: int, **schedule: object) -> Design:
    """So many square layers, each with its own weights."""
    dims = [f"d{at % 2}" for at in range(count + 1)]
    inputs = {f"W{at}": {"dims": dims[at : at + 2], "dtype": "bf16"} for at in range(count)}
    *hidden, last = (
        (f"H{at + 1}", {"dims": ["t", dim], "dtype": "bf16", "value": f"relu(H{at} @ W{at})"})
        for at, dim in enumerate(dims[1:])
    )
    workload = {
        "dims": {"t": tokens, "d0": width, "d1": width},
        "inputs": {"H0": {"dims": ["t", "d0"], "dtype": "bf16"}, **inputs},
        "temporaries": dict(hidden),
        "outputs": dict([last]),
    }
    return {"device": device, "workload": workload, "schedule": schedule}


def tensor(dims: str, dtype: str = "bf16", value: str | None = None) -> dict[str, object]:
    return {"dims": dims.split(), "dtype": dtype, **({"value": value} if value else {})}


def _design(
    device: str, dims: dict[str, int], schedule: object = None, **sections: object
) -> Design:
    return {"device": device, "workload": {"dims": dims, **sections}, "schedule": schedule or {}}


def four_bit(device: str, m: int, n: int, k: int, group: int = 128, **schedule: object) -> Design:
    """Gives a product with 4-bit weights, which have a scale for each group along K."""
    return _design(
        device,
        {"m": m, "n": n, "g": k // group, "k": group},
        {"prepacked": ["Q", "s"], **schedule},
        inputs={"X": tensor("m g k"), "Q": tensor("g k n", "i4"), "s": tensor("g n")},
        temporaries={"W": tensor("g k n", value="Q * s")},
        outputs={"Y": tensor("m n", value="X @ W")},
    )


def gated_four_bit(device: str, n: int, k: int) -> Design:
    """Gives one token through a norm's scaling and the two 4-bit products of a gated MLP."""
    weights = {f"Q{e}": tensor("g k n", "i4") for e in "gu"} | {
        f"s{e}": tensor("g n") for e in "gu"
    }
    scaled = {f"W{e}": tensor("g k n", value=f"Q{e} * s{e}") for e in "gu"}
    return _design(
        device,
        {"m": 1, "n": n, "g": k // 128, "k": 128},
        {"prepacked": [*weights]},
        inputs={"X": tensor("m g k"), "rms": tensor("m", "f32"), "gamma": tensor("g k"), **weights},
        temporaries={"Xn": tensor("m g k", value="X / rms * gamma"), **scaled},
        outputs={"Y": tensor("m n", value="silu(Xn @ Wg) * (Xn @ Wu)")},
    )


def weighted_values(device: str, keys: int) -> Design:
    """Gives the second product of decoding attention, for 8 groups of 4 heads."""
    return _design(
        device,
        {"g": 8, "r": 4, "t": keys, "e": 64},
        inputs={"P": tensor("g r t"), "V": tensor("g t e")},
        outputs={"O": tensor("g r e", value="P @ V")},
    )


def attention(device: str, queries: int, keys: int, causal: bool = False) -> Design:
    """Eight heads of size 64."""
    scores = "(Q @ K) * 0.125"
    scores = f"where(index(s) <= index(t), {scores}, -inf)" if causal else scores
    return _design(
        device,
        {"h": 8, "t": queries, "s": keys, "d": 64, "e": 64},
        inputs={"Q": tensor("h t d"), "K": tensor("h s d"), "V": tensor("h s e")},
        outputs={"O": tensor("h t e", value=f"softmax({scores}, s) @ V")},
    )


def grouped_attention(device: str, tokens: int, size: int, heads: int, groups: int) -> Design:
    """Gives causal attention in which several heads share their keys and values."""
    scores = f"where(index(s) <= index(t), (Q @ K) * {size**-0.5}, -inf)"
    return _design(
        device,
        {"g": groups, "r": heads // groups, "t": tokens, "s": tokens, "d": size, "e": size},
        {"math": "fast"},
        inputs={"Q": tensor("g r t d"), "K": tensor("g s d"), "V": tensor("g s e")},
        outputs={"O": tensor("g r t e", value=f"softmax({scores}, s) @ V")},
    )


def residual_convolution(device: str, size: int, channels: int) -> Design:
    """Gives the second convolution of a ResNet block, with its bias and its residual."""
    inputs = {"X": tensor("h w c"), "W": tensor("o c r s"), "b": tensor("o", "f32")}
    return _design(
        device,
        dict.fromkeys("hw", size) | dict.fromkeys("co", channels) | dict.fromkeys("rs", 3),
        {"prepacked": ["W", "b"]},
        inputs={**inputs, "R": tensor("h w o")},
        outputs={"Y": tensor("h w o", value="relu(X[h + r - 1, w + s - 1, c] @ W + b + R)")},
    )


def convolution(device: str, size: int, channels: int) -> Design:
    """Gives a 3x3 i8 convolution with padding, requantised for each channel."""
    value = "clip(round((X[h + r - 1, w + s - 1, c] @ W) * scale), -128, 127)"
    return _design(
        device,
        dict.fromkeys("hwyx", size) | dict.fromkeys("co", channels) | dict.fromkeys("rs", 3),
        inputs={
            "X": tensor("y x c", "i8"),
            "W": tensor("r s c o", "i8"),
            "scale": tensor("o", "f32"),
        },
        outputs={"Y": tensor("h w o", "i8", value)},
    )


def norm(device: str, tokens: int, width: int) -> Design:
    return _design(
        device,
        {"t": tokens, "d": width},
        inputs={"X": tensor("t d"), "gamma": tensor("d")},
        outputs={"Y": tensor("t d", value="rms_norm(X, d, 1e-5) * gamma")},
    )


_BIAS = "A @ B + bias"
_ROUND_SIZES = (256, 512, 768, 1024, 2048)

# Sizes are m x n x k.
VARIED = {
    "tiny": product("npu1", 64, 64, 64),
    "ragged": product("npu1", 100, 300, 70),
    "small cube": product("ryzen-8700g", 256, 256, 256),
    "bias": product("npu1", 1024, 1024, 512, value=_BIAS),
    "large cube": product("ryzen-8700g", 2048, 2048, 2048),
    "i8": product("ryzen-8700g", 1024, 1024, 1024, "i8 i32"),
    "i8 to i8": product("ryzen-7940hs", 1344, 1344, 896, "i8 i8", b_dims="nk"),
    "i16": product("npu1", 512, 512, 512, "i16 i32"),
    "tall": product("ryzen-8700g", 8192, 64, 256),
    "wide": product("npu2", 64, 4096, 512, "i8 i32"),
    "deep": product("npu1", 128, 128, 8192),
    "shallow": product("npu2", 1024, 1024, 32, "bf16 bf16"),
    "matrix-vector": product("ryzen-ai-350", 1, 4096, 4096, "i8 i32", b_dims="nk"),
    "gelu layer": product("npu1", 128, 1536, 384, value="gelu(A @ B + bias)", b_dims="nk"),
    "batched": product("ryzen-ai-350", 128, 128, 64, "bf16 bf16", batch=12, bfp16=True),
    "bfp16": product("ryzen-ai-350", 768, 3072, 768, "bf16 bf16", value=_BIAS, bfp16=True),
    "BitNet layer": product("ryzen-ai-max-395", 512, 2560, 2560, "i8 i32"),
    "two layers": mlp("npu1", 256, 256, 1024, 256),
    "AIE1": product("vc1902", 256, 256, 256, "i8 i32"),
    "AIE-ML": product("ve2802", 512, 768, 512, "i8 i32", value=_BIAS),
    "bf16 decode": product("ryzen-ai-350", 1, 8192, 2048, "bf16 bf16", b_dims="nk"),
    "bf16 prefill": product("ryzen-ai-350", 512, 2048, 2048, "bf16 bf16"),
    "4-bit decode": four_bit("ryzen-ai-350", 1, 8192, 2048),
    "4-bit decode, long K": four_bit("ryzen-ai-350", 1, 2048, 8192, 32, math="fast"),
    "4-bit logits": four_bit("ryzen-ai-350", 1, 128256, 2048, 32, math="fast"),
    "4-bit gated decode": gated_four_bit("ryzen-ai-350", 8192, 2048),
    "4-bit prefill": four_bit("ryzen-ai-350", 256, 2048, 2048),
    "weighted values": weighted_values("ryzen-ai-350", 4096),
    "attention, decode": attention("ryzen-ai-350", 4, 4096),
    "attention, prefill": attention("ryzen-ai-350", 512, 512, causal=True),
    "convolution": convolution("npu1", 56, 64),
    "residual convolution": residual_convolution("npu1", 14, 256),
    "norm": norm("npu2", 2048, 2048),
}


def ragged_pairs(count: int) -> Iterator[tuple[str, Design, Design]]:
    """Draws products whose rows are whole words, each with the next one of round sizes."""
    draw = random.Random(0)
    for _ in range(count):
        device = draw.choice(["npu1", "npu2", "ryzen-8700g", "ryzen-ai-350"])
        types = draw.choice(["i8 i32", "i8 i8", "bf16 f32", "bf16 bf16"])
        whole = [draw.choice([1, 128, 512, 1024, 2048]), *draw.choices(_ROUND_SIZES, k=2)]
        word = 4 if "i8" in types else 2
        m, n, k = (
            max(1, e - by * draw.randrange(12))
            for e, by in zip(whole, (3, word, word), strict=True)
        )
        value, b_dims = draw.choice(["A @ B", "A @ B", _BIAS]), draw.choice(["kn", "nk"])
        make = partial(product, device, types=types, value=value, b_dims=b_dims)
        yield f"{m}x{n}x{k} {types}, {value}, B[{b_dims}], {device}", make(m, n, k), make(*whole)
