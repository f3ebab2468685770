"""How many descriptors the host writes for a block, guessed before a stage is lowered."""

from __future__ import annotations

from collections import Counter
from math import prod

from codegen.mapping.plan import OUTPUT_LANE, Bundle, Plan
from codegen.search.work import Work

# The channels do not share a mem tile's descriptors so evenly that all can be used.
_USABLE_SHARE = 0.8
# A run of equal transfers needs a descriptor to take the lock, one to repeat and one to give it.
_FOR_A_RUN = 3


def shim_descriptors(work: Work) -> float:
    plan = work.plan
    if plan.device.shim_tile.dma.task_repeats == 1:  # so each packet needs a descriptor
        return sum(
            count * (work.deliveries(bundle) if count > 1 else 1)
            for stream in plan.streams
            for bundle, parts in stream.parts.items()
            for count in [len(parts) * len(plan.bundles[bundle])]
        )
    # One task covers the innermost loop over blocks, if that takes even steps.
    loops = [loop.starts for loop in plan.tiling.block_loops if len(loop.starts) > 1]
    starts = loops[-1] if loops else (0, 1)
    tasks = (1 + (starts[-1] != starts[1] * (len(starts) - 1))) / len(starts)
    return tasks * sum(len(work.shims[each]) * work.fetched_share(each) for each in plan.bundles)


def ring_descriptors(work: Work) -> float:
    """For the rings of the mem tiles whose chains are too long to loop by themselves."""
    plan, mem_tile = work.plan, work.plan.device.mem_tile
    if not mem_tile:
        return 0
    links = {e: _links(work, e) for e in plan.bundles if plan.is_staged(e.lane)}
    hubs = {e: Counter(s.channel.tile for s in plan.streams if e in s.parts) for e in links}
    chains = {e: _chain(work, e, links[e]) * max(hubs[e].values()) for e in links}
    written = 0.0
    while sum(chains.values()) > _USABLE_SHARE * mem_tile.dma.descriptors:
        longest = max(chains, key=chains.__getitem__)
        del chains[longest]
        others = _followers(plan, longest)
        if links[longest] > 1 or others or not plan.reuse(longest.lane):
            runs = work.packets(longest) * len(plan.bundles[longest])
            for_a_fetch = min(links[longest], _FOR_A_RUN * runs) + _FOR_A_RUN * others
            written += hubs[longest].total() * work.fetches(longest) * for_a_fetch
    return written


def _links(work: Work, bundle: Bundle) -> int:
    """The descriptors that pass one fetch between L2 and the cores of a stream."""
    plan, locals_ = work.plan, work.plan.bundles[bundle]
    assert plan.device.mem_tile is not None
    turns, steps = work.packets(bundle) * len(locals_), plan.fetched(bundle)
    if turns > 1:
        return turns * prod(digit.size for digit in steps)
    pattern = plan.l2_layout(locals_[0]).walk(steps + locals_[0].layout.digits)
    return prod(size for size, _ in pattern[: -plan.device.mem_tile.dma.dimensions])


def _chain(work: Work, bundle: Bundle, links: int) -> float:
    """Of one stream, on both sides of its ring."""
    plan = work.plan
    sending = (links + 2 * _followers(plan, bundle)) / work.fetched_share(bundle)
    return plan.l2_depth(bundle) * (sending + len(plan.bundles[bundle]))


def _followers(plan: Plan, bundle: Bundle) -> int:
    """The inputs of the epilogue that share an operand's stream."""
    if bundle.lane == OUTPUT_LANE or bundle.cadence != "step":
        return 0
    others = (each for each in plan.bundles if each.lane == bundle.lane and each != bundle)
    return sum(len(plan.bundles[each]) for each in others)
