"""A kernel's steps as the scalar block of a `linalg.generic`."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.mlir.printing.scope import label
from aiesim.mlir.scalars import CASTS, spell
from aiesim.mlir.spelling import Type, constant, element_type
from aiesim.program.kernels import Kernel, Step


class ScalarBlock:
    """The scalar block of a generic. Steps can use the first `inputs` of its arguments."""

    def __init__(
        self,
        kernel: Kernel,
        types: Sequence[Type],
        helpers: dict[str, tuple[str, ...]],
        arguments: list[DType],
        inputs: int,
    ) -> None:
        """`types` are those of the kernel's parameters. `helpers` gains what the steps call."""
        self.kernel, self.types, self.helpers = kernel, types, helpers
        signature = ", ".join(f"%x{i}: {element_type(dtype)}" for i, dtype in enumerate(arguments))
        self.lines = [label(f"^bb0({signature}):")]
        self.values = [(f"%x{i}", dtype, "") for i, dtype in enumerate(arguments[:inputs])]

    def add(self, steps: Sequence[Step]) -> int:
        """Returns the number of the last value."""
        for step in steps:
            text = self._step(step)
            self.values.append((f"%{len(self.lines) - 1}", step.dtype, step.op))
            self.lines.append(f"{self.values[-1][0]} = {text}")
        return len(self.values) - 1

    def factor(self, value: int, accumulator: DType) -> int:
        """Widens a factor. A reader takes one conversion off each, so none may pass for that."""
        _, dtype, op = self.values[value]
        if dtype is accumulator and op != "convert":
            return value
        return self.add([Step("convert", accumulator, (value,))])

    def yielding(self, results: Sequence[int]) -> list[str]:
        names = ", ".join(self.values[result][0] for result in results)
        types = ", ".join(element_type(self.values[result][1]) for result in results)
        return [*self.lines, f"linalg.yield {names} : {types}"]

    def _step(self, step: Step) -> str:
        kernel, type, number = self.kernel, element_type(step.dtype), step.constant
        if step.op == "constant":
            return constant(number, type)
        if step.op == "index":
            name = f"%index{len(self.lines)}"
            self.lines.append(f"{name} = linalg.index {int(number)} : index")
            return f"arith.index_cast {name} : index to i32"
        if step.op == "scalar":
            given = self.types[int(number) - kernel.scalars]
            cast = "index_cast" if given == "index" else "bitcast"
            return f"arith.{cast} %n{int(number)} : {given} to i32"
        args = [self.values[arg] for arg in step.args]
        spelling = spell(step, [dtype for _, dtype, _ in args], kernel.narrowing)
        if spelling is None:
            raise RefusedError(f"kernel {kernel.name} has no meaning: {step.op} in {type}")
        names = ", ".join(name for name, _, _ in args)
        types = ", ".join(element_type(dtype) for _, dtype, _ in args)
        if spelling.definition:
            self.helpers[spelling.name] = spelling.definition
            return f"func.call @{spelling.name}({names}) : ({types}) -> {type}"
        signature = f"{types} to {type}" if spelling.name in CASTS else type
        return f"{spelling.name} {names} : {signature}"
