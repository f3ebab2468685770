"""The exact minimum of a sum of small cost tables, by variable elimination."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Generic, TypeVar

Variable = TypeVar("Variable", bound=Hashable)


@dataclass(frozen=True)
class CostTerm(Generic[Variable]):
    """A cost for each joint choice of some variables."""

    variables: tuple[Variable, ...]
    costs: Mapping[tuple[str, ...], int]

    def at(self, choice: Mapping[Variable, str]) -> int:
        return self.costs[tuple(choice[variable] for variable in self.variables)]


def minimise(
    domains: Mapping[Variable, Sequence[str]], terms: Sequence[CostTerm[Variable]]
) -> dict[Variable, str]:
    """Gives the cheapest choice. Between equals, the earlier of a domain's options wins.

    The work is exponential only in how tangled the graph is, and dataflow graphs are nearly trees.
    """
    live: dict[Variable, list[CostTerm[Variable]]] = {variable: [] for variable in domains}
    for term in terms:
        for variable in term.variables:
            live[variable].append(term)

    def neighbours(variable: Variable) -> tuple[Variable, ...]:
        around = (other for term in live[variable] for other in term.variables)
        return tuple(other for other in dict.fromkeys(around) if other != variable)

    def table_size(variable: Variable) -> int:
        return prod(len(domains[other]) for other in neighbours(variable))

    remaining = {variable: table_size(variable) for variable in domains}
    eliminated: list[tuple[Variable, list[CostTerm[Variable]]]] = []
    while remaining:
        variable = min(remaining, key=remaining.__getitem__)
        del remaining[variable]
        others, touching = neighbours(variable), live[variable]
        costs = {
            options: _best(variable, domains, touching, dict(zip(others, options, strict=True)))[0]
            for options in product(*(domains[other] for other in others))
        }
        merged = CostTerm(others, costs)
        for other in others:
            live[other] = [term for term in live[other] if variable not in term.variables]
            live[other].append(merged)
            remaining[other] = table_size(other)
        eliminated.append((variable, touching))

    choice: dict[Variable, str] = {}
    for variable, touching in reversed(eliminated):
        choice[variable] = _best(variable, domains, touching, choice)[1]
    return choice


def _best(
    variable: Variable,
    domains: Mapping[Variable, Sequence[str]],
    terms: Sequence[CostTerm[Variable]],
    given: Mapping[Variable, str],
) -> tuple[int, str]:
    priced = (
        (sum(term.at({**given, variable: option}) for term in terms), option)
        for option in domains[variable]
    )
    return min(priced, key=lambda pair: pair[0])
