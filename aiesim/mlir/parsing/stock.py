"""The kernels of mlir-aie's `aie_kernels` folder, known by their names and argument types."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import isqrt, prod

from aiesim.device.instructions import select_instruction
from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.spelling import MemRef
from aiesim.mlir.stock_options import StockOptions
from aiesim.mlir.text import TextError
from aiesim.ops import working_type
from aiesim.program.builders import StepBuilder, elementwise, matmul
from aiesim.program.code import Value
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Kernel, Narrowing, View

_TYPE = r"(?:[iu]\d+|bf16|f32)"
_FORM = r"(?:_scalar|_vector|_vectorized)?"
_DIGEST = r"(?:[0-9a-f]{8}_)?"  # by which IRON tells apart builds of one kernel
_MATVEC_ROWS = 16  # that the vectorized matvec accumulates at once
_MATVEC_COLUMNS = 8
_FIXED_ELEMENTS = 1024  # in relu.cc, add.cc and mul.cc
_VECTOR_BITS = 512  # in passThrough.cc and scale.cc


@dataclass
class StockCall:
    op: OpNode
    name: str
    args: tuple[Value, ...]
    device: Device
    options: StockOptions
    notes: list[str] = field(default_factory=list)
    order: tuple[int, ...] = ()  # of the buffers, where the stock kernel has an input last

    @property
    def buffers(self) -> tuple[Value, ...]:
        buffers = [i for i, each in enumerate(self.op.operands) if isinstance(each.type, MemRef)]
        return tuple(self.args[index] for index in self.order or buffers)

    @property
    def narrowing(self) -> Narrowing:
        options = self.options
        return Narrowing(options.rounding or ("nearest_even" if options.bfp16 else "floor"))

    def error(self, reason: str) -> TextError:
        return self.op.error(
            f"runs @{self.name}, which {reason}. To run it, give its C++ source with --kernel, or "
            f"from Python pass aiesim.External({self.name!r}, function, cycles) in `kernels`"
        )

    def differs(self, how: str) -> None:
        self.notes.append(f"{self.name} {how}; to run the very kernel, give it with --kernel")

    def needs_multiples(self, **sizes: tuple[int, int]) -> None:
        """Notes each size of which the source's `static_assert` wants another multiple."""
        for name, (size, multiple) in sizes.items():
            if size % multiple:
                self.differs(
                    f"compiles only if {name} is a multiple of {multiple}, and it is {size}"
                )

    def arguments(self, buffers: int, numbers: int = 0) -> tuple[list[View], list[int]]:
        """Flat views of the leading buffers, and the constants that follow them."""
        operands = self.op.operands
        types = [operand.type for operand in operands[:buffers]]
        constants = [arg for arg in self.args[buffers:] if isinstance(arg, int) and arg > 0]
        if len(operands) != buffers + numbers or not all(isinstance(t, MemRef) for t in types):
            raise self.error(f"as a stock kernel takes {buffers} buffers and {numbers} numbers")
        if len(constants) != numbers:
            raise self.error("as a stock kernel needs sizes that are positive constants")
        return [_flat(dtype, t.elements) for t, dtype in map(self.op.memref, types)], constants


def stock_kernel(call: StockCall) -> Kernel:
    for pattern, build in _STOCK.items():
        if re.fullmatch(f"{_DIGEST}({pattern})", call.name):
            kernel = build(call)
            if not kernel.instruction and call.name.endswith("_scalar"):
                call.notes.append(f"{call.name} is timed as its vectorized form")
            return kernel
    raise call.error("has no body and is not a stock kernel")


def _flat(dtype: DType, elements: int, stride: int = 1) -> View:
    return View(dtype, ((Stride(elements, stride),),))


def _matrix(dtype: DType, shape: tuple[int, int], block: tuple[int, int], by_column: bool) -> View:
    """Blocks one after another, and the elements in each, all by row or all by column."""
    if by_column:
        batch, columns, rows = _matrix(dtype, shape[::-1], block[::-1], False).axes
        return View(dtype, (batch, rows, columns))
    (height, width), (r, t) = shape, block
    rows = Stride(height // r, r * width), Stride(r, t)
    return View(dtype, ((), rows, (Stride(width // t, r * t), Stride(t, 1))))


def _product_operands(call: StockCall) -> tuple[list[View], tuple[int, int, int]]:
    """The sizes follow from the element counts, because IRON often passes flat buffers."""
    (a, b, c), _ = call.arguments(3)
    if not call.name.endswith(f"_{a.dtype}_{c.dtype}") or b.dtype is not a.dtype:
        raise call.error(f"is not named for its types, {a.dtype} x {b.dtype} to {c.dtype}")
    m = max(1, isqrt(a.span * c.span // b.span))
    k, n = a.span // m, c.span // m
    if (m * k, k * n, m * n) != (a.span, b.span, c.span):
        raise call.error("has buffers that are not m x k, k x n and m x n elements")
    return [a, b, c], (m, k, n)


def _reshaped(native: Instruction, shape: tuple[int, int, int]) -> Instruction:
    issues = native.issues * -(-prod(shape) // prod(native.shape))
    return replace(native, shape=shape, issues=issues)


def _scalar(call: StockCall, dtype: DType) -> Instruction:
    native = select_instruction(call.device, dtype, dtype)
    return replace(native, shape=(1, 1, 1), unroll=(1, 1))


def _matmul(call: StockCall) -> Kernel:
    (a, b, c), (m, k, n) = _product_operands(call)
    options = call.options
    if "_scalar" in call.name:
        instruction = _scalar(call, a.dtype)
    else:
        instruction = select_instruction(call.device, a.dtype, b.dtype, options.bfp16)
        if options.instruction is not None:
            r, s, t = options.instruction
            instruction = _reshaped(instruction, (r, s, t))
    r, s, t = instruction.shape
    if m % r or k % s or n % t:
        raise call.op.error(
            f"runs @{call.name} on a {m}x{k}x{n} tile, which is not made of {r}x{s}x{t} blocks; "
            "give the instruction shape that the kernel was compiled with"
        )
    if "_scalar" not in call.name and options.instruction is None:
        call.needs_multiples(m=(m, r * instruction.unroll[0]), n=(n, t * instruction.unroll[1]))
    elif "_scalar" in call.name and a.dtype is DType.BF16:
        call.differs("is rounded once a call, and its source rounds at every step")
    rounds = f", rounding {call.narrowing.rounding}" if c.dtype is DType.BF16 else ""
    call.notes.append(
        f"{call.name} is taken for the stock kernel with {r}x{s}x{t} blocks, "
        f"B by {options.b_order}, C by {options.c_order}{rounds}"
    )
    return matmul(
        call.name,
        _matrix(a.dtype, (m, k), (r, s), False),
        _matrix(b.dtype, (k, n), (s, t), options.b_order == "column"),
        _matrix(c.dtype, (m, n), (r, t), options.c_order == "column"),
        instruction,
        call.narrowing,
    )


def _matvec(call: StockCall) -> Kernel:
    """The vectorized kernel reads A transposed in units of one 32-bit word."""
    (a, b, c), (m, k, n) = _product_operands(call)
    word, instruction = a.dtype.per_word, _scalar(call, a.dtype)
    if n != 1 or ("_vectorized" in call.name and k % word):
        raise call.error("as a stock kernel multiplies a matrix of whole words by a vector")
    block = (1, 1)
    if "_vectorized" in call.name:
        block = (m, word)
        call.needs_multiples(m=(m, _MATVEC_ROWS), k=(k, _MATVEC_COLUMNS))
        instruction = replace(instruction, shape=(_MATVEC_ROWS, word, 1), issues=word)
    return matmul(
        call.name,
        _matrix(a.dtype, (m, k), block, False),
        _matrix(b.dtype, (k, 1), (block[1], 1), False),
        _matrix(c.dtype, (m, 1), (block[0], 1), False),
        instruction,
        call.narrowing,
    )


def _zero(call: StockCall) -> Kernel:
    (target,), _ = call.arguments(1)
    return _filled(call, target, 0)


def _fill(call: StockCall) -> Kernel:
    value = call.args[0] if len(call.args) == 2 else None
    if not isinstance(value, int | float):
        raise call.op.error("is supported only with a constant and one buffer")
    type, dtype = call.op.memref(call.op.operands[1].type)
    return _filled(call, _flat(dtype, type.elements), value)


def _filled(call: StockCall, target: View, value: float) -> Kernel:
    steps = StepBuilder(())
    result = steps.convert(steps.constant(value, working_type(target.dtype)), target.dtype)
    return elementwise(call.name, (), (target,), steps.steps, (result,))


def _copy(call: StockCall) -> Kernel:
    numbers = {"passThroughLine": 1, "passThroughTile": 2}.get(call.name.rpartition("_")[2], 0)
    (source, target), sizes = call.arguments(2, numbers)
    if source.dtype.bits != target.dtype.bits:
        raise call.error("as a stock kernel copies between elements of one width")
    count = source.span
    if sizes:
        count = prod(sizes) + -prod(sizes) % (_VECTOR_BITS // source.dtype.bits)
        if count > (room := min(source.span, target.span)):
            raise call.error(
                f"as a stock kernel copies whole vectors of {_VECTOR_BITS // 8} bytes, so "
                f"{count:,} elements, and has a buffer of {room:,}"
            )
    view = _flat(source.dtype, count)
    return elementwise(call.name, (view,), (view,), (), (0,))


def _map(call: StockCall, op: str, inputs: list[View], output: View) -> Kernel:
    if any(view.shape != output.shape for view in inputs):
        raise call.error("as a stock kernel needs buffers of one size")
    steps = StepBuilder(view.dtype for view in inputs)
    args = [steps.convert(number, working_type(output.dtype)) for number in range(len(inputs))]
    result = steps.convert(steps.apply(op, *args), output.dtype)
    return elementwise(call.name, inputs, (output,), steps.steps, (result,), call.narrowing)


def _fixed_size(call: StockCall, buffers: int) -> list[View]:
    """Views the buffers of a kernel whose source has its size written in, and checks them."""
    views, _ = call.arguments(buffers)
    if any(view.dtype is not DType.BF16 for view in views):
        call.differs("is in aie_kernels only for bf16, and is taken to cover its whole buffers")
    elif other := {view.span for view in views} - {_FIXED_ELEMENTS}:
        raise call.error(
            f"as a stock kernel always does {_FIXED_ELEMENTS:,} elements, and has a buffer of "
            f"{min(other):,}. Use buffers of {_FIXED_ELEMENTS:,}, unless you changed the kernel"
        )
    return views


def _binary(call: StockCall) -> Kernel:
    a, b, c = _fixed_size(call, 3)
    return _map(call, "add" if "_add_" in call.name else "mul", [a, b], c)


def _relu(call: StockCall) -> Kernel:
    a, c = _fixed_size(call, 2)
    return _map(call, "relu", [a], c)


def _scale(call: StockCall) -> Kernel:
    (a, c, factor), (size,) = call.arguments(3, 1)
    call.order = (0, 2, 1)
    lanes = 1 if call.name.endswith("_scalar") else _VECTOR_BITS // a.dtype.bits
    if size < lanes:
        raise call.error(f"as a stock kernel does whole vectors of {lanes}, so none of {size}")
    if size % lanes:
        call.notes.append(f"{call.name} does whole vectors, and leaves {size % lanes} elements")
        size -= size % lanes
    inputs = [_flat(a.dtype, size), _flat(factor.dtype, size, stride=0)]
    return _map(call, "mul", inputs, _flat(c.dtype, size))


_STOCK: dict[str, Callable[[StockCall], Kernel]] = {
    rf"matmul(_scalar)?_{_TYPE}_{_TYPE}": _matmul,
    rf"matvec_(scalar|vectorized)_{_TYPE}_{_TYPE}": _matvec,
    rf"zero{_FORM}(_{_TYPE})?": _zero,
    r"passThrough(Line|Tile)|memref\.copy": _copy,
    rf"eltwise_(add|mul)_{_TYPE}{_FORM}": _binary,
    rf"vector_scalar_mul(_aie|_int16|_int32)?{_FORM}": _scale,
    r"bf16_relu": _relu,
    r"linalg\.fill": _fill,
}
