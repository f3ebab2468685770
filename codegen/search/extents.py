"""The extents of a block that are worth trying along one dim."""

from __future__ import annotations

from functools import lru_cache

from codegen.mapping.indexing import divisors

_TOLERATED_WASTE = 1.02


@lru_cache(maxsize=4096)
def unit_counts(units: int, cores: int, longest: int, exact: bool) -> list[int]:
    """Gives the count that wastes the least near each of 1, 2, 3, 4, 6, 8, 12 and so on."""
    longest = max(1, min(longest, units))
    if exact:
        return [count for count in divisors(units) if count <= longest]
    rounds = [each << shift for shift in range(longest.bit_length()) for each in (2, 3)]
    found = {1}
    for near in (each for each in rounds if each * 5 // 6 < longest):
        around = range(near * 5 // 6 + 1, min(longest, near * 6 // 5) + 1)
        # Counts that take equally many rounds differ only in waste, so the least stands for all.
        tight = {-(-units // (cores * -(-units // (cores * each)))) for each in around}
        found.add(min(tight, key=lambda e: (_waste(units, e, cores), e % 2, abs(e - near))))
    return sorted(found)


@lru_cache(maxsize=4096)
def thrifty(size: int, cores: int, ladder: tuple[int, ...]) -> list[int]:
    """Gives the extents that waste no more than those on either side, or next to nothing."""
    wastes = [_waste(size, extent, cores) for extent in ladder]
    divides = [size % extent == 0 for extent in ladder]

    def is_thrifty(at: int) -> bool:
        beside = range(max(0, at - 1), min(len(ladder), at + 2))
        if divides[at] or not any(divides[each] for each in beside):
            return wastes[at] <= max(wastes[0] * _TOLERATED_WASTE, min(wastes[e] for e in beside))
        return wastes[at] < min(wastes[each] for each in beside if divides[each])

    return [extent for at, extent in enumerate(ladder) if is_thrifty(at)]


def _waste(size: int, extent: int, cores: int) -> float:
    """Gives the work that a line of cores does along a dim, over the work that there is."""
    return -(-size // (extent * cores)) * extent * cores / size
