"""A model as it is read from its file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
from onnx.external_data_helper import load_external_data_for_model

from aiesim.arrays import Array
from aiesim.documents.files import read_text
from aiesim.errors import RefusedError
from codegen.frontends.onnx.weights import read_binary

MAX_TEXT_BYTES = 64_000_000


@dataclass(frozen=True)
class Model:
    """Large weights are mapped from disk, and are read when they are used."""

    path: Path
    proto: onnx.ModelProto  # without the initializers that are mapped
    mapped: dict[str, Array]
    initializers: dict[str, Array]  # all of them
    nodes: tuple[onnx.NodeProto, ...]
    inputs: tuple[onnx.ValueInfoProto, ...]
    outputs: tuple[str, ...]
    opsets: dict[str, int]


def load_model(path: Path) -> Model:
    """Reads and checks a model, and inlines its functions."""
    text = read_text(path, MAX_TEXT_BYTES) if path.suffix.lower() == ".onnxtxt" else None
    try:
        proto, mapped = read_binary(path) if text is None else (onnx.parser.parse_model(text), {})
        load_external_data_for_model(proto, str(path.parent))  # that of nodes and of branches
        onnx.checker.check_model(with_inputs(proto, mapped))
        proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        held = {each.name: onnx.numpy_helper.to_array(each) for each in proto.graph.initializer}
    except (RefusedError, MemoryError):
        raise
    except Exception as error:  # protobuf, the parser and the checker share no base class
        raise RefusedError(f"{path}: is not a valid ONNX model: {first_lines(error)}") from None
    graph = proto.graph
    if graph.sparse_initializer:
        raise RefusedError(f"{path}: has sparse initializers, which are not supported")
    opsets = {entry.domain: entry.version for entry in proto.opset_import}
    opsets.setdefault("", opsets.pop("ai.onnx", 1))  # two names for the standard operators
    nodes, inputs, outputs = (*graph.node,), (*graph.input,), (*(e.name for e in graph.output),)
    return Model(path, proto, mapped, held | mapped, nodes, inputs, outputs, opsets)


def with_inputs(proto: onnx.ModelProto, arrays: Mapping[str, Array]) -> onnx.ModelProto:
    """Gives a copy of a model that also takes these arrays as inputs, which spares copying them."""
    result = onnx.ModelProto()
    result.CopyFrom(proto)
    declared = {entry.name for entry in proto.graph.input}
    result.graph.input.extend(described(e, arrays[e]) for e in arrays if e not in declared)
    return result


def described(name: str, array: Array) -> onnx.ValueInfoProto:
    element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnx.helper.make_tensor_value_info(name, element, array.shape)


def first_lines(error: Exception) -> str:
    message = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
    text = str(error) if message is None else message.decode(errors="replace")
    return " ".join(text.split())[:300] or type(error).__name__


def node_name(node: onnx.NodeProto) -> str:
    """Many exporters name no node, but each output has a name."""
    return str(node.name or next(filter(None, node.output), ""))


def operator(node: onnx.NodeProto) -> str:
    """Gives the node's type, after its domain unless that is the standard one."""
    is_standard = node.domain in ("", "ai.onnx")
    return str(node.op_type) if is_standard else f"{node.domain}.{node.op_type}"


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """Yields the node's inputs, and the names that its branches and loop bodies use."""
    yield from filter(None, node.input)
    for graph in (graph for each in node.attribute for graph in (each.g, *each.graphs)):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from names_read(inner)
