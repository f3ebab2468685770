"""Converts any element type to any other, by way of f32, i32 and i64."""

from __future__ import annotations

from aiesim.cores.routines.assembler import Assembler, VectorOperand
from aiesim.dtypes import DType
from aiesim.program.kernels import Narrowing


def convert(
    code: Assembler, vector: VectorOperand, dtype: DType, narrowing: Narrowing
) -> VectorOperand:
    """Follows the rules that `Narrowing` states."""
    if vector.dtype is dtype:
        return vector
    if dtype.is_float:
        wide = _to_f32(code, vector)
        if dtype is DType.F32:
            return wide
        return code.apply(f"{narrowing.rounding} to {dtype}", dtype, wide)
    if (vector.dtype, dtype) == (DType.I8, DType.I16):
        return _step(code, vector, dtype)
    if vector.dtype.is_float:
        whole = code.apply(f"{narrowing.rounding} to whole", DType.F32, _to_f32(code, vector))
        clamps_to_i32 = narrowing.saturate and dtype is not DType.I64
        vector = _step(code, whole, DType.I32 if clamps_to_i32 else DType.I64)
    return _resize(code, vector, dtype, narrowing.saturate)


def _to_f32(code: Assembler, vector: VectorOperand) -> VectorOperand:
    if vector.dtype in (DType.I4, DType.U4, DType.U8, DType.I16):
        vector = _step(code, vector, DType.I32)
    return _step(code, vector, DType.F32)


def _resize(code: Assembler, vector: VectorOperand, dtype: DType, saturate: bool) -> VectorOperand:
    (least, greatest), (given_least, given_greatest) = dtype.limits, vector.dtype.limits
    if vector.dtype is not DType.I64:
        vector = _step(code, vector, DType.I32)
    if saturate and (given_least < least or given_greatest > greatest):
        for op, limit in (("maximum", least), ("minimum", greatest)):
            bound = code.constant(limit, vector.dtype, vector.length)
            vector = code.apply(f"{op} {vector.dtype}", vector.dtype, vector, bound)
    if dtype is DType.I64:
        return _step(code, vector, dtype)
    holder = DType.I8 if dtype.bits <= 8 else dtype
    return _step(code, _step(code, vector, DType.I32), holder)._replace(dtype=dtype)


def _step(code: Assembler, vector: VectorOperand, dtype: DType) -> VectorOperand:
    if vector.dtype is dtype:
        return vector
    return code.apply(f"{vector.dtype} to {dtype}", dtype, vector)
