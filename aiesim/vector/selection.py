"""Instruction selection: from a kernel's steps to the vector operations of a core.

A value stays in the narrowest register that holds it exactly, and is widened only for an operation
that needs it so. That is what finds the native multiplications: those of two values that are
bf16, or integers of 16 bits, whatever type the kernel gave them.

The result is steps again, which number each other. Their ops are those of the table that have a
`vector`, "constant", "index", "scalar", "convert" between neighbouring types, and these, in which
`constant` numbers a parameter:
- "load" and "store";
- "reduce" combines its argument, or the product of two, into a vector of partial results;
- "fold" combines the lanes of those, once the loops that are reduced have ended.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from math import isnan
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.ops import OPS, Op, Signature, find_op, working_type
from aiesim.ops.arithmetic import floor
from aiesim.ops.formulas import TO_BF16, expand
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Narrowing, Output, Parameter, Step

BF16, F32, I16, I32, I64 = DType.BF16, DType.F32, DType.I16, DType.I32, DType.I64

_EXACT_UP_TO = {BF16: 2**8, DType.F16: 2**11, F32: 2**24}  # as whole numbers


class Selection(NamedTuple):
    steps: tuple[Step, ...]
    factors: tuple[int, ...] = ()  # the operands of a matrix instruction, which is no step


class _Term(NamedTuple):
    """A value of the kernel: its type there, and the register or the number that holds it."""

    dtype: DType
    register: int | None
    number: float = 0


def select(kernel: Kernel, operands: tuple[DType, ...] = ()) -> Selection:
    """For a kernel with a matrix instruction, only what makes its two factors, as `operands`."""
    outputs = tuple(
        Output(Parameter(o.parameter.dtype, ()), o.value, o.combiner, o.accumulates)
        for o in kernel.outputs
    )
    inputs = tuple(each.dtype for each in kernel.inputs)
    return _select(inputs, kernel.steps, outputs, kernel.narrowing, operands)


def is_mask(step: Step) -> bool:
    return step.op in OPS and OPS[step.op].types == "comparison"


def variation_of(kernel: Kernel, steps: Sequence[Step]) -> list[frozenset[int]]:
    """For each selected step, the loops along which it varies."""
    found: list[frozenset[int]] = []
    everything = frozenset(at for at, loop in enumerate(kernel.loops) if loop.size > 1)
    parameters = kernel.parameters
    for step in steps:
        if step.op in ("load", "store", "fold"):
            found.append(kernel.moving(parameters[int(step.constant)]))
        elif step.op == "index":
            found.append(everything & {int(step.constant)})
        elif step.op == "reduce":
            found.append(everything)
        else:
            found.append(frozenset().union(*(found[arg] for arg in step.args)))
    return found


@lru_cache(maxsize=1024)
def _select(
    inputs: tuple[DType, ...],
    steps: tuple[Step, ...],
    outputs: tuple[Output, ...],
    narrowing: Narrowing,
    operands: tuple[DType, ...],
) -> Selection:
    selector = _Selector(narrowing)
    terms = [selector.emit("load", dtype, constant=at) for at, dtype in enumerate(inputs)]
    for step in steps[:-1] if operands else steps:
        terms.append(selector.step(step, [terms[arg] for arg in step.args]))
    if operands:
        factors = zip((terms[arg] for arg in steps[-1].args), operands, strict=True)
        return selector.keeping([selector.register(*each) for each in factors], are_factors=True)
    numbered = enumerate(outputs, len(inputs))
    return selector.keeping([selector.store(at, each, terms[each.value]) for at, each in numbered])


class _Selector:
    def __init__(self, narrowing: Narrowing) -> None:
        self.narrowing = narrowing
        self.steps = StepBuilder(())
        self.ranges: dict[int, tuple[int, int]] = {}  # of registers that hold integers
        self.unrounded: dict[_Term, _Term] = {}  # what each result of `round` was before

    def keeping(self, results: Sequence[int], are_factors: bool = False) -> Selection:
        """Drops the steps that the results do not need. Stores go last, after every load."""
        steps, needed = self.steps.steps, set(results)
        for value in reversed(range(len(steps))):
            if value in needed:
                needed.update(steps[value].args)
        order = sorted(needed, key=lambda value: (steps[value].op == "store", value))
        numbers = {value: number for number, value in enumerate(order)}
        kept = tuple(
            Step(step.op, step.dtype, tuple(numbers[arg] for arg in step.args), step.constant)
            for step in (steps[value] for value in order)
        )
        return Selection(kept, tuple(numbers[each] for each in results if are_factors))

    def emit(self, op: str, dtype: DType, *args: int, constant: float = 0) -> _Term:
        return _Term(dtype, self.steps.add(Step(op, dtype, args, constant)))

    def step(self, step: Step, terms: list[_Term]) -> _Term:
        if step.op == "convert":
            return self.convert(terms[0], step.dtype)
        if step.op == "constant":
            return self.convert(_Term(working_type(step.dtype), None, step.constant), step.dtype)
        if step.op in ("index", "scalar"):
            return self.emit(step.op, I32, constant=step.constant)
        return self.apply(step.op, *terms)

    def store(self, number: int, output: Output, term: _Term) -> int:
        if output.combiner:
            partial = self._reduce(number, output.combiner, term)
            term = self.emit("fold", partial.dtype, self.register(partial), constant=number)
            term = term._replace(dtype=working_type(term.dtype))
        if output.combiner and output.accumulates:
            held = self.emit("load", output.parameter.dtype, constant=number)
            common = output.combining_type(term.dtype)
            term = self.apply(output.combiner, *(self.convert(x, common) for x in (held, term)))
        stored = self.register(self.convert(term, output.parameter.dtype))
        return self.steps.add(Step("store", output.parameter.dtype, (stored,), number))

    def _reduce(self, number: int, combiner: str, term: _Term) -> _Term:
        if combiner != "add":
            dtype = self._narrowest([term], term.dtype)
            return self.emit("reduce", dtype, self.register(term, dtype), constant=number)
        terms = self._native_factors(term) or (self.register(term),)
        return self.emit("reduce", term.dtype, *terms, constant=number)

    def apply(self, name: str, *arguments: _Term | float) -> _Term:
        is_float = any(isinstance(a, float) or getattr(a, "dtype", I32).is_float for a in arguments)
        terms = [
            a if isinstance(a, _Term) else _Term(F32 if is_float else I32, None, a)
            for a in arguments
        ]
        if name == TO_BF16:
            return self.convert(self.convert(terms[0], BF16), F32)
        op = find_op(name)
        if name == "inverse" and terms[0].register is None and terms[0].number:
            return _Term(F32, None, 1 / terms[0].number)
        types, result = op.signature([term.dtype for term in terms])
        terms = list(map(self.convert, terms, types))
        formula = (
            op.routine if op.routine and result.is_float else None if op.vector else op.expansion
        )
        if formula:
            expanded: _Term = expand(formula, self.apply, *terms)
            if name == "round":
                self.unrounded[expanded] = terms[0]
            return expanded
        if name == "add" and (
            fused := self._multiply_add(*terms) or self._multiply_add(*terms[::-1])
        ):
            return fused
        return self._instruction(op, terms, result)._replace(dtype=result)

    def _instruction(self, op: Op, terms: list[_Term], result: DType) -> _Term:
        assert op.vector
        masks = [self._mask(terms.pop(0))] if op.types == "selection" else []
        span = None if result.is_float else self._result_range(op, terms, result)
        types, held = op.vector.registers or self._registers(op, terms, span)
        term = self.emit(op.name, held, *masks, *map(self.register, terms, types))
        if span and term.register is not None:
            self.ranges[term.register] = span
        return term

    def _registers(self, op: Op, terms: list[_Term], span: tuple[int, int] | None) -> Signature:
        """The types in which an op is quickest, and still exact."""
        wide = terms[0].dtype
        if op.name == "mul":
            types = (BF16, F32) if wide.is_float else (I16, I32, I64)
            factors = next(t for t in types if all(self.fits(term, t) for term in terms))
            return Signature((factors,) * 2, I32 if factors is I16 else wide)
        rounds = wide.is_float and (op.types == "float" or op.name in ("add", "sub"))
        overflows = span is not None and not _within(span, I16.limits)
        chooses = op.name in ("where", "minimum", "maximum")
        narrowest = self._narrowest(terms, wide, as_held=chooses)
        dtype = wide if rounds or overflows or op.name == "shr" else narrowest
        return Signature((dtype,) * len(terms), I32 if op.types == "comparison" else dtype)

    def _narrowest(self, terms: Sequence[_Term], wide: DType, as_held: bool = False) -> DType:
        """A type of 16 bits if the terms fit and none is held wider. Bytes may stay `as_held`."""
        held = {self.steps.types[term.register] for term in terms if term.register is not None}
        types = [BF16] if wide.is_float else [DType.I8, DType.U8, I16] if as_held else [I16]
        for narrow in types:
            is_held = held == {narrow} or all(each.bits <= narrow.bits == 16 for each in held)
            if is_held and all(self.fits(term, narrow) for term in terms):
                return narrow
        return wide

    def _native_factors(self, term: _Term) -> tuple[int, ...]:
        step = self._step_of(term)
        is_product = step is not None and step.op == "mul" and step.dtype is term.dtype
        return (
            step.args if step and is_product and self.steps.types[step.args[0]].bits == 16 else ()
        )

    def _multiply_add(self, term: _Term, addend: _Term) -> _Term | None:
        if term.dtype.is_float and (factors := self._native_factors(term)):
            return self.emit("multiply_add", F32, self.register(addend), *factors)
        return None

    def _mask(self, condition: _Term) -> int:
        term = condition if self._is_mask(condition) else self.apply("not_equal", condition, 0)
        assert term.register is not None
        return term.register

    def _is_mask(self, term: _Term) -> bool:
        step = self._step_of(term)
        return step is not None and is_mask(step)

    def _step_of(self, term: _Term) -> Step | None:
        return None if term.register is None else self.steps.step_of(term.register)

    def range(self, term: _Term) -> tuple[int, int]:
        if term.register is None:
            return int(term.number), int(term.number)
        return self.ranges.get(term.register) or self.steps.types[term.register].limits

    def _result_range(self, op: Op, terms: list[_Term], result: DType) -> tuple[int, int]:
        if op.types == "comparison":
            return 0, 1
        ends = [self.range(term) for term in terms]
        if op.name == "where":
            found = [*ends[0], *ends[1]]
        elif op.name in _MONOTONIC:
            found = [_MONOTONIC[op.name](*corner) for corner in product(*ends)]
        else:
            return result.limits
        span = min(found), max(found)
        return span if _within(span, result.limits) else result.limits

    def fits(self, term: _Term, dtype: DType) -> bool:
        """Whether a type holds each value that the term can have."""
        if term.register is None and term.dtype.is_float:
            return dtype is F32 or (dtype is BF16 and _is_bf16(term.number))
        held = term.dtype if term.register is None else self.steps.types[term.register]
        if held.is_float:
            return dtype in (held, F32)
        limit = _EXACT_UP_TO.get(dtype)
        return _within(self.range(term), (-limit, limit) if limit else dtype.limits)

    def convert(self, term: _Term, dtype: DType) -> _Term:
        """Follows the rules of `Narrowing`. A conversion that loses nothing waits for a use."""
        if term.dtype is dtype or self.fits(term, dtype):
            return term._replace(dtype=dtype)
        if dtype.is_float:
            return _Term(dtype, self.register(term, dtype))
        if term.dtype.is_float:
            return self.convert(self._whole(term._replace(dtype=F32), dtype), dtype)
        if self.narrowing.saturate:
            return self._clamped(term, dtype)._replace(dtype=dtype)
        return _Term(dtype, self.register(term, dtype))

    def _clamped(self, term: _Term, dtype: DType) -> _Term:
        least, greatest = dtype.limits
        if term.dtype.is_float or self.range(term)[0] < least:
            term = self.apply("maximum", term, least)
        if term.dtype.is_float or self.range(term)[1] > greatest:
            term = self.apply("minimum", term, greatest)
        return term

    def _whole(self, term: _Term, dtype: DType) -> _Term:
        """A float as an integer, on its way to `dtype`."""
        is_nearest = self.narrowing.rounding == "nearest_even"
        if term in self.unrounded:
            term, is_nearest = self.unrounded[term], True
        number = self.apply("where", self.apply("equal", term, term), term, 0.0)
        if not is_nearest:
            number = expand(floor, self.apply, number)
        if self.narrowing.saturate and dtype.bits <= 16:
            whole = self.apply("nearest_integer", self._clamped(number, dtype))
            assert whole.register is not None
            self.ranges[whole.register] = dtype.limits
            return whole._replace(dtype=I32)
        number = self.apply("round", number) if is_nearest else number
        return self.emit("convert", I32, self.register(number, F32))

    def register(self, term: _Term, dtype: DType | None = None) -> int:
        """A term in a register of a type, by default its own. An integer may wrap on the way."""
        dtype = dtype or term.dtype
        if term.register is None:
            is_plain = dtype.bits > 4 and dtype is not DType.F16
            own = dtype if is_plain and self.fits(term, dtype) else working_type(term.dtype)
            value = self.steps.constant(term.number, own)
        elif self._is_mask(term):
            own = dtype if dtype in (BF16, F32, I16, I32) else I16
            ones, zeros = self.steps.constant(1, own), self.steps.constant(0, own)
            value = self.steps.add(Step("where", own, (term.register, ones, zeros)))
        else:
            value = term.register
        while (held := self.steps.types[value]) is not dtype:
            value = self.steps.add(Step("convert", _neighbour(held, dtype), (value,)))
        return value


_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "neg": int.__neg__,
    "shr": lambda x, y: x >> min(max(y, 0), 63),
    "minimum": min,
    "maximum": max,
}


def _neighbour(source: DType, target: DType) -> DType:
    """The next type on the way. Floats go by f32, and integers of 4 bits by those of 8."""
    if source.bits == 4:
        return DType.U8 if source.is_unsigned else DType.I8
    if target.is_float:
        return target if source is F32 else I16 if source.bits == 8 else F32
    if I64 in (source, target) and I32 not in (source, target):
        return I32
    if target.bits == 4:
        byte = DType.U8 if target.is_unsigned else DType.I8
        return target if source is byte else byte
    return target


def _within(span: tuple[int, int], limits: tuple[int, int]) -> bool:
    return limits[0] <= span[0] and span[1] <= limits[1]


def _is_bf16(number: float) -> bool:
    try:
        return isnan(number) or struct.pack(">f", number).endswith(b"\0\0")
    except OverflowError:
        return False
