"""A layer, with the arrays that it is given, as a workload.

ONNX lines axes up from the right and stretches those of size 1. A design lines them up by name,
so each axis is named after its place in the result, and those of size 1 are left out.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
import onnx

from aiesim.arrays import Array, convert_array
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.frontends.idioms import call
from codegen.frontends.onnx.fusion import PRODUCT, Layer, attributes
from codegen.frontends.onnx.loading import DTYPES
from codegen.workload.model import Apply, Expr, Number, Ref, children, product, walk
from codegen.workload.printing import show

OUTPUT = "Y"


@dataclass
class LayerWorkload:
    workload: dict[str, Any]  # as a design has it
    inputs: dict[str, Array]
    shape: tuple[int, ...]  # of the result, in the model
    element: np.dtype[Any]
    warnings: list[str]


def layer_workload(layer: Layer, values: Mapping[str, Array], dtype: DType | None) -> LayerWorkload:
    """`dtype`, if there is one, is the type in which float operands go to the array."""
    node = layer.nodes[0]
    a, b = (np.asarray(values[name]) for name in node.input[:2])
    builder = _Builder(dtype)
    total, dims = builder.product(
        node, [np.asarray(values[name]) if name else None for name in node.input]
    )
    names = dict.fromkeys(
        e.name for e in walk(layer.epilogue) if isinstance(e, Ref) and e != PRODUCT
    )
    refs: dict[Expr, Expr] = {PRODUCT: total}
    for index, name in enumerate(names):
        array = np.asarray(values[name])
        dims = _batch_dims(array.ndim - len(dims), above=dims) + dims
        refs[Ref(name)] = builder.add(f"E{index}", array, dims)

    element = _result_type(layer, a, b)
    workload = builder.finish(
        _substituted(layer.epilogue, refs), dims, DTYPES.get(element, DType.F32)
    )
    shape = tuple(builder.sizes[dim] for dim in dims)
    return LayerWorkload(workload, builder.arrays, shape, element, builder.warnings)


def _result_type(layer: Layer, a: Array, b: Array) -> np.dtype[Any]:
    """In the model. The only Cast that joins a layer is one to f32."""
    kinds = [node.op_type for node in layer.nodes]
    is_quantised = kinds[0] == "MatMulInteger"
    element = np.dtype(np.int32) if is_quantised else a.dtype
    if element.kind == "i" and "Div" in takewhile(lambda kind: kind != "Cast", kinds):
        raise RefusedError("its result is divided as an integer, which the array cannot do")
    if b.dtype != a.dtype and not is_quantised:
        raise RefusedError(f"its operands have different types, {a.dtype} and {b.dtype}")
    return np.dtype(np.float32) if "Cast" in kinds else element


@dataclass
class _Builder:
    operand_dtype: DType | None
    sizes: dict[str, int] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    temporaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def product(self, node: onnx.NodeProto, given: list[Array | None]) -> tuple[Expr, list[str]]:
        """What the node computes, and the dims of that."""
        a, b, third, fourth = [*given, None, None][:4]
        assert a is not None
        assert b is not None
        options = attributes(node)
        if min(a.ndim, b.ndim) == 0 or (node.op_type == "Gemm" and (a.ndim, b.ndim) != (2, 2)):
            raise RefusedError(f"it cannot multiply the shapes {list(a.shape)} and {list(b.shape)}")
        batch = _batch_dims(max(a.ndim, b.ndim) - 2, above=[])
        a_dims = ["k", "m"] if options.get("transA") else [*batch, "m", "k"]
        b_dims = (
            ["n", "k"] if options.get("transB") else [*batch, "k", "n"] if b.ndim > 1 else ["k"]
        )
        dims = batch + ["m"] * (a.ndim > 1) + ["n"] * (b.ndim > 1)
        lhs, rhs = (
            self.add("A", a, a_dims, is_operand=True),
            self.add("B", b, b_dims, is_operand=True),
        )
        if node.op_type == "MatMulInteger":
            by_row = third if third is None or third.ndim != 1 else third[:, None]
            lhs, rhs = self.centred(lhs, by_row, a_dims), self.centred(rhs, fourth, b_dims)
        total = _scaled(product(lhs, rhs), options.get("alpha", 1.0))
        if node.op_type == "Gemm" and third is not None and options.get("beta") != 0:
            total = call(
                "add", total, _scaled(self.add("C", third, dims), options.get("beta", 1.0))
            )
        return total, dims

    def centred(self, operand: Ref, zero_point: Array | None, dims: list[str]) -> Ref:
        """An 8-bit operand less its zero point fits i16, for which there are instructions."""
        if zero_point is None or not zero_point.any():
            return operand
        zero = self.add(f"{operand.name}_zero", zero_point, dims)
        entry = {"dtype": str(DType.I16), "value": show(call("sub", operand, zero))}
        name = f"{operand.name}_centred"
        self.temporaries[name] = {"dims": self.inputs[operand.name]["dims"], **entry}
        return Ref(name)

    def add(self, name: str, array: Array, dims: Sequence[str], is_operand: bool = False) -> Ref:
        """An input whose axes are the last of `dims`."""
        if array.size == 1 and not is_operand:
            self.sizes |= {dim: self.sizes.get(dim, 1) for dim in dims}
            array = array.reshape(())
        if array.ndim > len(dims):
            raise RefusedError(f"{name} has the shape {list(array.shape)}, which has too many axes")
        axes = dict(zip(dims[len(dims) - array.ndim :], array.shape, strict=True))
        for dim, size in axes.items():
            known = self.sizes.setdefault(dim, size)
            if size != known and (1 not in (size, known) or (dim == "k" and is_operand)):
                raise RefusedError(
                    f"its operand {name} has the shape {list(array.shape)}, "
                    f"but another makes the axis {dim} {known} long"
                )
            self.sizes[dim] = known if size == 1 else size
        kept = [dim for dim, size in axes.items() if size != 1 or (dim == "k" and is_operand)]
        dtype = self.dtype_of(array, is_operand)
        converted, _ = convert_array(name, array.reshape([axes[dim] for dim in kept]), dtype)
        if converted.dtype != array.dtype and np.isinf(converted).sum() > np.isinf(array).sum():
            self.warnings.append(f"{name} has values beyond the range of {dtype}")
        self.arrays[name], self.inputs[name] = converted, {"dims": kept, "dtype": str(dtype)}
        return Ref(name)

    def dtype_of(self, array: Array, is_operand: bool) -> DType:
        own = DTYPES.get(array.dtype)
        if self.operand_dtype and (own.is_float if own else array.dtype == np.float64):
            return self.operand_dtype if is_operand else own or DType.F32
        if own is None:
            way_out = "; choose a type with --dtype" if array.dtype == np.float64 else ""
            raise RefusedError(f"the array cannot compute in {array.dtype}{way_out}")
        return own

    def finish(self, value: Expr, dims: list[str], dtype: DType) -> dict[str, Any]:
        kept = [dim for dim in dims if self.sizes[dim] != 1]
        return {
            "dims": {dim: self.sizes[dim] for dim in (*kept, "k")},
            "inputs": self.inputs,
            "temporaries": self.temporaries,
            "outputs": {OUTPUT: {"dims": kept, "dtype": str(dtype), "value": show(value)}},
        }


def _batch_dims(count: int, above: list[str]) -> list[str]:
    """Names for `count` more leading axes."""
    return [f"b{len(above) + index}" for index in reversed(range(count))]


def _scaled(expr: Expr, factor: float) -> Expr:
    return expr if factor == 1 else call("mul", expr, Number(factor))


def _substituted(expr: Expr, refs: Mapping[Expr, Expr]) -> Expr:
    if isinstance(expr, Apply):
        return call(expr.op, *(_substituted(arg, refs) for arg in children(expr)))
    return refs.get(expr, expr)
