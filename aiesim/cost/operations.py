"""The operations that a core counts, and how many of them each step of a vector loop takes.

Generated kernels and users' C++ are counted in the same classes:

| Class | One is |
|---|---|
| load, store | an access of up to `vector_bits` |
| scalar_load, scalar_store | an access of one element |
| cascade_get, cascade_put | a word of the cascade stream |
| move, alu | a shuffle or a broadcast; an integer add, a comparison or a selection; of 512 bits |
| convert | a widening or a narrowing, of an access's worth of the narrower type |
| float_add, multiply | an instruction on an access's worth of 16-bit lanes |
| multiply_i32, multiply_f32, smooth | an emulated product, or a smooth function, of 16 lanes |
| lookup | four entries of a table |
| scalar_function | an inverse or a root of one number |
| to_bfp16 | the conversion of 64 numbers to block floating point |
| matrix_8x8, matrix_bf16, ... | one multiplication inside a matrix instruction, by operand types |
| matrix_result | one block of sums that leaves its accumulator |
| float_bytes | a byte that C++ loads in a vector of floats |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from aiesim.dtypes import DType
from aiesim.ops import find_op
from aiesim.ops.model import CostClass
from aiesim.program.kernels import Step

Counts = Mapping[str, float]

REGISTER_BITS = 512
MATRIX_OPERANDS = {
    "matrix_8x4": (DType.I8, DType.I4),
    "matrix_8x8": (DType.I8, DType.I8),
    "matrix_16x8": (DType.I16, DType.I8),
    "matrix_16x16": (DType.I16, DType.I16),
    "matrix_32x16": (DType.I32, DType.I16),
    "matrix_32x32": (DType.I32, DType.I32),
    "matrix_bf16": (DType.BF16, DType.BF16),
    "matrix_f32": (DType.F32, DType.F32),
    "matrix_bfp16": (DType.BF16, DType.BF16),
}

_I64_STEPS = 16  # of integer arithmetic, which cut an i64 into pieces that a float can hold
_F16_STEPS = 8  # of integer arithmetic, by which a core that lacks f16 converts it


def matrix_class(a: DType, b: DType, bfp16: bool) -> str:
    if a.is_float or b.is_float:
        return "matrix_bfp16" if bfp16 else "matrix_bf16" if a is b is DType.BF16 else "matrix_f32"
    return next(
        name for name, (x, y) in MATRIX_OPERANDS.items() if a.bits + b.bits <= x.bits + y.bits
    )


def total(*terms: tuple[Counts, float]) -> dict[str, float]:
    """Gives the sum of some counts, each taken so many times."""
    sums: dict[str, float] = defaultdict(float)
    for counts, times in terms:
        for name, count in counts.items():
            sums[name] += count * times
    return dict(sums)


def step_counts(
    steps: Sequence[Step], step: Step, lanes: int, vector_bits: int, is_uniform: bool = False
) -> Counts:
    """Tells what one selected step takes, other than a load or a store."""
    source = steps[step.args[-1]].dtype if step.args else step.dtype
    return _step_counts(step.op, source, step.dtype, lanes, vector_bits, is_uniform)


@lru_cache(maxsize=4096)
def _step_counts(
    op: str, source: DType, target: DType, lanes: int, vector_bits: int, is_uniform: bool
) -> Counts:
    vector = _Vector(lanes, vector_bits)
    if op in ("constant", "scalar"):
        return {"move": 1}
    if op == "index":
        return {"move": 1, "alu": 0 if is_uniform else vector.registers(target)}
    if op == "convert":
        return vector.conversion(source, target)
    spelling = find_op(op).vector
    assert spelling
    if spelling.cost == ("scalar",):
        calls = 1 if is_uniform else lanes  # each takes a lane out of its vector, and puts it back
        return {"scalar_function": calls, "move": 2 * calls}
    counts = total(*((vector.of_class(each, source), 1) for each in spelling.cost))
    if source is DType.F32 and op in ("minimum", "maximum"):
        counts["alu"] *= 2  # a core compares floats by subtracting, and then has to select
    return counts


class _Vector:
    def __init__(self, lanes: int, vector_bits: int) -> None:
        self.lanes, self.vector_bits = lanes, vector_bits
        self.sixteens = -(-lanes // 16)
        self.float_issues = self.accesses(DType.BF16)

    def registers(self, dtype: DType) -> int:
        return -(-self.lanes * dtype.bits // REGISTER_BITS)

    def accesses(self, dtype: DType) -> int:
        return -(-self.lanes * dtype.bits // self.vector_bits)

    def of_class(self, cost: CostClass, dtype: DType) -> Counts:
        match cost:
            case "add" if dtype.is_float:
                return {"float_add": self.float_issues}
            case "compare" if dtype is DType.F32:
                return {"float_add": self.float_issues, "alu": self.registers(dtype)}
            case "multiply" if dtype is DType.BF16:
                return {"multiply": self.float_issues}
            case "multiply" if dtype is DType.F32:
                return {"multiply_f32": self.sixteens}
            case "multiply" if dtype.bits <= 16:
                return {"multiply": self.accesses(DType.I8)}
            case "multiply":
                return {"multiply_i32": self.sixteens * (dtype.bits // 32) ** 2}
            case "smooth":
                return {"smooth": self.sixteens}
            case "table":
                return {"lookup": self.lanes / 4}
        return {"alu": self.registers(dtype)}

    def conversion(self, source: DType, target: DType) -> Counts:
        wide = self.registers(DType.I32)
        if DType.F16 in (source, target):
            return {"alu": _F16_STEPS * wide}
        if source is DType.I64 and target.is_float:  # in four pieces, so that it rounds only once
            return total((self.conversion(DType.I32, target), 4), ({"alu": _I64_STEPS * wide}, 1))
        if source.is_float != target.is_float:  # by adding a large number, and taking its bits
            adds = 1 if source.bits <= 16 else 3
            return {"convert": self.sixteens, "float_add": adds * self.float_issues, "alu": wide}
        narrow = min(source, target, key=lambda dtype: dtype.bits)
        return {"convert": self.accesses(narrow)} if source.bits != target.bits else {}
