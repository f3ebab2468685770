"""LLVM values with Python's operators, so that emitted code reads as the arithmetic that it is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]

from aiesim import jit

Type = Any  # an llvmlite scalar type

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

_FLOAT_BITS = {F32: 32, F64: 64}


def bits_of(element: Type) -> int:
    return _FLOAT_BITS.get(element) or int(element.width)


def _operator(
    on_integers: str, on_floats: str = ""
) -> Callable[[LlvmValue, LlvmValue | float], LlvmValue]:
    def apply(left: LlvmValue, right: LlvmValue | float) -> LlvmValue:
        emit = getattr(left.builder, on_floats if left.is_float else on_integers)
        return left.wrap(emit(left.raw, left.like(right).raw))

    return apply


@dataclass(frozen=True, eq=False)
class LlvmValue:
    """A scalar or a vector. Integers are signed and wrap, and an address is an i64."""

    builder: Any
    raw: Any

    __add__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("sdiv", "fdiv")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("ashr")

    def __lt__(self, other: LlvmValue | float) -> LlvmValue:
        return self.compare("<", other)

    def __gt__(self, other: LlvmValue | float) -> LlvmValue:
        return self.like(other) < self

    @property
    def lanes(self) -> int:
        """0 for a scalar."""
        return self.raw.type.count if isinstance(self.raw.type, ir.VectorType) else 0

    @property
    def element(self) -> Type:
        return self.raw.type.element if self.lanes else self.raw.type

    @property
    def is_float(self) -> bool:
        return self.element in _FLOAT_BITS

    @property
    def bits(self) -> int:
        return bits_of(self.element)

    def compare(self, symbol: str, other: LlvmValue | float) -> LlvmValue:
        """Compares each lane. As in IEEE 754, only `!=` holds of a NaN."""
        floats = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        compare = floats if self.is_float else self.builder.icmp_signed
        return self.wrap(compare(symbol, self.raw, self.like(other).raw))

    def wrap(self, raw: Any) -> LlvmValue:
        return LlvmValue(self.builder, raw)

    def like(self, other: LlvmValue | float) -> LlvmValue:
        """Gives a number as a constant of this value's type."""
        if isinstance(other, LlvmValue):
            return other
        number = float(other) if self.is_float else other
        return self.wrap(ir.Constant(self.raw.type, [number] * self.lanes or number))

    def is_nan(self) -> LlvmValue:
        return self.wrap(self.builder.fcmp_unordered("uno", self.raw, self.raw))

    def select(self, chosen: LlvmValue, otherwise: LlvmValue | float) -> LlvmValue:
        return self.wrap(self.builder.select(self.raw, chosen.raw, chosen.like(otherwise).raw))

    def minimum(self, other: LlvmValue | float) -> LlvmValue:
        """Gives the smaller of the two; this one if either is NaN."""
        return (self > other).select(self.like(other), self)

    def maximum(self, other: LlvmValue | float) -> LlvmValue:
        """Gives the larger of the two; this one if either is NaN."""
        return (self < other).select(self.like(other), self)

    def cast(self, instruction: str, element: Type) -> LlvmValue:
        """Puts each lane through one of LLVM's casts, such as `sext` or `bitcast`."""
        return self.wrap(getattr(self.builder, instruction)(self.raw, _shaped(element, self.lanes)))

    def as_f64(self) -> LlvmValue:
        return self.cast("fpext", F64)

    def as_f32(self) -> LlvmValue:
        return self.cast("fptrunc", F32)

    def power_of_two(self) -> LlvmValue:
        """Gives 2 to a whole power as an f64, from -1023, which gives 0, to 1024, for infinity."""
        whole = self.cast("fptosi", I32) if self.is_float else self
        return ((whole + 1023).cast("zext", I64) << 52).cast("bitcast", F64)

    def exponent(self) -> LlvmValue:
        """Gives the floor of the base-2 logarithm of a normal f64's magnitude."""
        biased = (self.cast("bitcast", I64) >> 52 & 0x7FF).cast("trunc", I32)
        return (biased - 1023).cast("sitofp", F64)

    def call(self, intrinsic: str, *others: LlvmValue | float) -> LlvmValue:
        """Calls an LLVM intrinsic over floats, such as `floor`."""
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        signature = ir.FunctionType(self.raw.type, [self.raw.type] * len(arguments))
        name = f"llvm.{intrinsic}.v{self.lanes}f{bits_of(self.element)}"
        function = self.builder.module.declare_intrinsic(name, fnty=signature)
        return self.wrap(self.builder.call(function, arguments))

    def shuffle(self, lanes: Sequence[int], other: LlvmValue | None = None) -> LlvmValue:
        """Gives the given lanes of this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return self.wrap(self.builder.shuffle_vector(self.raw, (other or self).raw, mask))

    def interleave(self, other: LlvmValue) -> LlvmValue:
        lanes = self.lanes
        return self.shuffle([lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)], other)

    def split(self, element: Type) -> LlvmValue:
        """Gives the same bits, as more lanes of a narrower type."""
        lanes = self.lanes * bits_of(self.element) // bits_of(element)
        return self.wrap(self.builder.bitcast(self.raw, _shaped(element, lanes)))

    def splat(self, lanes: int) -> LlvmValue:
        empty = ir.Constant(ir.VectorType(self.raw.type, 1), None)
        return self.wrap(self.builder.insert_element(empty, self.raw, I32(0))).shuffle([0] * lanes)

    def lane_numbers(self, lanes: int) -> LlvmValue:
        """Gives the vector 0, 1, 2, ... of this scalar's type."""
        return self.wrap(ir.Constant(ir.VectorType(self.raw.type, lanes), list(range(lanes))))

    def pointer(self, element: Type, offset: LlvmValue | int = 0, lanes: int = 0) -> Any:
        """Gives a pointer to `offset` elements beyond this address."""
        base = self.builder.inttoptr(self.raw, element.as_pointer())
        moved = self.builder.gep(base, [self.like(offset).raw])
        return self.builder.bitcast(moved, _shaped(element, lanes).as_pointer())

    def load(self, element: Type, offset: LlvmValue | int = 0, lanes: int = 0) -> LlvmValue:
        return self.wrap(self.builder.load(self.pointer(element, offset, lanes), align=1))

    def store(self, value: LlvmValue, offset: LlvmValue | int = 0) -> None:
        self.builder.store(value.raw, self.pointer(value.element, offset, value.lanes), align=1)

    def write_bytes(self, intrinsic: str, source: Any, size: LlvmValue) -> None:
        """Fills the bytes from this address on by LLVM's `memcpy`, `memmove` or `memset`."""
        arguments = [self.pointer(I8), source, size.raw]
        overloaded = [each.type for each in arguments if each.type != I8]
        function = self.builder.module.declare_intrinsic(f"llvm.{intrinsic}", overloaded)
        self.builder.call(function, [*arguments, ir.IntType(1)(False)])


class Variable:
    """A value that a loop changes. LLVM keeps it in registers."""

    def __init__(self, initial: LlvmValue) -> None:
        self._builder = initial.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.raw.type)
        self.set(initial)

    def get(self) -> LlvmValue:
        return LlvmValue(self._builder, self._builder.load(self._slot))

    def set(self, value: LlvmValue) -> None:
        self._builder.store(value.raw, self._slot)


@contextmanager
def loop(stop: LlvmValue, step: int = 1) -> Iterator[LlvmValue]:
    """`for index in range(0, stop, step)`."""
    builder, counter = stop.builder, Variable(stop.like(0))
    head, body, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    index = counter.get()
    builder.cbranch((index < stop).raw, body, done)
    builder.position_at_end(body)
    yield index
    counter.set(index.wrap(builder.add(index.raw, I64(step), flags=["nsw"])))
    builder.branch(head)
    builder.position_at_end(done)


def intrinsic(emit: Callable[..., LlvmValue | None]) -> Callable[..., Any]:
    """Makes an emitter over i64s into a function that compiled code can call, inline."""

    def emit_raw(builder: Any, *arguments: Any) -> Any:
        value = emit(*(LlvmValue(builder, argument) for argument in arguments))
        return value.raw if value else None

    return jit.intrinsic(emit, emit_raw, has_result=emit.__annotations__["return"] != "None")


@contextmanager
def cases(selector: LlvmValue) -> Iterator[Callable[[int], AbstractContextManager[None]]]:
    """Emits a switch. Each `with case(n)` is a case, and what follows the last is the default."""
    builder = selector.builder
    default, done = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(selector.raw, default)

    @contextmanager
    def case(number: int) -> Iterator[None]:
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(number, builder.block)
        yield
        builder.branch(done)
        builder.position_at_end(default)

    yield case
    builder.branch(done)
    builder.position_at_end(done)


def define(module: Any, name: str, arity: int, emit: Callable[..., None]) -> Any:
    """Defines a function of i64 arguments. Left alone and small, each takes LLVM milliseconds."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [I64] * arity), name)
    function.linkage = "internal"
    for attribute in ("noinline", "nounwind", "optsize"):
        function.attributes.add(attribute)
    builder = ir.IRBuilder(function.append_basic_block())
    emit(*(LlvmValue(builder, argument) for argument in function.args))
    builder.ret_void()
    return function


def _shaped(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes) if lanes else element
