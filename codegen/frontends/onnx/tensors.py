"""The workload under construction: which values are stored, and the host's arrays as inputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import TENSOR_DTYPES, DType
from codegen.frontends.onnx.values import AxisDims, DimSizes, NotOnArray, OnnxValue, joined
from codegen.workload.builder import Builder
from codegen.workload.model import Affine, Expr, Number, Reduce, Ref, factors, rewrite, walk

DTYPES = {numpy_dtype(dtype): dtype for dtype in TENSOR_DTYPES}
_HELD_AS = {np.dtype(np.bool_): DType.U8, np.dtype(np.int64): DType.I32}
_LONGEST_NAME = 64


class HostArray(NamedTuple):
    label: str  # its name in the model
    elements: Array
    is_constant: bool


def is_float(element: np.dtype[Any]) -> bool:
    return element == np.float64 or (element in DTYPES and DTYPES[element].is_float)


def f32_number(value: float) -> Number:
    """Gives the shortest decimal that stands for the nearest f32."""
    with np.errstate(over="ignore"):
        return Number(float(str(np.float32(value))))


class OnnxTensors:
    """`float_type`, if there is one, is the type of float operands and of what is stored."""

    def __init__(self, float_type: DType | None, follows_subscripts: bool) -> None:
        self.float_type = float_type
        self.follows_subscripts = follows_subscripts  # whether the device's DMAs can
        self.dims = DimSizes()
        self.builder = Builder(self.dims.sizes)  # type: ignore[arg-type]
        self.values: dict[str, OnnxValue] = {}  # by their names in the model
        self.making = ""  # the name of the value whose node is being translated
        self.holds: dict[str, str] = {}  # for each tensor that is defined, the name of its value
        self.operands: set[str] = set()  # those tensors that only prepare a node's operand
        # An array stands in expressions under a name of its own, until its dims are settled. It
        # then becomes an input, and one more for each other way in which it is read.
        self.arrays: dict[str, HostArray] = {}
        self.inputs: dict[str, HostArray] = {}
        self._inputs_made: dict[object, str] = {}

    def dtype_of(self, element: np.dtype[Any]) -> DType:
        if element == np.float64 and self.float_type is not None:
            return DType.F32
        if element not in DTYPES and element not in _HELD_AS:
            raise NotOnArray
        return DTYPES.get(element) or _HELD_AS[element]

    def stored_type(self, value: OnnxValue) -> DType:
        own = self.dtype_of(value.element)
        return self.float_type or own if own.is_float else own

    def of_array(self, source: HostArray) -> OnnxValue:
        """A constant with one element is a number, so that it costs no transfer."""
        array, dtype = source.elements, self.dtype_of(source.elements.dtype)
        axes = self.dims.new(array.shape)
        if array.dtype == np.int64 and (array != array.astype(np.int32)).any():
            raise NotOnArray
        if source.is_constant and array.size == 1 and array.item() == array.item():
            number = f32_number(array.item()) if dtype.is_float else Number(int(array.item()))
            return OnnxValue(axes, number, array.dtype)
        return OnnxValue(axes, self._standing_for(source, joined(axes), dtype), array.dtype)

    def constant(self, elements: ArrayLike, purpose: str) -> OnnxValue:
        """Makes a value of an array that was worked out for the node that is being translated."""
        return self.of_array(HostArray(f"{self.making}_{purpose}", np.asarray(elements), True))

    def elements(self, expr: Expr) -> tuple[Array, AxisDims] | None:
        """Gives the elements and the dims of an expression, if it only reads a constant."""
        source = self.arrays.get(expr.name) if isinstance(expr, Ref) else None
        return self._viewed(expr, source) if source and source.is_constant else None

    def constant_over(self, elements: Array, dims: AxisDims, purpose: str, dtype: DType) -> Ref:
        source = HostArray(f"{self.making}_{purpose}", elements, True)
        return self._standing_for(source, dims, dtype)

    def lined_up(
        self, operands: Sequence[tuple[OnnxValue, AxisDims]], taken: Collection[str]
    ) -> AxisDims:
        """Gives the dims of a loop over an axis of each operand. Stored tensors' come first."""
        sizes = {self.dims.size(axis) for _, axis in operands} - {1}
        if len(sizes) > 1:
            raise NotOnArray
        ordered = sorted(operands, key=lambda each: not {*each[1]} & self._settled(each[0].expr))
        return self.dims.common([axis for _, axis in ordered if axis], taken)

    def broadcast(self, values: Sequence[OnnxValue]) -> tuple[tuple[AxisDims, ...], list[Expr]]:
        """Gives the axes of an elementwise result, and each value's expression over them."""
        values = self._with_one_loop_nest(values)
        costly_first = sorted(values, key=lambda value: not has_product(value.expr))
        axes: list[AxisDims] = []
        for at in range(-max(len(value.axes) for value in values), 0):
            present = [(value, value.axes[at]) for value in costly_first if len(value.axes) >= -at]
            axes.append(self.lined_up(present, joined(axes)))
        return tuple(axes), [self.dims.placed(value, axes) for value in values]

    def _with_one_loop_nest(self, values: Sequence[OnnxValue]) -> list[OnnxValue]:
        """A stage has products of one depth, so of a block and its shortcut the first is stored."""
        depths = [
            {tuple(self.dims.sizes_of(each.over)) for each in _products(value.expr)}
            for value in values
        ]
        last = next(filter(None, reversed(depths)), None)
        pairs = zip(values, depths, strict=True)
        return [self.stored(value) if own and own != last else value for value, own in pairs]

    def operand(self, value: OnnxValue, along: Sequence[AxisDims]) -> OnnxValue:
        """Gives the value as a plain read, in the type of operands, that varies along some axes."""
        expr, dtype = value.expr, self.stored_type(value)
        if not isinstance(expr, Ref) or not self.varies(expr, along):
            return self.stored(value)
        if self.builder.type_of(expr) is dtype:
            return value
        if expr.name not in self.arrays or not self.builder.type_of(expr).is_float:
            return self.stored(value)
        narrow = self._standing_for(
            self.arrays[expr.name], self.builder.tensors[expr.name].dims, dtype
        )
        return value.with_expr(replace(expr, name=narrow.name))

    def varies(self, expr: Expr, axes: Sequence[AxisDims]) -> bool:
        return {*joined(axes)} <= {*self.builder.dims_of(expr)}

    def stored(self, value: OnnxValue, dtype: DType | None = None) -> OnnxValue:
        """Stores the value as a temporary, which those who read it later read too."""
        names = [name for name, each in self.values.items() if each is value]
        label = names[0] if names else self.making
        dims = self._memory_order(value)
        name = self._define(label, dims, dtype or self.stored_type(value), value.expr)
        result = value.with_expr(Ref(name, tuple(map(Affine.of, dims))))
        self.values |= dict.fromkeys(names, result)
        return result

    def returned(self, label: str) -> str:
        """Makes a value an output, in the model's type and order, and gives the output's name."""
        value = self.values[label]
        expr, dtype = value.expr, self.dtype_of(value.element)
        tensor = self.builder.tensors[expr.name] if isinstance(expr, Ref) else None
        if tensor and tensor.value and (tensor.dims, tensor.dtype) == (value.dims, dtype):
            name = tensor.name if self._settle(expr) == Ref(tensor.name) else None
        else:
            name = None
        name = name or self._define(label, value.dims, dtype, expr)
        self.builder.outputs += [name] if name not in self.builder.outputs else []
        return name

    def check_readable(self, value: OnnxValue) -> None:
        """Raises NotOnArray now if the value could not be stored later."""
        if not self.follows_subscripts:
            rewrite(value.expr, self._settle)

    def _define(self, label: str, dims: AxisDims, dtype: DType, expr: Expr) -> str:
        value = rewrite(expr, self._settle)
        name = self.builder.temporary(self._fresh_name(label), dims, dtype, value).name
        self.holds[name] = label
        return name

    def _memory_order(self, value: OnnxValue) -> AxisDims:
        """That of the product or the tensor that gives it most of its dims, whatever its axes."""
        nodes = [node for node in walk(value.expr) if isinstance(node, Ref | Reduce)]
        own = [(*(d for d in self.builder.dims_of(node) if d in value.dims),) for node in nodes]
        ranked = sorted(zip(own, nodes, strict=True), key=lambda e: (-len(e[0]), not factors(e[1])))
        leading = ranked[0][0] if ranked else ()
        return leading if len(leading) == len(value.dims) else value.dims

    def _settled(self, expr: Expr) -> set[str]:
        """Gives the dims along which an expression reads a stored tensor as it was defined."""
        refs = (e for e in walk(expr) if isinstance(e, Ref) and e.name not in self.arrays)
        return {
            d
            for e in refs
            for d in self.builder.dims_of(e)
            if d in self.builder.tensors[e.name].dims
        }

    def _standing_for(self, source: HostArray, dims: AxisDims, dtype: DType) -> Ref:
        name = self.builder.input(f"array {len(self.arrays)}", dims, dtype).name
        self.arrays[name] = source._replace(
            elements=source.elements.reshape(self.dims.sizes_of(dims))
        )
        return Ref(name, tuple(map(Affine.of, dims)))

    def _settle(self, node: Expr) -> Expr:
        """Gives a read as the workload has it: without subscripts wherever that can be."""
        if not isinstance(node, Ref) or node.subscripts is None:
            return node
        if (source := self.arrays.get(node.name)) is None:
            return self._element(node.name, node.subscripts)
        tensor, viewed = self.builder.tensors[node.name], self._viewed(node, source)
        elements, dims = viewed or (source.elements, tensor.dims)
        key = source.label, elements.ctypes.data, elements.strides, dims, tensor.dtype
        if key not in self._inputs_made:
            name = self._inputs_made[key] = self._fresh_name(source.label)
            self.builder.input(name, dims, tensor.dtype)
            self.inputs[name] = source._replace(elements=elements)
        name = self._inputs_made[key]
        return Ref(name) if viewed else self._element(name, node.subscripts)

    def _element(self, name: str, subscripts: Sequence[Affine]) -> Ref:
        ref = self.builder.element(name, subscripts)
        if ref.subscripts and not self.follows_subscripts:
            raise NotOnArray
        return ref

    def _viewed(self, ref: Expr, source: HostArray) -> tuple[Array, AxisDims] | None:
        """Gives the elements that are read, as an array of their own, if the host need do no work.

        A constant may be cut ahead of time. An array that comes at run time may only be reshaped.
        """
        assert isinstance(ref, Ref) and ref.subscripts is not None
        array = source.elements
        for subscript, size in zip(ref.subscripts, array.shape, strict=True):
            ends = [factor * (self.dims.sizes[dim] - 1) for dim, factor in subscript.terms]
            is_whole = subscript == self.dims.position(subscript.dims) and sum(ends) == size - 1
            is_inside = (
                0 <= subscript.constant <= size - 1 - sum(ends) and min(ends, default=0) >= 0
            )
            is_cut = source.is_constant and is_inside and self.dims.size(subscript.dims) <= size
            if not (is_whole or is_cut):
                return None
        dims = joined(subscript.dims for subscript in ref.subscripts)
        if len({*dims}) < len(dims):
            return None
        pairs = zip(ref.subscripts, array.strides, strict=True)
        strides = [factor * stride for each, stride in pairs for _, factor in each.terms]
        first = np.asarray(array[tuple(slice(each.constant, None) for each in ref.subscripts)])
        elements = as_strided(first.view(f"u{array.itemsize}"), self.dims.sizes_of(dims), strides)
        return elements.view(array.dtype), dims

    def _fresh_name(self, label: str) -> str:
        """The end of a name in the model says most, as in /encoder/layer.0/output/Add."""
        stem = re.sub(r"\W+", "_", label.removesuffix("_output_0"), flags=re.ASCII).strip("_")
        if len(stem) > _LONGEST_NAME:
            stem = stem[-_LONGEST_NAME:].split("_", 1)[-1]
        stem = stem if stem[:1].isalpha() and stem != "inf" else f"t{stem}"
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        return next(name for name in names if name not in self.builder.tensors)


def has_product(expr: Expr) -> bool:
    """Tells whether an expression has a product of two tensors, which is too dear to repeat."""
    return any(_products(expr))


def _products(expr: Expr) -> Iterator[Reduce]:
    sums = (node for node in walk(expr) if isinstance(node, Reduce))
    return (node for node in sums if (sides := factors(node)) and sides[0] != sides[1])
