"""What the host program hands to the sequence that it starts: tensors and numbers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import Memory
from aiesim.mlir.spelling import FLOAT_TYPES, MemRef, Type, row_major
from aiesim.program.fabric import Stride, Task
from aiesim.program.kernels import View
from aiesim.program.model import DramTensor, Stage
from aiesim.program.nibbles import has_nibbles


class PackedTensor(Memory):
    """A tensor of nibbles, which the text counts in bytes."""


@dataclass
class Numbers:
    """The user's values for scalar arguments, scratchpad parameters and control packets.

    They decide what the host's instructions are, so they are constants of the Program.
    """

    given: Mapping[str, ArrayLike]
    asked: list[str] = field(default_factory=list)

    def get(self, op: OpNode, type: Type, name: str, *aliases: str) -> float:
        self.asked += [name, *aliases]
        keys = [key for key in dict.fromkeys((name, *aliases)) if key in self.given]
        if not keys:
            raise op.error(
                f"needs a value for {name}, of type {type}; give it as --arg {name}=VALUE, or in "
                "`arguments` from Python"
            )
        if len(keys) > 1:
            raise op.error(f"is given one number twice, as {keys[0]} and as {keys[1]}")
        given = np.asarray(self.given[keys[0]])
        if given.ndim or given.dtype.kind not in "biufV":
            raise op.error(f"needs {name} to be one number, of type {type}")
        value = given.item()
        if type in FLOAT_TYPES:
            return float(value)
        digits = str(type).lstrip("siu")
        bits = int(digits) if digits.isdigit() else 64
        if not (-(2 ** (bits - 1)) <= value < 2**bits and value == int(value)):
            raise op.error(f"needs {name} to be a whole number of type {type}, and it is {value}")
        return int(value)

    def array(self, op: OpNode, tensor: DramTensor, purpose: str) -> Array:
        """Gives a tensor's elements, in a row."""
        self.asked.append(tensor.name)
        if tensor.name not in self.given:
            raise op.error(
                f"needs the values of {tensor.name}, for {purpose}; give them as --arg "
                f"{tensor.name}=FILE, or in `arguments` from Python"
            )
        values = np.asarray(self.given[tensor.name])
        if values.dtype.kind in "iu" and 8 * values.itemsize == tensor.view.dtype.bits:
            return values.ravel()  # a header's parity bit is not a sign
        return convert_array(tensor.name, values, tensor.view.dtype)[0].ravel()

    def refuse_unused(self) -> None:
        for name in sorted(self.given.keys() - set(self.asked)):
            known = ", ".join(dict.fromkeys(self.asked)) or "none"
            raise RefusedError(f"the program takes no number named {name}; it takes {known}")


def argument_tensors(sequence: OpNode) -> list[DramTensor]:
    """Gives a foreign sequence's memrefs, each named for its place among all the arguments."""
    tensors = []
    for index, argument in enumerate(sequence.body().args):
        if str(argument.type).startswith("memref"):
            type, dtype = sequence.memref(argument.type)
            axes = tuple((digit,) for digit in map(Stride, type.shape, row_major(type.shape)))
            name, shape, view = f"arg{index}", type.shape, View(dtype, axes)
            tensors.append(
                DramTensor(name, "input", shape, shape, view, type.elements, line=sequence.line)
            )
    return tensors


def argument_values(sequence: OpNode, tensors: list[DramTensor], numbers: Numbers) -> list[object]:
    """Tells what each argument of a foreign sequence means."""
    memories = {tensor.name: Memory(tensor.name, tensor.elements) for tensor in tensors}
    return [
        memories.get(f"arg{index}") or numbers.get(sequence, each.type, each.name, f"arg{index}")
        for index, each in enumerate(sequence.body().args)
    ]


def declared_values(sequence: OpNode, tensors: list[DramTensor]) -> list[object]:
    """A sequence that aiesim wrote for the host to start takes all of `aiesim.tensors`."""
    given = zip(sequence.body().args, tensors, strict=False)
    typed = [declared_memory(sequence, argument.type, tensor) for argument, tensor in given]
    return [*typed, *(Memory(tensor.name, tensor.elements) for tensor in tensors[len(typed) :])]


def declared_memory(op: OpNode, type: object, tensor: DramTensor) -> Memory:
    """Checks the type that the text gives one of `aiesim.tensors`, and gives what it names."""
    if has_nibbles(tensor.view.dtype) and type == MemRef.of([tensor.nbytes], DType.I8):
        return PackedTensor(tensor.name, tensor.nbytes)
    expected = MemRef.of([tensor.elements], tensor.view.dtype)
    if type != expected:
        raise op.error(f"has {type} for tensor {tensor.name}, and `aiesim.tensors` has {expected}")
    return Memory(tensor.name, tensor.elements)


def by_direction(tensors: list[DramTensor], stages: Iterable[Stage]) -> list[DramTensor]:
    """An output is written in full and never read. What is written in part keeps its input."""
    moved: Counter[tuple[str, str]] = Counter()
    for op in (op for stage in stages for op in stage.sequence):
        if isinstance(op, Task) and op.channel.tile.row == 0:
            for descriptor in op.chain:
                runs = min(op.repeat, descriptor.iteration.size) if descriptor.iteration else 1
                moved[descriptor.buffer, op.channel.direction] += descriptor.length * runs

    def classified(tensor: DramTensor) -> DramTensor:
        read, written = moved[tensor.name, "MM2S"], moved[tensor.name, "S2MM"]
        if not written:
            return tensor
        return replace(tensor, kind="inout" if read or written < tensor.elements else "output")

    return [classified(tensor) for tensor in tensors]
