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
from codegen.graph.minimise import Term, minimise
from codegen.graph.model import RIGHT, Graph, Group, Role
from codegen.graph.roles import memory_order
from codegen.workload.model import Tensor

_SAMPLE_SIDE = 32


class Loop(NamedTuple):
    """A stage's epilogue or, where it names an operand, the loop that prepares it."""

    stage: str
    operand: str | None


Node = str | Loop  # a tensor, by name, or a loop


@dataclass
class LayoutProblem:
    """For each node, the dims that may be innermost; and the cycles that choices cost."""

    domains: dict[Node, tuple[str, ...]] = field(default_factory=dict)
    terms: list[Term[Node]] = field(default_factory=list)


def assign_layouts(graph: Graph) -> Graph:
    """Give free tensors and loops the innermost dims that cost the fewest cycles in all.

    H[n, m] = X[m, k] @ W1[k, n]    ->    H[m, n]: the first stage stores it as it was computed,
    Y[m, j] = H @ W2[n, j]                and the second loads it as its instruction takes it

    Switched off, each free tensor keeps its written order and each loop runs in row-major order.
    """
    if not graph.schedule.passes.assign_layouts:
        return replace(graph, groups=tuple(_row_major(group) for group in graph.groups))
    problem = layout_problem(graph)
    choice = minimise(problem.domains, problem.terms)
    tensors = {
        name: replace(tensor, dims=_ending_in(choice[name], tensor.dims), strides=None)
        if name in choice and graph.is_temporary(name)
        else tensor
        for name, tensor in graph.workload.tensors.items()
    }
    graph = graph.redefine(tensors[tensor.name] for tensor in graph.workload.definitions)
    return replace(graph, groups=tuple(_assign(group, choice, tensors) for group in graph.groups))


def layout_problem(graph: Graph) -> LayoutProblem:
    builder = _Builder(graph)
    for group in graph.groups:
        builder.add_epilogue(group)
        for side, operand in group.operands:
            builder.add_operand(group, side, operand)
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
                self._anchor(loop, _packed_dim(group, None), result, each.stored)

    def add_operand(self, group: Group, side: int, name: str) -> None:
        operand = self.tensors[name]
        native = _innermost(group, _innermost_role(group, side))
        if name in group.computed:
            loop = self._add_loop(group, name, operand, group.reads(name))
            self._anchor(loop, native, operand, operand.dtype)
        elif operand.dtype.per_word > 1:
            self._anchor(self._add_tensor(operand), native, operand, operand.dtype)

    def _add_tensor(self, tensor: Tensor) -> Node:
        inner_first = memory_order(tensor)[::-1]
        is_free = self.graph.is_temporary(tensor.name)
        self.problem.domains[tensor.name] = inner_first if is_free else inner_first[:1]
        return tensor.name

    def _add_loop(
        self, group: Group, operand: str | None, result: Tensor, stored: tuple[str, ...]
    ) -> Node:
        loop = Loop(group.name, operand)
        packed = _packed_dim(group, operand)
        options = sorted(memory_order(result), key=lambda dim: dim == packed)[::-1]
        self.problem.domains[loop] = tuple(options)
        for tensor in (self.tensors[name] for name in stored):
            if tensor.dims and tensor.dtype.per_word > 1:
                node, cycles = self._add_tensor(tensor), self._cycles(result, tensor.dtype)
                costs: dict[tuple[str, ...], int] = {
                    (walked, kept): cycles * (walked != kept and walked in tensor.dims)
                    for walked, kept in product(options, self.problem.domains[node])
                }
                self.problem.terms.append(Term((loop, node), costs))
        return loop

    def _anchor(self, node: Node, dim: str | None, extent: Tensor, dtype: DType) -> None:
        cycles = self._cycles(extent, dtype)
        options = self.problem.domains[node]
        self.problem.terms.append(Term((node,), {(e,): cycles * (e != dim) for e in options}))

    def _cycles(self, extent: Tensor, dtype: DType) -> int:
        elements = prod(self.graph.workload.shape(extent))
        return -(-elements * _transposing_cycles(self.graph.device, dtype) // _SAMPLE_SIDE**2)


def _innermost_role(group: Group, side: int) -> Role:
    """The role that the instruction wants innermost in an operand."""
    return "N" if side == RIGHT and not group.products[0].instruction.b_transposed else "K"


def _packed_dim(group: Group, operand: str | None) -> str | None:
    """The dim that is innermost if a loop runs in the instruction's order."""
    if not group.products:
        return None
    if operand is None:
        return _innermost(group, "N") or _innermost(group, "M")
    side = next(side for side, name in group.operands if name == operand)
    return _innermost(group, _innermost_role(group, side)) or _innermost(group, "K")


def _innermost(group: Group, role: Role) -> str | None:
    return group.roles[role][-1] if group.roles[role] else None


def _transposing_cycles(device: Device, dtype: DType) -> int:
    """What a transposed load adds to copying a sample tile, bank conflicts included."""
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
    """Each elementwise loop, with the tensor whose dims it walks."""
    prepared: dict[str | None, str] = {e: e for _, e in group.operands if e in group.computed}
    return {None: group.name, **prepared}


def _assign(group: Group, choice: dict[Node, str], tensors: dict[str, Tensor]) -> Group:
    orders = {}
    for operand, result in _loops(group).items():
        dim = choice.get(Loop(group.name, operand))
        if dim is not None and dim != _packed_dim(group, operand):
            orders[operand] = _ending_in(dim, memory_order(tensors[result]))
    outputs = tuple(tensors[tensor.name] for tensor in group.outputs)
    return _with_orders(replace(group, outputs=outputs), orders)


def _row_major(group: Group) -> Group:
    loops = _loops(group).items()
    return _with_orders(group, {loop: group.computed[name].dims for loop, name in loops})


def _with_orders(group: Group, orders: dict[str | None, tuple[str, ...]]) -> Group:
    """A pointwise stage has no instruction to give it roles: N is what its loop walks fastest."""
    if group.products:
        return replace(group, loop_orders=orders)
    dims = orders.get(None, ())
    roles = {**group.roles, "M": dims[:-1], "N": dims[-1:]}
    return replace(group, loop_orders={None: dims}, roles=roles)
