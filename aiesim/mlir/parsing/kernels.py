"""Functions with linalg bodies, as kernels."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, get_args

from aiesim.device.model import Instruction
from aiesim.dtypes import DType, Rounding
from aiesim.mlir.parsing.kernel_blocks import block_dims, outer_loops
from aiesim.mlir.parsing.nodes import IndexMap, OpNode, SsaValue
from aiesim.mlir.parsing.records import read_record
from aiesim.mlir.parsing.steps import GenericBody, StepReader
from aiesim.mlir.scalars import cascade_helper, finishing_steps
from aiesim.mlir.spelling import MemRef, strided
from aiesim.ops import OPS
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter, Role, Step

_ROLES: dict[str, Role | None] = {"batch": None, "M": "M", "N": "N", "K": "K"}
_ROLE_BY_USE = {(1, 1, 1): "batch", (1, 0, 1): "M", (0, 1, 1): "N", (1, 1, 0): "K"}  # of A, B, C


class _Array(NamedTuple):
    """A memref in a kernel: a view of a parameter, or of an array on the stack."""

    root: SsaValue
    type: MemRef
    offset: int = 0
    outer: tuple[tuple[int, int], ...] = ()  # the dims that an `scf.for` walks, and which one


class _LinalgOperand(NamedTuple):
    array: _Array
    dtype: DType
    digits: dict[int, Stride]  # by loop, in the loops' order


class _Generic(NamedTuple):
    op: OpNode
    sizes: list[int]
    inputs: list[_LinalgOperand]
    outputs: list[_LinalgOperand]


def is_kernel(function: OpNode) -> bool:
    return any(op.name == "linalg.generic" for op in function.walk())


def read_kernel(function: OpNode, functions: dict[str, OpNode]) -> Kernel:
    return _KernelReader(function, functions).kernel()


def check_cast(op: OpNode) -> None:
    """A `memref.reinterpret_cast` of a buffer must leave its start where it is."""
    if op.items("static_offsets", int) != [0]:
        raise op.error("is supported only with offset 0 and static sizes and strides")
    _read_cast(op)


def _read_cast(op: OpNode) -> tuple[MemRef, int]:
    """A `memref.reinterpret_cast` must say what its type says, and stay inside its source."""
    source, target = op.operands[0].type, op.results[0].type
    offsets, sizes, strides = (
        op.items(f"static_{k}", int) for k in ("offsets", "sizes", "strides")
    )
    if not isinstance(source, MemRef) or len(op.operands) > 1 or len(offsets) != 1:
        raise op.error("is supported only with a static offset, sizes and strides")
    if len(sizes) != len(strides) or str(target) != strided(
        sizes, source.element, strides, *offsets
    ):
        raise op.error(
            f"has sizes {sizes} and strides {strides}, and the type {target}, at offset {offsets}"
        )
    span = 1 + offsets[0] + sum(max(0, (n - 1) * by) for n, by in zip(sizes, strides, strict=True))
    if source.layout is None and span > source.elements:
        raise op.error(f"spans {span:,} elements of {source}")
    return MemRef(tuple(sizes), source.element, tuple(strides)), offsets[0]


class _KernelReader:
    def __init__(self, function: OpNode, functions: dict[str, OpNode]) -> None:
        self.function = function
        rounding: Any = "nearest_even"
        if "aiesim.rounding" in function.fields:
            rounding = function.choice("aiesim.rounding", get_args(Rounding))
        self.narrowing = Narrowing(rounding, function.get("aiesim.saturate", bool, False))
        self.arguments = function.body().args
        self.arrays = {x: _Array(x, x.type) for x in self.arguments if isinstance(x.type, MemRef)}
        self.buffers = list(self.arrays)
        self.steps = StepReader(functions, self.narrowing, self.arguments[len(self.buffers) :])
        self.trips, self.ops = outer_loops(function)
        self.stack_bytes = 0
        self.generics: list[_Generic] = []
        self.filled: dict[SsaValue, object] = {}
        self.streams: dict[SsaValue, str] = {}  # the arrays that go over the cascade, and which way

    def kernel(self) -> Kernel:
        for op in self.ops:
            self._read(op)
        main, *endings = self.generics
        body = self._body(main, len(main.inputs))
        if not main.outputs or len(body.results) != len(main.outputs):
            raise main.op.error("needs outputs, and must yield one value for each")
        ends = [self._output(main, number, body, endings) for number in range(len(main.outputs))]
        if endings:
            raise self.function.error("must be one `linalg.generic`, and one more to end each sum")
        self._check_iterators(
            main, [total for total, how in zip(main.outputs, body.combiners, strict=True) if how]
        )
        operands = main.inputs + [operand for operand, _ in ends]
        self._check_order(main.op, operands, len(main.inputs))
        kernel = Kernel(
            self.function.get("sym_name", str),
            tuple(map(Loop, main.sizes)),
            tuple(self._parameter(operand, main) for operand in main.inputs),
            tuple(output for _, output in ends),
            body.steps,
            narrowing=self.narrowing,
            fast=self.function.get("aiesim.fast", bool, False),
            stack_bytes=self.stack_bytes,
            line=self.function.line,
        )
        if len(self.trips) > kernel.independent_loops:
            raise main.op.error("has a loop that sums, counts or splits a word in an `scf.for`")
        if kernel.scalars != len(self.steps.scalars):
            raise main.op.error("must use each parameter of its function once, and in order")
        if "aiesim.instruction" in self.function.fields:
            return self._product(kernel, main, operands)
        return kernel

    def _read(self, op: OpNode) -> None:
        if op.name == "linalg.generic":
            self.generics.append(self._generic(op))
        elif op.name == "memref.reinterpret_cast" and op.operands[0] in self.arrays:
            self.arrays[op.results[0]] = _Array(self.arrays[op.operands[0]].root, *_read_cast(op))
        elif op.name == "memref.alloca":
            type, dtype = op.memref(op.results[0].type)
            self.arrays[op.results[0]] = _Array(op.results[0], type)
            self.stack_bytes += dtype.bytes_of(type.elements)
        elif op.name == "memref.subview" and self.trips:
            source = self._array(op, op.operands[0])
            outer = tuple(block_dims(op, source.type, self.trips).items())
            self.arrays[op.results[0]] = source._replace(outer=outer)
        elif op.name == "linalg.fill" and not self.generics and len(op.operands) == 2:
            self.filled[self._array(op, op.operands[1]).root] = op.operands[0].meaning
        elif op.name == "func.call" and len(op.operands) == 1:
            array, direction = self._array(op, op.operands[0]), "put" if self.generics else "get"
            helper = cascade_helper(direction, array.type)
            if op.get("callee", str) != helper.name or array.root in self.buffers:
                raise op.unsupported("here in a kernel")
            self.steps.check_helper(op, helper)
            self.streams[array.root] = direction
        else:
            raise op.unsupported("here in a kernel")

    def _array(self, op: OpNode, value: SsaValue) -> _Array:
        if value not in self.arrays:
            raise op.error(f"uses %{value.name}, which is not a parameter of the kernel")
        return self.arrays[value]

    def _generic(self, op: OpNode) -> _Generic:
        maps, loops = op.items("indexing_maps", IndexMap), len(op.items("iterator_types", str))
        if len(maps) != len(op.operands) or op.results:
            raise op.error("needs memref operands, and one indexing map for each")
        operands = [self._operand(op, *pair, loops) for pair in zip(op.operands, maps, strict=True)]
        sizes: list[int] = []
        for loop in range(loops):
            found = {operand.digits[loop].size for operand in operands if loop in operand.digits}
            if len(found) != 1:
                raise op.error(f"gives loop {loop} the sizes {sorted(found)}; it needs exactly one")
            sizes += found
        inputs = op.items("operandSegmentSizes", int)[0]
        return _Generic(op, sizes, operands[:inputs], operands[inputs:])

    def _operand(self, op: OpNode, value: SsaValue, map: IndexMap, loops: int) -> _LinalgOperand:
        array = self._array(op, value)
        type, dims = array.type, [loop for loop in map.results if loop is not None]
        if map.dims != loops or len(map.results) != len(type.shape):
            raise op.error(f"has a map that does not fit its loops and %{value.name}")
        if len(set(dims)) != len(map.results):
            raise op.error(f"must index each dim of %{value.name} with a loop of its own")
        digits = {
            loop: Stride(*rest)
            for loop, *rest in sorted(zip(dims, type.shape, type.strides, strict=True))
        }
        walked = {dims[dim]: loop for dim, loop in array.outer}
        for loop, trips in enumerate(self.trips.values()):
            if loop in digits and array.root not in self.buffers and digits[loop].size == 1:
                digits[loop] = digits[loop]._replace(size=trips)  # the stack holds one block
            elif loop in digits and walked.pop(loop, None) != loop:
                raise op.error(f"must take loop {loop} of %{value.name} from its `scf.for`")
        if walked:
            raise op.error(f"has %{value.name} move with an `scf.for` along another loop")
        return _LinalgOperand(array, op.dtype(type.element), digits)

    def _body(self, generic: _Generic, inputs: int) -> GenericBody:
        types = [operand.dtype for operand in generic.inputs + generic.outputs]
        return self.steps.body(generic.op, types, inputs)

    def _parameter(self, operand: _LinalgOperand, generic: _Generic) -> Parameter:
        digits, array = operand.digits, operand.array
        strides = (digits[at].stride if at in digits else 0 for at in range(len(generic.sizes)))
        return Parameter(operand.dtype, tuple(strides), array.offset, array.root in self.streams)

    def _check_iterators(self, main: _Generic, totals: list[_LinalgOperand]) -> None:
        for loop, kind in enumerate(main.op.items("iterator_types", str)):
            reduces = any(not self._parameter(total, main).strides[loop] for total in totals)
            if main.sizes[loop] > 1 and reduces == ("parallel" in kind):
                needed = "reduction" if reduces else "parallel"
                raise main.op.error(f'needs the iterator type "{needed}" for loop {loop}')

    def _check_order(self, op: OpNode, operands: list[_LinalgOperand], inputs: int) -> None:
        roots = [operand.array.root for operand in operands]
        ways = {root: "get" if at < inputs else "put" for at, root in enumerate(roots)}
        passed = [root for root in roots if root not in self.streams]
        if passed != self.arguments[: len(self.buffers)] or self.streams.items() - ways.items():
            raise op.error("must use each parameter of its function once, and in order")

    def _output(
        self, main: _Generic, number: int, body: GenericBody, endings: list[_Generic]
    ) -> tuple[_LinalgOperand, Output]:
        """Gives an output, and the operand that it ends in. Takes its ending off the list."""
        total, value, combiner = main.outputs[number], body.results[number], body.combiners[number]
        root = total.array.root
        if root in self.filled and not (
            combiner and self.filled[root] == OPS[combiner].identity(total.dtype)
        ):
            raise main.op.error("has an output that `linalg.fill` does not set to a sum's start")
        if not endings or [each.array for each in endings[0].inputs] != [total.array]:
            accumulates = combiner is not None and root not in self.filled
            return total, Output(self._parameter(total, main), value, combiner, accumulates)
        ending = endings.pop(0)
        if (
            (len(ending.outputs), root in self.filled, root in self.buffers) != (1, True, False)
            or len(ending.outputs[0].digits) != len(ending.sizes)
            or list(total.digits.values()) != list(ending.inputs[0].digits.values())
        ):
            raise ending.op.error("must take a finished sum to its output, element by element")
        target = ending.outputs[0]
        target = target._replace(
            digits=dict(zip(total.digits, target.digits.values(), strict=True))
        )
        found = self._body(ending, 2)
        for accumulates in (True, False):
            output = Output(self._parameter(target, main), value, combiner, accumulates)
            steps, result = finishing_steps(output, total.dtype)
            if (found.steps, found.results) == (steps, (result,)):
                return target, output
        raise ending.op.error("ends a sum, so its body must be c + sum, converted to c's type")

    def _product(self, kernel: Kernel, main: _Generic, operands: list[_LinalgOperand]) -> Kernel:
        instruction = read_record(self.function, "aiesim.instruction", Instruction)
        if min(*instruction.shape, *instruction.unroll, instruction.issues) < 1:
            raise self.function.error("needs positive numbers in `aiesim.instruction`")
        steps, summed = list(kernel.steps), main.outputs[0].dtype
        if summed is not instruction.accumulator:
            raise main.op.error(
                f"sums in {summed}, and its instruction in {instruction.accumulator}"
            )
        ends = [(output.value, output.combiner) for output in kernel.outputs]
        if not steps or steps[-1].op != "mul" or ends != [(len(kernel.types) - 1, "add")]:
            raise main.op.error(
                "is part of a matmul, so its body must be c + a * b in the accumulator's type"
            )
        factors = list(steps.pop().args)
        for side in (1, 0):  # the instruction widens its factors itself
            is_last = steps and factors[side] == len(kernel.inputs) + len(steps) - 1
            if is_last and steps[-1].op == "convert" and factors[0] != factors[1]:
                factors[side] = steps.pop().args[0]
        return replace(
            kernel,
            loops=tuple(map(Loop, main.sizes, self._roles(main, operands))),
            outputs=(replace(kernel.outputs[0], value=len(kernel.inputs) + len(steps)),),
            steps=(*steps, Step("mul", summed, tuple(factors))),
            instruction=instruction,
        )

    def _roles(self, main: _Generic, operands: list[_LinalgOperand]) -> list[Role | None]:
        """Without `aiesim.roles`, a loop's role follows from which of A, B and C have it."""
        loops = range(len(main.sizes))
        uses: list[Any] = [tuple(loop in each.digits for each in operands) for loop in loops]
        names = self.function.items("aiesim.roles", str) or [_ROLE_BY_USE.get(u, "") for u in uses]
        if len(names) != len(loops) or not _ROLES.keys() >= set(names):
            raise main.op.error(
                "is not a matmul: each loop needs a role, batch, M, N or K, in `aiesim.roles`"
            )
        return [_ROLES[name] for name in names]
