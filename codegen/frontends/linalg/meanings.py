"""What the types, the constants and the `tensor` ops of a file stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import arith, builtin, tensor
from xdsl.ir import Attribute, Operation

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import TENSOR_DTYPES, DType
from codegen.frontends.linalg.arithmetic import constant
from codegen.frontends.linalg.reshapes import Groups, cast_axes, collapse_axes, expand_axes
from codegen.frontends.linalg.slices import concatenated, sliced
from codegen.frontends.linalg.tensors import (
    UNDEFINED,
    Dim,
    LinalgTensors,
    LinalgTerm,
    LinalgValue,
    UnsupportedError,
)
from codegen.workload.model import Apply, Number
from codegen.workload.scope import call

_ALIGNMENT_BYTES = 4  # with which a resource starts


@dataclass(frozen=True)
class SameSize:
    """The comparison of two sizes that torch-mlir asserts before an op with dynamic shapes."""

    left: Dim
    right: Dim

    @property
    def is_certain(self) -> bool:
        left, right = self.left.root, self.right.root
        return left is right or (left.size is not None and left.size == right.size)


# What an SSA value stands for. An index is a number, or the size of a dim.
Meaning = LinalgValue | Dim | int | SameSize


def same_size(operands: Sequence[Meaning]) -> SameSize:
    sizes = [Dim(each) if isinstance(each, int) else each for each in operands]
    match sizes:
        case [Dim() as left, Dim() as right]:
            return SameSize(left, right)
    raise UnsupportedError("a size may be compared only with another, or with a constant index")


def tensor_op(tensors: LinalgTensors, op: Operation, operands: list[Meaning]) -> Meaning:
    result = op.results[0].type if op.results else None
    if isinstance(op, tensor.EmptyOp):
        return LinalgValue(
            new_axes(op.tensor.type, operands), undefined(scalar_dtype_of(op.tensor.type))
        )
    if isinstance(op, tensor.ConcatOp):
        return concatenated(tensors, as_values(operands), op.dim.value.data)
    source = as_values(operands[:1])[0] if operands else None
    if source and isinstance(op, tensor.DimOp) and operands[1] in range(len(source.axes)):
        return dict[Meaning, Dim](enumerate(source.axes))[operands[1]]
    if source and isinstance(op, tensor.SplatOp):
        return LinalgValue(new_axes(op.result.type, operands[1:]), source.term)
    if source and isinstance(op, tensor.ExtractOp) and all(a.root.size == 1 for a in source.axes):
        return LinalgValue((), source.term)
    if source and result and isinstance(op, tensor.CastOp):
        return LinalgValue(cast_axes(source.axes, new_axes(result)), source.term)
    if source and isinstance(op, tensor.CollapseShapeOp):
        return LinalgValue(collapse_axes(source.axes, _groups(op)), source.term)
    if source and result and isinstance(op, tensor.ExpandShapeOp):
        return LinalgValue(expand_axes(source.axes, new_axes(result), _groups(op)), source.term)
    if source and isinstance(op, tensor.ExtractSliceOp):
        dynamic = iter(operands[1:])
        offsets, sizes, strides = (
            [
                next(dynamic) if each == builtin.DYNAMIC_INDEX else each
                for each in given.get_values()
            ]
            for given in (op.static_offsets, op.static_sizes, op.static_strides)
        )
        if not len(source.axes) == len(offsets) == len(sizes) == len(strides):
            raise UnsupportedError("it needs an offset, a size and a stride for each axis")
        spans = list(zip(offsets, sizes, strides, strict=True))
        return sliced(tensors, source, spans, op.result.type.get_shape())
    raise UnsupportedError("this operation is not supported")


def _groups(op: tensor.CollapseShapeOp | tensor.ExpandShapeOp) -> Groups:
    return [[axis.value.data for axis in group] for group in op.reassociation]


def constant_op(tensors: LinalgTensors, op: arith.ConstantOp) -> Meaning:
    value: Any = op.value
    if isinstance(op.result.type, builtin.IndexType):
        return int(value.value.data)
    # torch-mlir writes a Python float as an f64, and narrows it where it is used.
    dtype = DType.F32 if op.result.type == builtin.f64 else scalar_dtype_of(op.result.type)
    if isinstance(value, builtin.IntegerAttr | builtin.FloatAttr):
        return LinalgValue((), constant(_truth(value.value.data, op.result.type), dtype))
    axes = new_axes(op.result.type)
    if isinstance(value, builtin.DenseIntOrFPElementsAttr) and value.is_splat():
        element = _truth(next(iter(value.iter_values())), op.result.type)
        return LinalgValue(axes, constant(element, dtype))
    elements = _truth(_elements(value, op.result.type), op.result.type)
    shape = [axis.size or 0 for axis in axes]
    if elements.size != prod(shape):
        raise UnsupportedError(f"it has {elements.size:,} elements, and its type {prod(shape):,}")
    if dtype is DType.I64 and (elements != elements.astype(np.int32)).any():
        raise UnsupportedError("an i64 constant must fit an i32")
    held = DType.U8 if is_condition(op.result.type) else DType.I32 if dtype is DType.I64 else dtype
    stored = tensors.constant(elements.reshape(shape), axes, held)
    return LinalgValue(stored.axes, LinalgTerm(stored.term.expr, dtype, whole=dtype is DType.I64))


def argument(tensors: LinalgTensors, name: str, type_: Attribute) -> LinalgValue:
    """A mask is an input of bytes, each true unless it is 0."""
    if not is_condition(type_):
        return tensors.argument(name, new_axes(type_), dtype_of(type_))
    mask = tensors.argument(name, new_axes(type_), DType.U8)
    return LinalgValue(
        mask.axes, LinalgTerm(call("not_equal", mask.term.expr, Number(0)), DType.I32)
    )


def _truth(value: Any, type_: Attribute) -> Any:
    """xDSL reads `true` as -1."""
    return value & 1 if is_condition(type_) else value


def _elements(value: Any, type_: Attribute) -> Array:
    """Gives the elements of a dense attribute, or of a resource at the file's end, in a row."""
    if isinstance(value, builtin.DenseIntOrFPElementsAttr):
        if str(element_type(type_)) in ("i1", "i4"):
            return np.array(value.get_values(), np.int8)
        data = value.data.data
    elif isinstance(value, builtin.DenseResourceAttr):
        resources = builtin.Builtin.get_interface(OpAsmDialectInterface)
        blob = resources and resources.lookup(value.resource_handle.data)
        if not blob:
            raise UnsupportedError(
                "the file has left out its elements; print it with its resources"
            )
        try:
            data = bytes.fromhex(blob.removeprefix("0x"))[_ALIGNMENT_BYTES:]
        except ValueError:
            raise UnsupportedError("its resource is not a row of hexadecimal bytes") from None
    else:
        raise UnsupportedError("its elements must be given as `dense` or `dense_resource`")
    element = np.dtype(np.int8) if is_condition(type_) else numpy_dtype(scalar_dtype_of(type_))
    return np.frombuffer(data, element, len(data) // element.itemsize)


def new_axes(type_: Attribute, dynamic_sizes: Sequence[Meaning] = ()) -> tuple[Dim, ...]:
    given = iter(dynamic_sizes)
    axes = []
    for size in type_.get_shape() if isinstance(type_, builtin.TensorType) else ():
        known = next(given, None) if size == builtin.DYNAMIC_INDEX else size
        if isinstance(known, int) and known < 1:
            raise UnsupportedError(f"{type_} has no elements")
        axes.append(Dim(known) if isinstance(known, int) else Dim(None))
        if isinstance(known, Dim):
            axes[-1].take_size(known)
    return tuple(axes)


def dtype_of(type_: Attribute) -> DType:
    element = str(element_type(type_))
    if element not in TENSOR_DTYPES:
        supported = ", ".join(dtype for dtype in TENSOR_DTYPES if not dtype.is_unsigned)
        raise UnsupportedError(f"the type {type_} is not supported: use tensors of {supported}")
    return DType(element)


def scalar_dtype_of(type_: Attribute) -> DType:
    """A value on the way from one tensor to another may also be an i64, an index or an i1."""
    if is_condition(type_) or isinstance(element_type(type_), builtin.IndexType):
        return DType.I32
    return DType.I64 if element_type(type_) == builtin.i64 else dtype_of(type_)


def is_condition(type_: Attribute) -> bool:
    return element_type(type_) == builtin.i1


def element_type(type_: Attribute) -> Attribute:
    return type_.element_type if isinstance(type_, builtin.TensorType) else type_


def undefined(dtype: DType) -> LinalgTerm:
    return LinalgTerm(Apply(UNDEFINED, ()), dtype)


def as_values(meanings: Sequence[Meaning]) -> list[LinalgValue]:
    values = [meaning for meaning in meanings if isinstance(meaning, LinalgValue)]
    if len(values) < len(meanings):
        raise UnsupportedError("an index may only give the size of a tensor")
    return values
