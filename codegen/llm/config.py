"""A model's `config.json`: its shapes, and the refusal of all that is not modelled."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, TypeAdapter, ValidationError

from aiesim.errors import RefusedError

FAMILY = ("llama", "mistral", "qwen2")
_ROPE_TYPES = ("default", "linear", "llama3")

_Size = Annotated[int, Field(gt=0, le=2**24, strict=True)]


@dataclass(frozen=True)
class Rope:
    """How positions become angles. The names are those of a config's `rope_scaling`."""

    rope_type: str = "default"
    rope_theta: PositiveFloat = 10_000.0
    factor: PositiveFloat = 1.0
    low_freq_factor: PositiveFloat = 1.0
    high_freq_factor: PositiveFloat = 4.0
    original_max_position_embeddings: _Size = 8192


@dataclass(frozen=True)
class ModelConfig:
    """The keys that decide a model's arithmetic, under their names in `config.json`."""

    model_type: str
    hidden_size: _Size
    intermediate_size: _Size
    num_hidden_layers: Annotated[int, Field(gt=0, le=256, strict=True)]
    num_attention_heads: _Size
    vocab_size: _Size
    num_key_value_heads: _Size | None = None
    head_dim: _Size | None = None
    max_position_embeddings: _Size = 2**24
    rms_norm_eps: PositiveFloat = 1e-6
    sliding_window: _Size | None = None
    tie_word_embeddings: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    eos_token_id: int | list[int] | None = None
    rope: Rope = field(default_factory=Rope)

    @property
    def key_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def window(self) -> int | None:
        """Tells how far back a token sees. Only Mistral uses the window that its config names."""
        return self.sliding_window if self.model_type == "mistral" else None

    @property
    def end_tokens(self) -> list[int]:
        ends = self.eos_token_id
        return [ends] if isinstance(ends, int) else ends or []


def read_config(path: Path) -> ModelConfig:
    try:
        keys = json.loads(path.read_bytes())
    except OSError as error:
        raise RefusedError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError as error:
        raise RefusedError(f"{path}: is not JSON: {error}") from None
    if not isinstance(keys, dict):
        raise RefusedError(f"{path}: is not a model's config; it should hold keys and values")
    for problem in _not_modelled(keys):
        raise RefusedError(f"{path}: {problem}")
    try:
        config = TypeAdapter(ModelConfig).validate_python({**keys, "rope": _rope_keys(keys)})
    except ValidationError as error:
        mistake = error.errors()[0]
        key = next(each for each in mistake["loc"] if each != "rope")
        raise RefusedError(f"{path}: {key}: {mistake['msg'].lower()}") from None
    for problem in _contradictions(config):
        raise RefusedError(f"{path}: {problem}")
    return config


def _rope_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """Releases of `transformers` have kept these under several names."""
    given = keys.get("rope_parameters") or keys.get("rope_scaling") or {}
    given = given if isinstance(given, dict) else {"rope_type": given}
    theta = {"rope_theta": keys["rope_theta"]} if "rope_theta" in keys else {}
    return {"rope_type": given.get("type", "default"), **theta, **given}


def _not_modelled(keys: dict[str, Any]) -> Iterator[str]:
    if keys.get("model_type") not in FAMILY:
        yield (
            f"the model_type {keys.get('model_type')!r} is not modelled; `aiesim llm` takes "
            f"{', '.join(FAMILY)}. Export another model to ONNX, and give it to `aiesim run`"
        )
    rope = _rope_keys(keys)
    if rope["rope_type"] not in _ROPE_TYPES:
        known = ", ".join(_ROPE_TYPES)
        yield f"the rope_scaling {rope['rope_type']!r} is not modelled; these are: {known}"
    if keys.get("quantization_config"):
        yield "its quantization_config is not modelled; give the plain model, with `--weights q4`"
    only_values = {
        "hidden_act": "silu",
        "partial_rotary_factor": 1,
        "rope_interleaved": False,
        "use_sliding_window": False,
    }
    for key, modelled in only_values.items():
        if (value := {**keys, **rope}.get(key)) not in (None, modelled):
            yield f"{key}: {json.dumps(value)} is not modelled; only {json.dumps(modelled)} is"


def _contradictions(config: ModelConfig) -> Iterator[str]:
    heads, size = config.num_attention_heads, config.head_size
    if heads % config.key_heads:
        yield f"{heads} attention heads cannot share {config.key_heads} key and value heads evenly"
    if size % 2 or not size:
        yield f"RoPE turns pairs, and a head has {size} elements"
    if config.rope.high_freq_factor <= config.rope.low_freq_factor:
        yield "rope_scaling needs a high_freq_factor above its low_freq_factor"
