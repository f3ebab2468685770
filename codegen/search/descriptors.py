"""How many descriptors the host will write for a Plan. Lowering it would take too long to ask.

The count follows the first column that serves each FIFO, and takes the others to be like it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from math import prod
from typing import NamedTuple

from aiesim.device.model import DmaSpec
from aiesim.program.fabric import Stride
from aiesim.program.toolchain import pattern_limits
from codegen.lowering.channels import periods
from codegen.lowering.scripts import shim_link
from codegen.lowering.timetable import Timetable
from codegen.mapping.indexing import Pattern, factor_out, only, simplify, volume
from codegen.mapping.plan import Fifo, Local, Plan, Reuse, Stream

_CHANNELS_OF_A_SHIM = 3  # that share its descriptors
_LEAST_FOR_THE_HOST = 2  # of a mem tile's descriptors, for each channel that the host leads
# A run of equal transfers needs a descriptor to take the lock, one to repeat and one to give it.
_FOR_A_RUN = 3


class _Chain(NamedTuple):
    """The descriptors of a mem tile's channel."""

    looping: float  # that it needs to go on by itself
    port: int
    hosted: float  # that the host writes otherwise, for this channel of every mem tile


class Descriptors:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.ports = {port: [*fifos] for port, fifos in groupby(plan.fifos, key=lambda e: e.port)}
        self.streams: dict[int, list[Stream]] = {}  # of the first column
        self.columns: dict[int, int] = {}
        for port in self.ports:
            streams = [stream for stream in plan.streams if stream.port == port]
            self.streams[port] = [e for e in streams if e.channel.tile == streams[0].channel.tile]
            self.columns[port] = len({stream.channel.tile for stream in streams})
        moved = (local for locals_ in plan.fifos.values() for local in locals_)
        self._fetch = {local.name: self._one_fetch(local) for local in moved}

    def shim_walk(self, local: Local) -> Pattern:
        """How a shim visits a tensor in one block."""
        return simplify(self._fetches(local) + self._fetch[local.name][1])

    def of_shims(self) -> float:
        """Those for the channels that walk whole tensors: the shims', or a mem tile's."""
        plan, written = self.plan, 0.0
        for port, (first, *others) in self.ports.items():
            locals_, streams = plan.fifos[first], len(self.streams[port])
            dma, moves = self._dma(locals_[0]), self._fetch[locals_[0].name][0]
            room = dma.descriptors // _CHANNELS_OF_A_SHIM
            links, nest = sum(map(self._links, locals_)), self._fetches(locals_[0])
            if len(locals_) == 1 and moves == (1 if plan.is_staged(port) else streams):
                # All the fetches of a block are one move.
                links, nest = moves, self.shim_walk(locals_[0])[: -dma.dimensions]
            loops = self._blocks(locals_[0])
            if followers := sum(self._links(local) for e in others for local in plan.fifos[e]):
                links = _folded(links, nest, dma, room) + followers
                nest, loops = (), tuple(Stride(len(e.starts), 1) for e in plan.tiling.block_loops)
            count = _folded(links, simplify(loops + nest), dma, room)
            written += self.columns[port] * count * (1 + self._unevenness(locals_[0]))
        return written

    def of_rings(self) -> float:
        """Where a tile has too few descriptors, the host leads its longest chains."""
        plan = self.plan
        has_followers = any(map(plan.follows_operands, plan.fifos))
        return min(map(self._of_rings, periods(plan) if has_followers else [plan.tiling.steps]))

    def _of_rings(self, period: int) -> float:
        """With the epilogue's inputs sent after every `period` steps."""
        plan, written = self.plan, 0.0
        pools: dict[range, list[_Chain]] = {}
        for port in filter(plan.is_staged, self.ports):
            streams = self.streams[port]
            chains = {stream.channel: self._with_cores(stream, period) for stream in streams}
            chains[shim_link(plan, port, streams[0].channel.tile)[1]] = self._with_shim(port)
            for (tile, _, number), chain in chains.items():
                pools.setdefault(plan.device.descriptor_ids(tile, number), []).append(chain)
        if period >= plan.device.core_tile.dma.descriptors:
            followed = (e for e in self.ports.values() if plan.follows_operands(e[-1]))
            written = len(plan.tiling.cores) * plan.tiling.block_count * sum(map(len, followed))
        hosted = [chain for pool, chains in pools.items() for chain in _hosted(chains, len(pool))]
        # To restart a ring that a run leaves in mid-cycle, the host must lead all of its channels.
        restarted = {e.port for e in hosted if not Timetable.of(plan, e.port, period).ends_l2_cycle}
        others = (each for chains in pools.values() for each in chains if each.port in restarted)
        return written + sum(e.hosted for e in (*others, *(e for e in hosted if e.port not in restarted)))

    def _with_cores(self, stream: Stream, period: int) -> _Chain:
        plan, (first, *others) = self.plan, self.ports[stream.port]
        locals_, steps, depth = plan.fifos[first], plan.fetched(first), plan.l2_depth(first)
        dma = plan.device.spec(stream.channel.tile).dma
        room, turns = dma.descriptors // 12, len(stream.parts[first]) * len(locals_)
        if turns > 1:
            links = turns * volume(steps)
        else:
            pattern = plan.l2_layout(locals_[0]).walk(steps + locals_[0].layout.digits)
            links = _size(pattern[: -dma.dimensions])
        following = sum(len(stream.parts[each]) * len(plan.fifos[each]) for each in others)
        (panels, rounds), blocks = self._reuse(first), plan.tiling.block_count
        for_a_fetch: float = min(links, _FOR_A_RUN * turns if turns <= room else links)
        fetches = period / volume(steps) if following else 1  # in a period
        if following:
            for_a_fetch = max(for_a_fetch, 1 / fetches) + following / fetches
            links = max(links, volume(steps) // period) + following * max(
                1, volume(steps) // period
            )
        if links == 1 and panels <= room:
            hosted = blocks / rounds * min(rounds, _FOR_A_RUN)
        else:
            hosted = self._fetch_count(first) * for_a_fetch
        looping = min(rounds * depth, max(depth, blocks)) * links * max(1, fetches / 2)
        return _Chain(looping, stream.port, hosted * self.columns[stream.port])

    def _with_shim(self, port: int) -> _Chain:
        plan, streams, fifos = self.plan, len(self.streams[port]), self.ports[port]
        looping = streams * sum(plan.l2_depth(e) * len(plan.fifos[e]) for e in fifos)
        fetches = sum(
            len(plan.fifos[e]) * self._fetch_count(e) / self._reuse(e).rounds for e in fifos
        )
        return _Chain(looping, port, streams * fetches * self.columns[port])

    def _reuse(self, fifo: Fifo) -> Reuse:
        return (self.plan.reuse(fifo.port) if fifo.arrival == "step" else None) or Reuse(1, 1)

    def _fetch_count(self, fifo: Fifo) -> float:
        """How often L2 would take a FIFO in the whole stage, if nothing were resident."""
        plan = self.plan
        if fifo.arrival == "step":
            return plan.total_steps / plan.fetch_steps(fifo.port)
        return 1 if fifo.arrival == "once" else plan.tiling.block_count

    def _dma(self, local: Local) -> DmaSpec:
        """The limits of the descriptors that the host writes to walk a tensor."""
        device = self.plan.device
        dma = (device.mem_tile if local.is_on_chip and device.mem_tile else device.shim_tile).dma
        return replace(dma, dimensions=pattern_limits(device, dma, from_host=True).dimensions)

    def _links(self, local: Local) -> int:
        """The descriptors of a shim for one fetch."""
        moves, pattern = self._fetch[local.name]
        return moves * _size(pattern[: -self._dma(local).dimensions])

    def _blocks(self, local: Local) -> Pattern:
        """From each block that fetches a tensor to the next."""
        assert local.fifo
        is_kept = self._reuse(local.fifo).rounds > 1 or local.fifo.arrival == "once"
        loops = (loop for loop in self.plan.tiling.block_loops if len(loop.starts) > 1)
        layout = local.in_backing.layout
        steps = (Stride(len(e.starts), layout.offset({e.dim: e.starts[1]})) for e in loops)
        return tuple(step for step in steps if step.stride or not is_kept)

    def _unevenness(self, local: Local) -> bool:
        """Whether the innermost loop's last block moves back, and so breaks every repeat."""
        loops = [loop for loop in self.plan.tiling.block_loops if len(loop.starts) > 1]
        starts = loops[-1].starts if loops and loops[-1].dim in local.dims else (0, 1)
        return starts[-1] != starts[1] * (len(starts) - 1) and not self._fetches(local)

    def _fetches(self, local: Local) -> Pattern:
        """From each fetch of a block to the next."""
        assert local.fifo
        if local.fifo.arrival != "step":
            return ()
        steps = factor_out(self.plan.tiling.k_steps, self.plan.fetch_steps(local.fifo.port))[0]
        return local.in_backing.layout.walk(only(steps, local.dims))

    def _one_fetch(self, local: Local) -> tuple[int, Pattern]:
        """The moves of one fetch for a column's cores, and the pattern of the first."""
        assert local.fifo
        plan, layout, port = self.plan, local.in_backing.layout, local.fifo.port
        parts = [part for stream in self.streams[port] for part in stream.parts[local.fifo]]
        if not plan.is_staged(port):
            return len(parts), layout.walk(local.layout.digits)
        offsets = [layout.offset(plan.tiling.cores[part.cores[0]]) for part in parts]
        runs = [*_even_runs(offsets)]
        # Tensors that travel together take turns, stream by stream.
        moves = (
            len(runs)
            if len(plan.fifos[local.fifo]) == 1
            else max(len(runs), len(self.streams[port]))
        )
        return moves, simplify((runs[0], *layout.walk(plan.l2_layout(local).digits)))


def _even_runs(offsets: Sequence[int]) -> Iterator[Stride]:
    """Offsets that rise in even steps make one move."""
    run = Stride(1, 0)
    for step in (later - earlier for earlier, later in pairwise(offsets)):
        if step > 0 and (run.size == 1 or step == run.stride):
            run = Stride(run.size + 1, step)
        else:
            yield run
            run = Stride(1, 0)
    yield run


def _folded(links: int, nest: Pattern, dma: DmaSpec, room: int) -> int:
    """The descriptors for a chain inside some loops. A task repeats it along one of them."""
    loops = [*nest]
    while len(loops) > 1 and links * loops[-1].size <= room:
        links *= loops.pop().size
    if loops and links <= room:
        size, stride = loops.pop()
        links *= -(-size // (min(dma.task_repeats, dma.iterations) if stride else dma.task_repeats))
    return links * _size(loops)


def _hosted(chains: list[_Chain], descriptors: int) -> Iterator[_Chain]:
    kept = sorted(chains)
    while kept and sum(chain.looping for chain in kept) > descriptors:
        descriptors -= _LEAST_FOR_THE_HOST
        yield kept.pop()


def _size(pattern: Sequence[Stride]) -> int:
    return prod(size for size, _ in pattern)
