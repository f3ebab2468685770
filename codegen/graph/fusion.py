"""The pass that groups tensors into stages."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import prod

from codegen.graph.model import (
    Graph,
    Group,
    Product,
    Role,
    leaves,
    names_in,
    products_in,
    reached,
    value_of,
)
from codegen.graph.roles import infer_roles, order_roles, signature
from codegen.workload.model import Apply, Ref, Tensor, Workload, walk

# Each product keeps an accumulator and an operand in L1; with more, tiles shrink too far.
MOST_SHARED_PRODUCTS = 2


def fuse(graph: Graph) -> Graph:
    """Fuse elementwise work into the product before or after it, and products that share a tile.

    G = X @ W1               stage H: silu(X @ W1) * (X @ W2)
    U = X @ W2        ->     stage Y: H @ W3
    H = silu(G) * U
    Y = H @ W3

    An elementwise temporary that follows no product floats: it is computed wherever it is used.
    """
    return replace(graph, groups=_groups(graph, never_floating=_unfolded(graph)))


def _groups(graph: Graph, never_floating: set[str]) -> tuple[Group, ...]:
    """If an operand may not float after all, start again: all its users must follow its stage."""
    fuser = _Fuser(graph, never_floating)
    for tensor in graph.workload.definitions:
        fuser.place(tensor)
    if leaking := fuser.leaking_operands():
        return _groups(graph, never_floating | leaking)
    return tuple(fuser.finish(stage) for stage in fuser.stages)


def _is_broadcast(tensor: Tensor, workload: Workload) -> bool:
    return {*tensor.dims} != {*workload.dims_of(value_of(tensor))}


def _unfolded(graph: Graph) -> set[str]:
    """The broadcasts that the schedule wants stored, even along a dim of size 1, which is gone."""
    written = () if graph.schedule.passes.fold_broadcast else graph.written.definitions
    return {tensor.name for tensor in written if _is_broadcast(tensor, graph.written)}


@dataclass
class _Stage:
    members: list[Tensor] = field(default_factory=list)

    @property
    def products(self) -> tuple[Product, ...]:
        return tuple(dict.fromkeys(p for m in self.members for p in products_in(value_of(m))))


class _Fuser:
    def __init__(self, graph: Graph, never_floating: set[str]) -> None:
        self.graph = graph
        self.never_floating = never_floating
        self.tensors = graph.workload.tensors
        self.stages: list[_Stage] = []
        self.stage_of: dict[str, int] = {}
        self.floating: dict[str, Tensor] = {}

    def place(self, tensor: Tensor) -> None:
        value = value_of(tensor)
        is_broadcast = _is_broadcast(tensor, self.graph.workload)
        may_float = self.graph.is_temporary(tensor.name) and tensor.name not in self.never_floating
        if not may_float or is_broadcast or products_in(value) or self._follows_a_stage(tensor):
            self._add(tensor)
        else:
            self.floating[tensor.name] = tensor

    def leaking_operands(self) -> set[str]:
        products = (product for stage in self.stages for product in stage.products)
        leaking = filter(self._padding_would_leak, products)
        return {name for product in leaking for _, name in product.operands} & {*self.floating}

    def finish(self, stage: _Stage) -> Group:
        others = (m for other in self.stages if other is not stage for m in other.members)
        needed = {*self.graph.workload.outputs, *(name for m in others for name in self._needs(m))}
        outputs = tuple(member for member in stage.members if member.name in needed)
        computed = {member.name: member for member in stage.members}
        pending = list(stage.members)
        while pending:
            for name in names_in(value_of(pending.pop())):
                if name in self.floating and name not in computed:
                    computed[name] = self.floating[name]
                    pending.append(computed[name])
        read = (self.tensors[name] for member in stage.members for name in self._needs(member))
        anchored_first = sorted((*read, *outputs), key=lambda t: self.graph.is_temporary(t.name))
        roles = order_roles(self._roles(stage), anchored_first)
        return Group(outputs, computed, stage.products, roles)

    def _roles(self, stage: _Stage) -> dict[str, Role]:
        dims = stage.members[0].dims
        if not stage.products:
            return dict.fromkeys(dims, "M")
        first = stage.products[0]
        lhs, rhs = self.tensors[first.lhs.name], self.tensors[first.rhs.name]
        return infer_roles(lhs.dims, rhs.dims, first.over, dims)

    def _add(self, tensor: Tensor) -> None:
        index = self._stage_for(tensor)
        if index is None:
            index = len(self.stages)
            self.stages.append(_Stage())
        self.stages[index].members.append(tensor)
        self.stage_of[tensor.name] = index

    def _needs(self, tensor: Tensor) -> tuple[str, ...]:
        return leaves(map(Ref, names_in(value_of(tensor))), self.floating)

    def _follows_a_stage(self, tensor: Tensor) -> bool:
        index = self._stage_for(tensor)
        return index is not None and index in map(self.stage_of.get, self._needs(tensor))

    def _stage_for(self, tensor: Tensor) -> int | None:
        earliest = max((self.stage_of.get(name, 0) for name in self._needs(tensor)), default=0)
        indices = range(earliest, len(self.stages))
        return next((index for index in indices if self._can_join(tensor, index)), None)

    def _can_join(self, tensor: Tensor, index: int) -> bool:
        stage = self.stages[index]
        if {*tensor.dims} != {*stage.members[0].dims}:
            return False
        products = products_in(value_of(tensor))
        operands = leaves((side for p in products for side in (p.lhs, p.rhs)), self.floating)
        if index in map(self.stage_of.get, operands):
            return False
        together = {*stage.products, *products}
        if len({signature(product, self.tensors) for product in together}) > 1:
            return False
        if len(together) > max(len(stage.products), MOST_SHARED_PRODUCTS):
            return False
        at_hand = {name for member in stage.members for name in (member.name, *self._needs(member))}
        return not at_hand.isdisjoint(self._needs(tensor))

    def _padding_would_leak(self, product: Product) -> bool:
        """Whether work on an operand could turn the zeros that pad K into terms of the sum."""
        k = prod(self.graph.workload.sizes[dim] for dim in product.over)
        tiles = (mapping.tile.k for mapping in self.graph.schedule.stages.values())
        steps = (product.instruction.shape[1], self.graph.schedule.tile.k, *tiles)
        padded = any(k % step for step in steps if step)
        return padded and needs_exact_k(product, self.floating)


def needs_exact_k(product: Product, computed: dict[str, Tensor]) -> bool:
    """Padding is harmless while one operand keeps its zeros and the other stays finite."""
    prepared = [name for _, name in product.operands if name in computed]
    shares_exponents = product.instruction.bfp16 and bool(prepared)
    work = (computed[name] for name in reached(map(Ref, prepared), computed) if name in computed)
    ops = {node.op for each in work for node in walk(value_of(each)) if isinstance(node, Apply)}
    return len(prepared) == 2 or shares_exponents or "div" in ops
