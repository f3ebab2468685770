"""The varied designs on which defaults are compared with the tuner. None of them has a tile."""

from __future__ import annotations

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


_BIAS = "A @ B + bias"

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
}
