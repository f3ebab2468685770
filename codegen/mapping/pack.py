"""The pass that gives a core its buffers, each with a layout and a way to fill or empty it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from aiesim.dtypes import DType
from aiesim.errors import CapacityError
from codegen.graph.model import LEFT, ROLES, Operand, Product, fresh_name, value_of
from codegen.graph.online import shifted_by
from codegen.graph.rows import kept_term
from codegen.graph.subscripts import leaves_tensor
from codegen.mapping.delivery import Delivery, deliver
from codegen.mapping.indexing import Digits, Layout, extents, only, volume
from codegen.mapping.orders import instruction_loops, packed_order, walk_order
from codegen.mapping.plan import OUTPUTS, Backing, Local, Plan, Use
from codegen.mapping.ports import assign_ports
from codegen.mapping.windows import Window, windowed_dims
from codegen.workload.model import Affine, Expr, Ref

# Buffers that hold no tensor are found under these names, which no design can give to one.
KEPT_TERM, LAST_MAXIMUM, PASSED_MAXIMUM, REPACKED = "(term)", "(last)", "(passed)", "(repacked)"


def pack(plan: Plan, backings: Mapping[str, Backing]) -> Plan:
    """Lay each tile out in the order in which the core walks it.

    A[64, 64], instruction 4x8x4    ->    A_local[8, 16, 4, 8], that is [k/s, m/r, r, s]
    """
    group, packer = plan.group, _Packer(plan, backings)
    for operand in group.operands:
        packer.add_operand(operand)
    for tensor in group.outputs:
        packer.add_moved(Use(tensor.name), is_output=True)
    for product in group.all_products:
        order = packed_order(plan, product, None)
        packer.add_sum(product, f"{product.origin[0]}_sum", product.stored, order)
    for name, loop in group.running.items():
        packer.add_running(name, next(each for each in group.operands if each.name == loop))
    for name in group.reads(None):
        packer.add_moved(Use(name))
    packer.add_row_buffers(None)
    for product in group.all_products:
        packer.mask_last_terms(product)
    return assign_ports(replace(plan, locals=tuple(packer.locals)))


def is_prepared_in_registers(plan: Plan, operand: Operand) -> bool:
    """Tells whether a product's own kernel computes an operand, as it loads each element once.

    That is how the 4-bit weights of a decode step are widened and scaled.
    """
    group = plan.group
    products = [each for each in group.all_products if operand in each.operands]
    is_plain = operand.name not in group.running.values() and not group.tile_reductions(
        operand.name
    )
    if operand.name not in group.computed or len(products) != 1 or group.tile_products:
        return False
    if not is_plain or any(map(plan.tiling.is_padded, products[0].over)):
        return False
    loops = instruction_loops(plan, products[0])
    own, other = (loops["M"], loops["N"]) if operand.side == LEFT else (loops["N"], loops["M"])
    return volume(other[0]) == 1 < volume(own[0])


def _is_worth_repacking(plan: Plan, product: Product, way: Delivery) -> bool:
    """Tells whether to shuffle an operand once, as a convolution loads each element many times.

    That gains nothing for a window with too few channels to fill a row of the instruction.
    """
    if way.order == way.wanted or way.addressing.skews or plan.group.tile_products:
        return False
    has_whole_rows = not way.addressing.windows or way.wanted[-1].size >= product.shape["K"]
    return has_whole_rows and bool(windowed_dims(plan.graph, plan.group))


def _can_mask(local: Local, dims: set[str]) -> bool:
    """Tells whether a buffer can be zeroed beyond K's end. Windows that overlap prevent that."""
    overlaps = any(len(window.start.terms) > 1 for window in local.in_backing.windows)
    return not overlaps or dims <= extents(local.layout.digits).keys()


class _Packer:
    def __init__(self, plan: Plan, backings: Mapping[str, Backing]) -> None:
        self.plan = plan
        self.backings = backings
        self.tensors = plan.graph.workload.tensors
        self.locals: list[Local] = []

    def add_operand(self, operand: Operand) -> None:
        plan, (side, name) = self.plan, operand
        product = plan.group.product_of(operand)
        for source in plan.group.reads(name):
            way = self.add_moved(Use(source, operand))
            if product and source == name and _is_worth_repacking(plan, product, way):
                self._add_repacked(self.locals[-1], Use(REPACKED, operand), way.wanted)
        self.add_row_buffers(operand)
        if product and name in plan.group.computed and not is_prepared_in_registers(plan, operand):
            tensor = self.tensors[name]
            order = only(packed_order(plan, product, side), tensor.dims)
            self.locals.append(self._local(name, Use(name, operand), tensor.dtype, order))

    def add_row_buffers(self, operand: Operand | None) -> None:
        """Add buffers for the reductions that a loop does in a tile, and a term that it keeps."""
        graph, group, loop = self.plan.graph, self.plan.group, operand.name if operand else None
        for tensor in (each for each in group.milestones(loop) if each not in group.outputs):
            self._add_walked(tensor.name, Use(tensor.name, operand), tensor.dtype, tensor.dims)
        if group.whole and (term := kept_term(graph, group, loop)):
            dims = graph.workload.dims_of(term)
            self._add_walked(f"{group.name}_terms", Use(KEPT_TERM, operand), DType.F32, dims)

    def add_running(self, name: str, operand: Operand) -> None:
        tensor, computed = self.tensors[name], self.plan.group.computed
        order = only(walk_order(self.plan, operand), tensor.dims)
        self.add_sum(Ref(name), f"{name}_running", tensor.dtype, order)
        shifted = operand.name in computed and shifted_by(
            value_of(computed[operand.name]), computed
        )
        if shifted and shifted[0] == name:
            self._add_walked(f"{name}_last", Use(LAST_MAXIMUM, operand), DType.F32, tensor.dims)
            if self.plan.tiling.k_cores:
                use = Use(PASSED_MAXIMUM, operand)
                self._add_walked(f"{name}_passed", use, DType.F32, tensor.dims)

    def add_sum(self, sums: Expr, stem: str, dtype: DType, order: Digits) -> None:
        """Adds a buffer for a sum, unless an output's own buffer has its type and layout."""
        layout = Layout.dense(order)
        # Most cores of a cascade have no outputs, and scores are not done until a step ends.
        group = self.plan.group
        may_share = not (
            self.plan.tiling.k_cores or sums in group.tile_products or group.tile_slices
        )
        for at, local in enumerate(self.locals if may_share else ()):
            is_free_output = local.fifo == OUTPUTS and local.sums is None
            if is_free_output and (local.dtype, local.layout) == (dtype, layout):
                self.locals[at] = replace(local, sums=sums)
                return
        self.locals.append(replace(self._local(stem, None, dtype, order), sums=sums))

    def add_moved(self, use: Use, is_output: bool = False) -> Delivery:
        graph, tensor = self.plan.graph, self.tensors[use.tensor]
        name = self._name(use.tensor, use)
        copy = fresh_name(f"{name}_tiles_{self.plan.group.name}", self.tensors)
        way = deliver(self.plan, use, self.backings[graph.source_of(use.tensor)], copy, is_output)
        local = replace(
            self._local(use.tensor, use, tensor.dtype, way.order),
            fifo=OUTPUTS if is_output else None,
            backing=way.backing,
            origin=way.origin,
            shuffled=way.order != way.wanted,
            in_backing=way.addressing,
        )
        if sliced := graph.slices.get(use.tensor):
            passed = {f"({e.dim})" for e in sliced.axes if leaves_tensor(e, graph.workload.sizes)}
            edges = tuple(window for window in way.addressing.windows if window.dim in passed)
            local = replace(local, edges=edges, fill=sliced.fill)
        self.locals.append(local)
        return way

    def mask_last_terms(self, product: Product) -> None:
        """Marks the operands that must be zeroed where a tile passes the end of K."""
        tiling = self.plan.tiling
        edges = tuple(
            Window(dim, tiling.tile_extents[dim], Affine.of(dim), tiling.sizes[dim])
            for dim in product.over
            if tiling.is_padded(dim)
        )
        for at in self._operands_to_mask(product, {edge.dim for edge in edges}) if edges else ():
            local = self.locals[at]
            self.locals[at] = replace(local, edges=tuple(dict.fromkeys(local.edges + edges)))

    def _operands_to_mask(self, product: Product, dims: set[str]) -> Iterator[int]:
        uses = [Use(operand.name, operand) for operand in product.operands]
        operands = {at: local for at, local in enumerate(self.locals) if local.use in uses}
        unsure = {at: e for at, e in operands.items() if not self._is_padded_with_zeros(e)}
        maskable = [at for at, local in unsure.items() if _can_mask(local, dims)]
        # Zero times any integer is zero, but zero times a stray NaN is not.
        if not product.instruction.accumulator.is_float and (maskable or unsure != operands):
            smallest = sorted(maskable, key=lambda at: operands[at].nbytes)[:1]
            yield from smallest if unsure == operands else ()
        elif len(maskable) == len(unsure):
            yield from maskable
        else:
            raise CapacityError(
                f"the tiles of {self.plan.group.name} pass the end of {', '.join(sorted(dims))}, "
                "where windows overlap; give that dim a `schedule.block` that divides it",
                "padded taps",
            )

    def _is_padded_with_zeros(self, local: Local) -> bool:
        if not local.backing or local.backing.form != "tiles":
            return False
        return bool(local.origin) or self.tensors[local.backing.tensor].value is None

    def _add_repacked(self, moved: Local, use: Use, order: Digits) -> None:
        local = self._local(f"{moved.name}_packed", use, moved.dtype, order)
        self.locals.append(replace(local, dims=moved.dims, in_backing=moved.in_backing))

    def _add_walked(self, stem: str, use: Use, dtype: DType, dims: tuple[str, ...]) -> None:
        order = only(walk_order(self.plan, use.operand), dims)
        self.locals.append(self._local(stem, use, dtype, order))

    def _local(self, stem: str, use: Use | None, dtype: DType, order: Digits) -> Local:
        """Makes a buffer, whose shape starts with a 1 for each role: one core's share of it."""
        tensor = self.tensors.get(use.tensor) if use else None
        dims = tensor.dims if tensor else tuple(extents(order))
        roles = sum(not {*self.plan.group.roles[role]}.isdisjoint(dims) for role in ROLES[1:])
        shape = (1,) * roles + tuple(digit.size for digit in order)
        return Local(self._name(stem, use), use, dtype, dims, Layout.dense(order), shape or (1,))

    def _name(self, stem: str, use: Use | None) -> str:
        taken = {local.name for local in self.locals}
        is_free = stem not in taken and (stem not in self.tensors or (use and use.tensor == stem))
        return stem if is_free else fresh_name(stem, (*self.tensors, *taken))
