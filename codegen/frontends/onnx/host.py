"""Runs one node on the host, with ONNX's reference evaluator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.version_converter import convert_version

from aiesim.errors import RefusedError
from codegen.frontends.onnx.loading import first_lines

# Before this opset they flatten their input, but the evaluator runs them as if they did not.
_CHANGED_IN = {"Softmax": 13, "LogSoftmax": 13, "Hardmax": 13}


def node_name(node: onnx.NodeProto) -> str:
    """Many exporters name no node, but each output has a name."""
    return str(node.name or next(filter(None, node.output), ""))


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and the names that its branches and loop bodies use."""
    yield from filter(None, node.input)
    for graph in (graph for each in node.attribute for graph in (each.g, *each.graphs)):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from names_read(inner)


def run_on_host(
    node: onnx.NodeProto, values: Mapping[str, Any], opsets: Mapping[str, int]
) -> dict[str, Any]:
    feeds = {name: values[name] for name in names_read(node) if name in values}
    outputs = [name for name in node.output if name]
    try:
        graph = helper.make_graph(
            [node],
            "node",
            [_described(name, value) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
        )
        with np.errstate(all="ignore"):
            results = _evaluator(graph, opsets).run(None, feeds)
    except MemoryError:
        raise
    except Exception as error:  # whatever NumPy raises for the node's operands
        lacks_op = isinstance(error, NotImplementedError)
        reason = "ONNX's evaluator does not have this operator" if lacks_op else _cause(error)
        kind = ".".join(filter(None, (node.domain, node.op_type)))
        raise RefusedError(f"node {node_name(node)} ({kind}) cannot run: {reason}") from None
    return dict(zip(outputs, results, strict=True))


def _evaluator(graph: onnx.GraphProto, opsets: Mapping[str, int]) -> ReferenceEvaluator:
    """A node is first upgraded if the evaluator has only later versions of its operator."""
    node = graph.node[0]
    if node.domain:
        return ReferenceEvaluator(graph, opsets=dict(opsets))
    if opsets[""] >= _CHANGED_IN.get(node.op_type, 0):
        with suppress(RuntimeError):
            return ReferenceEvaluator(graph, opsets=dict(opsets))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opsets[""])])
    return ReferenceEvaluator(convert_version(model, onnx.defs.onnx_opset_version()))


def _described(name: str, value: object) -> onnx.ValueInfoProto:
    """An operator that ONNX defines by others needs the types of its inputs."""
    if not isinstance(value, np.ndarray):
        return helper.make_empty_tensor_value_info(name)
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, element, value.shape)


def _cause(error: Exception) -> str:
    return first_lines(error.__cause__ if isinstance(error.__cause__, Exception) else error)
