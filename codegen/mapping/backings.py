"""The pass that decides where each whole tensor lies, and in what layout."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from aiesim.errors import CapacityError
from codegen.graph.model import Graph, Group
from codegen.graph.words import has_padded_rows
from codegen.mapping.delivery import with_whole_rows
from codegen.mapping.indexing import Digit, Layout, cut, round_up
from codegen.mapping.orders import filler, tile_by_tile
from codegen.mapping.pack import pack
from codegen.mapping.plan import FILLER, OUTPUTS, Backing, Local, Plan
from codegen.workload.model import Tensor

_Users = list[tuple[Plan, Local]]  # the producer first, where there is one
# A margin keeps its tensor on a DRAM burst of 64 bytes.
_MARGIN_BITS = 512


def pack_all(plans: Sequence[Plan]) -> list[Plan]:
    """Pack every stage, with each tensor that is ours to lay out in the form that suits its users.

    H[m, h], read with s = 8    ->    H[h/8, m, 8]: strips, which are A's packed order for any tile
    """
    graph = plans[0].graph
    using: dict[str, dict[int, Plan]] = defaultdict(dict)
    for at, plan in enumerate(plans):
        for name in _moved_names(plan.group):
            using[graph.source_of(name)][at] = plan
    tensors = (tensor for name, tensor in graph.workload.tensors.items() if name in using)
    backings = {tensor.name: written_backing(graph, tensor) for tensor in tensors}
    packed = {at: pack(plan, backings) for at, plan in enumerate(plans)}
    on_chip = {name for plan in plans for name in plan.choice.on_chip}
    resident = [name for name in backings if name in on_chip]
    for name, written in backings.items():
        is_prepacked = name in graph.schedule.prepacked and name not in graph.sliced
        if not (graph.is_free(name) or is_prepacked):
            continue
        users = _users((packed[at] for at in using[name]), name)
        for backing in _better_backings(written, users, resident):
            trial = ChainMap({name: backing}, backings)
            repacked = {at: pack(plan, trial) for at, plan in using[name].items()}
            if _extra_work(better := _users(repacked.values(), name)) <= _extra_work(users):
                backings[name], users = backing, better
                packed |= repacked
                break
        if name in resident and not all(local.is_on_chip for _, local in users):
            raise CapacityError(f"DMAs cannot move {name} in whole words", "on-chip layout")
    return _with_margins([*packed.values()])


def written_backing(graph: Graph, tensor: Tensor) -> Backing:
    digits = tuple(Digit(dim, graph.workload.sizes[dim]) for dim in tensor.dims)
    if tensor.strides:
        layout = Layout(digits, tensor.strides)
    elif digits and has_padded_rows(graph, tensor):
        layout = with_whole_rows(digits, tensor.dtype)
    else:  # a scalar's buffer is rounded up, so that a DMA can take it as it is
        layout = Layout.dense(digits or filler(graph.device, tensor.dtype, 1))
    return Backing(tensor.name, tensor.name, layout)


def _moved_names(group: Group) -> Iterator[str]:
    for loop in (None, *(name for _, name in group.operands)):
        yield from group.reads(loop)
    yield from group.results(None)


def _with_margins(plans: list[Plan]) -> list[Plan]:
    """Lengthen the buffer of each tensor in DRAM by what the tiles at its edges read beyond it."""
    margins: dict[str, tuple[int, int]] = {}
    for local in (local for plan in plans for local in plan.locals if local.fifo != OUTPUTS):
        if local.backing:
            low, high = (local.in_backing.offset + each for each in local.in_backing.layout.bounds)
            before, after = margins.get(local.backing.name, (0, 0))
            before = max(before, round_up(-low, _MARGIN_BITS // local.dtype.bits))
            after = max(after, high + 1 - local.backing.layout.span)
            margins |= {local.backing.name: (before, after)} if before or after else {}

    def widened(backing: Backing | None) -> Backing | None:
        return (
            replace(backing, margins=margins[backing.name])
            if backing and backing.name in margins
            else backing
        )

    def with_room(plan: Plan) -> Plan:
        locals_ = (
            replace(e, backing=widened(e.backing), origin=widened(e.origin)) for e in plan.locals
        )
        return replace(plan, locals=tuple(locals_))

    return [with_room(plan) for plan in plans] if margins else plans


def _users(plans: Iterable[Plan], name: str) -> _Users:
    moved = ((plan, local) for plan in plans for local in plan.locals)
    return [
        (plan, local) for plan, local in moved if local.backing and local.backing.tensor == name
    ]


def _extra_work(users: _Users) -> tuple[int, int]:
    return sum(e.origin is not None for _, e in users), sum(e.shuffled for _, e in users)


def _better_backings(backing: Backing, users: _Users, resident: list[str]) -> Iterator[Backing]:
    plan, first = users[0]
    graph = plan.graph
    is_allowed = graph.schedule.passes.assign_layouts and all(e.choice.strips for e, _ in users)
    strips = _strips(backing, users) if is_allowed else None
    if backing.name in resident:
        for each in filter(None, (strips, backing)):
            yield _on_chip(each, plan, first, resident.index(backing.name))
    elif backing.name in graph.schedule.prepacked or (first.fifo == OUTPUTS and first.origin):
        assert first.use is not None
        yield replace(backing, layout=tile_by_tile(plan, first.use), form="tiles")
    elif strips:
        yield strips


def _strips(backing: Backing, users: _Users) -> Backing | None:
    """Strips as wide as the last user's innermost digit, if it takes its tiles packed."""
    plan, local = users[-1]
    digits = [digit for digit in local.layout.digits if digit.size > 1 and digit.dim != FILLER]
    if not digits or not plan.group.products or local.origin or local.in_backing.windows:
        return None
    strip = digits[-1]
    size = plan.tiling.sizes[strip.dim]
    nests = all(user.tiling.tile_extents[strip.dim] % strip.size == 0 for user, _ in users)
    if strip.step > 1 or size % strip.size or not nests:
        return None
    sizes = plan.graph.workload.sizes
    others = (Digit(dim, sizes[dim]) for dim, *_ in backing.layout.digits if dim != strip.dim)
    order = (Digit(strip.dim, size // strip.size, strip.size), *others, strip)
    return replace(backing, layout=Layout.dense(order), form="strips")


def _on_chip(backing: Backing, plan: Plan, local: Local, position: int) -> Backing:
    """Lays a tensor out so that each column's mem tile keeps the rows of its own cores."""
    tiling, spec = plan.tiling, plan.device.spec(plan.tiling.origin._replace(row=1))
    assert spec.memory is not None
    # Padded rows are kept too: rows never mix, so what they hold does no harm.
    rows = {
        dim: tiling.tiles_along(dim) * tiling.tile_extents[dim] for dim in plan.group.roles["M"]
    }
    whole = (
        digit._replace(size=rows.get(digit.dim, digit.size)) for digit in backing.layout.digits
    )
    rounds = (Digit(digit.dim, 2, digit.reach) for digit in tiling.columns)
    digits = cut(whole, (*tiling.columns, *rounds))
    kept = Layout.dense(digit for digit in digits if digit not in tiling.columns)
    layout = Layout(digits, tuple(kept.stride(digit) for digit in digits))
    # At most two are alive at once, so they take turns at the two ends of the memory.
    top = spec.memory.bytes - local.dtype.bytes_of(layout.span)
    if top < 0:
        raise CapacityError(f"{backing.name} does not fit in the mem tiles", "L2 memory")
    address = 0 if position % 2 else top - top % spec.memory.alignment_bytes
    return replace(backing, layout=layout, l2_address=address)
