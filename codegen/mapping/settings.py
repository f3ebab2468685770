"""From a schedule to what it fixes of a stage's Choice, and from a Choice back to a schedule."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import gcd, prod

from aiesim.documents.model import KeyPath, suggestion
from codegen.graph.model import Graph, Group, Role
from codegen.mapping import shorthand
from codegen.mapping.choice import Choice, Dims
from codegen.mapping.indexing import round_up
from codegen.mapping.tile import instruction_sizes
from codegen.mistakes import ScheduleError
from codegen.schedule import Cores, Mapping, Spread


@dataclass(frozen=True)
class Settings:
    """What a schedule fixes of a stage, by the stage's own dims. None is left open."""

    block: dict[str, int]
    cores: Cores
    spread: Spread
    order: Dims | None
    resident: frozenset[int] | None
    l2_k: int | None
    l2_depth: int | None
    buffers: dict[str, int]


def settings_of(graph: Graph, group: Group, given: Mapping, on_chip: bool = False) -> Settings:
    """Spell out the shorthand and the merged dims, and refuse what no Choice can meet."""
    named = _named_extents(graph, group, given)
    block = {**shorthand.block_of(graph, group, given.tile), **named}
    for dims in group.roles.values():
        if named.keys() & dims:  # the tile's share of a role makes no sense without the rest
            block = {dim: size for dim, size in block.items() if dim in named or dim not in dims}
    rows, cols = given.spread.rows, given.spread.cols
    rows, cols = _own_dims(graph, group, rows), _own_dims(graph, group, cols)
    if given.dataflow:
        implied = shorthand.spread_of(group, given.dataflow, on_chip)
        rows, cols = implied[0] if rows is None else rows, implied[1] if cols is None else cols
    order = given.loop_order and shorthand.order_of(group, given.loop_order)
    if inner := _own_dims(graph, group, given.order):
        outer = order or shorthand.order_of(group, "mn")
        order = (*(dim for dim in outer if dim not in inner), *inner)
    resident = shorthand.RESIDENT_SIDES[given.dataflow] if given.dataflow else None
    settings = Settings(
        block,
        given.cores,
        Spread(rows, cols),
        order,
        resident if group.products else frozenset(),
        given.l2_k if group.roles["K"] else None,
        given.l2_depth,
        given.buffers,
    )
    for keys, problem in _mistakes(graph, group, given, settings):
        raise _refusal(graph, group, keys, problem)
    return settings


def mapping_of(graph: Graph, group: Group, choice: Choice) -> Mapping:
    """Gives the schedule for a choice. It names dims where the shorthand falls short."""
    tile, dataflow, loop_order = shorthand.nearest(group, choice)
    implied = shorthand.block_of(graph, group, tile)
    units = instruction_sizes(group)
    block = {
        dim: choice.extents[dim]
        for role, dims in group.roles.items()
        if any(implied.get(dim) != choice.extents[dim] for dim in dims)
        or choice.elements(dims) % units.get(role, 1)  # which only a block may do
        for dim in dims
    }

    def unless_implied(dims: Dims, implied: Dims) -> Dims | None:
        return None if dims == implied else tuple(dim for dim in dims if dim in graph.merged)

    def along(dims: Dims, implied: Dims) -> Dims | None:
        is_idle = dims != implied and {*dims} <= {*group.whole}
        return () if is_idle else unless_implied(dims, implied)

    rows, cols = shorthand.spread_of(group, dataflow, bool(choice.on_chip))
    return Mapping(
        cores=Cores(choice.rows.cores, choice.cols.cores),
        tile=tile,
        buffers=dict(choice.buffers),
        l2_k=tile.k and tile.k * choice.l2_steps,
        l2_depth=choice.l2_depth,
        dataflow=dataflow,
        loop_order=loop_order,
        on_chip=group.name in choice.on_chip if graph.is_temporary(group.name) else None,
        stream=choice.streams or None,
        strips=None if choice.strips else False,
        block=block,
        spread=Spread(along(choice.rows.dims, rows), along(choice.cols.dims, cols)),
        order=unless_implied(choice.order, shorthand.order_of(group, loop_order)),
    )


def check_names(graph: Graph) -> None:
    """Refuses a schedule that names a stage or a dim that does not exist, or cannot be cut."""
    stages = {group.name: group for group in graph.groups}
    _check_dims(graph, (), graph.schedule, graph.groups)
    for name, own in graph.schedule.stages.items():
        if name not in stages:
            problem = f"there is no such stage; {suggestion(name, stages)}"
            raise ScheduleError(("stages", name), problem)
        _check_dims(graph, ("stages", name), own, [stages[name]])


def _check_dims(graph: Graph, place: KeyPath, given: Mapping, groups: Sequence[Group]) -> None:
    own = [(name, dim in e.whole) for e in groups for name, dim in _by_name(graph, e).items()]
    divisible = {name for name, is_whole in own if not is_whole}
    heads = (name for group in groups for dim in group.whole for name in _names_of(graph, dim))
    known = [*dict.fromkeys([*(name for name, _ in own), *heads])]
    lists = {
        ("spread", "rows"): given.spread.rows,
        ("spread", "cols"): given.spread.cols,
        ("order",): given.order,
    }
    uses: list[tuple[KeyPath, str]] = [(("block", name), name) for name in given.block]
    uses += [((*keys, at), e) for keys, names in lists.items() for at, e in enumerate(names or ())]
    for keys, name in uses:
        if name not in known:
            owner = f"stage {place[-1]} has" if place else "there is"
            problem = f"{owner} no dim {name}; {suggestion(name, known)}"
            raise ScheduleError((*place, *keys), problem)
    sizes = graph.workload.sizes | graph.written.sizes
    cuts: list[tuple[KeyPath, list[str]]]
    cuts = [(("block", name), [name]) for name, e in given.block.items() if e < sizes[name]]
    cuts += [(keys, [*names]) for keys, names in lists.items() if names and keys[0] == "spread"]
    for keys, names in cuts:
        if divisible.isdisjoint(names):
            problem = (
                f"every tile must hold all of {names[0]}, as it holds the rows of a softmax or a "
                "norm, attention's heads and a filter's few taps; divide another dim"
            )
            raise ScheduleError((*place, *keys), problem)


def _names_of(graph: Graph, dim: str) -> Dims:
    return *graph.merged.get(dim, ()), dim


def _by_name(graph: Graph, group: Group) -> dict[str, str | None]:
    """Gives the stage's dim for each name that a design may use, or None for one of size 1."""
    names: dict[str, str | None] = {dim: None for dim, n in graph.written.sizes.items() if n == 1}
    for dim in (dim for dims in group.roles.values() for dim in dims):
        names |= dict.fromkeys(_names_of(graph, dim), dim)
    return names


def _own_dims(graph: Graph, group: Group, names: Dims | None) -> Dims | None:
    """Gives the stage's dims for a list of names, or None if all are those of other stages."""
    known = _by_name(graph, group)
    if names is None or (names and not known.keys() & names):
        return None
    return tuple(dict.fromkeys(dim for name in names if (dim := known.get(name))))


def _named_extents(graph: Graph, group: Group, given: Mapping) -> dict[str, int]:
    """Gives each dim's extent. A merged one takes the product over its written parts."""
    found = {}
    for dim in (dim for dims in group.roles.values() for dim in dims):
        parts = graph.merged.get(dim, ())
        named = [at for at, part in enumerate(parts) if part in given.block]
        if dim in given.block:
            found[dim] = given.block[dim]
        elif named:
            found[dim] = prod(given.block.get(e, graph.written.sizes[e]) for e in parts[named[0] :])
    return found


def _mistakes(
    graph: Graph, group: Group, given: Mapping, settings: Settings
) -> Iterator[tuple[tuple[str, ...], str]]:
    device, cores, dims = graph.device, settings.cores, group.roles
    for key, asked, most, what in (
        ("rows", cores.rows, device.core_rows, "rows"),
        ("cols", cores.cols, device.columns, "columns"),
    ):
        if asked and asked > most:
            yield ("cores", key), f"{asked} is more than the {most} {what} of {device.name}"
    units = instruction_sizes(group)
    for role, unit in units.items():
        if dims[role] and {*dims[role]} <= settings.block.keys():
            total = prod(settings.block[dim] for dim in dims[role])
            # A block may leave an instruction partly empty, where it is short or the dims end.
            is_short = total < unit or total == graph.volume(dims[role])
            # A kernel also makes up the terms of a filter's few taps or channels.
            is_short |= role == "K" and any(
                settings.block[e] == graph.volume([e]) for e in dims[role]
            )
            if total % unit and not (is_short and given.block):
                yield _not_a_multiple(graph, group, given, role, total)
    if settings.l2_k:
        k = prod(settings.block.get(dim, 1) for dim in dims["K"])
        k = k if {*dims["K"]} <= settings.block.keys() else units["K"]
        if settings.l2_k % k:
            yield ("l2_k",), f"{settings.l2_k} is not a multiple of tile.k, which is {k}"
    if reduced := [dim for dim in settings.order or () if dim in dims["K"]]:
        problem = f"{reduced[0]} is reduced inside each block of {group.name}; leave it out"
        yield ("order",), problem
    rows, cols = ({*dims["K"]} & {*(e or ())} for e in (settings.spread.rows, settings.spread.cols))
    if rows and cols:
        problem = (
            f"{group.name} passes its sums on along one line of cores, so what it reduces "
            f"({', '.join(sorted(rows | cols))}) can lie along the rows or the columns, not both"
        )
        yield ("spread",), problem


def _not_a_multiple(
    graph: Graph, group: Group, given: Mapping, role: Role, total: int
) -> tuple[tuple[str, ...], str]:
    units, known = instruction_sizes(group), _by_name(graph, group)
    unit, dims = units[role], group.roles[role]
    reason = (
        f"is not a multiple of {unit}: the instruction for {group.name} on {graph.device.name} is "
        f"{units['M']}x{units['K']}x{units['N']} (m, k, n)"
    )
    names = [name for name in given.block if known.get(name) in dims]
    if not names:
        return ("tile", role.lower()), f"{total} {reason}; try {round_up(total, unit)}"
    extent = given.block[names[-1]]
    better = round_up(extent, unit // gcd(unit, total // extent))
    what = f"{total}" if total == extent else f"the block's {total} along {'*'.join(dims)}"
    return ("block", names[-1]), f"{what} {reason}; try {better}"


def _refusal(graph: Graph, group: Group, keys: tuple[str, ...], problem: str) -> ScheduleError:
    """Makes an error that points at the stage's own entry for a key, or else the common one."""

    def inside(part: object, key: str) -> object:
        return part.get(key) if isinstance(part, dict) else getattr(part, key, None)

    entry: object = graph.schedule.stages.get(group.name)
    own = reduce(inside, keys, entry)
    is_own = own not in (None, Spread())
    return ScheduleError(("stages", group.name, *keys) if is_own else keys, problem)
