"""The datapath: it owns every byte, and does the work that the timing engine logs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from aiesim.cores.work import Table
from aiesim.program.code import BufferRef
from aiesim.program.fabric import Descriptor
from aiesim.program.kernels import External
from aiesim.program.model import HostCopy, Program, Stage


class Datapath:
    """The memories of one run. Tile memories start as zeros and outlive each stage."""

    def __init__(
        self, program: Program, inputs: Mapping[str, NDArray[Any]], threads: int | None = None
    ) -> None:
        """Places the inputs. Each has its tensor's shape and dtype; an inout may be left out."""
        raise NotImplementedError

    def load_stage(self, stage: Stage, descriptors: Sequence[Descriptor]) -> None:
        """Writes the buffers' initial bytes. Logs then number `descriptors` in this order."""
        raise NotImplementedError

    def run(self, log: Table) -> None:
        """Does the work of every row, with the result of doing it in order."""
        raise NotImplementedError

    def buffer(self, name: str) -> NDArray[Any]:
        """A live view of a buffer of the stage, in its shape and dtype (i4 as flat bytes)."""
        raise NotImplementedError

    def call_external(self, kernel: External, args: Sequence[BufferRef | int | float]) -> None:
        raise NotImplementedError

    def host_copy(self, step: HostCopy) -> None:
        raise NotImplementedError

    def outputs(self) -> dict[str, NDArray[Any]]:
        """Every output, and each inout that was written. Raises RunError if an output has a gap."""
        raise NotImplementedError
