"""A model as it is read from its file."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from aiesim.arrays import Array
from aiesim.documents.files import read_text
from aiesim.errors import RefusedError

MAX_TEXT_BYTES = 64_000_000


@dataclass(frozen=True)
class Model:
    """Weights that lie in files beside the model are mapped, and are read when they are used."""

    path: Path
    source: str | bytes  # the whole model, as onnxruntime takes it
    nodes: tuple[onnx.NodeProto, ...]
    inputs: tuple[onnx.ValueInfoProto, ...]
    outputs: tuple[str, ...]
    initializers: dict[str, Array]
    opsets: dict[str, int]
    ir_version: int


def load_model(path: Path) -> Model:
    """The model is checked, and its functions are inlined."""
    text = read_text(path, MAX_TEXT_BYTES) if path.suffix.lower() == ".onnxtxt" else None
    try:
        if text is None:
            onnx.checker.check_model(path)
            model = onnx.load(path, "protobuf", load_external_data=False)
        else:
            onnx.checker.check_model(model := onnx.parser.parse_model(text))
        source = str(path) if text is None else model.SerializeToString()
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # protobuf, the parser and the checker share no base class
        raise RefusedError(f"{path}: is not a valid ONNX model: {first_lines(error)}") from None
    graph = model.graph
    if graph.sparse_initializer:
        raise RefusedError(f"{path}: has sparse initializers, which are not supported")
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opsets.setdefault("", opsets.pop("ai.onnx", 1))  # two names for the standard operators
    # Any part of a message keeps all of it in memory, weights included, so these are copies.
    return Model(
        path,
        source,
        tuple(map(copy.deepcopy, graph.node)),
        tuple(map(copy.deepcopy, graph.input)),
        tuple(entry.name for entry in graph.output),
        {entry.name: to_array(entry, path) for entry in graph.initializer},
        opsets,
        model.ir_version,
    )


def to_array(tensor: onnx.TensorProto, path: Path) -> Array:
    """The elements of a tensor of the model at `path`."""
    try:
        element = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        is_packed = element.name in ("int4", "uint4", "int2", "uint2", "float4_e2m1fn")
        if is_packed or not uses_external_data(tensor) or 0 in tensor.dims:
            return onnx.numpy_helper.to_array(tensor, str(path.parent))
        place = ExternalDataInfo(tensor)  # the checker has made sure that it is in the folder
        file, shape = path.parent / place.location, tuple(tensor.dims)
        return np.asarray(np.memmap(file, element, "r", place.offset or 0, shape or 1)).reshape(
            shape
        )
    except (ValueError, TypeError, KeyError, OSError) as error:
        problem = f"the elements of {tensor.name} cannot be read: {first_lines(error)}"
        raise RefusedError(f"{path}: {problem}. Is a file cut short?") from None


def first_lines(error: Exception) -> str:
    message = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
    text = str(error) if message is None else message.decode(errors="replace")
    return " ".join(text.split())[:300] or type(error).__name__


def node_name(node: onnx.NodeProto) -> str:
    """Many exporters name no node, but each output has a name."""
    return str(node.name or next(filter(None, node.output), ""))


def operator(node: onnx.NodeProto) -> str:
    """The node's type, after its domain unless that is the standard one."""
    is_standard = node.domain in ("", "ai.onnx")
    return str(node.op_type) if is_standard else f"{node.domain}.{node.op_type}"


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and the names that its branches and loop bodies use."""
    yield from filter(None, node.input)
    for graph in (graph for each in node.attribute for graph in (each.g, *each.graphs)):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from names_read(inner)
