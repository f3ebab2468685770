"""Loads and stores of one vector, by the quickest means that its layout allows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import gcd

from aiesim.cpp.printing import text
from aiesim.cpp.printing.sites import Site
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.kernels import Parameter
from aiesim.vector.patterns import Pattern, Shuffle, in_memory_order

_UNITS = {8: DType.I8, 16: DType.I16, WORD_BITS: DType.I32}


def load(site: Site, name: str, parameter: Parameter) -> str:
    pattern, dtype = site.pattern(parameter), parameter.dtype
    if not site.guard:
        if pattern.kind == "uniform":
            index = text.linear(site.terms(parameter), parameter.offset)
            return text.broadcast(element(name, dtype, index), dtype, site.width)
        if pattern.kind == "runs":
            return _runs(site, name, parameter, pattern)
        if pattern.kind == "blended":
            return _blend(site, name, parameter, pattern)
        if found := _by_units(site, name, parameter) or _reordered(site, name, parameter):
            return found
    return site.by_lanes(dtype, element(name, dtype, site.of_lane(parameter)))


def is_one_access(site: Site, parameter: Parameter) -> bool:
    pattern = site.pattern(parameter)
    return pattern.kind == "runs" and pattern.run == pattern.lanes and not pattern.shuffles


def is_by_lanes(site: Site, parameter: Parameter) -> bool:
    """Tells whether a store takes a vector's elements one at a time."""
    is_scattered = site.pattern(parameter).kind != "runs"
    return bool(site.guard) or (is_scattered and not _in_units_of_lanes(site, "", parameter))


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
    if grouped := None if site.guard else _in_units_of_lanes(site, name, parameter):
        coarse, unit, address = grouped
        got = f"{value}.cast_to<{text.element(unit)}>().get(lane)"
        return text.counted("lane", coarse.lanes, [f"write_as({address}, {got});"])
    unpacked = value + ".unpack()" * text.is_packed(dtype, site.width)
    got = f"{unpacked}.get({'0' if site.lanes == 1 else 'lane'})"
    return store_by_lanes(site, name, parameter, got)


def store_by_lanes(site: Site, name: str, parameter: Parameter, scalar: str) -> list[str]:
    """Stores an expression in `lane` for each of them."""
    index = site.of_lane(parameter)
    line = f"{name}[{index}] = {scalar};"
    if parameter.dtype.bits == 4:
        line = f"set_nibble({name}, {index}, {scalar});"
    if site.lanes == 1:
        return [line]
    return text.counted("lane", site.lanes, [f"if ({site.guard}) {line}" if site.guard else line])


def _by_units(site: Site, name: str, parameter: Parameter) -> str | None:
    """Loads short runs a word or a part of a word at a time."""
    if not (grouped := _in_units_of_lanes(site, name, parameter)):
        return None
    coarse, unit, address = grouped
    read = f"read_as<{text.element(unit)}>({address})"
    is_one = not any(parameter.strides[loop] for loop, count in coarse.across if count > 1)
    units = text.broadcast(read, unit, coarse.width) if is_one else coarse.by_lanes(unit, read)
    return f"{units}.cast_to<{text.lane(parameter.dtype, site.width)}>()"


def _reordered(site: Site, name: str, parameter: Parameter) -> str | None:
    """Loads short runs in the order of memory, and shuffles their elements into place."""
    dtype, digits = parameter.dtype, site.pattern(parameter).digits
    if site.lanes != site.width or dtype.bits > WORD_BITS:
        return None
    strides, shuffles = in_memory_order(digits, max(8, dtype.bits))
    run = next((at for at, by in enumerate(strides) if by != 1 << at), len(strides))
    sizes, own = [1 << run] + [2] * (len(strides) - run), (1, *strides[run:])
    across = tuple(enumerate(sizes, len(parameter.strides)))
    in_order = replace(parameter, strides=(*parameter.strides, *own))
    value = _by_units(replace(site, across=across), name, in_order) if run else None
    if value and dtype.bits == 4:
        return f"{_shuffled(f'{value}.unpack()', shuffles, site.width)}.pack()"
    return value and _shuffled(value, shuffles, site.width)


def _in_units_of_lanes(
    site: Site, name: str, parameter: Parameter
) -> tuple[Site, DType, str] | None:
    """Regards short aligned runs as fewer and wider lanes, and gives each one's address."""
    dtype, across = parameter.dtype, [each for each in site.across if each[1] > 1]
    is_held_as_stored = dtype.bits > 4 or text.is_packed(dtype, site.width)
    if not across or parameter.strides[across[0][0]] != 1 or not is_held_as_stored:
        return None
    (loop, run), *outer = across
    steps = [by for by, _ in site.terms(parameter)] + [parameter.strides[at] for at, _ in outer]
    group = gcd(run, parameter.offset, *steps, max(1, WORD_BITS // dtype.bits))
    if group == 1:
        return None
    coarse = replace(site, width=site.width // group, across=((loop, run // group), *outer))
    strides = (group if at == loop else by for at, by in enumerate(parameter.strides))
    lanes = coarse.lane_terms(replace(parameter, strides=tuple(strides)))
    terms = [(_in_units(by, dtype), each) for by, each in site.terms(parameter) + lanes]
    address = text.linear([(1, name), *terms], _in_units(parameter.offset, dtype))
    return coarse, _UNITS[group * dtype.bits], address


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


def _shuffled(value: str, shuffles: Sequence[Shuffle], lanes: int) -> str:
    for kind, chunk in shuffles:
        if kind == "unzip":
            value = f"unzip({value}, {chunk})"
        else:
            value = f"aie::transpose({value}, {lanes // chunk}, {chunk})"
    return value


def _unshuffled(value: str, pattern: Pattern) -> str:
    """Puts a vector's lanes in the order of memory."""
    for kind, chunk in reversed(pattern.shuffles):
        if kind == "unzip":
            value = f"rezip({value}, {chunk})"
        else:
            value = f"aie::transpose({value}, {chunk}, {pattern.lanes // chunk})"
    return value


def in_words(site: Site, name: str, parameter: Parameter) -> tuple[Site, str, Parameter]:
    """Regards a vector of 64-bit elements as twice as many words, to be loaded or stored."""
    strides = (*(2 * stride for stride in parameter.strides), 1)
    doubled = replace(site, width=2 * site.width, across=((len(strides) - 1, 2), *site.across))
    return doubled, f"((int32 *){name})", Parameter(DType.I32, strides, 2 * parameter.offset)


def element(name: str, dtype: DType, index: str) -> str:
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
    """Puts the runs side by side in a whole vector, in the type in which they are moved."""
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
    value = _shuffled(value, pattern.shuffles, lanes)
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
