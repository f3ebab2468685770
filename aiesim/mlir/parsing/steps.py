"""The scalar block of a kernel's `linalg.generic`, as steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from aiesim.dtypes import DType
from aiesim.mlir.parsing.helpers import is_as_written
from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.scalars import Spelling, spell, step_name
from aiesim.ops import OPS, Combiner
from aiesim.program.kernels import Narrowing, Step


class GenericBody(NamedTuple):
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    combiners: tuple[Combiner | None, ...]  # with which each result joins its output


class StepReader:
    def __init__(
        self, functions: Mapping[str, OpNode], narrowing: Narrowing, scalars: Sequence[SsaValue]
    ) -> None:
        self.functions = functions
        self.narrowing = narrowing
        self.scalars = scalars

    def body(self, generic: OpNode, types: Sequence[DType], inputs: int) -> GenericBody:
        """Steps may use the first `inputs` block arguments. The others can only be combined."""
        block = generic.body()
        if [generic.dtype(arg.type) for arg in block.args] != list(types):
            raise generic.error("needs a block argument of each operand's element type")
        if not block.ops or block.ops[-1].name != "linalg.yield":
            raise generic.error("must end with `linalg.yield`")
        *ops, last = block.ops
        numbers = {value: index for index, value in enumerate(block.args[:inputs])}
        held = dict(zip(last.operands, block.args[inputs:], strict=False))
        loops: dict[SsaValue, int] = {}
        combined: dict[SsaValue, tuple[int, Any]] = {}
        steps: list[Step] = []

        def number(op: OpNode, value: SsaValue) -> int:
            if value not in numbers:
                steps.append(self._from_outside(op, value))
                numbers[value] = len(numbers)
            return numbers[value]

        for op in ops:
            if len(op.results) != 1:
                raise op.error("is not supported in a kernel's body, where each op has one result")
            result, own = op.results[0], held.get(op.results[0])
            if op.name == "linalg.index":
                loops[result] = op.get("dim", int)
            elif own in op.operands and len(op.operands) == 2:
                combiner = self._step(op, (0, 1)).op
                if combiner not in get_args(Combiner):
                    raise op.error(f"cannot reduce; use one of {', '.join(get_args(Combiner))}")
                combined[result] = number(op, op.operands[op.operands[0] is own]), combiner
            else:
                step = self._position(op, loops)
                step = step or self._step(op, tuple(number(op, x) for x in op.operands))
                steps.append(step)
                numbers[result] = len(numbers)
        ends = [combined.get(value) or (number(last, value), None) for value in last.operands]
        return GenericBody(
            tuple(steps), tuple(end[0] for end in ends), tuple(end[1] for end in ends)
        )

    def check_helper(self, call: OpNode, helper: Spelling) -> None:
        if helper.name not in self.functions:
            raise call.error(f"names @{helper.name}, and there is no such function")
        if not is_as_written(self.functions[helper.name], helper.definition):
            raise self.functions[helper.name].error(
                f"@{helper.name} is built into the cores, and cannot be edited"
            )

    def _from_outside(self, op: OpNode, value: SsaValue) -> Step:
        """MLIR's passes hoist constants out of a body, and drop the cast of an i32 parameter."""
        if value in self.scalars and value.type == "i32":
            return Step("scalar", DType.I32, constant=self.scalars.index(value))
        if isinstance(value.meaning, int | float) and value not in self.scalars:
            return Step("constant", op.dtype(value.type), constant=value.meaning)
        raise op.error(f"uses %{value.name}, which is not an input or an earlier step")

    def _position(self, op: OpNode, loops: Mapping[SsaValue, int]) -> Step | None:
        """Gives the step for a cast of a loop's index or of a scalar parameter."""
        if op.name in ("arith.index_cast", "arith.bitcast"):
            source, dtype = op.operands[0], op.dtype(op.results[0].type)
            if source in loops:
                return Step("index", dtype, constant=loops[source])
            if source in self.scalars:
                return Step("scalar", dtype, constant=self.scalars.index(source))
        return None

    def _step(self, op: OpNode, args: tuple[int, ...]) -> Step:
        spelled = op.get("callee", str) if op.name == "func.call" else op.name
        if op.name == "arith.constant":
            return Step("constant", op.dtype(op.results[0].type), constant=op.fields["value"])
        name = step_name(spelled)
        if name is None:
            raise op.error(f"is not supported in a kernel's body: {spelled} is none of its steps")
        arity = OPS[name].arity if name in OPS else 1
        if len(args) != arity:
            raise op.error(f"needs {arity} operands and one result")
        step = Step(name, op.dtype(op.results[0].type), args)
        sources = [op.dtype(operand.type) for operand in op.operands]
        spelling = spell(step, sources, self.narrowing)
        if spelling is None:
            raise op.error(f"is not modelled in {step.dtype}")
        if spelling.name != spelled:
            raise op.error(
                f"does not agree with its types and the kernel's `aiesim.rounding` and "
                f"`aiesim.saturate`, for which {sources[0]} to {step.dtype} is {spelling.name}"
            )
        if spelling.definition:
            self.check_helper(op, spelling)
        return step
