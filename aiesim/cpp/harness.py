"""Calls a C++ kernel on NumPy arrays, with no design around it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from aiesim.arrays import Array
from aiesim.cpp.linking import UserKernel, UserKernels
from aiesim.cpp.pricing import call_cost
from aiesim.cpp.runtime import FAULTED, HostCores
from aiesim.device.loading import load_device
from aiesim.device.model import Device, Tile
from aiesim.errors import RefusedError, RunError
from aiesim.program.kernels import CppFunction

_TILE = Tile(0, 2)


class KernelHarness:
    """One core with C++ files loaded. Its statics and modes last from call to call."""

    def __init__(self, kernels: Iterable[UserKernel], device: Device | str = "npu1") -> None:
        self._device = device if isinstance(device, Device) else load_device(device)
        self._kernels = UserKernels(kernels)
        self._kernels.build(self._device)
        self._cores = HostCores()
        self.counts: dict[str, int] = {}  # of the latest call's operations, by class

    def call(self, name: str, *arguments: Array | int | float) -> int:
        """Runs a function, which changes the arrays in place. Returns its predicted cycles."""
        arrays = [each for each in arguments if isinstance(each, np.ndarray)]
        if not all(array.flags.c_contiguous and array.flags.writeable for array in arrays):
            raise RefusedError(f"{name} needs arrays that are contiguous and writable")
        kernel = self._kernels.find(name, list(map(_mlir_type, arguments)))
        if kernel is None or not isinstance(kernel.function, CppFunction):
            raise RefusedError(f"no C++ file was given for {name}")

        distinct = {id(array): array for array in arrays}
        self._cores.set_buffers([(array, array.nbytes, 0) for array in distinct.values()])
        values = [
            list(distinct).index(id(a)) if isinstance(a, np.ndarray) else a for a in arguments
        ]
        outcome = self._cores.call(self._cores.site(_TILE, kernel.function), values)
        if outcome == FAULTED:
            raise RunError(f"{name} {self._cores.fault()}")
        profile = self._cores.profile(outcome, len(arrays))
        self.counts = dict(profile.counts)
        return call_cost(self._device, kernel, profile).cycles


def _mlir_type(argument: object) -> str:
    if isinstance(argument, np.ndarray):
        return "memref"
    if isinstance(argument, float | np.float32):
        return "f32"
    return "i64" if isinstance(argument, int | np.integer) else type(argument).__name__
