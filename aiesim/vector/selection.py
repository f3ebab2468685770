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

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.ops import Op, Signature, find_op, working_type
from aiesim.ops.arithmetic import floor
from aiesim.ops.formulas import TO_BF16, expand
from aiesim.program.kernels import Kernel, Narrowing, Output, Parameter, Step
from aiesim.vector.registers import BF16, F32, I16, I32, I64, Registers, Term, within

_NEAREST_INTEGERS = -(2**22), 2**30  # what the op "nearest_integer" can give
_SMALL = -(2**16), 2**16


class Selection(NamedTuple):
    steps: tuple[Step, ...]
    factors: tuple[int, ...]  # the operands of a matrix instruction, which is no step
    origins: tuple[int, ...]  # for each step, the kernel's value that it serves, or else -1


class _Rounded(NamedTuple):
    """A float that is a whole number, as an integer too. They differ only beyond 2^21 or so."""

    source: Term  # what was rounded, which may be NaN
    integer: Term


def select(kernel: Kernel, operands: tuple[DType, ...] = ()) -> Selection:
    """Selects a kernel's steps, or under an instruction those that make its `operands`."""
    outputs = tuple(
        Output(Parameter(o.parameter.dtype, ()), o.value, o.combiner, o.accumulates)
        for o in kernel.outputs
    )
    inputs = tuple(each.dtype for each in kernel.inputs)
    return _select(inputs, kernel.steps, outputs, kernel.narrowing, operands)


def variation_of(kernel: Kernel, steps: Sequence[Step]) -> list[frozenset[int]]:
    """Gives, for each selected step, the loops along which it varies."""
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
    selector.origins += range(len(inputs))
    for value, step in enumerate(steps[:-1] if operands else steps, len(inputs)):
        terms.append(selector.step(step, [terms[arg] for arg in step.args]))
        selector.origins += [value] * (len(selector.steps.types) - len(selector.origins))
    if operands:
        factors = zip((terms[arg] for arg in steps[-1].args), operands, strict=True)
        return selector.keeping([selector.register(*each) for each in factors], are_factors=True)
    numbered = enumerate(outputs, len(inputs))
    return selector.keeping([selector.store(at, each, terms[each.value]) for at, each in numbered])


class _Selector(Registers):
    def __init__(self, narrowing: Narrowing) -> None:
        super().__init__()
        self.narrowing = narrowing
        self.origins: list[int] = []
        self.rounded: dict[Term, _Rounded] = {}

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
        factors = tuple(numbers[each] for each in results if are_factors)
        origins = (self.origins[value] if value < len(self.origins) else -1 for value in order)
        return Selection(kept, factors, tuple(origins))

    def step(self, step: Step, terms: list[Term]) -> Term:
        if step.op == "convert":
            return self.convert(terms[0], step.dtype)
        if step.op == "constant":
            return self.convert(Term(working_type(step.dtype), None, step.constant), step.dtype)
        if step.op in ("index", "scalar"):
            return self.emit(step.op, I32, constant=step.constant)
        return self.apply(step.op, *terms)

    def store(self, number: int, output: Output, term: Term) -> int:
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

    def _reduce(self, number: int, combiner: str, term: Term) -> Term:
        if combiner != "add":
            dtype = self._narrowest([term], term.dtype)
            return self.emit("reduce", dtype, self.register(term, dtype), constant=number)
        terms = self._native_factors(term) or (self.register(term),)
        return self.emit("reduce", term.dtype, *terms, constant=number)

    def apply(self, name: str, *arguments: Term | float) -> Term:
        is_float = any(isinstance(a, float) or getattr(a, "dtype", I32).is_float for a in arguments)
        terms = [
            a if isinstance(a, Term) else Term(F32 if is_float else I32, None, a) for a in arguments
        ]
        if name == TO_BF16:
            return self.convert(self.convert(terms[0], BF16), F32)
        op = find_op(name)
        if name == "inverse" and terms[0].register is None and terms[0].number:
            return Term(F32, None, 1 / terms[0].number)
        types, result = op.signature([term.dtype for term in terms])
        terms = list(map(self.convert, terms, types))
        formula = (
            op.routine if op.routine and result.is_float else None if op.vector else op.expansion
        )
        if formula:
            expanded: Term = expand(formula, self.apply, *terms)
            if name == "round":
                self.rounded[expanded] = self._nearest_integer(terms[0])
            return expanded
        if name == "add" and (
            fused := self._multiply_add(*terms) or self._multiply_add(*terms[::-1])
        ):
            return fused
        term = self._instruction(op, [*terms], result)._replace(dtype=result)
        if self.rounded and name in ("add", "sub", "minimum", "maximum"):
            self._repeat_in_integers(name, terms, term)
        return term

    def _nearest_integer(self, source: Term) -> _Rounded:
        integer = self.apply("nearest_integer", source)._replace(dtype=I32)
        assert integer.register is not None
        self.ranges[integer.register] = _NEAREST_INTEGERS
        return _Rounded(source, integer)

    def _repeat_in_integers(self, name: str, terms: list[Term], result: Term) -> None:
        """Follows a rounded float through a zero point and a clamp, where integers are quicker."""
        others = [term for term in terms if term not in self.rounded]
        if len(others) == 1 and self.is_whole(others[0]) and within(self.range(others[0]), _SMALL):
            [(source, integer)] = (self.rounded[term] for term in terms if term in self.rounded)
            integers = (integer if x in self.rounded else x._replace(dtype=I32) for x in terms)
            self.rounded[result] = _Rounded(source, self.apply(name, *integers))

    def _instruction(self, op: Op, terms: list[Term], result: DType) -> Term:
        assert op.vector
        masks = [self._mask(terms.pop(0))] if op.types == "selection" else []
        span = None if result.is_float else self._result_range(op, terms, result)
        types, held = op.vector.registers or self._registers(op, terms, span)
        term = self.emit(op.name, held, *masks, *map(self.register, terms, types))
        if span and term.register is not None:
            self.ranges[term.register] = span
        return term

    def _registers(self, op: Op, terms: list[Term], span: tuple[int, int] | None) -> Signature:
        """Gives the types in which an op is quickest, and still exact."""
        wide = terms[0].dtype
        if op.name == "mul":
            types = (BF16, F32) if wide.is_float else (I16, I32, I64)
            factors = next(t for t in types if all(self.fits(term, t) for term in terms))
            return Signature((factors,) * 2, I32 if factors is I16 else wide)
        rounds = wide.is_float and (op.types == "float" or op.name in ("add", "sub"))
        overflows = span is not None and not within(span, I16.limits)
        chooses = op.name in ("where", "minimum", "maximum")
        narrowest = self._narrowest(terms, wide, as_held=chooses)
        dtype = wide if rounds or overflows or op.name == "shr" else narrowest
        return Signature((dtype,) * len(terms), I32 if op.types == "comparison" else dtype)

    def _narrowest(self, terms: Sequence[Term], wide: DType, as_held: bool = False) -> DType:
        """Gives a 16-bit type if the terms fit and none is wider. Bytes may stay `as_held`."""
        held = {self.steps.types[term.register] for term in terms if term.register is not None}
        types = [BF16] if wide.is_float else [DType.I8, DType.U8, I16] if as_held else [I16]
        for narrow in types:
            is_held = held == {narrow} or all(each.bits <= narrow.bits == 16 for each in held)
            if is_held and all(self.fits(term, narrow) for term in terms):
                return narrow
        return wide

    def _native_factors(self, term: Term) -> tuple[int, ...]:
        step = self.step_of(term)
        is_product = step is not None and step.op == "mul" and step.dtype is term.dtype
        return (
            step.args if step and is_product and self.steps.types[step.args[0]].bits == 16 else ()
        )

    def _multiply_add(self, term: Term, addend: Term) -> Term | None:
        if term.dtype.is_float and (factors := self._native_factors(term)):
            return self.emit("multiply_add", F32, self.register(addend), *factors)
        return None

    def _mask(self, condition: Term) -> int:
        term = condition if self.holds_mask(condition) else self.apply("not_equal", condition, 0)
        assert term.register is not None
        return term.register

    def _result_range(self, op: Op, terms: list[Term], result: DType) -> tuple[int, int]:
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
        return span if within(span, result.limits) else result.limits

    def convert(self, term: Term, dtype: DType) -> Term:
        """Follows the rules of `Narrowing`. A conversion that loses nothing waits for a use."""
        if term.dtype is dtype or self.fits(term, dtype):
            return term._replace(dtype=dtype)
        if dtype.is_float:
            return Term(dtype, self.register(term, dtype))
        if term.dtype.is_float:
            return self.convert(self._whole(term._replace(dtype=F32), dtype), dtype)
        if self.narrowing.saturate:
            return self._clamped(term, dtype)._replace(dtype=dtype)
        return Term(dtype, self.register(term, dtype))

    def _clamped(self, term: Term, dtype: DType) -> Term:
        least, greatest = dtype.limits
        if self.range(term)[0] < least:
            term = self.apply("maximum", term, least)
        if self.range(term)[1] > greatest:
            term = self.apply("minimum", term, greatest)
        return term

    def _whole(self, term: Term, dtype: DType) -> Term:
        """Turns a float into an integer, on its way to `dtype`."""
        is_nearest = self.narrowing.rounding == "nearest_even"
        clamps = self.narrowing.saturate and dtype.bits <= 16
        if clamps and term not in self.rounded:
            whole = term if is_nearest else expand(floor, self.apply, term)
            return self._unless_nan(self._nearest_integer(whole), dtype)
        rounded = self.rounded.get(term)
        if rounded and (clamps or within(self.range(rounded.integer), _SMALL)):
            return self._unless_nan(rounded, dtype)
        number = self.apply("where", self.apply("equal", term, term), term, 0.0)
        if not rounded:
            number = (
                self.apply("round", number) if is_nearest else expand(floor, self.apply, number)
            )
        return self.emit("convert", I32, self.register(number, F32))

    def _unless_nan(self, rounded: _Rounded, dtype: DType) -> Term:
        source, integer = rounded
        clamped = self._clamped(integer, dtype) if self.narrowing.saturate else integer
        return self.apply("where", self.apply("equal", source, source), clamped, 0)


_MONOTONIC: dict[str, Callable[..., int]] = {
    "add": int.__add__,
    "sub": int.__sub__,
    "mul": int.__mul__,
    "neg": int.__neg__,
    "shr": lambda x, y: x >> min(max(y, 0), 63),
    "minimum": min,
    "maximum": max,
}
