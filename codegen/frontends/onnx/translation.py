"""Divides a model between the host and the array, and makes one workload of the array's part.

Nodes whose inputs are all constant are folded. Of the rest, the array takes each that it can. A
node of the host's that needs a result of the array's ends a workload, and what follows is another.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx

from aiesim.arrays import Array
from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.frontends.onnx.host import run_on_host
from codegen.frontends.onnx.model import Model, names_read, node_name, operator
from codegen.frontends.onnx.node import OnnxNode
from codegen.frontends.onnx.ops import LOWERINGS, elementwise, moves, reductions
from codegen.frontends.onnx.tensors import OnnxTensors, has_product, is_float
from codegen.frontends.onnx.values import NotOnArray, OnnxValue, reduced_dims
from codegen.frontends.translation import Translation, follows_subscripts
from codegen.workload.model import Ref, tree_size, walk

_LONGEST_IDIOM = 12  # in nodes: enough for a norm or a gelu that is spelt out
_LARGEST_EXPRESSION = 160  # in operations and operands, written out
_CHEAP_EXPRESSION = 8
_PRODUCTS = ("MatMul", "Gemm", "Conv")
_KEEP_WEIGHTS_QUANTISED = (*_PRODUCTS, "Transpose", "Reshape")


class ReturnedValue(NamedTuple):
    """A value of the model that a workload returns."""

    tensor: str
    shape: tuple[int, ...]
    element: np.dtype[Any]


@dataclass(frozen=True)
class Segment:
    """A part of a model that runs on the array with no step of the host's in it."""

    translation: Translation
    inputs: dict[str, Array]  # those that are not constants
    results: dict[str, ReturnedValue]  # by their names in the model
    nodes: dict[str, list[onnx.NodeProto]]  # for each tensor that is defined, what it computes


class Translator:
    """Gives a model's segments in turn. Each one's results must be in `on_host` before the next."""

    def __init__(
        self, model: Model, inputs: Mapping[str, Array], float_type: DType | None, device: Device
    ) -> None:
        self.model, self.float_type, self.device = model, float_type, device
        self.on_host: dict[str, Any] = {**model.initializers, **inputs}
        self.constants = model.initializers.keys() - inputs.keys()
        self.hosted: list[onnx.NodeProto] = []  # the nodes that the host computes at run time
        self.waiting = list(range(len(model.nodes)))
        self.makers = {name: at for at, node in enumerate(model.nodes) for name in node.output}
        self.readers: dict[str, set[int]] = defaultdict(set)
        for at, node in enumerate(model.nodes):
            for name in names_read(node) if operator(node) not in ("Shape", "Size") else ():
                self.readers[name].add(at)

    def next_segment(self) -> Segment | None:
        """Runs the host's nodes as far as they go. None says that every output is on the host."""
        while self.waiting:
            tensors = OnnxTensors(self.float_type, follows_subscripts(self.device))
            lowered = set[int]()
            self.waiting = [at for at in self.waiting if not self._take(at, tensors, lowered)]
            later = (name for at in self.waiting for name in names_read(self.model.nodes[at]))
            needed = dict.fromkeys((*self.model.outputs, *later))
            if wanted := [e for e in needed if e in tensors.values and e not in self.on_host]:
                return self._segment(tensors, lowered, wanted)
        return None

    def _take(self, at: int, tensors: OnnxTensors, lowered: set[int]) -> bool:
        """Folds a node, gives it to the array or runs it on the host, unless it must wait."""
        proto = self.model.nodes[at]
        read = [name for name in names_read(proto) if name in self.makers or name in self.on_host]
        if not all(name in self.on_host or name in tensors.values for name in read):
            return False
        node = OnnxNode(proto, self.model.opsets[""], tensors, self.on_host, self.constants)
        kind, is_on_host = operator(proto), all(name in self.on_host for name in read)
        is_constant = all(name in self.constants for name in read)
        try:
            if (free := self._free_on_host(node)) is not None:
                self.on_host[proto.output[0]] = free
                self.constants |= (
                    {proto.output[0]} if is_constant or kind in ("Shape", "Size") else set()
                )
                return True
            is_for_host = self._is_folded(proto) if is_constant else self._is_indexing(node, read)
            if kind in LOWERINGS and not is_for_host:
                self._lower(node)
                lowered.add(at)
                return True
        except NotOnArray:
            pass
        except RefusedError as error:
            raise RefusedError(f"node {node_name(proto)} ({kind}): {error}") from None
        if not is_on_host:
            return False
        if kind in _PRODUCTS and not is_constant:
            self._refuse_float64(proto)
        self.on_host |= run_on_host(proto, self.on_host, self.model)
        if is_constant:
            self.constants |= {*proto.output}
        else:
            self.hosted.append(proto)
        return True

    def _refuse_float64(self, proto: onnx.NodeProto) -> None:
        """A product is what a user wants timed, so its type alone does not make it the host's."""
        if self.float_type is None and self.on_host[proto.input[0]].dtype == np.float64:
            raise RefusedError(
                f"node {node_name(proto)} ({operator(proto)}): the array cannot compute in "
                "float64; choose a type with --dtype"
            )

    def _free_on_host(self, node: OnnxNode) -> Array | None:
        """Gives the result of a node that asks for a shape, or reshapes an array of the host's."""
        kind = operator(node.proto)
        if kind not in ("Shape", "Size", *moves.RESHAPES):
            return None
        array = self.on_host.get(name := node.proto.input[0])
        if name in self.on_host and not isinstance(array, np.ndarray):
            raise NotOnArray
        shape = node.tensors.dims.shape(node.value(0)) if array is None else array.shape
        if kind == "Size":
            return np.array(prod(shape), np.int64)
        if kind == "Shape":
            return np.array(shape[node.options.get("start") : node.options.get("end")], np.int64)
        wanted = moves.new_shape(node, shape)
        if prod(wanted) != prod(shape) or min(wanted, default=0) < 0:
            raise NotOnArray
        return None if array is None else array.reshape(wanted)

    def _is_folded(self, proto: onnx.NodeProto) -> bool:
        """Every node on constants is folded, unless it dequantises a product's weights."""
        if operator(proto) != "DequantizeLinear" or self.on_host[proto.input[0]].itemsize > 1:
            return True
        readers = [self.model.nodes[at] for at in self.readers[proto.output[0]]]
        is_output = proto.output[0] in self.model.outputs
        return is_output or not all(operator(each) in _KEEP_WEIGHTS_QUANTISED for each in readers)

    def _is_indexing(self, node: OnnxNode, read: Iterable[str]) -> bool:
        """Work on the host's 64-bit integers and truth values mostly leads to a look-up."""
        arrays = [self.on_host.get(name) for name in read]
        if not all(isinstance(e, np.ndarray) and e.dtype in (np.int64, np.bool_) for e in arrays):
            return False
        is_cast = operator(node.proto) == "Cast"
        return not (is_cast and is_float(onnx.helper.tensor_dtype_to_np_dtype(node.options["to"])))

    def _lower(self, node: OnnxNode) -> None:
        tensors, outputs = node.tensors, node.proto.output
        tensors.making, before = outputs[0], len(tensors.holds)
        made = LOWERINGS[operator(node.proto)](node)
        values = [made] if isinstance(made, OnnxValue) else made
        for value in values:
            tensors.check_readable(value)
        if any(reduced_dims(value.expr) for value in values):  # the node's own work is yet to come
            new = list(tensors.holds)[before:]
            tensors.operands.update(name for name in new if tensors.holds[name] == outputs[0])
        for name, value in zip(outputs, values, strict=False):
            tensors.values[name] = value
            if self._is_worth_storing(name, value):
                tensors.stored(value)

    def _is_worth_storing(self, name: str, value: OnnxValue) -> bool:
        """Says whether to store a value, or to let each reader compute it for itself."""
        size = tree_size(value.expr)
        tensors = {node for node in walk(value.expr) if isinstance(node, Ref)}
        if size <= _CHEAP_EXPRESSION and len(tensors) < 2 and not reduced_dims(value.expr):
            return False
        if operator(self.model.nodes[self.makers[name]]) == "DequantizeLinear":
            return False
        if size > _LARGEST_EXPRESSION:
            return True
        if name in self.model.outputs:
            return bool(self.readers[name])
        light = {*elementwise.LOWERINGS, *(() if has_product(value.expr) else reductions.LOWERINGS)}
        return not self._joins_again(self.readers[name], light)

    def _joins_again(self, readers: set[int], light: set[str]) -> bool:
        """Tells whether the paths from some readers soon meet, through light nodes alone."""
        ahead = set(readers)
        for _ in range(_LONGEST_IDIOM):
            node = self.model.nodes[min(ahead)] if len(ahead) > 1 else None
            if node is None or operator(node) not in light or node.output[0] in self.model.outputs:
                break
            ahead = ahead - {min(ahead)} | self.readers[node.output[0]]
        is_light = all(operator(self.model.nodes[at]) in light for at in ahead)
        return len(readers) < 2 or (len(ahead) == 1 and is_light)

    def _segment(self, tensors: OnnxTensors, lowered: set[int], wanted: list[str]) -> Segment:
        results = {}
        for name in wanted:
            tensors.making, value = name, tensors.values[name]
            results[name] = ReturnedValue(
                tensors.returned(name), tensors.dims.shape(value), value.element
            )
        needed = [tensor.name for tensor in tensors.builder.needed()]
        results_of_nodes = (e for e in needed if e in tensors.holds and e not in tensors.operands)
        nodes = {name: self._claimed(tensors.holds[name], lowered) for name in results_of_nodes}
        arrays = {name: tensors.inputs[name] for name in needed if name in tensors.inputs}
        places = {name: f"{self.model.path}, {label}" for name, label in tensors.holds.items()}
        constants = {name: each.elements for name, each in arrays.items() if each.is_constant}
        inputs = {name: each.elements for name, each in arrays.items() if not each.is_constant}
        return Segment(Translation(tensors.builder, places, constants), inputs, results, nodes)

    def _claimed(self, name: str, unclaimed: set[int]) -> list[onnx.NodeProto]:
        """Takes the nodes behind a value out of those that no tensor has been said to compute."""
        found, pending = [], [name]
        while pending:
            if (at := self.makers.get(pending.pop())) in unclaimed:
                unclaimed.remove(at)
                found.append(at)
                pending += self.model.nodes[at].input
        return [self.model.nodes[at] for at in sorted(found)]
