"""Loads and stores of one vector, by the quickest means that its layout allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from aiesim.cpp.printing import text
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Parameter
from aiesim.vector.patterns import Pattern, pattern_of


class Counter(NamedTuple):
    """A C++ expression, each unit of which moves a kernel's loop on by `scale` points."""

    name: str
    loop: int
    scale: int = 1


@dataclass(frozen=True)
class Site:
    """Where in a kernel's loops a vector is."""

    width: int
    vector_bits: int
    counters: tuple[Counter, ...]
    across: tuple[tuple[int, int], ...]  # loops, and their points in the vector; innermost first
    # If there is one, the counters depend on `lane`, and only lanes for which it holds exist.
    guard: str = ""

    @property
    def lanes(self) -> int:
        return self.width if self.guard else prod(count for _, count in self.across)

    def pattern(self, parameter: Parameter) -> Pattern:
        digits = [Stride(count, parameter.strides[loop]) for loop, count in self.across]
        return pattern_of(
            parameter, digits, [by for by, _ in self.terms(parameter)], self.vector_bits
        )

    def terms(self, parameter: Parameter) -> list[tuple[int, str]]:
        return [(each.scale * parameter.strides[each.loop], each.name) for each in self.counters]

    def lane_terms(self, parameter: Parameter) -> list[tuple[int, str]]:
        terms, inside = [], 1
        for loop, count in self.across:
            size = None if inside * count == self.lanes else count
            terms.append((parameter.strides[loop], text.digit("lane", inside, size)))
            inside *= count
        return terms[::-1]

    def of_lane(self, parameter: Parameter) -> str:
        """The element that `lane` has."""
        return text.linear(self.terms(parameter) + self.lane_terms(parameter), parameter.offset)

    def moving(self, parameter: Parameter) -> Site:
        """Without the lanes along which a parameter stays still."""
        return replace(self, across=tuple(x for x in self.across if parameter.strides[x[0]]))

    def by_lanes(self, dtype: DType, value: str) -> str:
        """A vector from an expression in `lane`."""
        packs = text.is_packed(dtype, self.width)
        type = (
            f"aie::vector<{text.element(dtype)}, {self.width}>"
            if packs
            else text.vector(dtype, self.width)
        )
        value = f"{self.guard} ? {value} : {text.element(dtype)}(0)" if self.guard else value
        vector = f"by_lanes<{type}>({self.lanes}, [&](int lane) {{ return {value}; }})"
        return f"{vector}.pack()" if packs else vector


def load(site: Site, name: str, parameter: Parameter) -> str:
    pattern, dtype = site.pattern(parameter), parameter.dtype
    if not site.guard:
        if pattern.kind == "uniform":
            index = text.linear(site.terms(parameter), parameter.offset)
            return text.broadcast(_element(name, dtype, index), dtype, site.width)
        if pattern.kind == "runs":
            return _runs(site, name, parameter, pattern)
        if pattern.kind == "blended":
            return _blend(site, name, parameter, pattern)
    return site.by_lanes(dtype, _element(name, dtype, site.of_lane(parameter)))


def store(site: Site, name: str, parameter: Parameter, value: str) -> list[str]:
    pattern, dtype = site.pattern(parameter), parameter.dtype
    if pattern.kind == "runs" and not site.guard:
        if pattern.shuffles:
            value = f"{value}.extract<{pattern.lanes}>(0)" if pattern.lanes < site.width else value
            shuffled = f"const auto reordered = {_unshuffled(value, pattern)};"
            in_order = replace(site, width=pattern.lanes)
            return text.braced(
                "", [shuffled, *_store_runs(in_order, name, parameter, pattern, "reordered")]
            )
        return _store_runs(site, name, parameter, pattern, value)
    index, unpacked = (
        site.of_lane(parameter),
        f"{value}{'.unpack()' * text.is_packed(dtype, site.width)}",
    )
    got = f"{unpacked}.get({'0' if site.lanes == 1 else 'lane'})"
    line = (
        f"set_nibble({name}, {index}, {got});" if dtype.bits == 4 else f"{name}[{index}] = {got};"
    )
    if site.lanes == 1:
        return [line]
    return text.counted("lane", site.lanes, [f"if ({site.guard}) {line}" if site.guard else line])


def _store_runs(
    site: Site, name: str, parameter: Parameter, pattern: Pattern, value: str
) -> list[str]:
    dtype = parameter.dtype
    function = "aie::store_v" if pattern.is_aligned else "aie::store_unaligned_v"
    value, run = _as_stored(value, dtype), _in_units(pattern.run, dtype)
    starts = pattern.offsets[:: pattern.run]
    if pattern.run == site.width:
        return [f"{function}({_address(site, name, parameter, 0)}, {value});"]
    return [
        f"{function}({_address(site, name, parameter, start)}, {value}.extract<{run}>({at}));"
        for at, start in enumerate(starts)
    ]


def _unshuffled(value: str, pattern: Pattern) -> str:
    """A vector with its lanes in the order of memory."""
    for kind, chunk in reversed(pattern.shuffles):
        if kind == "unzip":
            value = f"rezip({value}, {chunk})"
        else:
            value = f"aie::transpose({value}, {chunk}, {pattern.lanes // chunk})"
    return value


def in_words(site: Site, name: str, parameter: Parameter) -> tuple[Site, str, Parameter]:
    """A vector of 64-bit elements as one of twice as many words, to be loaded or stored."""
    strides = (*(2 * stride for stride in parameter.strides), 1)
    doubled = replace(site, width=2 * site.width, across=((len(strides) - 1, 2), *site.across))
    return doubled, f"((int32 *){name})", Parameter(DType.I32, strides, 2 * parameter.offset)


def _element(name: str, dtype: DType, index: str) -> str:
    return f"nibble({name}, {index})" if dtype.bits == 4 else f"{name}[{index}]"


def _in_units(elements: int, dtype: DType) -> int:
    """Vectors of 4 bits are moved as bytes, and those of 64 as words."""
    return elements * dtype.bits // min(max(dtype.bits, 8), WORD_BITS)


def _as_stored(value: str, dtype: DType) -> str:
    if dtype is DType.I64:
        return f"wide::words({value})"
    return f"{value}.cast_to<{text.element(dtype)}>()" if dtype.bits == 4 else value


def _as_held(value: str, dtype: DType, width: int) -> str:
    if dtype is DType.I64:
        return f"wide::from_words({value})"
    return f"{value}.cast_to<{text.lane(dtype, width)}>()" if dtype.bits == 4 else value


def _address(site: Site, name: str, parameter: Parameter, start: int) -> str:
    dtype = parameter.dtype
    terms = [(_in_units(by, dtype), counter) for by, counter in site.terms(parameter)]
    if dtype is DType.I64:
        name = f"(int32 *){name}"
    return text.linear([(1, name), *terms], _in_units(parameter.offset + start, dtype))


def _joined(site: Site, name: str, parameter: Parameter, pattern: Pattern) -> str:
    """The runs side by side in a whole vector, in the type in which they are moved."""
    function = "aie::load_v" if pattern.is_aligned else "aie::load_unaligned_v"
    run, width = (_in_units(each, parameter.dtype) for each in (pattern.run, site.width))

    def joined(starts: Sequence[int], lanes: int) -> str:
        """`lanes` is that of the result. Any beyond the last run may hold anything."""
        period = next(
            count
            for count in (1 << power for power in range(len(starts).bit_length() + 1))
            if all(start == starts[at % count] for at, start in enumerate(starts))
        )
        if period == 1:
            piece = f"{function}<{run}>({_address(site, name, parameter, starts[0])})"
        else:
            halves = starts[: period // 2], starts[period // 2 : period]
            piece = f"aie::concat({', '.join(joined(half, run * period // 2) for half in halves)})"
        if run * period == lanes:
            return piece
        return f"{piece}.{'grow_replicate' if period < len(starts) else 'grow'}<{lanes}>()"

    return joined(pattern.offsets[:: pattern.run], width)


def _runs(site: Site, name: str, parameter: Parameter, pattern: Pattern) -> str:
    lanes = pattern.lanes if pattern.shuffles else site.width
    value = _joined(replace(site, width=lanes), name, parameter, pattern)
    for kind, chunk in pattern.shuffles:
        if kind == "unzip":
            value = f"unzip({value}, {chunk})"
        else:
            value = f"aie::transpose({value}, {lanes // chunk}, {chunk})"
    value += f".grow<{site.width}>()" * (lanes < site.width)
    return _as_held(value, parameter.dtype, site.width)


def _blend(site: Site, name: str, parameter: Parameter, pattern: Pattern) -> str:
    """Broadcasts each of a few elements or words, and selects it into its lanes."""
    dtype, unit, offsets, blend = parameter.dtype, pattern.run, pattern.offsets, ""
    for start in dict.fromkeys(offsets[::unit]):
        if unit > 1:
            piece = f"repeat_word<{site.width}>({_address(site, name, parameter, start)})"
        else:
            index = text.linear(site.terms(parameter), parameter.offset + start)
            piece = text.broadcast(f"{name}[{index}]", dtype, site.width)
        lanes = (lane for lane in range(len(offsets)) if offsets[lane - lane % unit] == start)
        blend = f"aie::select({blend}, {piece}, {text.mask(lanes, site.width)})" if blend else piece
    return blend
