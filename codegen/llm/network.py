"""A decoder of the Llama family as one Workload: for a prompt, or for one token after a cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, inf, prod
from typing import Literal, NamedTuple

from aiesim.dtypes import DType
from codegen.llm.config import ModelConfig
from codegen.workload.builder import Builder
from codegen.workload.model import Affine, Expr, Index, Number, Ref, Workload, product
from codegen.workload.scope import call

WeightFormat = Literal["bf16", "q4"]

EMBEDDED, COSINES, SINES, POSITION, LOGITS = "embedded", "cos", "sin", "position", "logits"
EMBEDDING_KEY = "model.embed_tokens.weight"

# 4-bit weights share a scale with their neighbours along a row, as in llama.cpp's Q4_0.
_GROUP = 32
# The residual stream sums every layer's output, and bf16 would round the small ones away.
_RESIDUAL = DType.F32


class Weight(NamedTuple):
    """An input that is some tensors of a checkpoint, one below the other."""

    shapes: dict[str, tuple[int, ...]]  # by key
    scales: str | None = None  # if it has 4 bits, the input that holds its scales


@dataclass(frozen=True)
class Transformer:
    workload: Workload
    weights: dict[str, Weight]

    @property
    def matrices(self) -> tuple[str, ...]:
        """Gives the inputs that a runtime would pack once, as it loads the model."""
        weights = self.weights.items()
        own = {e: w for e, w in weights if all(len(shape) > 1 for shape in w.shapes.values())}
        return *own, *(weight.scales for weight in own.values() if weight.scales)


def heads_of(layer: int) -> str:
    """Names the output with a layer's queries, keys and values, head by head, after RoPE."""
    return f"L{layer}_qkv"


def cache_of(layer: int) -> tuple[str, str]:
    return f"L{layer}_keys", f"L{layer}_values"


def cache_bytes(config: ModelConfig, tokens: int) -> int:
    elements = config.num_hidden_layers * config.key_heads * config.head_size * tokens
    return 2 * DType.BF16.bytes_of(elements)


def prefill(config: ModelConfig, weights: WeightFormat, tokens: int) -> Transformer:
    """Builds the network for all of a prompt at once, with the logits of its last token."""
    return _Decoder(config, weights, tokens, cached=None).network()


def decode(config: ModelConfig, weights: WeightFormat, cached: int) -> Transformer:
    """Builds the network for one token, at any position up to `cached`."""
    return _Decoder(config, weights, 1, cached).network()


class _Decoder:
    def __init__(self, config: ModelConfig, weights: WeightFormat, tokens: int, cached: int | None):
        self.config = config
        self.is_quantised = weights == "q4"
        self.has_cache = cached is not None
        self.tokens = tokens
        heads, half = config.num_attention_heads, config.head_size // 2
        sizes: dict[str, int | None] = {
            "t": tokens,
            "s": tokens if cached is None else cached + 1,
            "hidden": config.hidden_size,
            "wide": config.intermediate_size,
            "word": config.vocab_size,
            "head": heads + 2 * config.key_heads,
            "group": config.key_heads,
            "query": heads // config.key_heads,
            # RoPE turns element e of a head's first half with that of its second.
            "p": 2,
            "e": half,
            # A value's elements are not summed with a query's, so they have dims of their own.
            "u": 2,
            "v": half,
        }
        self.builder = Builder(sizes)
        self.weights: dict[str, Weight] = {}

    def network(self) -> Transformer:
        builder, config = self.builder, self.config
        # In the residual's type, the first layer equals the others and is generated with them.
        x = builder.input(EMBEDDED, ["t", "hidden"], _RESIDUAL)
        builder.input(COSINES, ["t", "e"], DType.BF16)
        builder.input(SINES, ["t", "p", "e"], DType.BF16)
        builder.input(POSITION, [], DType.I32)
        for layer in range(config.num_hidden_layers):
            x = self._feed_forward(layer, self._attention(layer, x))
        last = Ref(x.name, (Affine((), self.tokens - 1), Affine.of("hidden")))
        normed = self._norm("final", last, "model.norm")
        key = "model.embed_tokens" if config.tie_word_embeddings else "lm_head"
        logits = self._linear("Whead", normed, ["word"], {key: config.vocab_size}, bias=False)
        builder.output(LOGITS, ["word"], DType.F32, logits)
        return Transformer(builder.workload(), self.weights)

    def _attention(self, layer: int, x: Ref) -> Ref:
        builder, config, name = self.builder, self.config, f"L{layer}"
        heads, prefix = config.num_attention_heads, f"model.layers.{layer}"
        counts = {"q": heads, "k": config.key_heads, "v": config.key_heads}
        rows = {f"{prefix}.self_attn.{e}_proj": n * config.head_size for e, n in counts.items()}
        normed = self._norm(f"{name}_input", x, f"{prefix}.input_layernorm")
        has_bias = config.attention_bias or config.model_type == "qwen2"
        dims = ["t", "head", "p", "e"]
        projected = self._linear(f"{name}_Wqkv", normed, dims[1:], rows, has_bias)
        plain = builder.temporary(f"{name}_projected", dims, DType.BF16, projected)
        builder.output(heads_of(layer), dims, DType.BF16, self._turned(plain))
        value = self._attended(layer)
        mixed = builder.temporary(
            f"{name}_attention", ["t", "group", "query", "u", "v"], DType.BF16, value
        )
        rows = {f"{prefix}.self_attn.o_proj": config.hidden_size}
        update = self._linear(
            f"{name}_Wo", self._grouped(mixed), ["hidden"], rows, config.attention_bias
        )
        return builder.temporary(
            f"{name}_o_proj", ["t", "hidden"], _RESIDUAL, call("add", x, update)
        )

    def _turned(self, heads: Ref) -> Expr:
        """RoPE, on the queries and the keys. The table of sines has the first half's negated."""
        t, head, p, e = map(Affine.of, ("t", "head", "p", "e"))
        other_half = Ref(heads.name, (t, head, p * -1 + 1, e))
        turned = call("add", call("mul", heads, Ref(COSINES)), call("mul", other_half, Ref(SINES)))
        turning = self.config.num_attention_heads + self.config.key_heads
        return call("where", call("less", Index("head"), Number(turning)), turned, heads)

    def _attended(self, layer: int) -> Expr:
        config, heads = self.config, heads_of(layer)
        t, s, group, query, p, e, u, v = map(Affine.of, ("t", "s", "group", "query", *"peuv"))
        first_key, sharing = (
            config.num_attention_heads,
            config.num_attention_heads // config.key_heads,
        )
        source = Affine(()) if self.has_cache else s
        queries = Ref(heads, (t, group * sharing + query, p, e))
        keys: Expr = Ref(heads, (source, group + first_key, p, e))
        values: Expr = Ref(heads, (source, group + first_key + config.key_heads, u, v))
        now: Expr = Ref(POSITION) if self.has_cache else Index("t")
        if self.has_cache:
            key_cache, value_cache = cache_of(layer)
            keys = self._with_cache(key_cache, ["group", "s", "p", "e"], keys)
            values = self._with_cache(value_cache, ["group", "s", "u", "v"], values)
        scores = call("mul", product(queries, keys, ["p", "e"]), Number(config.head_size**-0.5))
        scores = call("where", call("less_equal", Index("s"), now), scores, Number(-inf))
        if config.window and config.window < (self.builder.sizes["s"] or 0):
            in_window = call("greater", call("add", Index("s"), Number(config.window)), now)
            scores = call("where", in_window, scores, Number(-inf))
        return product(self.builder.softmax(scores, ["s"]), values, ["s"])

    def _with_cache(self, name: str, dims: list[str], new: Expr) -> Ref:
        """Gives the cache of earlier tokens, with the new one in its still empty place."""
        cache = self.builder.input(name, dims, DType.BF16)
        value = call("where", call("less", Index("s"), Ref(POSITION)), cache, new)
        return self.builder.temporary(f"{name}_so_far", dims, DType.BF16, value)

    def _feed_forward(self, layer: int, x: Ref) -> Ref:
        builder, config, name = self.builder, self.config, f"L{layer}"
        prefix, bias = f"model.layers.{layer}", config.mlp_bias
        normed = self._norm(f"{name}_post", x, f"{prefix}.post_attention_layernorm")
        gate, up = (
            self._linear(
                f"{name}_W{e}",
                normed,
                ["wide"],
                {f"{prefix}.mlp.{e}_proj": config.intermediate_size},
                bias,
            )
            for e in ("gate", "up")
        )
        value = call("mul", call("silu", gate), up)
        gated = builder.temporary(f"{name}_gate_up", ["t", "wide"], DType.BF16, value)
        rows = {f"{prefix}.mlp.down_proj": config.hidden_size}
        update = self._linear(f"{name}_Wdown", self._grouped(gated), ["hidden"], rows, bias)
        return builder.temporary(
            f"{name}_down_proj", ["t", "hidden"], _RESIDUAL, call("add", x, update)
        )

    def _norm(self, name: str, x: Ref, key: str) -> Ref:
        builder, x = self.builder, self._grouped(x)
        dims = builder.dims_of(x)
        row = [dim for dim in dims if dim != "t"]
        gain = self._vector(f"{name}_gain", row, {f"{key}.weight": self.config.hidden_size})
        value = call("mul", builder.rms_norm(x, row, Number(self.config.rms_norm_eps)), gain)
        return builder.temporary(f"{name}_norm", dims, DType.BF16, value)

    def _grouped(self, x: Ref) -> Ref:
        """Cuts a tensor's last dim into the groups of 4-bit weights that share a scale."""
        if not self.is_quantised:
            return x
        dims, sizes = self.builder.tensors[x.name].dims, self.builder.sizes
        size = sizes[dims[-1]] or 1
        runs, within = f"{dims[-1]}_run", f"{dims[-1]}_within"
        sizes |= {runs: size // gcd(size, _GROUP), within: gcd(size, _GROUP)}
        subscripts = x.subscripts or tuple(map(Affine.of, dims))
        return Ref(x.name, (*subscripts[:-1], Affine(((runs, gcd(size, _GROUP)), (within, 1)))))

    def _linear(
        self, name: str, x: Ref, outputs: Sequence[str], rows: dict[str, int], bias: bool
    ) -> Expr:
        builder = self.builder
        inputs = [dim for dim in builder.dims_of(x) if dim != "t"]
        dims, columns = [*outputs, *inputs], prod(builder.sizes[dim] or 1 for dim in inputs)
        shapes: dict[str, tuple[int, ...]] = {f"{e}.weight": (n, columns) for e, n in rows.items()}
        self.weights[name] = Weight(shapes, f"{name}_scale" if self.is_quantised else None)
        matrix = builder.input(name, dims, DType.I4 if self.is_quantised else DType.BF16)
        if self.is_quantised:
            value = call("mul", matrix, builder.input(f"{name}_scale", dims[:-1], DType.BF16))
            matrix = builder.temporary(f"{name}_widened", dims, DType.BF16, value)
        result = product(x, matrix, inputs)
        if not bias:
            return result
        biases = {f"{key}.bias": count for key, count in rows.items()}
        return call("add", result, self._vector(f"{name}_bias", outputs, biases))

    def _vector(self, name: str, dims: Sequence[str], lengths: dict[str, int]) -> Ref:
        self.weights[name] = Weight({key: (length,) for key, length in lengths.items()})
        return self.builder.input(name, dims, DType.BF16)
