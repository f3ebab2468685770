"""The choices that are open for one stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from math import gcd, lcm, log2, prod

from aiesim.program.switching import load_us
from aiesim.program.toolchain import MATMUL_STACK_BYTES, is_ryzen
from codegen.graph.model import Graph, Group
from codegen.graph.words import undivided_dims, word_extents
from codegen.mapping import shorthand
from codegen.mapping.choice import ArrayAxis, Choice, Dims
from codegen.mapping.depths import l1_capacity
from codegen.mapping.indexing import Digit, divisors, innermost_counts, round_up, volume
from codegen.mapping.settings import Settings, settings_of
from codegen.mapping.tile import dim_sizes, instruction_sizes, whole_extents
from codegen.mapping.tiling import spread
from codegen.mapping.windows import taps
from codegen.schedule import Cores, Mapping
from codegen.search.extents import thrifty, unit_counts

_LITTLE_PADDING = 1.1
_LONGEST_FETCH = 64  # in k tiles
_L1_DEPTHS = (2, 1)
_L2_DEPTHS = (2, 1, 4)
WORDS_OF_A_CORE = 550  # of a configuration, for a matmul with an epilogue
_REREAD_PENALTY, _MARGIN_SHARE = 0.02, 0.001
_LINES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128)

Block = dict[str, int]  # an extent, or a count, for each dim
Residency = tuple[frozenset[int], Dims]  # the resident sides, and the order of the loops


@dataclass(frozen=True)
class Space:
    graph: Graph
    group: Group
    given: Mapping  # what may not change
    most: Cores  # where `given` has no cores; None is the whole array
    on_chip: frozenset[str] = frozenset()
    is_stock: bool = False  # AMD's dataflow on the whole array, in all that `given` leaves open
    is_loaded: bool = False  # whether the host loads a configuration for this stage alone

    @classmethod
    def left_open(cls, graph: Graph, group: Group, on_chip: frozenset[str] = frozenset()) -> Space:
        """Gives what a design leaves open. With a tile, the rest is the stock dataflow."""
        given = graph.schedule.of_stage(group.name)
        return cls(graph, group, given, Cores(), on_chip, any(vars(given.tile).values()))

    @cached_property
    def fixed(self) -> Settings:
        given = shorthand.stock(self.given) if self.is_stock else self.given
        return settings_of(self.graph, self.group, given, bool(self.on_chip))

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dim_sizes(self.graph, self.group)

    @cached_property
    def dram_bytes(self) -> tuple[list[int], list[int]]:
        """Gives the size of each tensor that the stage reads from DRAM, and of each it writes."""
        graph, group = self.graph, self.group
        loops = (None, *(operand.name for operand in group.operands))
        read = {graph.source_of(name) for loop in loops for name in group.reads(loop)}

        def sizes(names: set[str]) -> list[int]:
            tensors = (graph.workload.tensors[name] for name in names - self.on_chip)
            return [tensor.dtype.bytes_of(graph.volume(tensor.dims)) for tensor in tensors]

        return sizes(read), sizes({tensor.name for tensor in group.outputs})

    def rereading(self, nbytes: float) -> float:
        """Gives the share of time that a choice must save, to read any input from DRAM twice."""
        return _REREAD_PENALTY * (nbytes > (1 + _MARGIN_SHARE) * sum(self.dram_bytes[0]))

    @cached_property
    def rows(self) -> list[int]:
        return self._line(self.fixed.cores.rows, self.most.rows or self.graph.device.core_rows)

    @cached_property
    def cols(self) -> list[int]:
        return self._line(self.fixed.cores.cols, self.most.cols or self.graph.device.columns)

    @cached_property
    def l1_room(self) -> int:
        """Gives the bytes for buffers. A block that we choose leaves AMD's matmul its stack."""
        device = self.graph.device
        is_ours = self.open_dims and self.group.products and is_ryzen(device)
        stack = max(device.core.stack_bytes, MATMUL_STACK_BYTES if is_ours else 0)
        return l1_capacity(device) - stack

    @cached_property
    def settled(self) -> dict[str, int]:
        """Gives the extents that the schedule or the mapping leaves no choice in."""
        short = {dim: self.sizes[dim] for dim in undivided_dims(self.graph, self.group)}
        return short | self.fixed.block | whole_extents(self.graph, self.group)

    @cached_property
    def units(self) -> dict[str, int]:
        """Gives the least block: one instruction, in whole words. All others are multiples."""
        given, words = self.settled, word_extents(self.graph, self.group)
        units: dict[str, int] = {}
        for role, dims in self.group.roles.items():
            side = instruction_sizes(self.group).get(role, 1)
            rest = side // gcd(side, prod(given.get(dim, 1) for dim in dims))
            least = _least_shape(rest, {e: self.sizes[e] for e in dims if e not in given}, words)
            units |= {e: given.get(e) or lcm(least[e], words.get(e, 1)) for e in dims}
        # A kernel makes up a short K itself, which is cheaper than moving the padding.
        for dim in (each for each in self.group.roles["K"] if each not in given):
            units[dim] = min(units[dim], round_up(self.sizes[dim], words.get(dim, 1)))
        return units | {dim: self._dividing(dim, units[dim])[0] for dim in self._taps}

    @cached_property
    def open_dims(self) -> list[str]:
        """Gives the dims along which a block may grow."""
        longer = (dim for dim, unit in self.units.items() if unit < self.sizes[dim])
        return [dim for dim in longer if dim not in self.settled]

    def extents(self, dim: str, cores: int = 1, exact: bool = False) -> list[int]:
        """Gives the extents worth trying for a dim that lies along so many cores, rising.

        With `exact` they all divide its size.
        """
        unit = self.units[dim]
        if dim not in self.open_dims:
            return [unit]
        if dim in self._taps:
            return self._dividing(dim, unit)
        longest = l1_capacity(self.graph.device) // unit
        units = -(-self.sizes[dim] // unit)
        counts = unit_counts(units, cores, longest, exact)
        return [unit * count for count in counts]

    def thrifty_extents(self, dim: str, cores: int, exact: bool = False) -> list[int]:
        """Gives those of the `extents` that waste little work."""
        ladder = self.extents(dim, cores, exact)
        return ladder if exact else thrifty(self.sizes[dim], cores, tuple(ladder))

    @cached_property
    def spreads(self) -> list[tuple[Dims, Dims]]:
        """Lists the dims along the rows and the columns, role by role, the stock way first."""
        roles = self.group.roles
        found = [shorthand.spread_of(self.group, "output_stationary", bool(self.on_chip))]
        if not self.on_chip:
            several = (dims for dims in roles.values() if self._has_several_tiles(dims))
            parallel = roles["Batch"] + found[0][0]
            lines = [*several] if self.group.products else [*filter(None, (parallel, roles["K"]))]
            lines += [()] * (lines == [roles["K"]])
            ways = [(rows, cols) for rows in lines for cols in lines if rows or cols]
            # Cores that share a row of scores would each read the keys, so the rows may stay idle.
            ways += [((), roles["K"])] * bool(self.group.tile_products and roles["K"] in lines)
            # Sums that are narrowed after every k tile would be narrowed in another order.
            most = self.graph.schedule.accumulate == "wide" or not self.group.products
            most &= not self.graph.device.binary_locks  # Its cascade is not modelled.
            found += [pair for pair in ways if not roles["K"] or pair.count(roles["K"]) <= most]
        given = self.fixed.spread
        pairs = (
            (rows if given.rows is None else given.rows, cols if given.cols is None else given.cols)
            for rows, cols in found
        )
        return [*dict.fromkeys(pairs)]

    @cached_property
    def residencies(self) -> list[Residency]:
        """Lists the resident sides, each with an order of the loops, the plainest first."""
        fixed, orders = self.fixed, [shorthand.order_of(self.group, e) for e in ("mn", "nm")]
        sides = (
            [*shorthand.RESIDENT_SIDES.values()] if self.graph.device.mem_rows else [frozenset()]
        )
        options = product(
            sides if fixed.resident is None else [fixed.resident],
            orders if fixed.order is None else [fixed.order],
        )
        # With nothing resident, the order changes next to nothing.
        return [*dict.fromkeys(e for e in options if e[0] or fixed.order or e[1] == orders[0])]

    @cached_property
    def l2_depths(self) -> tuple[int, ...]:
        is_open = self.graph.device.mem_rows and not self.fixed.l2_depth
        return _L2_DEPTHS if is_open else (self.fixed.l2_depth or 2,)

    @cached_property
    def l1_depths(self) -> list[tuple[tuple[str, int], ...]]:
        """Each side's operands, the outputs and the other inputs are single or double."""
        group, given = self.group, self.fixed.buffers
        sides = [
            [source for at, name in group.operands if at == side for source in group.reads(name)]
            for side in (0, 1)
        ]
        sets = (*sides, [tensor.name for tensor in group.outputs], group.reads(None))
        options = (
            {
                e: given.get(e, depth)
                for names, depth in zip(sets, depths, strict=True)
                for e in names
            }
            for depths in product(_L1_DEPTHS, repeat=len(sets))
        )
        return [*dict.fromkeys(tuple(sorted(depths.items())) for depths in options)]

    def l2_steps(self, block: dict[str, int]) -> list[int]:
        """Tells how many k tiles a fetch may bring, rising."""
        dims = self.group.roles["K"]
        if self.fixed.l2_k or self.is_stock or not self.graph.device.mem_rows:
            return [max(1, (self.fixed.l2_k or 1) // prod(block[dim] for dim in dims))]
        return _fetch_counts(tuple([-(-self.sizes[dim] // block[dim]) for dim in dims]))

    def cores(self, choice: Choice) -> Block:
        """Gives the number of cores over which each dim lies."""
        tiles = tuple([(dim, -(-self.sizes[dim] // extent)) for dim, extent in choice.block])
        dealt = (*choice.rows.dims, *choice.cols.dims)
        shares = _cores(tuple([e for e in tiles if e[0] in dealt]), choice.rows, choice.cols)
        return dict.fromkeys(self.sizes, 1) | shares

    def leads(self, order: Dims, dims: Dims) -> bool:
        """Tells whether an operand follows the outer loop, so that L2 holds it panel by panel."""
        loops = [dim for dim in order if dim not in self.group.roles["Batch"]]
        return not {*loops} & {*dims} or loops[0] in dims

    def loading(self, cores: int) -> float:
        """Gives the cycles in which the host loads the stage's configuration on so many cores."""
        if not self.is_loaded:
            return 0
        device, words = self.graph.device, cores * WORDS_OF_A_CORE
        return load_us(device, self.graph.schedule.switch, words) * device.clock_mhz

    def admits(self, block: dict[str, int]) -> bool:
        """Tells whether a block's k tile divides the `l2_k` that is given."""
        k = prod(block[dim] for dim in self.group.roles["K"])
        return (self.fixed.l2_k or k) % k == 0

    @cached_property
    def least(self) -> Choice:
        """Gives the plainest choice with the least block, on all the cores."""
        (rows, cols), (resident, order) = self.spreads[0], self.residencies[0]
        return Choice(
            tuple(self.units.items()),
            ArrayAxis(self.rows[-1], rows),
            ArrayAxis(self.cols[-1], cols),
            order,
            self.l2_steps(self.units)[0],
            self.l2_depths[0],
            resident,
            tuple(self.fixed.buffers.items()),
            self.on_chip,
            strips=self.given.strips is not False,
        )

    def resized(self, choice: Choice, extents: dict[str, int]) -> Choice:
        """Gives a choice with other extents, whose fetches stay about as long."""
        block, dims = {**choice.extents, **extents}, self.group.roles["K"]
        wanted = choice.l2_steps * choice.elements(dims) / prod(block[dim] for dim in dims)
        steps = min(self.l2_steps(block), key=lambda count: abs(log2(count / wanted)))
        buffers = tuple(self.fixed.buffers.items())
        return replace(choice, block=tuple(block.items()), l2_steps=steps, buffers=buffers)

    def everything(self) -> Iterator[Choice]:
        """Yields every choice, of which several may give the same program."""
        ladders = (
            sorted({*self.extents(dim), *self.extents(dim, exact=True)}) for dim in self.sizes
        )
        for extents in product(*ladders):
            block = dict(zip(self.sizes, extents, strict=True))
            buffering = self.residencies, self.l2_steps(block), self.l2_depths, self.l1_depths
            options = product(self._arrays, *buffering) if self.admits(block) else ()
            for (rows, cols), (sides, order), steps, depth, buffers in options:
                items = tuple(block.items())
                yield Choice(items, rows, cols, order, steps, depth, sides, buffers, self.on_chip)

    @cached_property
    def _arrays(self) -> list[tuple[ArrayAxis, ArrayAxis]]:
        """Lists the arrays. What lies along a line of one core makes no difference."""
        stock = self.spreads[0]
        found = (
            (
                ArrayAxis(rows, down if rows > 1 else stock[0]),
                ArrayAxis(cols, across if cols > 1 else stock[1]),
            )
            for rows, cols, (down, across) in product(self.rows, self.cols, self.spreads)
        )
        return [*dict.fromkeys(found)]

    @cached_property
    def _taps(self) -> set[str]:
        """Gives the open dims along which a tile may not pass the end, such as a filter's."""
        return {*taps(self.graph, self.group)} - self.settled.keys()

    def _dividing(self, dim: str, unit: int) -> list[int]:
        size = self.sizes[dim]
        return [extent for extent in divisors(size) if extent % unit == 0] or [size]

    def _has_several_tiles(self, dims: Dims) -> bool:
        return any(self.units[dim] < self.sizes[dim] for dim in dims)

    def _line(self, given: int | None, most: int) -> list[int]:
        if given or self.is_stock:
            return [given or most]
        return [*(length for length in _LINES if length < most), most]


@lru_cache(maxsize=4096)
def _cores(counts: tuple[tuple[str, int], ...], rows: ArrayAxis, cols: ArrayAxis) -> Block:
    tiles = {dim: Digit(dim, count) for dim, count in counts}
    columns = spread([tiles[dim] for dim in cols.dims], cols.cores)
    dealt = columns + spread([tiles[dim] for dim in rows.dims], rows.cores, columns)
    return {dim: volume(digit for digit in dealt if digit.dim == dim) for dim in tiles}


@lru_cache(maxsize=4096)
def _fetch_counts(tiles: tuple[int, ...]) -> list[int]:
    counts = innermost_counts(tuple(Digit("", count) for count in tiles))
    return [count for count in counts if count <= _LONGEST_FETCH]


def _least_shape(elements: int, sizes: Block, words: Block) -> Block:
    """Shares an instruction's side among dims. Along the innermost alone, DMAs need fewest dims."""
    for dim, size in [*sizes.items()][-1:]:
        if round_up(size, elements) <= _LITTLE_PADDING * size:
            return dict.fromkeys(sizes, 1) | {dim: elements}
    return shorthand.shape(elements, sizes, words)
