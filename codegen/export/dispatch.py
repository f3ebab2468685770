"""What AMD's compiler is to build of a program, and the order in which the host starts it."""

from __future__ import annotations

from dataclasses import dataclass

from aiesim.errors import CapacityError
from aiesim.mlir.printing.driver import DRIVER, Driver
from aiesim.program.model import HostCopy, Program, Stage

MOST_ARGUMENTS = 16  # kMaxHostBOs in mlir-aie's tools/aiecc/SidecarFiles.h


@dataclass(frozen=True)
class Dispatch:
    """One start of a runtime sequence, on these tensors in this order."""

    device: str  # the symbol of an `aie.device`
    sequence: str
    tensors: tuple[str, ...]
    fused: bool = False  # loads its own configurations, so it is a full ELF and has no xclbin

    @property
    def binary(self) -> str:
        return f"build/{self.device}.{'elf' if self.fused else 'xclbin'}"

    @property
    def instructions(self) -> str | None:
        return None if self.fused else f"build/{self.device}.{self.sequence}.bin"


def obstacle_to_fusing(program: Program) -> str | None:
    """Says why several stages cannot be one dispatch, if they cannot."""
    places = [at for at, step in enumerate(program.steps) if isinstance(step, Stage)]
    if len(places) < 2:
        return None
    if program.device.mlir_name != "npu2":
        return "mlir-aie tests a change of configuration inside one dispatch only on npu2"
    if places[-1] - places[0] >= len(places):
        return "the host has work to do between two of them"
    if len(program.tensors) > MOST_ARGUMENTS:
        return f"they use {len(program.tensors)} buffers, and a dispatch takes {MOST_ARGUMENTS}"
    return None


def host_steps(program: Program, fused: bool) -> list[Dispatch | HostCopy]:
    """Lists the host's steps, with a dispatch for each stage, or if `fused` one for all."""
    everything = tuple(tensor.name for tensor in program.tensors)
    if len(program.stages) == 1 and not program.reloads:
        dispatches = [Dispatch(program.stages[0].name, "sequence", everything)]
    elif fused and program.device.mlir_name == "npu2":
        dispatches = [Dispatch(DRIVER, "sequence", everything, fused=True)]
    else:
        dispatches = [Dispatch(*run) for run in Driver(program).starts]
    for dispatch in dispatches:
        if len(dispatch.tensors) > MOST_ARGUMENTS:
            raise CapacityError(
                f"stage {dispatch.device} takes {len(dispatch.tensors)} buffers, and AMD's "
                f"compiler allows a dispatch {MOST_ARGUMENTS}; join some inputs into one tensor",
                "buffer arguments",
            )
    pending = iter(dispatches)
    steps = (next(pending, None) if isinstance(step, Stage) else step for step in program.steps)
    return [step for step in steps if step is not None]
