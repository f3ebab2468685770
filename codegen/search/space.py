"""The choices that are open for one stage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple, get_args

from codegen.graph.fusion import needs_exact_k
from codegen.graph.model import Graph, Group, Role
from codegen.mapping.indexing import divisors
from codegen.mapping.tile import instruction_sizes, role_sizes
from codegen.schedule import Cores, Dataflow, LoopOrder, Mapping
from codegen.search.draft import Draft

_LONGEST_SIDE = 512
_LONGEST_POINTWISE_ROW = 4096
_LONGEST_FETCH = 2048
_L1_DEPTHS = (2, 1)
_L2_DEPTHS = (2, 1, 4)
# Lengths of a line of cores, and of a padded tile in instructions.
_LADDER = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024, 2048, 4096)


class Flow(NamedTuple):
    dataflow: Dataflow
    loop_order: LoopOrder


@dataclass(frozen=True)
class Space:
    graph: Graph
    group: Group
    given: Mapping  # what may not change
    most: Cores  # where `given` has no cores; None is the whole array
    on_chip: frozenset[str] = frozenset()
    is_stock: bool = False  # AMD's dataflow on the whole array, in all that `given` leaves open

    @cached_property
    def sizes(self) -> dict[Role, int]:
        return role_sizes(self.graph, self.group)

    @cached_property
    def rows(self) -> list[int]:
        return self._line(self.given.cores.rows, self.most.rows or self.graph.device.core_rows)

    @cached_property
    def cols(self) -> list[int]:
        return self._line(self.given.cores.cols, self.most.cols or self.graph.device.columns)

    @cached_property
    def sides(self) -> dict[Role, list[int]]:
        """The tile sizes worth trying, for each role, rising."""
        tile, is_product = self.given.tile, bool(self.group.products)
        given: dict[Role, int | None] = {"M": tile.m, "N": tile.n, "K": tile.k}
        is_flat = not (is_product or self.group.roles["M"])
        if is_flat and tile.m and tile.n and self.sizes["N"] % (tile.m * tile.n) == 0:
            given["N"] = tile.m * tile.n  # the rows were merged into one
        return {
            role: ([size] if size else self._sides(role))
            if is_product or self.group.roles[role]
            else [1]
            for role, size in given.items()
        }

    @cached_property
    def flows(self) -> list[Flow]:
        """The plainest comes first."""
        given, names = self.given, get_args(Dataflow)
        if not self.group.products:
            return [Flow("output_stationary", given.loop_order or "mn")]
        if given.dataflow or self.is_stock:
            names = (given.dataflow or "output_stationary",)
        elif not self.graph.device.mem_rows:
            names = ("output_stationary", "split_n")
        elif self.on_chip:  # the rows of cores split N already
            names = tuple(name for name in names if name != "split_n")
        return [Flow(name, order) for name in names for order in self._loop_orders(name)]

    @cached_property
    def l2_depths(self) -> Sequence[int]:
        is_open = self.graph.device.mem_rows and not (self.given.l2_depth or self.is_stock)
        return _L2_DEPTHS if is_open else (self.given.l2_depth or 2,)

    @cached_property
    def l1_depths(self) -> list[tuple[tuple[str, int], ...]]:
        """Each side's operands, the outputs and the epilogue's inputs are single or double."""
        group = self.group
        left, right = (
            [source for at, name in group.operands if at == side for source in group.reads(name)]
            for side in (0, 1)
        )
        sets = (left, right, [tensor.name for tensor in group.outputs], group.reads(None))
        options = (
            {
                name: self.given.buffers.get(name, depth)
                for names, depth in zip(sets, depths, strict=True)
                for name in names
            }
            for depths in product(_L1_DEPTHS, repeat=len(sets))
        )
        return list(dict.fromkeys(tuple(sorted(depths.items())) for depths in options))

    def fetch_lengths(self, k: int) -> list[int]:
        if not self.group.products:
            return [k]
        if self.given.l2_k or self.is_stock or not self.graph.device.mem_rows:
            return [self.given.l2_k or k]
        steps = -(-self.sizes["K"] // k)
        return [k * each for each in divisors(steps) if each == 1 or k * each <= _LONGEST_FETCH]

    def choice(self, m: int, n: int, k: int) -> Draft:
        """The plainest choice with this tile, on all the cores."""
        return Draft(
            self.rows[-1],
            self.cols[-1],
            m,
            n,
            k,
            self.fetch_lengths(k)[0],
            self.l2_depths[0],
            *self.flows[0],
            tuple(self.given.buffers.items()),
            self.on_chip,
        )

    def variants(self, choice: Draft) -> Iterator[Draft]:
        """Every choice that deals the same tiles to the same cores."""
        is_split = choice.dataflow == "split_n"
        flows = [flow for flow in self.flows if (flow.dataflow == "split_n") == is_split]
        options = product(flows, self.fetch_lengths(choice.k), self.l2_depths, self.l1_depths)
        for flow, l2_k, l2_depth, buffers in options:
            yield replace(_flowing(choice, flow), l2_k=l2_k, l2_depth=l2_depth, buffers=buffers)

    def other_feeds(self, choice: Draft) -> Iterator[Draft]:
        """The same tile and array, with one change to how data reaches the mem tiles."""
        yield from (replace(choice, l2_k=each) for each in self.fetch_lengths(choice.k))
        yield from (_flowing(choice, flow) for flow in self.flows)
        yield from (replace(choice, l2_depth=each) for each in self.l2_depths)

    def other_depths(self, choice: Draft) -> Iterator[Draft]:
        return (replace(choice, buffers=buffers) for buffers in self.l1_depths)

    def other_cuts(self, choice: Draft) -> Iterator[Draft]:
        """With the next longer or shorter line of cores, or side of the tile."""
        yield from (replace(choice, rows=rows) for rows in _beside(self.rows, choice.rows))
        yield from (replace(choice, cols=cols) for cols in _beside(self.cols, choice.cols))
        buffers = tuple(self.given.buffers.items())
        for role, sides in self.sides.items():
            exact = [side for side in sides if self.sizes[role] % side == 0]
            for side in sorted(
                {*_beside(sides, choice.tile[role]), *_beside(exact, choice.tile[role])}
            ):
                m, n, k = {**choice.tile, role: side}.values()
                l2_k = min(self.fetch_lengths(k), key=lambda each: abs(each - choice.l2_k))
                yield replace(choice, m=m, n=n, k=k, l2_k=l2_k, buffers=buffers)

    def _line(self, given: int | None, most: int) -> list[int]:
        if given or self.is_stock:
            return [given or most]
        return [*(length for length in _LADDER if length < most), most]

    def _loop_orders(self, dataflow: Dataflow) -> Sequence[LoopOrder]:
        """The order decides how much of a resident operand is kept. The least comes first."""
        orders: Sequence[LoopOrder] = ("nm", "mn") if dataflow == "b_resident" else ("mn", "nm")
        if self.given.loop_order:
            return (self.given.loop_order,)
        return orders if dataflow.endswith("resident") and not self.is_stock else orders[:1]

    def _sides(self, role: Role) -> list[int]:
        unit, size = instruction_sizes(self.group)[role], self.sizes[role]
        longest = _LONGEST_SIDE if self.group.products or role == "M" else _LONGEST_POINTWISE_ROW
        units, most = -(-size // unit), max(1, longest // unit)
        counts = {each for each in divisors(units) if each <= most}
        computed = self.group.computed
        if role != "K" or not any(needs_exact_k(each, computed) for each in self.group.products):
            # An awkward size has few divisors, so also take round sizes, shrunk to waste the least.
            counts |= {-(-units // -(-units // each)) for each in _LADDER if each <= most}
        sides = sorted(unit * count for count in counts)
        if role == "K" and self.given.l2_k:
            return [side for side in sides if self.given.l2_k % side == 0] or [unit]
        return sides


def _flowing(choice: Draft, flow: Flow) -> Draft:
    return replace(choice, dataflow=flow.dataflow, loop_order=flow.loop_order)


def _beside(rising: Iterable[int], value: int) -> list[int]:
    """The nearest below and the nearest above."""
    below, above = [each for each in rising if each < value], [e for e in rising if e > value]
    return below[-1:] + above[:1]
