"""The ways in which a stage could do without a switch, for `fastest` to choose among."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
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
        self._options = {kind: [own] for kind, own in self._own.items()}
        # Each of these searches more than the one before, and so waits for what that finds.
        for more in (self._lend_own, self._lend_smallest, self._narrow):
            for kind in self._own:
                more(kind)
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
        switches = sum(not self._share_a_fabric(pair) for pair in pairwise(kinds))
        in_turn = sum(each.cycles for each in own) + switches * load_cycles(device, own[-1].cores)
        dispatch = device.timing.host.dispatch_us * device.clock_mhz
        return min(sum(hidden), in_turn - slowest) > _LEAST_GAIN * (dispatch + slowest)

    def _lend_own(self, kind: int) -> None:
        """A user's tensors never lie in strips, so a chain's ends may share only if none do."""
        choice = self._own[kind].choices[0]
        for each in dict.fromkeys([choice, replace(choice, strips=False)]):
            self._lend(kind, each)

    def _lend_smallest(self, kind: int) -> None:
        """The smallest stage's block suits larger ones, if it keeps nothing of its own size."""
        kinds, space = [kind, *self._like(kind)], self._spaces[kind]
        smallest = min(sorted(kinds), key=lambda each: prod(self._spaces[each].sizes.values()))
        if kind == smallest and not self._share_a_fabric(kinds):
            with suppress(RefusedError):
                wide = choose_stage(replace(space, is_loaded=False), PLANS // 2).choice
                plain = replace(wide, resident=space.least.resident, order=space.least.order)
                self._lend(kind, replace(plain, strips=False))

    def _lend(self, leader: int, choice: Choice) -> None:
        """Gives one kind's choice to those near it, where they then move their tiles as it does."""
        source = self._spaces[leader]
        for kind in self._like(leader) if is_open(source, choice) else ():
            taken = renamed(choice, source, self._spaces[kind])
            with suppress(RefusedError):
                if is_open(self._spaces[kind], taken):
                    theirs, own = self._option(leader, choice), self._option(kind, taken)
                    if own.fabric == theirs.fabric:
                        self._add(leader, theirs)
                        self._add(kind, own)

    def _narrow(self, kind: int) -> None:
        """Searches again on half the columns, and on fewer while more neighbours want room."""
        space, option, columns = self._spaces[kind], self._own[kind], self._device.columns
        run = self._short_run(kind)
        widths = {self._own[each].fabric: self._own[each].columns for each in run}
        is_given = space.is_stock or space.fixed.cores.cols
        if is_given or sum(widths.values()) <= columns or self._share_a_fabric(run):
            return
        for parts in (2**power for power in range(1, (len(widths) - 1).bit_length() + 1)):
            if 0 < columns // parts < option.columns:
                narrow = replace(space, most=Cores(space.most.rows, columns // parts))
                with suppress(RefusedError):
                    option = self._option(kind, choose_stage(narrow, PLANS // 2).choice)
                    self._add(kind, option)

    def _add(self, kind: int, option: Option) -> None:
        if option not in self._options[kind]:
            self._options[kind].append(option)

    def _like(self, kind: int) -> list[int]:
        """Finds the nearest other kinds to which a kind's choices can apply."""
        own = self._spaces[kind]
        like = (at for at in self._own if at != kind and can_rename(own, self._spaces[at]))
        return sorted(like, key=lambda at: abs(at - kind))[:_MOST_FOLLOWERS]

    def _share_a_fabric(self, kinds: Iterable[int]) -> bool:
        first, *others = ({option.fabric for option in self._options[kind]} for kind in kinds)
        return bool(first.intersection(*others))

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


def is_open(space: Space, choice: Choice) -> bool:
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
