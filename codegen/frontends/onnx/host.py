"""Runs one node, or a whole model, on the host, in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx import helper

from aiesim.arrays import Array
from aiesim.errors import RefusedError
from codegen.frontends.onnx.model import (
    Model,
    described,
    first_lines,
    names_read,
    node_name,
    operator,
    with_inputs,
)

_SILENT = 4  # of onnxruntime's log levels; whatever goes wrong is raised as well
_FIRST_IR_VERSION_WITH_PLAIN_INITIALIZERS = 4
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv")
# onnxruntime takes no arrays of these types, and has few kernels for them.
_WIDER = {
    onnx.TensorProto.BFLOAT16: onnx.TensorProto.FLOAT,
    onnx.TensorProto.INT4: onnx.TensorProto.INT8,
    onnx.TensorProto.UINT4: onnx.TensorProto.UINT8,
}
_numpy_type = helper.tensor_dtype_to_np_dtype


def run_whole(model: Model, inputs: Mapping[str, Array]) -> list[Any]:
    """Runs a whole model, and gives its outputs.

    Without VNNI, it saturates pairs of u8 x i8 products unless it may rewrite their weights. So
    those are given to it as constants, and all other weights as inputs, which it reads in place.
    """
    products = [node for node in model.nodes if operator(node) in _INTEGER_PRODUCTS]
    is_integer = bool(products) and not any(_takes_signed(node, model) for node in products)
    signed = {name for name, each in model.mapped.items() if is_integer and each.dtype == np.int8}
    fed = {name: each for name, each in model.mapped.items() if name not in signed}
    proto = with_inputs(model.proto, fed)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(model.mapped[e], e) for e in signed)
    outputs: list[Any] = _session(proto, is_integer).run(None, {**fed, **inputs})
    return outputs


def _takes_signed(product: onnx.NodeProto, model: Model) -> bool:
    """onnxruntime has no kernel for an i8 input, which its zero point shows, and u8 weights."""
    zero = model.initializers.get(product.input[2]) if len(product.input) > 2 else None
    return zero is not None and zero.dtype == np.int8


def _session(model: onnx.ModelProto, may_rewrite: bool = False) -> Any:
    """By default a session runs each node as it is written, and fuses none into a rougher form."""
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False  # an arena would keep its peak for as long as any output
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if may_rewrite:
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)


def run_on_host(node: onnx.NodeProto, values: Mapping[str, Any], model: Model) -> dict[str, Any]:
    """Runs one node, and gives its results by name."""
    if operator(node) == "Constant" and node.attribute[0].name == "value":
        return {node.output[0]: onnx.numpy_helper.to_array(node.attribute[0].t)}
    feeds = {name: values[name] for name in names_read(node) if name in values}
    try:
        alone = _alone(node, feeds, model)
        inferred = onnx.shape_inference.infer_shapes(alone).graph.output
        types = {each.name: each.type.tensor_type.elem_type for each in inferred}
        narrow = {name: code for name, code in types.items() if code in _WIDER}
        feeds = {name: _widened(value) for name, value in feeds.items()}
        wide = _alone(node, feeds, model)
        for output in (each for each in wide.graph.output if each.name in narrow):
            name, output.name = output.name, f"{output.name} widened"
            cast = helper.make_node("Cast", [name], [output.name], to=_WIDER[narrow[name]])
            wide.graph.node.append(cast)
        results = dict(zip(types, _session(wide).run(None, feeds), strict=True))
    except MemoryError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        raise RefusedError(
            f"node {node_name(node)} ({operator(node)}) cannot run on the array, nor in "
            f"onnxruntime: {first_lines(error)}"
        ) from None
    return results | {e: results[e].astype(_numpy_type(code)) for e, code in narrow.items()}


def _alone(node: onnx.NodeProto, feeds: Mapping[str, Any], model: Model) -> onnx.ModelProto:
    graph = helper.make_graph(
        [node],
        "node",
        [_described(name, value) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    return helper.make_model(
        graph,
        ir_version=max(model.proto.ir_version, _FIRST_IR_VERSION_WITH_PLAIN_INITIALIZERS),
        opset_imports=[helper.make_opsetid(*entry) for entry in model.opsets.items()],
    )


def _widened(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    code = helper.np_dtype_to_tensor_dtype(value.dtype)
    return value.astype(_numpy_type(_WIDER[code])) if code in _WIDER else value


def _described(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        return described(name, value)
    element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype(np.float32))
    return helper.make_tensor_sequence_value_info(name, element, None)
