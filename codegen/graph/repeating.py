"""Whether work on an operand is cheaper in every block that takes it than in a stage of its own."""

from __future__ import annotations

from collections.abc import Iterable

from aiesim.cost.dram import peak_bytes_per_cycle
from codegen.graph.model import Graph, Product
from codegen.workload.model import Tensor

# Stages are formed before any tile is chosen, so these are typical figures.
_TILE_SIDE = 64
_CYCLES_FOR_AN_ELEMENT = 0.5
_CYCLES_FOR_A_STAGE = 100_000


def is_worth_repeating(graph: Graph, operand: Tensor, products: Iterable[Product]) -> bool:
    """Tells whether preparing an operand again for each tile costs less than storing it."""
    workload, device = graph.workload, graph.device
    others = ({*workload.dims_of(product)} - {*operand.dims} for product in products)
    repeats = sum(graph.volume(dims) / _TILE_SIDE for dims in others)
    elements = graph.volume(operand.dims)
    repeated = elements * repeats * _CYCLES_FOR_AN_ELEMENT / (device.core_rows * device.columns)
    stored = 2 * operand.dtype.bytes_of(elements) / peak_bytes_per_cycle(device)
    return repeated <= _CYCLES_FOR_A_STAGE + stored
