"""The pass that groups tensors into stages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain

from codegen.graph.model import (
    Graph,
    Group,
    Product,
    Role,
    is_reduction,
    products_in,
    reached,
    reduction_of,
    users_of,
    value_of,
)
from codegen.graph.roles import infer_roles, order_roles, signature
from codegen.graph.rows import fits_beside_product, must_be_stored
from codegen.graph.slices import swapped_dims
from codegen.graph.words import undivided_dims
from codegen.workload.model import Expr, Ref, Tensor, Workload, children

# Each product keeps an accumulator and an operand in L1; with more, tiles shrink too far.
MOST_SHARED_PRODUCTS = 2


def fuse(graph: Graph) -> Graph:
    """Fuse elementwise work into the product before or after it, and products that share a tile.

    G = X @ W1               stage H: silu(X @ W1) * (X @ W2)
    U = X @ W2        ->     stage Y: H @ W3
    H = silu(G) * U
    Y = H @ W3

    An elementwise temporary that follows no product is inlined: it is computed wherever it is
    used. So is a reduction whose result is broadcast back along its rows, while a tile can hold
    them. Any other reduction is the K loop of a stage.
    """
    stored = _unfolded(graph) | graph.sliced | _final_reductions(graph)
    while True:
        fuser = _Fuser(graph, stored)
        groups = fuser.groups()
        # If a temporary cannot be inlined after all, its users must follow its stage: start again.
        more = {name for group in groups for name in must_be_stored(graph, group)} - stored
        if not more:
            return replace(graph, groups=tuple(_with_short_dims_whole(graph, e) for e in groups))
        stored |= more


def _with_short_dims_whole(graph: Graph, group: Group) -> Group:
    """Makes a tile hold the pairs that it swaps, and the dims that no word boundary divides."""
    swapped = (dim for name in group.tile_slices for dim in swapped_dims(graph, name))
    whole = chain(group.whole, swapped, undivided_dims(graph, group))
    return replace(group, whole=tuple(dict.fromkeys(whole)))


def _is_broadcast(tensor: Tensor, workload: Workload) -> bool:
    return {*tensor.dims} != {*workload.dims_of(value_of(tensor))}


def _unfolded(graph: Graph) -> set[str]:
    """Finds the broadcasts that the schedule wants stored, even along a dim of size 1."""
    written = () if graph.schedule.passes.fold_broadcast else graph.written.definitions
    return {tensor.name for tensor in written if _is_broadcast(tensor, graph.written)}


def _final_reductions(graph: Graph) -> set[str]:
    """Gives the reductions with a use that does not run along their rows again."""
    workload, users = graph.workload, users_of(graph.workload)

    def is_broadcast_back(name: str, rows: set[str]) -> bool:
        return graph.is_free(name) and all(
            rows <= {*user.dims, *(reduction_of(user).over if is_reduction(user) else ())}
            or (not products_in(value_of(user)) and is_broadcast_back(user.name, rows))
            for user in users[name]
        )

    reductions = (e for e in workload.definitions if is_reduction(e) and e.name not in graph.online)
    return {e.name for e in reductions if not is_broadcast_back(e.name, {*reduction_of(e).over})}


@dataclass
class _Stage:
    members: list[Tensor] = field(default_factory=list)
    at_hand: set[str] = field(default_factory=set)  # its members, and what they read

    @property
    def products(self) -> tuple[Product, ...]:
        return tuple(dict.fromkeys(p for m in self.members for p in products_in(value_of(m))))

    @property
    def reductions(self) -> list[Tensor]:
        return [member for member in self.members if is_reduction(member)]


class _Fuser:
    def __init__(self, graph: Graph, stored: set[str]) -> None:
        self.graph = graph
        self.stored = stored
        self.tensors = graph.workload.tensors
        self.stages: list[_Stage] = []
        self.stage_of: dict[str, int] = {}
        self.inlined: dict[str, Tensor] = {}
        self.needs: dict[str, tuple[str, ...]] = {}  # the stored tensors behind each definition

    def groups(self) -> tuple[Group, ...]:
        for tensor in self.graph.workload.definitions:
            self.needs[tensor.name] = self._stored_behind([value_of(tensor)])
            if tensor.name in self.graph.online or self._may_be_inlined(tensor):
                self.inlined[tensor.name] = tensor
            else:
                self._add(tensor)
        needed = {*self.graph.workload.outputs}
        for name, index in self.stage_of.items():
            sources = map(self.graph.source_of, self.needs[name])
            needed.update(each for each in sources if self.stage_of.get(each) != index)
        return tuple(self._finish(stage, needed) for stage in self.stages)

    def _may_be_inlined(self, tensor: Tensor) -> bool:
        if not self.graph.is_temporary(tensor.name) or tensor.name in self.stored:
            return False
        if _is_broadcast(tensor, self.graph.workload) or products_in(value_of(tensor)):
            return False
        index = None if is_reduction(tensor) else self._stage_for(tensor)
        return index is None or index not in map(self.stage_of.get, self.needs[tensor.name])

    def _add(self, tensor: Tensor) -> None:
        index = self._stage_for(tensor)
        if index is None:
            index = len(self.stages)
            self.stages.append(_Stage())
        self.stages[index].members.append(tensor)
        self.stages[index].at_hand.update(
            [tensor.name, *map(self.graph.source_of, self.needs[tensor.name])]
        )
        self.stage_of[tensor.name] = index

    def _stored_behind(self, exprs: Iterable[Expr]) -> tuple[str, ...]:
        names = reached(exprs, {}, through_products=True)
        behind = (self.needs[name] if name in self.inlined else (name,) for name in names)
        return tuple(dict.fromkeys(name for each in behind for name in each))

    def _stage_for(self, tensor: Tensor) -> int | None:
        indices = range(self._earliest_stage(tensor), len(self.stages))
        return next((index for index in indices if self._can_join(tensor, index)), None)

    def _earliest_stage(self, tensor: Tensor) -> int:
        """Finds the first stage by which all that DMAs must bring for a tensor is stored."""
        value = value_of(tensor)
        sums = [value] if is_reduction(tensor) else [*products_in(value)]
        online = (Ref(name) for name in reached([value], self.inlined) if name in self.graph.online)
        fetched = {*self._stored_behind([*(e for each in sums for e in children(each)), *online])}
        earliest = 0
        for name in self.needs[tensor.name]:
            if (index := self.stage_of.get(self.graph.source_of(name))) is not None:
                is_at_hand = name not in self.graph.slices or self._is_swap(name, tensor.dims)
                earliest = max(earliest, index + (name in fetched or not is_at_hand))
        return earliest

    def _is_swap(self, name: str, dims: tuple[str, ...]) -> bool:
        """Tells whether a tile with these dims holds all that a slice takes from its source."""
        swapped = swapped_dims(self.graph, name)
        return bool(swapped) and {*swapped, *self.tensors[self.graph.source_of(name)].dims} <= {
            *dims
        }

    def _can_join(self, tensor: Tensor, index: int) -> bool:
        stage = self.stages[index]
        if {*tensor.dims} != {*stage.members[0].dims}:
            return False
        products = {*stage.products, *products_in(value_of(tensor))}
        reductions = [each for each in (*stage.members, tensor) if is_reduction(each)]
        loop_nests = {signature(product, self.graph.workload) for product in products}
        loop_nests |= {frozenset(reduction_of(each).over) for each in reductions}
        if len(loop_nests) > 1 or len(products) > max(len(stage.products), MOST_SHARED_PRODUCTS):
            return False
        if len(products) > len(stage.products) > 0 and self._has_scores(products):
            return False
        if products and not fits_beside_product(self.graph, self._rows_behind(tensor)):
            return False
        return not stage.at_hand.isdisjoint(map(self.graph.source_of, self.needs[tensor.name]))

    def _has_scores(self, products: Iterable[Product]) -> bool:
        """Tells whether a product lies behind an operand, which leaves no room in L1."""
        behind = reached((each.body for each in products), self.inlined)
        return any(products_in(value_of(self.inlined[e])) for e in behind if e in self.inlined)

    def _rows_behind(self, tensor: Tensor) -> set[str]:
        """Gives the dims that a tile must hold whole to compute a tensor in an epilogue."""
        inlined = (self.inlined.get(name) for name in reached([value_of(tensor)], self.inlined))
        reductions = (e for e in inlined if e and is_reduction(e) and not self._is_running(e))
        return {dim for each in reductions for dim in reduction_of(each).over}

    def _is_running(self, tensor: Tensor) -> bool:
        return is_reduction(tensor) and tensor.name in self.graph.online

    def _finish(self, stage: _Stage, needed: set[str]) -> Group:
        values = (value_of(member) for member in stage.members)
        behind = {*reached(values, self.inlined, through_products=True)} & {*self.inlined}
        names = behind | {member.name for member in stage.members}
        computed = {name: tensor for name, tensor in self.tensors.items() if name in names}
        inlined = [tensor for name, tensor in computed.items() if name in behind]
        running = {e.name: self.graph.online[e.name] for e in inlined if self._is_running(e)}
        running |= {each.name: stage.reductions[0].name for each in stage.reductions}
        tile_products = tuple(dict.fromkeys(p for e in inlined for p in products_in(value_of(e))))
        in_tile = [reduction_of(e) for e in inlined if is_reduction(e) and e.name not in running]
        whole = tuple(dict.fromkeys(dim for e in (*in_tile, *tile_products) for dim in e.over))
        outputs = tuple(member for member in stage.members if member.name in needed)
        read = (self.tensors[name] for member in stage.members for name in self.needs[member.name])
        anchored_first = sorted((*read, *outputs), key=lambda e: self.graph.is_free(e.name))
        roles = order_roles(self._roles(stage), anchored_first)
        group = Group(outputs, computed, stage.products, roles, {}, running, tile_products, whole)
        finished = {name: tensor for name, tensor in computed.items() if name not in running}
        in_epilogue = reached((Ref(member.name) for member in stage.members), finished)
        swaps = (name for name in in_epilogue if self._is_swap(name, stage.members[0].dims))
        return replace(group, tile_slices={name: self.graph.source_of(name) for name in swaps})

    def _roles(self, stage: _Stage) -> dict[str, Role]:
        dims = stage.members[0].dims
        if stage.products:
            first = stage.products[0]
            lhs, rhs = self.tensors[first.lhs.name], self.tensors[first.rhs.name]
            return infer_roles(lhs.dims, rhs.dims, first.over, dims)
        summed = (dim for each in stage.reductions for dim in reduction_of(each).over)
        roles: dict[str, Role] = dict.fromkeys(dims, "M")
        return roles | dict.fromkeys(summed, "K")
