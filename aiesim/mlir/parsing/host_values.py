"""The numbers and the parts of tensors that the host's sequence works out."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from math import prod

from aiesim.mlir.parsing.cores import PREDICATES
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import Memory
from aiesim.mlir.parsing.subviews import shape_and_element, window
from aiesim.mlir.spelling import row_major

VIEW_OPS = ("memref.subview", "memref.reinterpret_cast", "memref.cast", "memref.assume_alignment")

_SAME_VALUE = ("index_cast", "index_castui", "extsi", "extui", "trunci")
_DIVISIONS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("divsi", "divui", "floordivsi"), operator.floordiv),
    **dict.fromkeys(("ceildivsi", "ceildivui"), lambda a, b: -(-a // b)),
    **dict.fromkeys(("remsi", "remui"), operator.mod),
}
_ARITHMETIC: dict[str, Callable[..., int]] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul},
    **{"minsi": min, "minui": min, "maxsi": max, "maxui": max},
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **dict.fromkeys(("shrsi", "shrui"), operator.rshift),
    **dict.fromkeys(_SAME_VALUE, int),
    **_DIVISIONS,
    "shli": lambda value, bits: value << min(bits, 64),
    "select": lambda condition, a, b: a if condition else b,
}


def calculate(op: OpNode) -> None:
    """Does arithmetic on whole numbers from 0 up, for which signs and widths make no difference."""
    name = op.name.removeprefix("arith.")
    function = _ARITHMETIC.get(name)
    if name == "cmpi":
        function = getattr(operator, op.choice("predicate", PREDICATES[name])[-2:])
    if function is None or not op.operands:
        raise op.unsupported("in the host's sequence")
    args = [op.check(operand, int, "each operand") for operand in op.operands]
    if name in _DIVISIONS and args[-1] == 0:
        raise op.error("divides by zero")
    result, bits = -1 if min(args) < 0 else int(function(*args)), str(op.results[0].type)[1:]
    limit = 2 ** max(1, int(bits) - 1) if bits.isdigit() else 2**63
    if not 0 <= result < limit:
        raise op.error("overflows or is negative, which is not supported in the host's sequence")
    op.results[0].meaning = result


def view(op: OpNode) -> None:
    """Follows a memref op to a contiguous part of a tensor, as mlir-aie's address patch does."""
    op.ignore("alignment")
    memory = op.check(op.operands[0], Memory, "its source")
    for result in op.results:
        if shape_and_element(op, result)[1] != shape_and_element(op, op.operands[0])[1]:
            raise op.error("changes the type of the elements")
        if op.name == "memref.subview":
            memory = replace(memory, offset=memory.offset + _subview_offset(op))
        elif op.name == "memref.reinterpret_cast":
            offsets, sizes, strides = _window(op)
            if any(offsets) or tuple(strides) != row_major(sizes):
                raise op.error("needs the offset 0 and row-major strides; use `memref.subview`")
        result.meaning = replace(memory, elements=prod(shape_and_element(op, result)[0]))


def _subview_offset(op: OpNode) -> int:
    shape, _ = shape_and_element(op, op.operands[0])
    offsets, sizes, steps = _window(op)
    if not len(shape) == len(offsets) == len(sizes) or any(
        not 0 <= offset <= extent - size
        for offset, size, extent in zip(offsets, sizes, shape, strict=True)
    ):
        raise op.error(f"takes {sizes} elements at {offsets}, which is not inside {list(shape)}")
    strides = row_major(shape)
    if any(
        size > 1 and step * stride != dense
        for size, step, stride, dense in zip(sizes, steps, strides, row_major(sizes), strict=False)
    ):
        raise op.error("is not contiguous; give the strides to the descriptor instead")
    return sum(map(operator.mul, offsets, strides))


def _window(op: OpNode) -> list[list[int]]:
    return window(op, (op.check(operand, int, "each operand") for operand in op.operands[1:]))
