"""The ways in which a stage could do without a switch, for `fastest` to choose among."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from math import prod

from aiesim.errors import RefusedError
from codegen.mapping.choice import Choice
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stage
from codegen.schedule import Cores
from codegen.search.defaults import PLANS, Estimated, choose_stage
from codegen.search.estimate import estimate
from codegen.search.repeats import can_rename, renamed
from codegen.search.space import Space
from codegen.search.work import work_of
from codegen.switches.paths import Option, load_cycles
from codegen.switches.pipelines import pipeline

_MOST_FOLLOWERS = 3  # the other kinds of stage that try one kind's choice
# Half of the columns can double a stage's time, which pays only if that is near a switch's.
_LONGEST_TO_NARROW = 2
_LONGEST_PIPELINE = 4
_LEAST_GAIN = 0.1  # of the time, for which a pipeline is worth a search


class Alternatives:
    """A kind of stage is known by its first, and all of one kind have the same options.

    `spaces` keep nothing on the chip. `own` has each stage's best choice there, if it has any.
    """

    def __init__(
        self, spaces: Sequence[Space], kinds: Sequence[int], own: Sequence[Estimated | None]
    ) -> None:
        self._spaces, self._kinds = spaces, kinds
        self._device = spaces[0].graph.device
        self._option = cache(self._planned)
        self._own = {at: self._option(at, e.choice) for at in sorted({*kinds}) if (e := own[at])}
        self._options = {kind: [own, *self._narrowed(kind)] for kind, own in self._own.items()}
        for kind, option in (each for leader in self._own for each in self._alike(leader)):
            self._options[kind] += [option] * (option not in self._options[kind])
        self._pipelines: dict[Hashable, tuple[Sequence[Space], Option] | None] = {}

    def of_stage(self, at: int) -> list[Option]:
        kind, space = self._kinds[at], self._spaces[at]
        return [
            option._replace(choices=(renamed(option.choices[0], self._spaces[kind], space),))
            for option in self._options.get(kind, ())
        ]

    def pipelines(self, start: int, stop: int) -> Iterator[Option]:
        """Lists the pipelines that start at a stage, and end by `stop`."""
        for end in range(start + 2, min(stop, start + _LONGEST_PIPELINE) + 1):
            kinds, spaces = tuple(self._kinds[start:end]), self._spaces[start:end]
            if kinds not in self._pipelines:
                self._pipelines[kinds] = None
                with suppress(RefusedError):
                    if self._may_pay_to_stream(kinds):
                        self._pipelines[kinds] = spaces, pipeline(spaces)
            if known := self._pipelines[kinds]:
                firsts, option = known
                yield option._replace(choices=(*map(renamed, option.choices, firsts, spaces),))

    def _may_pay_to_stream(self, kinds: Sequence[int]) -> bool:
        """Takes each stage to slow down in step with the columns that it loses."""
        device, spaces = self._device, [self._spaces[kind] for kind in kinds]
        columns, own = device.columns // len(kinds), [self._own[e] for e in kinds if e in self._own]
        is_open = all(not e.is_stock and {*e.open_dims} & {*e.group.roles["M"]} for e in spaces)
        if not (columns and is_open and len(own) == len(kinds)):
            return False
        *hidden, slowest = sorted(each.cycles * max(1, each.columns / columns) for each in own)
        fabrics = [{option.fabric for option in self._options[kind]} for kind in kinds]
        switches = sum(first.isdisjoint(second) for first, second in pairwise(fabrics))
        in_turn = sum(each.cycles for each in own) + switches * load_cycles(device, own[-1].cores)
        dispatch = device.timing.host.dispatch_us * device.clock_mhz
        return min(sum(hidden), in_turn - slowest) > _LEAST_GAIN * (dispatch + slowest)

    def _alike(self, leader: int) -> Iterator[tuple[int, Option]]:
        """Gives one kind's choice to those near it, where they then move their tiles as it does."""
        source = self._spaces[leader]
        like = (at for at in self._own if at != leader and can_rename(source, self._spaces[at]))
        nearest = sorted(like, key=lambda at: abs(at - leader))[:_MOST_FOLLOWERS]
        for led in dict.fromkeys(self._to_lend(leader, nearest)) if nearest else ():
            for kind in nearest:
                taken = renamed(led, source, self._spaces[kind])
                with suppress(RefusedError):
                    if _is_open(source, led) and _is_open(self._spaces[kind], taken):
                        theirs, own = self._option(leader, led), self._option(kind, taken)
                        yield from ((leader, theirs), (kind, own)) * (own.fabric == theirs.fabric)

    def _to_lend(self, leader: int, followers: Sequence[int]) -> Iterator[Choice]:
        """Lists a kind's own choice, and plainer ones that suit more stages.

        A user's tensors never lie in strips, and what stays in the mem tiles has a stage's own
        size. The smallest stage's block suits the others, and need not save on cores to load.
        """
        own = self._own[leader]
        yield own.choices[0]
        yield replace(own.choices[0], strips=False)
        space, *others = (self._spaces[kind] for kind in (leader, *followers))
        is_smallest = all(prod(space.sizes.values()) <= prod(e.sizes.values()) for e in others)
        if is_smallest and len({self._own[kind].fabric for kind in (leader, *followers)}) > 1:
            with suppress(RefusedError):
                wide = choose_stage(replace(space, is_loaded=False), PLANS // 2).choice
                least = space.least
                yield replace(wide, resident=least.resident, order=least.order, strips=False)

    def _narrowed(self, kind: int) -> Iterator[Option]:
        """Searches again on half the columns, and on fewer while more neighbours want room."""
        space, option, columns = self._spaces[kind], self._own[kind], self._device.columns
        if space.is_stock or space.fixed.cores.cols:
            return
        beside = {self._own[each].fabric: self._own[each] for each in self._short_run(kind)}
        if sum(each.columns for each in beside.values()) <= columns:
            return
        for parts in (2**power for power in range(1, (len(beside) - 1).bit_length() + 1)):
            if 0 < columns // parts < option.columns:
                narrow = replace(space, most=Cores(space.most.rows, columns // parts))
                with suppress(RefusedError):
                    yield (option := self._option(kind, choose_stage(narrow, PLANS // 2).choice))

    def _short_run(self, kind: int) -> set[int]:
        """Finds the kinds that run next to a kind, or next to those, with no long stage between."""
        short = {
            each
            for each, own in self._own.items()
            if own.cycles < _LONGEST_TO_NARROW * load_cycles(self._device, own.cores)
            or 2 * own.columns <= self._device.columns
        }
        found = {kind} & short
        pairs = [{*pair} for pair in {*pairwise(self._kinds)} if {*pair} <= short]
        while added := {each for pair in pairs if pair & found for each in pair} - found:
            found |= added
        return found

    def _planned(self, kind: int, choice: Choice) -> Option:
        space = self._spaces[kind]
        plan = plan_stage(space.graph, space.group, choice)
        cycles, cores = estimate(work_of(plan)), len(plan.tiling.cores)
        return Option((choice,), cycles, _fabric(plan), columns_taken(plan), cores)


def columns_taken(plan: Plan) -> int:
    tiles = [*plan.tiling.cores, *(stream.channel.tile for stream in plan.streams)]
    return max(tiles).col - min(tiles).col + 1


def _is_open(space: Space, choice: Choice) -> bool:
    """Tells whether a choice meets all that a design has fixed of a stage."""

    def may_have(dim: str, extent: int) -> bool:
        size, unit = space.sizes[dim], space.units[dim]
        is_whole_units = extent % unit == 0 and extent < size + unit
        return is_whole_units if dim in space.open_dims else extent == unit

    return (
        all(may_have(*pair) for pair in choice.block)
        and choice.rows.cores in space.rows
        and choice.cols.cores in space.cols
        and (choice.rows.dims, choice.cols.dims) in space.spreads
        and (choice.resident, choice.order) in space.residencies
        and choice.l2_depth in space.l2_depths
        and choice.l2_steps in space.l2_steps(choice.extents)
        and space.fixed.buffers.items() <= set(choice.buffers)
        and space.given.strips in (None, choice.strips)
        and space.admits(choice.extents)
    )


def _fabric(plan: Plan) -> Hashable:
    """Gives what decides a stage's buffers, flows and looping descriptors."""
    fifos = [
        (
            plan.fetch_steps(fifo.port),
            plan.l2_depth(fifo),
            plan.follows_operands(fifo) and plan.tiling.steps,
            (reuse := plan.reuse(fifo.port)) and (reuse, plan.tiling.block_count),
            *(plan.l2_layout(local).walk(local.layout.digits) for local in locals_),
        )
        for fifo, locals_ in plan.fifos.items()
    ]
    buffers = [(each.dtype, each.shape, each.depth, each.fifo) for each in plan.locals]
    streams = [(stream.channel, *stream.parts.items()) for stream in plan.streams]
    return *plan.tiling.cascades, *fifos, *buffers, *streams
