"""What a planned stage asks of the cores, the streams and DRAM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from math import prod

from aiesim.cost import kernel_cost
from aiesim.device.model import Device
from codegen.mapping.kernels import Invocation, kernels
from codegen.mapping.plan import OUTPUTS, Bundle, Plan


class Work:
    """Kernels count in cycles for a call, with no bank conflicts, and traffic for a mean block."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        calls = kernels(plan)
        self.before, self.step, self.after = (
            cycles_of(plan.device, each) for each in (calls.before, calls.each_step, calls.after)
        )
        # For each bundle that comes from DRAM or goes there, the tiles that each shim moves.
        self.shims: dict[Bundle, Counter[int]] = {bundle: Counter() for bundle in plan.bundles}
        for stream in plan.streams:
            for bundle, parts in stream.parts.items():
                home = plan.bundles[bundle][0].home
                if home and home.l2_address is None:
                    self.shims[bundle][stream.channel.tile.col] += len(parts)
        # What one fetch brings for one core.
        self.fetch_bytes = {
            bundle: sum(map(plan.l2_part_bytes, locals_))
            if plan.is_staged(bundle.lane)
            else self.tile_bytes(bundle)
            for bundle, locals_ in plan.bundles.items()
        }
        inputs = [bundle for bundle in plan.bundles if bundle != OUTPUTS]
        # What a core must have before it can do anything.
        self.operands = [each for each in inputs if each.cadence == "step"] or inputs
        self.copies = copy_cycles(plan.device, _copied_bytes(plan))

    def is_single(self, bundle: Bundle) -> bool:
        return min(local.depth for local in self.plan.bundles[bundle]) == 1

    def tile_bytes(self, bundle: Bundle) -> int:
        return sum(local.tile_bytes for local in self.plan.bundles[bundle])

    def deliveries(self, bundle: Bundle) -> int:
        return self.plan.tiling.steps if bundle.cadence == "step" else 1

    def packets(self, bundle: Bundle) -> int:
        """The tiles that take turns on the busiest stream between a hub and cores."""
        return max(len(stream.parts.get(bundle, ())) for stream in self.plan.streams)

    def fetched_share(self, bundle: Bundle) -> float:
        """Of the blocks, those that do not find the bundle resident."""
        reuse = self.plan.reuse(bundle.lane) if bundle.cadence == "step" else None
        return 1 / reuse.rounds if reuse else 1

    def fetches(self, bundle: Bundle) -> int:
        """In a block that does not find the bundle resident."""
        return max(1, self.deliveries(bundle) // self.plan.fetch_steps(bundle.lane))

    def link_bytes(self, bundle: Bundle) -> float:
        """On the busiest stream, whether between a hub and cores or between a shim and a hub."""
        to_cores = self.packets(bundle) * self.deliveries(bundle) * self.tile_bytes(bundle)
        if not self.plan.is_staged(bundle.lane):
            return to_cores
        return max(to_cores, max(self.shims[bundle].values()) * self._part_bytes(bundle))

    def dram_bytes(self, bundle: Bundle) -> float:
        return sum(self.shims[bundle].values()) * self._part_bytes(bundle)

    def _part_bytes(self, bundle: Bundle) -> float:
        return self.fetched_share(bundle) * self.fetches(bundle) * self.fetch_bytes[bundle]


def cycles_of(device: Device, invocations: Iterable[Invocation]) -> int:
    return sum(kernel_cost(device, kernel).cycles for kernel, _ in invocations)


def _copied_bytes(plan: Plan) -> int:
    """What the host reads and writes to pad or pack tensors for a stage."""
    workload, nbytes = plan.graph.workload, 0
    for local in (local for local in plan.locals if local.origin):
        target = local.origin if local.bundle == OUTPUTS else local.home
        assert target is not None
        elements = prod(workload.shape(workload.tensors[target.tensor]))
        nbytes += local.dtype.bytes_of(elements) + local.dtype.bytes_of(target.layout.span)
    return nbytes


def task_cycles(device: Device) -> int:
    """For the host to start a channel on one descriptor."""
    return device.timing.host.descriptor_write_cycles + device.timing.host.task_push_cycles


def copy_cycles(device: Device, nbytes: float) -> float:
    return nbytes * device.clock_mhz / device.timing.host.copy_gb_per_s / 1000
