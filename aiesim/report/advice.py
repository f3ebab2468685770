"""What to try against each limit, leaving out what the program already does or cannot do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from aiesim.device.model import Device
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.report.measurements import BANK_CONFLICT, StageMeasurements
from aiesim.report.roofline import Demand

NOTABLE = 0.1  # the least share of lost cycles that is worth advice

LARGER_TASKS = "Move more with each task: use larger tiles."
LESS_STREAMING = "Do more work for each byte streamed: use larger tiles, or narrower types."


def against_fixed_cost(program: Program, cost: str) -> str:
    if cost == "dispatch":
        return "Give each dispatch more work: batch several problems into one run."
    if cost == "reconfiguration":
        return "Use fewer stages, or give each more work: every stage reloads the array."
    tensors = {tensor.name: tensor for tensor in program.tensors}
    copies = [step for step in program.steps if isinstance(step, HostCopy)]
    copied = [tensors[name] for copy in copies for name in (copy.source, copy.target)]
    ways = []
    if any(prod(each.view.shape) > prod(each.shape) for each in copied):
        ways.append("use sizes that are multiples of the tile")
    if any(each.kind == "input" for each in copied):
        ways.append("list constant inputs in `schedule.prepacked`")
    return f"Avoid the host's copies: {', or '.join(ways)}." if ways else ""


@dataclass(frozen=True)
class Adviser:
    """Advice on one stage. An empty string is none."""

    device: Device
    stage: Stage
    measured: StageMeasurements
    demand: Demand

    def more_cores(self) -> str:
        working, present = self.demand.cores, self.device.columns * self.device.core_rows
        if idle := len(self.stage.labels.idle_cores):
            return f"Use smaller tiles in m and n: {idle} of {working + idle} cores get no work."
        return f"Use more cores: {working} of {present} work." if working < present else ""

    def less_traffic(self) -> str:
        if self.demand.dram_bytes <= (1 + NOTABLE) * self.measured.tensor_bytes:
            return "Use narrower types: the tensors already cross DRAM just once."
        has_mem_tiles = self.device.first_core_row > 1
        if not has_mem_tiles or self.stage.labels.schedule.get("dataflow") == "resident":
            return "Read less from DRAM: use larger tiles in m and n."
        return (
            f"Read less from DRAM: keep an operand in the mem tiles{self._by('dataflow')}, or use "
            "larger tiles in m and n."
        )

    def longer_rows(self) -> str:
        if not self.stage.labels.schedule:
            return "Fetch longer rows from DRAM: give the shims' descriptors longer inner runs."
        return (
            "Fetch longer rows from DRAM: raise `schedule.l2_k` or the tile's innermost size, or "
            "list constant inputs in `schedule.prepacked`."
        )

    def more_overlap(self) -> str:
        allocations = self.stage.labels.allocations
        if allocations and all(each.depth > 1 for each in allocations):
            return "Overlap transfers with compute: give each core more tiles."
        return (
            "Overlap transfers with compute: give buffers a depth of 2, and each core several "
            "tiles."
        )

    def against_waits(self) -> Iterator[str]:
        """On what the cores lose, whatever the bound."""
        waits: Counter[str] = Counter()
        for each in self.measured.activity:
            if each.kind == "core":
                waits.update(each.waits)
        core_cycles = max(1, self.demand.cores * self.measured.cycles)
        for allocation in self.stage.labels.allocations:
            share = waits[f"buffer {allocation.name}"] / core_cycles
            if allocation.level == "L1" and allocation.depth == 1 and share > NOTABLE / 2:
                yield (
                    f"Give {allocation.name} a depth of 2 in `schedule.buffers`, if it fits: cores "
                    f"wait {share:.0%} of the time for its only copy."
                )
        if (share := waits[BANK_CONFLICT] / core_cycles) > NOTABLE:
            yield (
                "Use smaller tiles, so that a call's buffers lie in different banks: conflicts "
                f"take {share:.0%} of the cores' time."
            )

    def against_slow_calls(self) -> Iterator[str]:
        demand = self.demand
        if demand.matmul_cycles and demand.efficiency < 1 - 2 * NOTABLE and self._k_is_split():
            yield (
                f"Raise the tile's k{self._by('tile.k')}, if it fits: every call loads and stores "
                "all of its C."
            )
        if demand.macs < (1 - NOTABLE) * demand.executed_macs:
            share = 1 - demand.macs / demand.executed_macs
            yield f"Choose tiles that divide the problem: {share:.0%} of the MACs are padding."

    def _k_is_split(self) -> bool:
        """Taken to be so where no loop is labelled."""
        labels = self.stage.labels
        return not labels.loops or any(
            loop.kind == "time" and loop.extent > 1 and labels.roles.get(dim) == "K"
            for loop in labels.loops
            for dim in loop.dim.split("*")
        )

    def _by(self, key: str) -> str:
        """Only a generated stage has a schedule to change."""
        return f" with `schedule.{key}`" if self.stage.labels.schedule else ""
