"""The choice for every stage: its own best, or another that saves a switch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap

from aiesim.errors import RefusedError
from codegen.graph.model import Graph
from codegen.mapping.choice import Choice
from codegen.search.chains import Chains, feeds_rows
from codegen.search.defaults import Estimated
from codegen.search.space import Space
from codegen.sharing.configurations import can_merge
from codegen.switches.alternatives import Alternatives
from codegen.switches.paths import Option, fastest
from codegen.switches.pipelines import pipeline

_NEEDS = {
    "on_chip": "stay on the chip: it must fit in the mem tiles, need no padding along K, and be "
    "used only as the next stage's left operand, with the same tile.m and cores.cols",
    "stream": "stream: it must be used only as the next stage's left operand, on a Ryzen AI "
    "device with `switch: fused`",
}


def choose(graph: Graph) -> list[Choice]:
    """Fills in all that a design leaves open."""
    return choose_together(Chains(graph, partial(Space.left_open, graph)))


def choose_together(chains: Chains) -> list[Choice]:
    """Starts from each stage's or chain's own best, and changes those where that is faster."""
    graph, chosen = chains.graph, chains.estimated()
    choices = [each.choice for each in chosen]
    if len(chosen) > 1 and can_merge(graph.device, graph.schedule.switch):
        choices = fastest(graph.device, _Options(chains, chosen).by_stage())
    _check_wishes(graph, choices)
    return choices


def streaming_only_as_asked(graph: Graph, choices: Sequence[Choice]) -> list[Choice]:
    """Lets the stages that stream by the generator's own choice run in turn instead."""
    asked = (graph.schedule.of_stage(group.name).stream for group in graph.groups)
    return [
        e if wish else replace(e, streams=False) for e, wish in zip(choices, asked, strict=True)
    ]


class _Options:
    def __init__(self, chains: Chains, chosen: Sequence[Estimated]) -> None:
        self._graph, self._chosen = chains.graph, chosen
        groups = self._graph.groups
        self._spaces = [replace(chains.apart[group.name], is_loaded=True) for group in groups]
        own = [chains.alone(group) for group in groups]
        self._alternatives = Alternatives(self._spaces, chains.kinds, own)
        self._streams = [self._graph.schedule.of_stage(group.name).stream for group in groups]
        self._stays = [space.given.on_chip for space in self._spaces]
        self._feeds = [*(feeds_rows(self._graph, *pair) for pair in pairwise(groups)), False]

    def by_stage(self) -> list[list[Option]]:
        """Lists the options that start at each stage."""
        stages = range(len(self._spaces))
        options: list[list[Option]] = [[] for _ in stages]
        for run in _runs(self._must_stream(at) or self._is_kept(at) for at in stages):
            if self._must_stream(run.start):
                options[run.start].append(pipeline(self._spaces[run.start : run.stop]))
                continue
            is_free = self._graph.schedule.passes.share and not any(
                self._stays[run.start : run[-1]]
            )
            if len(run) > 1 or not is_free:
                options[run.start].append(self._as_chosen(run))
            for at in run if is_free else ():
                options[at] += self._alternatives.of_stage(at)
        for run in _runs(map(self._may_stream, stages)):
            for at in run:
                options[at] += self._alternatives.pipelines(at, run.stop)
        return options

    def _as_chosen(self, run: range) -> Option:
        """A chain in the mem tiles is tied to its columns, and so shares with nothing."""
        chain = self._chosen[run.start : run.stop]
        first, cycles = chain[0], sum(each.cycles for each in chain)
        cores = first.choice.rows.cores * first.choice.cols.cores
        choices = tuple(each.choice for each in chain)
        return Option(choices, cycles - first.loading, None, self._graph.device.columns, cores)

    def _is_kept(self, at: int) -> bool:
        return self._spaces[at].group.name in self._chosen[at].choice.on_chip

    def _must_stream(self, at: int) -> bool:
        return bool(self._streams[at]) and self._feeds[at]

    def _may_stream(self, at: int) -> bool:
        """The design has to leave that open, and tie neither stage to another neighbour."""
        around = slice(max(0, at - 1), at + 2)
        is_open = self._streams[at] is None and self._stays[at] is None
        is_tied = any(self._streams[around]) or any(self._stays[around])
        return self._graph.schedule.passes.share and self._feeds[at] and is_open and not is_tied


def _runs(goes_on: Iterable[bool]) -> Iterator[range]:
    """Cuts the stages into runs, each of which ends with a stage that does not go on."""
    ends = [at + 1 for at, each in enumerate(goes_on) if not each]
    return starmap(range, pairwise([0, *ends]))


def _check_wishes(graph: Graph, choices: Sequence[Choice]) -> None:
    schedule, stages = graph.schedule, zip(graph.groups, choices, strict=True)
    met = {
        "on_chip": {name for choice in choices for name in choice.on_chip},
        "stream": {group.name for group, choice in stages if choice.streams},
    }
    for key, names in met.items():
        wishing = (name for name, own in schedule.stages.items() if getattr(own, key))
        if unmet := next((name for name in wishing if name not in names), None):
            wish = f"schedule.stages.{unmet}.{key} is true, and {unmet} cannot"
        elif getattr(schedule, key) and not names:
            wish = f"schedule.{key} is true, and no intermediate can"
        else:
            continue
        raise RefusedError(f"{wish} {_NEEDS[key]}")
