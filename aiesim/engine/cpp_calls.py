"""Python's part in the calls of a user's C++: it sets them up, prices each new kind of call, and
words a fault. The calls themselves are made by rules/cpp.py."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from aiesim.arrays import Array
from aiesim.cpp.pricing import call_cost
from aiesim.cpp.runtime import MAX_ARGUMENTS, HostCores
from aiesim.engine import tables as t
from aiesim.engine.lowering.banks import BufferUse
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.waits import core_error
from aiesim.errors import RefusedError, RunError
from aiesim.jit.rows import table_over
from aiesim.program.code import Call, GetCascade, PutCascade, walk
from aiesim.program.kernels import External, Kernel, cpp_function

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


class CppCalls:
    def __init__(self, lowered: LoweredStage, memories: Mapping[int, Array]) -> None:
        """A kernel sees zeros in a buffer whose number `memories` lacks."""
        self._lowered = lowered
        self._cores = cores = HostCores()
        machine, stage = lowered.machine, lowered.stage
        cores.set_buffers(
            [(memories.get(n), b.nbytes, b.address or 0) for n, b in enumerate(stage.buffers)]
        )
        self._refuse_mixed_cascades()
        for cascade in stage.cascades:
            cores.add_cascade(cascade.source, cascade.target)
        kernels = {kernel.name: kernel for kernel in stage.kernels}
        for address, source in enumerate(lowered.code.sources):
            if isinstance(source, Call) and (function := cpp_function(kernels[source.kernel])):
                tile = stage.cores[bisect_right(lowered.entries, address) - 1].tile
                machine.code[address].site = cores.site(tile, function)
                machine.code[address].result = t.NONE  # each load numbers its profiles afresh
        self._arguments = np.zeros(MAX_ARGUMENTS, np.int64)
        machine.cpp_arguments = table_over(self._arguments)
        machine.cpp_arguments_address = self._arguments.ctypes.data
        machine.cpp_call = cores.call_address

    def drain_with(self, datapath: Datapath, log: Array) -> None:
        """Lets the rules finish the copies that are in the log before a call, without Python."""
        machine = self._lowered.machine
        machine.cpp_drain, machine.cpp_log = datapath.drain(log)

    def price(self, call: t.CoreOp, warnings: dict[str, str]) -> None:
        """Adds the variant for what the call that has just returned did."""
        lowered, machine = self._lowered, self._lowered.machine
        kernel, number = lowered.stage.kernels[call.a], machine.actors[machine.culprit].profile
        assert isinstance(kernel, External)
        numbers = [machine.call_buffers[at] for at in range(call.c - call.b)]
        buffers = [lowered.stage.buffers[each] for each in numbers]
        profile = self._cores.profile(number - 1, len(buffers))
        if "stray_load" in profile.counts:
            warnings[f"@{kernel.name}"] = (
                f"{kernel.name} loads beyond one of its buffers, though no result depended on "
                "those bytes"
            )
        cost = call_cost(lowered.device, kernel, profile, buffers)
        variant = t.Variant(
            profile=number,
            gets=profile.counts.get("cascade_get", 0),
            puts=profile.counts.get("cascade_put", 0),
        )
        bindings = [
            t.Binding(each, self._footprint(each, read), t.READ, self._footprint(each, written))
            for each, read, written in zip(numbers, profile.read, profile.written, strict=True)
        ]
        uses = list(map(BufferUse, buffers, map(len, profile.read), map(len, profile.written)))
        lowered.calls.add_variant(machine, call, variant, bindings, cost, uses, profile.counts)

    def fault(self, address: int) -> RunError:
        call = self._lowered.code.sources[address]
        assert isinstance(call, Call)
        sentence = f"calls {call.kernel}, which {self._cores.fault()}"
        if not self._lowered.machine.with_values:
            sentence += "; a timing-only run gives it zeros for data"
        return core_error(self._lowered, call, sentence)

    def _footprint(self, number: int, span: range) -> int:
        if not span:
            return t.NONE
        buffer = self._lowered.stage.buffers[number]
        return self._lowered.footprints.of_bytes(buffer, [(span.start, span.stop)])

    def _refuse_mixed_cascades(self) -> None:
        """The words that C++ puts are kept apart from those of MLIR's own operations."""
        stage = self._lowered.stage
        kernels = {kernel.name: kernel for kernel in stage.kernels}
        in_mlir, in_cpp = set(), set()
        for core in stage.cores:
            for statement in walk(core.body):
                kernel = kernels[statement.kernel] if isinstance(statement, Call) else None
                if kernel and cpp_function(kernel):
                    in_cpp.add(core.tile)
                elif isinstance(statement, PutCascade | GetCascade) or (
                    isinstance(kernel, Kernel) and any(p.cascade for p in kernel.parameters)
                ):
                    in_mlir.add(core.tile)
        for cascade in stage.cascades:
            ends = {cascade.source, cascade.target}
            if ends & in_mlir and ends & (in_cpp - in_mlir):
                raise RefusedError(
                    f"the cascade from {cascade.source} to {cascade.target} has C++ at one end and "
                    "MLIR operations at the other, which is not modelled; use one kind at both"
                )
