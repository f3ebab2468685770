"""The pass that chooses the layouts that nothing anchors.

A DMA can reorder 32-bit words in any way, so only the innermost dim of a layout has a price:
where elements are narrower than a word and two sides disagree on it, a core must shuffle them.
The inputs, the outputs and the matrix instruction's operands and result are anchored. Each stored
temporary and each elementwise loop is free.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import NamedTuple

from aiesim.cost import kernel_cost
from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.program.builders import elementwise
from aiesim.program.fabric import Stride
from aiesim.program.kernels import View
from codegen.graph.minimise import CostTerm, minimise
from codegen.graph.model import RIGHT, Graph, Group, Operand, Role, reduction_of
from codegen.graph.roles import memory_order, roles_in
from codegen.workload.model import Tensor

_SAMPLE_SIDE = 32
_FEWEST_LANES = 8


class LoopNest(NamedTuple):
    """A stage's epilogue or, where it names an operand, the loop that prepares it."""

    stage: str
    operand: str | None


Node = str | LoopNest  # a tensor, by name, or a loop


@dataclass
class LayoutProblem:
    """For each node, the dims that may be innermost; and the cycles that choices cost."""

    domains: dict[Node, tuple[str, ...]] = field(default_factory=dict)
    terms: list[CostTerm[Node]] = field(default_factory=list)


def assign_layouts(graph: Graph) -> Graph:
    """Give free tensors and loops the innermost dims that cost the fewest cycles in all.

    H[n, m] = X[m, k] @ W1[k, n]    ->    H[m, n]: the first stage stores it as it was computed,
    Y[m, j] = H @ W2[n, j]                and the second loads it as its instruction takes it

    Switched off, each free tensor keeps its written order and each loop runs in row-major order.
    """
    if not graph.schedule.passes.assign_layouts:
        return replace(graph, groups=tuple(_row_major(graph, group) for group in graph.groups))
    problem = layout_problem(graph)
    choice = minimise(problem.domains, problem.terms)
    tensors = {
        name: replace(tensor, dims=_ending_in(choice[name], tensor.dims), strides=None)
        if name in choice and graph.is_free(name)
        else tensor
        for name, tensor in graph.workload.tensors.items()
    }
    graph = graph.redefine(tensors[tensor.name] for tensor in graph.workload.definitions)
    return replace(graph, groups=tuple(_assign(graph, group, choice) for group in graph.groups))


def layout_problem(graph: Graph) -> LayoutProblem:
    builder = _Builder(graph)
    for group in graph.groups:
        builder.add_epilogue(group)
        for operand in group.operands if group.products else ():
            builder.add_operand(group, operand)
    return builder.problem


class _Builder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tensors = graph.workload.tensors
        self.problem = LayoutProblem()

    def add_epilogue(self, group: Group) -> None:
        stored = (*group.reads(None), *(tensor.name for tensor in group.outputs))
        result = group.outputs[0]
        if result.dims:
            loop = self._add_loop(group, None, result, stored)
            for each in group.products:
                self._anchor(loop, _packed_dim(self.graph, group, None), result, each.stored)

    def add_operand(self, group: Group, taken: Operand) -> None:
        name, native = taken.name, _native_dim(self.graph, group, taken)
        operand = self.tensors[name]
        if name in group.computed:
            loop = self._add_loop(group, name, operand, group.reads(name))
            self._anchor(loop, native, operand, operand.dtype)
        elif operand.dtype.per_word > 1:
            self._anchor(self._add_tensor(operand), native, operand, operand.dtype)

    def _add_tensor(self, tensor: Tensor) -> Node:
        inner_first = memory_order(tensor)[::-1]
        is_free = self.graph.is_free(tensor.name)
        self.problem.domains[tensor.name] = inner_first if is_free else inner_first[:1]
        return tensor.name

    def _add_loop(
        self, group: Group, operand: str | None, result: Tensor, stored: tuple[str, ...]
    ) -> Node:
        loop = LoopNest(group.name, operand)
        packed = _packed_dim(self.graph, group, operand)
        options = sorted(memory_order(result), key=lambda dim: dim == packed)[::-1]
        self.problem.domains[loop] = tuple(options)
        for tensor in (self.tensors[name] for name in stored):
            if tensor.dims and tensor.dtype.per_word > 1:
                node, cycles = self._add_tensor(tensor), self._cycles(result, tensor.dtype)
                costs: dict[tuple[str, ...], int] = {
                    (walked, kept): cycles * (walked != kept and walked in tensor.dims)
                    for walked, kept in product(options, self.problem.domains[node])
                }
                self.problem.terms.append(CostTerm((loop, node), costs))
        return loop

    def _anchor(self, node: Node, dim: str | None, extent: Tensor, dtype: DType) -> None:
        cycles = self._cycles(extent, dtype)
        options = self.problem.domains[node]
        self.problem.terms.append(CostTerm((node,), {(e,): cycles * (e != dim) for e in options}))

    def _cycles(self, extent: Tensor, dtype: DType) -> int:
        elements = prod(self.graph.workload.shape(extent))
        return -(-elements * _transposing_cycles(self.graph.device, dtype) // _SAMPLE_SIDE**2)


def _native_dim(graph: Graph, group: Group, operand: Operand, *others: Role) -> str | None:
    """Finds the dim that the instruction wants innermost in an operand."""
    product = group.product_of(operand)
    assert product is not None
    is_by_rows = operand.side == RIGHT and not product.instruction.b_transposed
    return _innermost(roles_in(graph, group, product), "N" if is_by_rows else "K", *others)


def _packed_dim(graph: Graph, group: Group, name: str | None) -> str | None:
    """Gives the dim that is innermost if a loop runs in the instruction's order."""
    if not group.products:
        return None
    if name is None:
        return _innermost(group.roles, "N", "M")
    return _native_dim(graph, group, next(e for e in group.operands if e.name == name), "K")


def _innermost(roles: dict[Role, tuple[str, ...]], *wanted: Role) -> str | None:
    return next((roles[role][-1] for role in wanted if roles[role]), None)


def _transposing_cycles(device: Device, dtype: DType) -> int:
    """Tells what a transposed load adds to copying a sample tile, bank conflicts included."""
    rows, columns = (Stride(_SAMPLE_SIDE, _SAMPLE_SIDE),), (Stride(_SAMPLE_SIDE, 1),)
    plain, transposed = View(dtype, (rows, columns)), View(dtype, (columns, rows))
    slow, fast = (
        kernel_cost(device, elementwise("copy", (source,), (plain,), (), (0,))).cycles
        for source in (transposed, plain)
    )
    return slow - fast


def _ending_in(dim: str, dims: tuple[str, ...]) -> tuple[str, ...]:
    return (*(other for other in dims if other != dim), dim)


def _loops(group: Group) -> dict[str | None, str]:
    """Gives each elementwise loop, with the tensor whose dims it walks."""
    operands = (name for _, name in group.operands if group.products and name in group.computed)
    prepared: dict[str | None, str] = {name: name for name in operands}
    return {None: group.name, **prepared}


def _assign(graph: Graph, group: Group, choice: dict[Node, str]) -> Group:
    orders, tensors = {}, graph.workload.tensors
    for operand, result in _loops(group).items():
        dim = choice.get(LoopNest(group.name, operand))
        if dim is not None and dim != _packed_dim(graph, group, operand):
            orders[operand] = _ending_in(dim, memory_order(tensors[result]))
    outputs = tuple(tensors[tensor.name] for tensor in group.outputs)
    return _with_orders(graph, replace(group, outputs=outputs), orders)


def _row_major(graph: Graph, group: Group) -> Group:
    loops = _loops(group).items()
    return _with_orders(graph, group, {loop: group.computed[name].dims for loop, name in loops})


def _with_orders(graph: Graph, group: Group, orders: dict[str | None, tuple[str, ...]]) -> Group:
    """Sets a stage's loop orders. With no product, N becomes the dim that it walks fastest."""
    if group.products:
        return replace(group, loop_orders=orders)
    dims = orders.get(None, ())
    roles = {**group.roles, "M": dims[:-1], "N": dims[-1:]}
    orders = {None: dims} | {e: _order_of_terms(graph, group, e) for _, e in group.operands}
    return replace(group, loop_orders=orders, roles=roles)


def _order_of_terms(graph: Graph, group: Group, loop: str) -> tuple[str, ...]:
    """Orders a loop that reduces as its largest input lies in memory."""
    first = group.computed[loop]
    inputs = (graph.workload.tensors[name] for name in group.reads(loop))
    largest = max(inputs, key=lambda tensor: graph.volume(tensor.dims), default=first)
    dims = (*first.dims, *reduction_of(first).over)
    inner = [dim for dim in memory_order(largest) if dim in dims]
    if largest.name in graph.slices and len(inner) > 1:  # a window's few taps fill no vector
        inner[-2:] = sorted(inner[-2:], key=lambda dim: _is_tap(graph, first, dim), reverse=True)
    return (*(dim for dim in dims if dim not in inner), *inner)


def _is_tap(graph: Graph, reduction: Tensor, dim: str) -> bool:
    return dim not in reduction.dims and graph.workload.sizes[dim] < _FEWEST_LANES
