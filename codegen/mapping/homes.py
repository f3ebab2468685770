"""The pass that decides where each whole tensor lies, and in what layout."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiesim.errors import CapacityError
from codegen.graph.model import Graph
from codegen.mapping.indexing import Digit, Layout, cut
from codegen.mapping.pack import filler, pack, tile_by_tile
from codegen.mapping.plan import FILLER, OUTPUTS, Home, Local, Plan
from codegen.workload.model import Tensor

_Users = list[tuple[Plan, Local]]  # the producer first, where there is one


def pack_all(plans: Sequence[Plan]) -> list[Plan]:
    """Pack every stage, with each tensor that is ours to lay out in the form that suits its users.

    H[m, h], read with s = 8    ->    H[h/8, m, 8]: strips, which are A's packed order for any tile
    """
    graph = plans[0].graph
    homes = {name: written_home(graph, tensor) for name, tensor in graph.workload.tensors.items()}
    packed = [pack(plan, homes) for plan in plans]
    resident = sorted({name for plan in plans for name in plan.choice.on_chip}, key=[*homes].index)
    for name in homes:
        if not (graph.is_temporary(name) or name in graph.schedule.prepacked):
            continue
        users = _users(packed, name)
        for home in _better_homes(homes[name], users, resident) if users else ():
            trial = {**homes, name: home}
            repacked = [pack(plan, trial) if _users([plan], name) else plan for plan in packed]
            if _extra_work(_users(repacked, name)) <= _extra_work(users):
                homes, packed = trial, repacked
                break
        if name in resident and not all(local.is_on_chip for _, local in _users(packed, name)):
            raise CapacityError(f"DMAs cannot move {name} in whole words", "on-chip layout")
    return packed


def written_home(graph: Graph, tensor: Tensor) -> Home:
    digits = tuple(Digit(dim, graph.workload.sizes[dim]) for dim in tensor.dims)
    if tensor.strides:
        return Home(tensor.name, tensor.name, Layout(digits, tensor.strides))
    # A scalar's buffer is rounded up, so that a DMA can take it as it is.
    layout = Layout.dense(digits or filler(graph.device, tensor.dtype, 1))
    return Home(tensor.name, tensor.name, layout)


def _users(plans: Sequence[Plan], name: str) -> _Users:
    moved = ((plan, local) for plan in plans for local in plan.locals)
    return [(plan, local) for plan, local in moved if local.home and local.home.tensor == name]


def _extra_work(users: _Users) -> tuple[int, int]:
    return sum(e.origin is not None for _, e in users), sum(e.shuffled for _, e in users)


def _better_homes(home: Home, users: _Users, resident: list[str]) -> Iterator[Home]:
    plan, first = users[0]
    graph = plan.graph
    strips = _strips(home, users) if graph.schedule.passes.assign_layouts else None
    if home.name in resident:
        for each in filter(None, (strips, home)):
            yield _on_chip(each, plan, first, resident.index(home.name))
    elif home.name in graph.schedule.prepacked or (first.bundle == OUTPUTS and first.origin):
        assert first.use is not None
        yield replace(home, layout=tile_by_tile(plan, first.use), form="tiles")
    elif strips:
        yield strips


def _strips(home: Home, users: _Users) -> Home | None:
    """Strips as wide as the last user's innermost digit, if it takes its tiles packed."""
    plan, local = users[-1]
    digits = [digit for digit in local.layout.digits if digit.size > 1 and digit.dim != FILLER]
    if not digits or not plan.group.products or local.origin:
        return None
    strip = digits[-1]
    size = plan.tiling.sizes[strip.dim]
    nests = all(user.tiling.tile_extents[strip.dim] % strip.size == 0 for user, _ in users)
    if strip.step > 1 or size % strip.size or not nests:
        return None
    others = (digit for digit in home.layout.digits if digit.dim != strip.dim)
    order = (Digit(strip.dim, size // strip.size, strip.size), *others, strip)
    return replace(home, layout=Layout.dense(order), form="strips")


def _on_chip(home: Home, plan: Plan, local: Local, position: int) -> Home:
    """Each column's mem tile keeps the rows that its cores make, and then take."""
    tiling, spec = plan.tiling, plan.device.spec(plan.tiling.origin._replace(row=1))
    assert spec.memory is not None
    # Padded rows are kept too: rows never mix, so what they hold does no harm.
    rows = {
        dim: tiling.tiles_along(dim) * tiling.tile_extents[dim] for dim in plan.group.roles["M"]
    }
    whole = (digit._replace(size=rows.get(digit.dim, digit.size)) for digit in home.layout.digits)
    rounds = (Digit(digit.dim, 2, digit.reach) for digit in tiling.columns)
    digits = cut(whole, (*tiling.columns, *rounds))
    kept = Layout.dense(digit for digit in digits if digit not in tiling.columns)
    layout = Layout(digits, tuple(kept.stride(digit) for digit in digits))
    # At most two are alive at once, so they take turns at the two ends of the memory.
    top = spec.memory.bytes - local.dtype.bytes_of(layout.span)
    if top < 0:
        raise CapacityError(f"{home.name} does not fit in the mem tiles", "L2 memory")
    address = 0 if position % 2 else top - top % spec.memory.alignment_bytes
    return replace(home, layout=layout, l2_address=address)
