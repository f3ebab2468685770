"""How many descriptors the host will write for a Plan. Lowering it would take too long to ask."""

from __future__ import annotations

from collections import Counter
from math import prod

from aiesim.program.fabric import Stride
from codegen.mapping.indexing import Pattern, factor_out, only, simplify, volume
from codegen.mapping.plan import OUTPUTS, Bundle, Local, Plan

# The channels do not share a mem tile's descriptors so evenly that all can be used.
_USABLE_SHARE = 0.8
# A run of equal transfers needs a descriptor to take the lock, one to repeat and one to give it.
_FOR_A_RUN = 3


def shim_walk(plan: Plan, local: Local) -> Pattern:
    """How a shim visits a tensor in one block."""
    return simplify(_fetches(plan, local) + _one_fetch(plan, local))


def shim_descriptors(plan: Plan) -> float:
    """A descriptor covers the innermost dims of a walk, and a task repeats it along the next."""
    dma, written = plan.device.shim_tile.dma, 0.0
    for bundle, locals_ in plan.bundles.items():
        if locals_[0].is_on_chip:
            continue
        streams = [stream for stream in plan.streams if bundle in stream.parts]
        if plan.is_staged(bundle.lane):
            senders, turns = len({stream.channel.tile for stream in streams}), len(locals_)
        else:
            senders = sum(len(stream.parts[bundle]) for stream in streams)
            turns = len(locals_) * _turns(plan, bundle)
        for local in locals_:
            # Tensors that take turns on a channel need a descriptor for each fetch.
            inner = shim_walk(plan, local) if turns == 1 else _one_fetch(plan, local)
            between = () if turns == 1 else _fetches(plan, local)
            *outer, last = simplify(_blocks(plan, local) + between + inner[: -dma.dimensions]) or [
                Stride(1, 0)
            ]
            most = min(dma.task_repeats, dma.iterations) if last.stride else dma.task_repeats
            written += senders * prod(size for size, _ in outer) * -(-last.size // most)
    return written


def ring_descriptors(plan: Plan) -> float:
    """Those for the mem tiles' rings whose chains are too long to loop by themselves."""
    mem_tile = plan.device.mem_tile
    if not mem_tile:
        return 0
    rings = (e for e in plan.bundles if plan.is_staged(e.lane) and e.cadence != "once")
    links = {bundle: _links(plan, bundle) for bundle in rings}
    streams = {e: Counter(s.channel.tile for s in plan.streams if e in s.parts) for e in links}
    chains = {e: _chain(plan, e, links[e]) * max(streams[e].values()) for e in links}
    written = 0.0
    while sum(chains.values()) > _USABLE_SHARE * mem_tile.dma.descriptors:
        longest = max(chains, key=chains.__getitem__)
        del chains[longest]
        others = _followers(plan, longest)
        if links[longest] > 1 or others or _rounds(plan, longest) == 1:
            runs = _turns(plan, longest) * len(plan.bundles[longest])
            for_a_fetch = min(links[longest], _FOR_A_RUN * runs) + _FOR_A_RUN * others
            steps = plan.tiling.steps if longest.cadence == "step" else 1
            fetches = max(1, steps // plan.fetch_steps(longest.lane))
            written += streams[longest].total() * fetches * for_a_fetch
    return written * plan.tiling.block_count


def _blocks(plan: Plan, local: Local) -> Pattern:
    """From each block that fetches a tensor to the next."""
    assert local.bundle
    layout, is_kept = local.in_home.layout, _rounds(plan, local.bundle) > 1
    is_kept |= local.bundle.cadence == "once"
    loops = (loop for loop in plan.tiling.block_loops if len(loop.starts) > 1)
    steps = (Stride(len(e.starts), layout.offset({e.dim: e.starts[1]})) for e in loops)
    return tuple(step for step in steps if step.stride or not is_kept)


def _fetches(plan: Plan, local: Local) -> Pattern:
    """From each fetch of a block to the next."""
    assert local.bundle
    if local.bundle.cadence != "step":
        return ()
    steps = factor_out(plan.tiling.k_steps, plan.fetch_steps(local.bundle.lane))[0]
    return local.in_home.layout.walk(only(steps, local.dims))


def _one_fetch(plan: Plan, local: Local) -> Pattern:
    """What one fetch takes, for all the cores that the first mem tile serves."""
    assert local.bundle
    layout = local.in_home.layout
    if not plan.is_staged(local.bundle.lane):
        return layout.walk(local.layout.digits)
    streams = [stream for stream in plan.streams if local.bundle in stream.parts]
    own = (stream for stream in streams if stream.channel.tile == streams[0].channel.tile)
    cores = [part.cores[0] for stream in own for part in stream.parts[local.bundle]]
    offsets = [layout.offset(plan.tiling.cores[core]) for core in cores[:2]]
    parts = Stride(len(cores), max(offsets) - min(offsets))
    return simplify((parts, *layout.walk(plan.l2_layout(local).digits)))


def _turns(plan: Plan, bundle: Bundle) -> int:
    return max(len(stream.parts.get(bundle, ())) for stream in plan.streams)


def _rounds(plan: Plan, bundle: Bundle) -> int:
    reuse = plan.reuse(bundle.lane) if bundle.cadence == "step" else None
    return reuse.rounds if reuse else 1


def _links(plan: Plan, bundle: Bundle) -> int:
    """The descriptors that pass one fetch between L2 and the cores of a stream."""
    locals_, steps = plan.bundles[bundle], plan.fetched(bundle)
    assert plan.device.mem_tile is not None
    if (turns := _turns(plan, bundle) * len(locals_)) > 1:
        return turns * volume(steps)
    pattern = plan.l2_layout(locals_[0]).walk(steps + locals_[0].layout.digits)
    return prod(size for size, _ in pattern[: -plan.device.mem_tile.dma.dimensions])


def _chain(plan: Plan, bundle: Bundle, links: int) -> float:
    """The descriptors that one stream needs to fill its ring and to empty it, without the host."""
    sending = (links + 2 * _followers(plan, bundle)) * _rounds(plan, bundle)
    return plan.l2_depth(bundle) * (sending + len(plan.bundles[bundle]))


def _followers(plan: Plan, bundle: Bundle) -> int:
    """The other inputs that share an operand's stream."""
    if bundle == OUTPUTS or bundle.cadence != "step":
        return 0
    others = (each for each in plan.bundles if each.lane == bundle.lane and each != bundle)
    return sum(len(plan.bundles[each]) for each in others)
