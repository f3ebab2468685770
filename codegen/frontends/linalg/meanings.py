"""What the types, the constants and the `tensor` ops of a file stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import arith, builtin, tensor
from xdsl.ir import Attribute, Operation

from aiesim.dtypes import TENSOR_DTYPES, DType
from codegen.frontends.linalg.arithmetic import constant
from codegen.frontends.linalg.reshapes import Groups, cast_axes, collapse_axes, expand_axes
from codegen.frontends.linalg.tensors import UNDEFINED, Dim, Term, UnsupportedError, Value
from codegen.workload.model import Apply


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
Meaning = Value | Dim | int | SameSize


def same_size(operands: Sequence[Meaning]) -> SameSize:
    sizes = [Dim(each) if isinstance(each, int) else each for each in operands]
    match sizes:
        case [Dim() as left, Dim() as right]:
            return SameSize(left, right)
    raise UnsupportedError("a size may be compared only with another, or with a constant index")


def tensor_op(op: Operation, operands: list[Meaning]) -> Meaning:
    result = op.results[0].type if op.results else None
    if isinstance(op, tensor.EmptyOp):
        dtype = (
            DType.I32 if element_type(op.tensor.type) == builtin.i1 else dtype_of(op.tensor.type)
        )
        return Value(new_axes(op.tensor.type, operands), undefined(dtype))
    source = as_values(operands[:1])[0] if operands else None
    if source and isinstance(op, tensor.DimOp) and operands[1] in range(len(source.axes)):
        return dict[Meaning, Dim](enumerate(source.axes))[operands[1]]
    if source and isinstance(op, tensor.SplatOp):
        return Value(new_axes(op.result.type, operands[1:]), source.term)
    if source and isinstance(op, tensor.ExtractOp) and all(a.root.size == 1 for a in source.axes):
        return Value((), source.term)
    if source and result and isinstance(op, tensor.CastOp):
        return Value(cast_axes(source.axes, new_axes(result)), source.term)
    if source and isinstance(op, tensor.CollapseShapeOp):
        return Value(collapse_axes(source.axes, _groups(op)), source.term)
    if source and result and isinstance(op, tensor.ExpandShapeOp):
        return Value(expand_axes(source.axes, new_axes(result), _groups(op)), source.term)
    raise UnsupportedError("this operation is not supported")


def _groups(op: tensor.CollapseShapeOp | tensor.ExpandShapeOp) -> Groups:
    return [[axis.value.data for axis in group] for group in op.reassociation]


def constant_op(op: arith.ConstantOp) -> Meaning:
    value: Any = op.value
    if isinstance(op.result.type, builtin.IndexType):
        return int(value.value.data)
    # torch-mlir writes a Python float as an f64, and narrows it where it is used.
    dtype = DType.F32 if op.result.type == builtin.f64 else scalar_dtype_of(op.result.type)
    if isinstance(value, builtin.IntegerAttr | builtin.FloatAttr):
        return Value((), constant(value.value.data, dtype))
    axes = new_axes(op.result.type)
    if not isinstance(value, builtin.DenseIntOrFPElementsAttr) or not value.is_splat():
        raise UnsupportedError(
            "its elements differ, and a design holds no data; make it an argument"
        )
    element: Any = next(iter(value.iter_values()))
    return Value(axes, constant(element, dtype))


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
    """A value on the way from one tensor to another may also be an i64."""
    return DType.I64 if element_type(type_) == builtin.i64 else dtype_of(type_)


def element_type(type_: Attribute) -> Attribute:
    return type_.element_type if isinstance(type_, builtin.TensorType) else type_


def undefined(dtype: DType) -> Term:
    return Term(Apply(UNDEFINED, ()), dtype)


def as_values(meanings: Sequence[Meaning]) -> list[Value]:
    values = [meaning for meaning in meanings if isinstance(meaning, Value)]
    if len(values) < len(meanings):
        raise UnsupportedError("an index may only give the size of a tensor")
    return values
