"""The choices that a design leaves open for one stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Literal, get_args

from aiesim.device.instructions import macs_per_cycle
from aiesim.engine.dram import peak_bytes_per_cycle
from codegen.graph.fusion import needs_exact_k
from codegen.graph.model import Graph, Group, Role
from codegen.mapping.depths import l1_capacity
from codegen.mapping.indexing import divisors
from codegen.mapping.plan import Choice
from codegen.mapping.tile import instruction_sizes, role_sizes
from codegen.schedule import Dataflow, Mapping

_LONGEST_SIDE = 512
_LONGEST_POINTWISE_ROW = 4096
_LONGEST_FETCH = 2048
_ORDERS: tuple[Literal["mn", "nm"], ...] = ("mn", "nm")


@dataclass(frozen=True)
class Space:
    graph: Graph
    group: Group
    given: Mapping
    on_chip: frozenset[str] = frozenset()
    m: int | None = None  # where a neighbouring stage has settled it

    @property
    def has_tile(self) -> bool:
        """A design that gives a tile gets the stock dataflow, unless it names another."""
        tile = self.given.tile
        return any((tile.m, tile.n, tile.k))

    @cached_property
    def sizes(self) -> dict[Role, int]:
        return role_sizes(self.graph, self.group)

    @cached_property
    def sides(self) -> dict[Role, list[int]]:
        """The tile sizes worth trying, for each role, rising."""
        tile, is_product = self.given.tile, bool(self.group.products)
        k = tile.k if is_product else 1
        given: dict[Role, int | None] = {"M": tile.m or self.m, "N": tile.n, "K": k}
        if not (is_product or self.group.roles["M"]):
            given["M"] = 1
        if not (is_product or self.group.roles["N"]):
            given["N"] = 1
        return {role: [size] if size else self._sides(role) for role, size in given.items()}

    def choice(self, m: int, n: int, k: int) -> Choice:
        """The plainest choice with this tile."""
        given, device, is_product = self.given, self.graph.device, bool(self.group.products)
        dataflow = given.dataflow if is_product and given.dataflow else "output_stationary"
        return Choice(
            rows=given.cores.rows or device.core_rows,
            cols=given.cores.cols or device.columns,
            m=m,
            n=n,
            k=k,
            l2_k=given.l2_k if is_product and given.l2_k else k,
            l2_depth=given.l2_depth or 2,
            dataflow=dataflow,
            loop_order=given.loop_order or ("nm" if dataflow == "b_resident" else "mn"),
            buffers=tuple(given.buffers.items()),
            on_chip=self.on_chip,
        )

    def fetch_lengths(self, k: int) -> list[int]:
        if self.given.l2_k or not (self.group.products and self.graph.device.mem_rows):
            return [self.choice(1, 1, k).l2_k]
        steps = -(-self.sizes["K"] // k)
        return [k * each for each in divisors(steps) if each == 1 or k * each <= _LONGEST_FETCH]

    def dataflows(self, choice: Choice) -> Iterator[Choice]:
        """The same tile under every dataflow and loop order that is open."""
        names: tuple[Dataflow, ...] = get_args(Dataflow)
        if self.given.dataflow or not (self.group.products and self.graph.device.mem_rows):
            names = (choice.dataflow,)
        for dataflow in names:
            keeps_an_operand = dataflow.endswith("resident") and not self.given.loop_order
            for order in _ORDERS if keeps_an_operand else (self.given.loop_order or "mn",):
                yield replace(choice, dataflow=dataflow, loop_order=order)

    def ranked_tiles(self) -> list[tuple[int, int, int]]:
        """The tiles (m, n, k) that may fit in a core, the most promising first."""
        room = l1_capacity(self.graph.device) - self.graph.device.core.stack_bytes
        tiles = list(product(*self.sides.values()))
        fitting = [tile for tile in tiles if sum(self._tile_bytes(*tile)) <= room]
        return sorted(fitting, key=lambda tile: self._rough_cycles(*tile, room)) or tiles[:1]

    def _sides(self, role: Role) -> list[int]:
        unit, size = instruction_sizes(self.group)[role], self.sizes[role]
        longest = _LONGEST_SIDE if self.group.products or role == "M" else _LONGEST_POINTWISE_ROW
        units = -(-size // unit)
        exact = [unit * each for each in divisors(units) if unit * each <= max(longest, unit)]
        if role == "K":
            computed = self.group.computed
            if any(needs_exact_k(each, computed) for each in self.group.products):
                return exact
        # An awkward size has few divisors, so also take round sizes, shrunk to waste the least.
        rounds = (-(-units // 2**power) for power in range((longest // unit).bit_length()))
        padded = {unit * -(-units // count) for count in rounds}
        sides = sorted({*exact, *padded})
        if role == "K" and self.given.l2_k:
            return [side for side in sides if self.given.l2_k % side == 0] or [unit]
        return sides

    @cached_property
    def _bits(self) -> tuple[int, int, int]:
        """For one element of the left operands, the right ones and all else."""
        tensors, group = self.graph.workload.tensors, self.group
        sides = [
            [tensors[name].dtype.bits for s, name in group.operands if s == side] for side in (0, 1)
        ]
        sums = sum(each.stored.bits for each in group.products)
        return sum(sides[0]), sum(sides[1]), max(sums, sum(t.dtype.bits for t in group.outputs))

    def _tile_bytes(self, m: int, n: int, k: int) -> tuple[int, int, int]:
        a, b, c = self._bits
        return m * k * a // 8, k * n * b // 8, m * n * c // 8

    def _rough_cycles(self, m: int, n: int, k: int, room: int) -> float:
        """Enough to tell the tiles that deserve a real estimate."""
        device, choice = self.graph.device, self.choice(m, n, k)
        tiles = {role: -(-self.sizes[role] // side) for role, side in choice.tile.items()}
        lines = (choice.cols, choice.rows) if choice.transposed else (choice.rows, choice.cols)
        rows, cols = min(lines[0], tiles["M"]), min(lines[1], tiles["N"])
        blocks = -(-tiles["M"] // rows) * -(-tiles["N"] // cols)
        a, b, c = self._tile_bytes(m, n, k)
        width, peak = device.timing.stream.bytes_per_cycle, peak_bytes_per_cycle(device)
        overhead = device.timing.kernel.call_cycles + 16 * c / device.core.vector_bits
        compute = overhead + sum(
            m * n * k / macs_per_cycle(p.instruction) for p in self.group.products
        )
        feed = max(a / width, b / width, (rows * a + cols * b) / peak)
        step = max(compute, feed) if 2 * (a + b) + c <= room else compute + feed
        drain = c / width * (2 * (a + b + c) > room)
        block = max(tiles["K"] * step + drain, rows * cols * c / peak)
        is_padded = any(self.sizes[role] % side for role, side in choice.tile.items())
        copies = is_padded * 2 * prod(tiles.values()) / max(tiles.values()) * max(a, b, c) / peak
        return blocks * block + feed + (1 + rows) * c / width + copies
