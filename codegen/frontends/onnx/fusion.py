"""Groups each matrix product of a graph with the elementwise nodes that follow it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from aiesim.arrays import Array
from aiesim.program.kernels import Operation
from codegen.frontends import idioms
from codegen.frontends.idioms import ERF, call
from codegen.frontends.onnx.host import names_read, node_name
from codegen.workload.model import Apply, Expr, Number, Ref, tree_size, walk

PRODUCT = Ref("")  # in an epilogue, the result of the layer's first node; no value has this name

_PRODUCTS = ("MatMul", "Gemm", "MatMulInteger")
_MOST_NODES = 12  # in a layer: enough for a scale, a bias, a spelt-out gelu and a residual
_LARGEST_EPILOGUE = 64  # in operations and operands
_OPERATIONS: dict[str, Operation] = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Neg": "neg", "Max": "maximum",
    "Min": "minimum", "Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh", "Erf": ERF,
}  # fmt: skip


@dataclass(frozen=True)
class Layer:
    """Nodes that run as one design. The epilogue refers to the graph's values by their names."""

    nodes: tuple[onnx.NodeProto, ...]
    epilogue: Expr

    @property
    def name(self) -> str:
        return node_name(self.nodes[0])

    @property
    def output(self) -> str:
        return str(self.nodes[-1].output[0])


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def plan(graph: onnx.GraphProto, constants: Mapping[str, Array]) -> list[Layer | onnx.NodeProto]:
    """The layers and the host's nodes, in an order in which they can run."""
    nodes = list(graph.node)
    readers = defaultdict(set, {output.name: {len(nodes)} for output in graph.output})
    for at, node in enumerate(nodes):
        for name in names_read(node):
            readers[name].add(at)
    steps: dict[int, Layer | onnx.NodeProto] = dict(enumerate(nodes))
    for at, node in enumerate(nodes):
        if node.op_type in _PRODUCTS and _is_standard(node):
            members, epilogue = _grow(at, steps, readers, constants)
            for member in members:
                del steps[member]
            steps[members[-1]] = Layer(tuple(nodes[member] for member in members), epilogue)
    return [steps[at] for at in sorted(steps)]


def _grow(
    first: int,
    steps: Mapping[int, Layer | onnx.NodeProto],
    readers: Mapping[str, set[int]],
    constants: Mapping[str, Array],
) -> tuple[list[int], Expr]:
    """The longest run of followers that a design can express, and that has a single result."""
    members: list[int] = []
    exprs: dict[str, Expr] = {}
    best: tuple[list[int], Expr] = ([first], PRODUCT)
    following = {first}
    while following and len(members) < _MOST_NODES:
        at = min(following)
        node = steps.get(at)
        if not isinstance(node, onnx.NodeProto):
            break
        args = [exprs.get(name) or _operand(name, constants) for name in node.input]
        expr = _elementwise(node, args) if members else PRODUCT
        if expr is None or tree_size(expr) > _LARGEST_EPILOGUE:
            break
        members.append(at)
        following.remove(at)
        if not following and not any(isinstance(e, Apply) and e.op == ERF for e in walk(expr)):
            best = (members.copy(), expr)
        exprs[node.output[0]] = expr
        following |= readers[node.output[0]]
    return best


def _operand(name: str, constants: Mapping[str, Array]) -> Expr | None:
    """A scalar constant is a number, so that it costs no transfer. None is an absent input."""
    array = constants.get(name)
    if array is None or array.shape not in ((), (1,)):
        return Ref(name) if name else None
    if array.dtype == np.int32:
        return Number(int(array.item()))
    with np.errstate(over="ignore"):
        number = array.astype(np.float32).item()
    return Number(number) if math.isfinite(number) else Ref(name)


def _elementwise(node: onnx.NodeProto, given: list[Expr | None]) -> Expr | None:
    """What a node computes, if a design has it."""
    kind, options = node.op_type, attributes(node)
    args = [arg for arg in given if arg is not None]
    if not _is_standard(node) or "axis" in options:  # before opset 7, `axis` steers a broadcast
        return None
    if kind in _OPERATIONS and (kind not in ("Max", "Min") or len(args) == 2):
        return idioms.recognised(call(_OPERATIONS[kind], *args))
    if kind == "Cast" and options["to"] == onnx.TensorProto.FLOAT:
        return call("mul", args[0], Number(1.0))
    if kind == "Gelu":
        return _tanh_gelu(args[0]) if options.get("approximate") == b"tanh" else call("gelu", *args)
    if kind == "LeakyRelu":
        return idioms.leaky_relu(args[0], Number(options.get("alpha", 0.01)))
    if kind == "Clip" and not options:
        expr, low, high = args[0], *[*given[1:], None, None][:2]
        expr = expr if low is None else call("maximum", expr, low)
        return expr if high is None else call("minimum", expr, high)
    return None


def _tanh_gelu(x: Expr) -> Expr:
    """0.5 x (1 + tanh(u)) is x sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3)."""
    scale = 2 * math.sqrt(2 / math.pi)
    slope = call("add", call("mul", call("mul", x, x), Number(scale * 0.044715)), Number(scale))
    return call("mul", x, call("sigmoid", call("mul", x, slope)))


def _is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")
