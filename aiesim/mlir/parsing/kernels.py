"""Functions with linalg bodies, as Matmul and Elementwise kernels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

from aiesim.device.model import Instruction
from aiesim.dtypes import DType, Rounding
from aiesim.mlir.parsing.nodes import IndexMap, Node, Value
from aiesim.mlir.parsing.records import read_record
from aiesim.mlir.parsing.syntax import parse_text
from aiesim.mlir.scalars import (
    CASTS,
    FLOAT_OPS,
    HELPER_PREFIX,
    INTEGER_OPS,
    narrowing_steps,
    product_steps,
    spell,
)
from aiesim.mlir.spelling import MemRef
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Elementwise, Matmul, Narrowing, Operation, Step, View, arity

_STEP_OPS = {
    **{spelled: op for op, spelled in (*FLOAT_OPS.items(), *INTEGER_OPS.items())},
    **dict.fromkeys(CASTS, "convert"),
}
_SUM = -1  # in place of a parameter's position: the accumulator that a matmul allocates


@dataclass(frozen=True)
class _Operand:
    parameter: int
    dtype: DType
    digits: dict[int, Stride]  # by loop, in the loops' order

    def view(self, *axes: list[int]) -> View:
        return View(self.dtype, tuple(tuple(self.digits[loop] for loop in axis) for axis in axes))


@dataclass(frozen=True)
class _Generic:
    op: Node
    sizes: list[int]
    reductions: list[int]
    inputs: list[_Operand]
    outputs: list[_Operand]


def is_kernel(function: Node) -> bool:
    return any(op.name == "linalg.generic" for op in function.walk())


def read_kernel(function: Node, functions: dict[str, Node]) -> Matmul | Elementwise:
    return _KernelReader(function, functions).kernel()


def check_cast(op: Node) -> None:
    """A `memref.reinterpret_cast` must say what its type says, and stay inside its source."""
    source, target = op.operands[0].type, op.results[0].type
    layout = [op.items(f"static_{key}", int) for key in ("offsets", "sizes", "strides")]
    if not isinstance(source, MemRef) or not isinstance(target, MemRef) or layout[0] != [0]:
        raise op.error("is supported only with offset 0 and static sizes and strides")
    if layout[1:] != [list(target.shape), list(target.strides)] or source.element != target.element:
        raise op.error(f"has sizes {layout[1]} and strides {layout[2]}, and the type {target}")
    span = 1 + sum((size - 1) * step for size, step in zip(*layout[1:], strict=True))
    if source.layout is None and span > source.elements:
        raise op.error(f"spans {span:,} elements of {source}")


class _KernelReader:
    def __init__(self, function: Node, functions: dict[str, Node]) -> None:
        self.function = function
        self.functions = functions
        self.name = function.get("sym_name", str)
        rounding: Any = "nearest_even"
        if "aiesim.rounding" in function.fields:
            rounding = function.choice("aiesim.rounding", get_args(Rounding))
        self.narrowing = Narrowing(rounding, function.get("aiesim.saturate", bool, False))
        self.parameters = {value: index for index, value in enumerate(function.body().args)}
        self.zeroed = False

    def kernel(self) -> Matmul | Elementwise:
        first, *others = self._generics()
        if "aiesim.instruction" in self.function.fields and len(others) < 2:
            return self._matmul(first, others[0] if others else None)
        if others:
            raise self.function.error("must be one matmul, or one elementwise `linalg.generic`")
        return self._elementwise(first)

    def _generics(self) -> Iterator[_Generic]:
        ops, computed = self.function.body().ops, False
        for op in ops:
            if op.name == "linalg.generic":
                computed = True
                yield self._generic(op)
            elif op.name == "memref.reinterpret_cast" and op.operands[0] in self.parameters:
                check_cast(op)
                self.parameters[op.results[0]] = self._parameter(op, op.operands[0], exact=True)
            elif op.name == "memref.alloca" and _SUM not in self.parameters.values():
                op.memref(op.results[0].type)
                self.parameters[op.results[0]] = _SUM
            elif op.name == "linalg.fill" and not computed:
                values = [operand.meaning for operand in op.operands[:-1]]
                if values != [0] or self.parameters.get(op.operands[-1]) != _SUM:
                    raise op.error("is supported only to zero a matmul's accumulator")
                self.zeroed = True
            elif op.name != "arith.constant" and (op.name, op) != ("func.return", ops[-1]):
                raise op.unsupported("here in a kernel")

    def _parameter(self, op: Node, value: Value, exact: bool = False) -> int:
        position = self.parameters.get(value)
        if position is None or (exact and position == _SUM):
            raise op.error(f"uses %{value.name}, which is not a parameter of the kernel")
        return position

    def _generic(self, op: Node) -> _Generic:
        maps, iterators = op.items("indexing_maps", IndexMap), op.items("iterator_types", str)
        if len(maps) != len(op.operands) or op.results:
            raise op.error("needs memref operands, and one indexing map for each")
        operands = [
            self._operand(op, *pair, len(iterators)) for pair in zip(op.operands, maps, strict=True)
        ]
        sizes: list[int] = []
        for loop in range(len(iterators)):
            found = {operand.digits[loop].size for operand in operands if loop in operand.digits}
            if len(found) != 1:
                raise op.error(f"gives loop {loop} the sizes {sorted(found)}; it needs exactly one")
            sizes += found
        reductions = [loop for loop, kind in enumerate(iterators) if "parallel" not in kind]
        inputs = op.items("operandSegmentSizes", int)[0]
        return _Generic(op, sizes, reductions, operands[:inputs], operands[inputs:])

    def _operand(self, op: Node, value: Value, map: IndexMap, loops: int) -> _Operand:
        type = value.type
        dims = [loop for loop in map.results if loop is not None]
        if not isinstance(type, MemRef) or map.dims != loops or len(map.results) != len(type.shape):
            raise op.error(f"has a map that does not fit its loops and %{value.name}")
        if len(set(dims)) != len(map.results):
            raise op.error(f"must index each dim of %{value.name} with a loop of its own")
        digits = {
            loop: Stride(*rest)
            for loop, *rest in sorted(zip(dims, type.shape, type.strides, strict=True))
        }
        return _Operand(self._parameter(op, value), op.dtype(type.element), digits)

    def _check_order(self, op: Node, operands: list[_Operand]) -> None:
        if [each.parameter for each in operands] != list(range(len(self.function.body().args))):
            raise op.error("must use each parameter of its function once, and in order")

    def _elementwise(self, generic: _Generic) -> Elementwise:
        op, operands = generic.op, generic.inputs + generic.outputs
        self._check_order(op, operands)
        if generic.reductions:
            raise op.error("has a reduction, and its function has no `aiesim.instruction`")
        if not generic.outputs or any(len(o.digits) < len(generic.sizes) for o in generic.outputs):
            raise op.error("needs outputs that use every loop")
        views = [
            View(
                o.dtype,
                tuple((o.digits.get(i, Stride(n, 0)),) for i, n in enumerate(generic.sizes)),
            )
            for o in operands
        ]
        count = len(generic.inputs)
        steps, results = self._expression(generic, count)
        inputs, outputs = tuple(views[:count]), tuple(views[count:])
        line = self.function.line
        return Elementwise(self.name, inputs, outputs, steps, results, self.narrowing, line=line)

    def _matmul(self, product: _Generic, narrowing: _Generic | None) -> Matmul:
        op = product.op
        if (len(product.inputs), len(product.outputs)) != (2, 1):
            raise op.error("needs two inputs and one output to be a matmul")
        a, b, total = *product.inputs, *product.outputs
        c = total if narrowing is None else self._narrowed(total, narrowing)
        self._check_order(op, [a, b, c])
        uses = [tuple(loop in x.digits for x in (a, b, c)) for loop in range(len(product.sizes))]
        batch, m, n, k = (
            [loop for loop, used in enumerate(uses) if used == pattern]
            for pattern in ((1, 1, 1), (1, 0, 1), (0, 1, 1), (1, 1, 0))
        )
        if k != product.reductions or len(batch + m + n + k) != len(uses):
            raise op.error(
                "is not a matmul: it must sum over just the loops that both inputs alone use"
            )
        instruction = read_record(self.function, "aiesim.instruction", Instruction)
        if min(*instruction.shape, *instruction.unroll, instruction.issues) < 1:
            raise self.function.error("needs positive numbers in `aiesim.instruction`")
        views = a.view(batch, m, k), b.view(batch, k, n), c.view(batch, m, n)
        kernel = Matmul(self.name, *views, instruction, self.narrowing, line=self.function.line)
        if total.dtype is not instruction.accumulator:
            raise op.error(
                f"sums in {total.dtype}, and its instruction in {instruction.accumulator}"
            )
        self._expect(product, product_steps(kernel), "c + a * b in the accumulator's type")
        if narrowing is not None:
            self._expect(narrowing, narrowing_steps(kernel), "c + sum, converted to c's type")
        return kernel

    def _narrowed(self, total: _Operand, generic: _Generic) -> _Operand:
        """C, by the loops of the product. A second generic adds the finished sum to it."""
        operands = generic.inputs + generic.outputs
        if (
            (len(generic.inputs), len(generic.outputs), generic.reductions) != (1, 1, [])
            or (total.parameter, operands[0].parameter, self.zeroed) != (_SUM, _SUM, True)
            or any(len(operand.digits) != len(generic.sizes) for operand in operands)
            or list(total.digits.values()) != list(operands[0].digits.values())
        ):
            raise generic.op.error(
                "must add a matmul's zeroed accumulator to C, element by element"
            )
        c = operands[1]
        return _Operand(
            c.parameter, c.dtype, dict(zip(total.digits, c.digits.values(), strict=True))
        )

    def _expect(self, generic: _Generic, expected: tuple[Step, ...], meaning: str) -> None:
        count = len(generic.inputs) + 1
        if self._expression(generic, count) != (expected, (count + len(expected) - 1,)):
            raise generic.op.error(f"is part of a matmul, so its body must be {meaning}")

    def _expression(
        self, generic: _Generic, inputs: int
    ) -> tuple[tuple[Step, ...], tuple[int, ...]]:
        """The steps and results of a body that may use its first `inputs` arguments."""
        block, operands = generic.op.body(), generic.inputs + generic.outputs
        if [generic.op.dtype(arg.type) for arg in block.args] != [each.dtype for each in operands]:
            raise generic.op.error("needs a block argument of each operand's element type")
        if not block.ops or block.ops[-1].name != "linalg.yield":
            raise generic.op.error("must end with `linalg.yield`")
        numbers = {value: index for index, value in enumerate(block.args[:inputs])}
        steps = []
        for op in block.ops:
            for value in op.operands:
                if value not in numbers:
                    raise op.error(f"uses %{value.name}, which is not an input or an earlier step")
            args = tuple(numbers[value] for value in op.operands)
            if op is not block.ops[-1]:
                steps.append(self._step(op, args))
                numbers[op.results[0]] = len(numbers)
        return tuple(steps), args

    def _step(self, op: Node, args: tuple[int, ...]) -> Step:
        spelled = op.get("callee", str) if op.name == "func.call" else op.name
        name: Any = _STEP_OPS.get(spelled) or spelled.removeprefix(HELPER_PREFIX).partition("_")[0]
        if op.name == "arith.constant":
            return Step("constant", op.dtype(op.results[0].type), constant=op.fields["value"])
        if name not in (*get_args(Operation), "convert"):
            raise op.error(f"is not supported in a kernel's body: {spelled} is none of its steps")
        if (len(args), len(op.results)) != (arity(name), 1):
            raise op.error(f"needs {arity(name)} operands and one result")
        step = Step(name, op.dtype(op.results[0].type), args)
        source = op.dtype(op.operands[0].type)
        spelling = spell(step, source, self.narrowing)
        if spelling is None:
            raise op.error(f"is not modelled in {step.dtype}")
        if spelling.name != spelled:
            raise op.error(
                f"does not agree with its types and the kernel's `aiesim.rounding` and "
                f"`aiesim.saturate`, for which {source} to {step.dtype} is {spelling.name}"
            )
        if spelling.definition:
            self._check_helper(op, spelled, spelling.definition)
        return step

    def _check_helper(self, call: Node, name: str, definition: tuple[str, ...]) -> None:
        if name not in self.functions:
            raise call.error(f"names @{name}, and there is no such function")
        if _outline(self.functions[name]) != _expected_outline(definition):
            raise self.functions[name].error(
                f"@{name} is built into the cores, and cannot be edited"
            )


@cache
def _expected_outline(definition: tuple[str, ...]) -> list[object]:
    return _outline(parse_text("\n".join(definition), "<built in>").body().ops[0])


def _outline(function: Node) -> list[object]:
    """Everything about a function but the names of its values."""
    nodes = list(function.walk())
    values = [*function.body().args, *(result for node in nodes for result in node.results)]
    numbers = {value: index for index, value in enumerate(values)}
    return [
        (
            node.name,
            [numbers.get(operand) for operand in node.operands],
            [result.type for result in node.results],
            {key: item for key, item in node.fields.items() if not isinstance(item, Value)},
        )
        for node in nodes
    ]
