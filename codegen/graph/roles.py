"""Which dims are Batch, M, N and K, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from codegen.graph.model import ROLES, Graph, Group, Product, Role, value_of
from codegen.workload.model import Reduce, Tensor, Workload, factors, walk


def infer_roles(
    lhs: Sequence[str], rhs: Sequence[str], summed: Sequence[str], result: Sequence[str]
) -> dict[str, Role]:
    """Gives each dim its role: M or N if one operand alone carries it, and else K or Batch."""

    def role(dim: str) -> Role:
        if dim in summed:
            return "K"
        if (dim in lhs) == (dim in rhs):
            return "Batch"
        return "M" if dim in lhs else "N"

    return {dim: role(dim) for dim in (*lhs, *rhs, *result)}


def roles_in(graph: Graph, group: Group, product: Product) -> dict[Role, tuple[str, ...]]:
    """Gives the roles in one product of a stage. A product inside the tile has its own."""
    if product not in group.tile_products:
        return group.roles
    lhs, rhs = (graph.workload.tensors[name] for _, name in product.operands)
    roles = order_roles(infer_roles(lhs.dims, rhs.dims, product.over, ()), (lhs, rhs))
    # Its rows are in the stage's order, so that its result lies as the next product takes it.
    order = [dim for dims in group.roles.values() for dim in dims]
    return roles | {"M": tuple(sorted(roles["M"], key=order.index))}


def written_roles(workload: Workload) -> dict[str, Role]:
    """Gives the roles in the first contraction, as the design wrote it."""
    for tensor in workload.definitions:
        for node in walk(value_of(tensor)):
            if isinstance(node, Reduce) and (sides := factors(node)):
                lhs, rhs = map(workload.dims_of, sides)
                result = tensor.dims if {*workload.dims_of(node)} <= {*tensor.dims} else ()
                return infer_roles(lhs, rhs, node.over, result)
    return {}


def signature(product: Product, workload: Workload) -> object:
    """Gives a key that is equal for products that can run in one loop nest."""
    dims = [frozenset(workload.dims_of(side)) for side in (product.lhs, product.rhs)]
    instruction = product.instruction
    return *dims, frozenset(product.over), instruction.shape, instruction.b_transposed


def memory_order(tensor: Tensor) -> tuple[str, ...]:
    """Gives a tensor's dims by falling stride."""
    if tensor.strides is None:
        return tensor.dims
    by_stride = sorted(zip(tensor.strides, tensor.dims, strict=True), key=lambda pair: -pair[0])
    return tuple(dim for _, dim in by_stride)


def order_roles(
    roles: Mapping[str, Role], tensors: Iterable[Tensor]
) -> dict[Role, tuple[str, ...]]:
    """Order each role's dims as in memory.

    Tensors may disagree. A DMA reorders whole words for free, so the one to follow is a tensor
    whose innermost dim has the role, and among those the one with the narrowest elements.
    """
    orders = [(tensor.dtype.bits, memory_order(tensor)) for tensor in tensors if tensor.dims]

    def ordered(role: Role) -> tuple[str, ...]:
        ranked = sorted(orders, key=lambda each: (roles.get(each[1][-1]) != role, each[0]))
        inner_first = [dim for _, order in ranked for dim in reversed(order)] + list(roles)
        return tuple(dict.fromkeys(dim for dim in inner_first if roles.get(dim) == role))[::-1]

    return {role: ordered(role) for role in ROLES}
