"""Runs one node on the host, in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx import helper

from aiesim.errors import RefusedError
from codegen.frontends.onnx.model import (
    Model,
    first_lines,
    names_read,
    node_name,
    operator,
    to_array,
)

_SILENT = 4  # of onnxruntime's log levels; whatever goes wrong is raised as well
_FIRST_IR_VERSION_WITH_PLAIN_INITIALIZERS = 4


def open_session(model: str | bytes, has_integer_products: bool = False) -> Any:
    """A session that runs each node as it is written, with none fused into a rougher form.

    Without VNNI, onnxruntime saturates pairs of u8 x i8 products unless it may rewrite the weights.
    """
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = _SILENT
    options.intra_op_num_threads = 1
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if has_integer_products:
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_on_host(node: onnx.NodeProto, values: Mapping[str, Any], model: Model) -> dict[str, Any]:
    outputs = [name for name in node.output if name]
    if operator(node) == "Constant" and node.attribute[0].name == "value":
        return {outputs[0]: to_array(node.attribute[0].t, model.path)}
    feeds = {name: values[name] for name in names_read(node) if name in values}
    try:
        graph = helper.make_graph(
            [node],
            "node",
            [_described(name, value) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        alone = helper.make_model(
            graph,
            ir_version=max(model.ir_version, _FIRST_IR_VERSION_WITH_PLAIN_INITIALIZERS),
            opset_imports=[helper.make_opsetid(*entry) for entry in model.opsets.items()],
        )
        results = open_session(alone.SerializeToString()).run(None, feeds)
    except MemoryError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        raise RefusedError(
            f"node {node_name(node)} ({operator(node)}) cannot run on the array, nor in "
            f"onnxruntime: {first_lines(error)}"
        ) from None
    return dict(zip(outputs, results, strict=True))


def _described(name: str, value: Any) -> onnx.ValueInfoProto:
    if isinstance(value, np.ndarray):
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, element, value.shape)
    element = helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype(np.float32))
    return helper.make_tensor_sequence_value_info(name, element, None)
