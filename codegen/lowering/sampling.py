"""How long the host will be busy with a stage, from lowering a sample of its channels."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.program.toolchain import is_ryzen
from codegen.lowering.channels import assign_descriptors
from codegen.lowering.host import runs_of
from codegen.lowering.rings import lay_out_storage
from codegen.mapping.plan import OUTPUT_PORT, Plan
from codegen.mapping.streams import connect

_MOST_BLOCKS = 64  # Later ones are taken to be like these.


class HostLoad(NamedTuple):
    """The cycles that the host spends on writing descriptors and queueing tasks."""

    for_tensors: float = 0  # on the channels that walk whole tensors, mostly the shims'
    for_rings: float = 0  # on the channels whose chains are too long to loop by themselves

    @property
    def cycles(self) -> float:
        return self.for_tensors + self.for_rings


def host_load(plan: Plan) -> HostLoad:
    """Lowers the channels of a few columns, and of one core, and takes the others to be alike."""
    columns = _columns(plan)
    streams = tuple(stream for stream in plan.streams if stream.channel.tile.col in columns)
    sample = replace(plan, streams=streams)
    cores = [Counter(core for each in streams for core in each.cores).most_common(1)[0][0]]
    channels = assign_descriptors(sample, lay_out_storage(sample, cores))
    if is_ryzen(plan.device) and channels.leads_cores(plan):
        connect(plan, spare_port=True)  # This refuses the plan if the cores' tokens find no port.
    timing, blocks = plan.device.timing.host, min(plan.tiling.block_count, _MOST_BLOCKS)
    cycles = Counter[bool]()
    for script, ids in channels.hosted:
        tile, runs = script.channel.tile, [*runs_of(plan, script, ids, blocks)]
        waits = max(0, len(runs) - plan.device.spec(tile).dma.queue_depth)
        busy = timing.descriptor_write_cycles * sum(len(run.chain) for run in runs)
        busy += timing.task_push_cycles * len(runs) + timing.await_cycles * waits
        alike = len(plan.tiling.cores) if tile in cores else columns[tile.col]
        cycles[script.shifts is None] += busy * alike
    scale = plan.tiling.block_count / blocks
    return HostLoad(cycles[False] * scale, cycles[True] * scale)


def _columns(plan: Plan) -> dict[int, int]:
    """Gives one column for each set that has equal streams and edges, with the set's size."""
    tiling, kinds = plan.tiling, dict[Tile, list[object]]()
    padded = [loop for loop in tiling.block_loops if tiling.is_padded(loop.dim)]
    for stream in plan.streams:
        places = [tiling.cores[core] for core in stream.cores if stream.port == OUTPUT_PORT]
        clipped = [
            starts[-1] + place.get(dim, 0) + tiling.tile_extents[dim] > tiling.sizes[dim]
            for dim, starts in padded
            for place in places
        ]
        kinds.setdefault(stream.channel.tile, []).append((stream.port, *clipped))
    first = {tuple(kind): tile.col for tile, kind in reversed(kinds.items())}
    return Counter(first[tuple(kind)] for kind in kinds.values())
