"""Choosing for all the stages, and which intermediates stay on the chip between them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from math import inf, prod

from aiesim.cost.dram import peak_bytes_per_cycle
from aiesim.device.model import Tile
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.switching import load_us
from codegen.graph.model import Graph, Group
from codegen.mapping.choice import Choice
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stages
from codegen.search.defaults import PLANS, Estimated
from codegen.search.estimate import estimate
from codegen.search.repeats import Chooser, likeness
from codegen.search.space import Space
from codegen.search.work import work_of

Spaces = Callable[[Group, frozenset[str]], Space]  # of a stage, given what stays on the chip

_PLANS_IN_A_CHAIN = PLANS * 2 // 5
_LEAST_SAVING = 0.02  # of the time of two stages


class Chains:
    """A chain is a run of stages, each of which hands its result to the next in the mem tiles."""

    def __init__(self, graph: Graph, spaces: Spaces) -> None:
        self.graph, self.spaces = graph, spaces
        self._chooser = Chooser()
        self.apart = {group.name: spaces(group, frozenset()) for group in graph.groups}
        several = len(graph.groups) > 1
        self._likeness = {name: several and likeness(e) for name, e in self.apart.items()}
        # Equal neighbours that go through DRAM get equal choices, and so share a configuration.
        equal = (
            pair for pair in pairwise(self.apart) if len({*map(self._likeness.get, pair)}) == 1
        )
        self._sharing = {name for pair in equal for name in pair}

    def estimated(self) -> list[Estimated]:
        """Lengthens each chain for as long as that fits and is faster, then goes on after it."""
        groups, chosen = self.graph.groups, list[Estimated]()
        while len(chosen) < len(groups):
            chosen += self._longest(groups[len(chosen) :])
        return chosen

    def alone(self, group: Group) -> Estimated | None:
        """Gives a stage's best choice with nothing kept on the chip, if it has any."""
        try:
            return self._through_dram(group)
        except CapacityError:
            return None

    @property
    def kinds(self) -> list[int]:
        """Gives, for each stage, the index of the first stage that equals it."""
        firsts: dict[Hashable, int] = {}
        return [firsts.setdefault(key, at) for at, key in enumerate(self._likeness.values())]

    def options(self, chain: Sequence[Group]) -> Iterator[list[Estimated]]:
        """Ways to keep a chain on the chip, each with one stage's best rows, the largest first."""
        kept = [group.name for group in chain[:-1]]
        spaces = [
            self.spaces(group, frozenset(kept[max(0, at - 1) : at + 1]))
            for at, group in enumerate(chain)
        ]
        seen = []
        for leader in sorted(spaces, key=lambda space: -prod(space.sizes.values())):
            with suppress(RefusedError):
                led = self._in_a_chain(leader)
                if (rows := _rows(leader.group, led.choice)) not in seen:
                    seen.append(rows)
                    option = [led if e is leader else self._follow(e, led.choice) for e in spaces]
                    yield self._together(chain, option)

    def _longest(self, groups: Sequence[Group]) -> list[Estimated]:
        if not self._may_link(groups[:2]) or not self._may_pay(*groups[:2]):
            return [self._through_dram(groups[0])]
        chain = next(self.options(groups[:2]), None)
        apart = self._cycles_alone(groups[0]) + self._cycles_alone(groups[1])
        if chain is None or not self._is_better(groups[0], chain, apart):
            return [self._through_dram(groups[0])]
        while self._may_link(pair := groups[len(chain) - 1 : len(chain) + 1]):
            last, (producer, consumer) = chain[-1].choice, pair
            kept = frozenset([producer.name])
            spaces = self.spaces(producer, last.on_chip | kept), self.spaces(consumer, kept)
            try:
                tail = [self._follow(space, last) for space in spaces]
                tail = self._together(groups[len(chain) - 2 :][:3], [chain[-2], *tail])[1:]
            except RefusedError:
                break
            if not self._is_better(producer, tail, chain[-1].cycles + self._cycles_alone(consumer)):
                break
            chain[-1:] = tail
        return chain

    def _together(self, groups: Sequence[Group], chosen: list[Estimated]) -> list[Estimated]:
        """Estimate stages again, now that each result lies as its consumer wants it."""
        plans = plan_together(self.graph, groups, [each.choice for each in chosen])
        pairs = zip(chosen, plans, strict=True)
        return [each._replace(running=estimate(work_of(plan))) for each, plan in pairs]

    def _follow(self, space: Space, leader: Choice) -> Estimated:
        return self._in_a_chain(with_rows(space, leader))

    def _in_a_chain(self, space: Space) -> Estimated:
        key = likeness(space), space.group.name in space.on_chip
        return self._chooser(replace(space, is_loaded=True), key, _PLANS_IN_A_CHAIN)

    def _through_dram(self, group: Group) -> Estimated:
        is_loaded = len(self.graph.groups) > 1 and group.name not in self._sharing
        space = replace(self.apart[group.name], is_loaded=is_loaded)
        return self._chooser(space, (self._likeness[group.name], is_loaded, "through DRAM"))

    def _cycles_alone(self, group: Group) -> float:
        return best.cycles if (best := self.alone(group)) else inf

    def _may_link(self, pair: Sequence[Group]) -> bool:
        streams = any(self.graph.schedule.of_stage(each.name).stream for each in pair)
        is_open = len(pair) == 2 and self._wish(pair[0]) is not False and not streams
        return is_open and can_stay(self.graph, *pair)

    def _may_pay(self, producer: Group, consumer: Group) -> bool:
        """Tells whether a link could save enough to be worth a search, and the load it adds."""
        device, result = self.graph.device, producer.outputs[0]
        nbytes = 2 * result.dtype.bytes_of(self.graph.volume(result.dims))
        saved = nbytes / peak_bytes_per_cycle(device)
        load = load_us(device, self.graph.schedule.switch, 0) * device.clock_mhz
        if (
            self._wish(producer)
            or (apart := self._cycles_alone(producer) + self._cycles_alone(consumer)) == inf
        ):
            return True
        if {producer.name, consumer.name} <= self._sharing:
            return saved > load
        return saved > _LEAST_SAVING * (apart - 2 * load)

    def _is_better(self, producer: Group, linked: Sequence[Estimated], apart: float) -> bool:
        return bool(self._wish(producer)) or _cycles(linked) <= apart

    def _wish(self, producer: Group) -> bool | None:
        return self.apart[producer.name].given.on_chip


def can_stay(graph: Graph, producer: Group, consumer: Group) -> bool:
    """Tells whether a result may fit in the mem tiles, for the next stage to take from there."""
    result, memory = producer.outputs[0], graph.device.spec(Tile(0, 1)).memory
    nbytes = result.dtype.bytes_of(prod(graph.workload.shape(result)))
    fits = memory is not None and nbytes <= graph.device.columns * memory.bytes
    return fits and feeds_rows(graph, producer, consumer)


def feeds_rows(graph: Graph, producer: Group, consumer: Group) -> bool:
    """Tells whether a column of cores can consume just the rows that one column produced."""
    name = producer.name
    if not (graph.device.mem_rows and producer.products and graph.is_free(name)):
        return False
    if any(each.tile_products or each.whole for each in (producer, consumer)):
        return False
    uses = [
        (group.name, operand)
        for group in graph.groups
        for operand in (None, *group.operands)
        if name in group.reads(operand and operand[1])
    ]
    left = [operand for operand in consumer.operands if operand[0] == 0]
    made, taken = producer.roles, consumer.roles
    return (
        len(producer.outputs) == 1
        and uses == [(consumer.name, (0, name))]
        and len(left) == 1
        and (made["M"], made["Batch"], {*made["N"]}) == (taken["M"], taken["Batch"], {*taken["K"]})
    )


def plan_together(graph: Graph, groups: Sequence[Group], choices: Sequence[Choice]) -> list[Plan]:
    """Plan stages, of which those that hand over in the mem tiles must deal out rows alike."""
    plans = plan_stages(graph, list(zip(groups, choices, strict=True)))
    for producer, consumer in pairwise(plans):
        made, taken = ((e.tiling.columns, _rows(e.group, e.choice)) for e in (producer, consumer))
        if producer.group.name in producer.choice.on_chip and made != taken:
            raise CapacityError("the stages deal out their rows differently", "on-chip layout")
    return plans


def with_rows(space: Space, neighbour: Choice) -> Space:
    """Gives the space of a stage whose neighbour has settled how rows are dealt to the columns."""
    given, dims = space.given, space.group.roles["M"]
    cores = replace(given.cores, cols=given.cores.cols or neighbour.cols.cores)
    block = {dim: space.fixed.block.get(dim, neighbour.extents[dim]) for dim in dims}
    return replace(space, given=replace(given, cores=cores, block={**given.block, **block}))


def _rows(group: Group, choice: Choice) -> tuple[int, ...]:
    return choice.cols.cores, *(choice.extents[dim] for dim in group.roles["M"])


def _cycles(chosen: Sequence[Estimated]) -> float:
    return sum(each.cycles for each in chosen)
