"""Greedy generation on the simulated array. The host only looks up, copies and picks a token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType
from aiesim.simulation import simulate, simulate_runs
from codegen.llm.files import Checkpoint
from codegen.llm.network import EMBEDDED, EMBEDDING_KEY, LOGITS, POSITION, cache_of, heads_of
from codegen.llm.programs import Deployment
from codegen.llm.weights import load_weights, rope_tables

HOST_WORK = (
    "looking up each token's embedding and its angles for RoPE",
    "copying each token's keys and values into the cache",
    "finding the largest logit",
)


def greedy_logits(
    deployment: Deployment, checkpoint: Checkpoint, prompt: Sequence[int], count: int
) -> Iterator[Array]:
    """Yields the logits of `count` further tokens, each after the likeliest of those before."""
    host = _Host(deployment, checkpoint, capacity=len(prompt) + count - 1)
    network, program = deployment.prefill(len(prompt))
    inputs = {**dict(load_weights(network, checkpoint)), **host.look_up(prompt)}
    logits = host.take(simulate(program, inputs).outputs)
    del inputs
    yield logits
    if count == 1:
        return
    network, program = deployment.decode(host.capacity - 1)

    def inputs_of(run: int) -> dict[str, Array]:
        weights = {} if run else dict(load_weights(network, checkpoint))  # DRAM keeps them
        position = {POSITION: np.array(host.length, np.int32)}
        return {**weights, **host.look_up([int(logits.argmax())]), **host.cache, **position}

    for result in simulate_runs(program, inputs_of, runs=count - 1):
        logits = host.take(result.outputs)
        yield logits


class _Host:
    def __init__(self, deployment: Deployment, checkpoint: Checkpoint, capacity: int) -> None:
        self.config = config = deployment.config
        self.capacity, self.length = capacity, 0
        self.embedding = checkpoint.tensor(EMBEDDING_KEY, (config.vocab_size, config.hidden_size))
        shape = (config.key_heads, capacity, 2, config.head_size // 2)
        names = (name for layer in range(config.num_hidden_layers) for name in cache_of(layer))
        self.cache = {name: np.zeros(shape, numpy_dtype(DType.BF16)) for name in names}

    def look_up(self, tokens: Sequence[int]) -> dict[str, Array]:
        embedded = self.embedding[list(tokens)].astype(np.float32)
        positions = range(self.length, self.length + len(tokens))
        return {EMBEDDED: embedded, **rope_tables(self.config, positions)}

    def take(self, outputs: dict[str, Array]) -> Array:
        """Appends a run's keys and values to the cache, and gives its logits."""
        end = self.length + len(outputs[heads_of(0)])
        for layer in range(self.config.num_hidden_layers):
            heads = outputs[heads_of(layer)][:, self.config.num_attention_heads :]
            for name, new in zip(cache_of(layer), np.split(heads, 2, axis=1), strict=True):
                self.cache[name][:, self.length : end] = new.swapaxes(0, 1)
        self.length = end
        return outputs[LOGITS].copy()
