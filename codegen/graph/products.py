"""The pass that gives every contraction named operands and an instruction."""

from __future__ import annotations

from dataclasses import replace

from aiesim.device.instructions import select_instruction
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.graph.model import Graph, Product, fresh_name, products_in, value_of
from codegen.graph.roles import signature
from codegen.workload.model import (
    Apply,
    Expr,
    Number,
    Reduce,
    Ref,
    Tensor,
    factors,
    rewrite,
    step_type,
    walk,
)


def name_operands(graph: Graph) -> Graph:
    """Leave each tensor with products of one shape, on plain names.

    Y = relu(X @ W1) @ W2    ->    Y_operand = relu(X @ W1)
                                   Y = Y_operand @ W2
    """
    namer = _Namer(graph)
    for tensor in graph.workload.definitions:
        namer.define(tensor)
    definitions = (tensor for tensor in namer.tensors.values() if tensor.value is not None)
    return graph.redefine(definitions)


class _Namer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tensors = {tensor.name: tensor for tensor in graph.workload.inputs}

    def define(self, tensor: Tensor) -> None:
        narrow = self.graph.schedule.accumulate == "output"
        stored = tensor.dtype if narrow else None
        value = self._lower(value_of(tensor), tensor, stored)
        if not narrow and self._wraps(tensor, value):
            value = rewrite(value, _keep_low_word)
        self.tensors[tensor.name] = replace(tensor, value=self._one_shape(value, tensor))

    def _lower(self, expr: Expr, owner: Tensor, stored: DType | None) -> Expr:
        if isinstance(expr, Apply):
            return replace(expr, args=tuple(self._lower(arg, owner, stored) for arg in expr.args))
        if isinstance(expr, Number) or (isinstance(expr, Ref) and expr.subscripts is None):
            return expr
        sides = factors(expr)
        if not isinstance(expr, Reduce) or sides is None:
            raise RefusedError(
                f"{owner.name} has a subscript, an index or a reduction that is no product; "
                "the generator does not take those"
            )
        lhs, rhs = (self._lower(side, owner, None) for side in sides)
        a, b = (self._name(side, owner, "operand") for side in (lhs, rhs))
        types = self._type(a), self._type(b)
        if DType.I64 in types:
            raise RefusedError(
                f"{owner.name} multiplies a 64-bit sum, and no instruction takes one; "
                "give the inner product a temporary with a dtype"
            )
        instruction = select_instruction(self.graph.device, *types, self.graph.schedule.bfp16)
        stored = stored or instruction.accumulator
        return Product(
            "add", Apply("mul", (a, b)), expr.over, instruction, stored, (owner.name, expr)
        )

    def _one_shape(self, value: Expr, owner: Tensor) -> Expr:
        """Move out the products that cannot share a loop nest with the last one."""
        products = products_in(value)

        def move_out(expr: Expr) -> Expr:
            if isinstance(expr, Product) and shape(expr) != shape(products[-1]):
                return self._name(expr, owner, "term")
            return expr

        def shape(product: Product) -> object:
            return signature(product, self.tensors)

        return rewrite(value, move_out)

    def _name(self, expr: Expr, owner: Tensor, purpose: str) -> Ref:
        if isinstance(expr, Ref):
            return expr
        value = self._one_shape(expr, owner)
        taken = (*self.graph.workload.tensors, *self.tensors)
        name = fresh_name(f"{owner.name}_{purpose}", taken)
        so_far = replace(self.graph.workload, inputs=(*self.tensors.values(),), definitions=())
        self.tensors[name] = Tensor(name, so_far.dims_of(value), self._type(value), value=value)
        return Ref(name)

    def _type(self, expr: Expr) -> DType:
        match expr:
            case Ref(name):
                return self.tensors[name].dtype
            case Number(value):
                return DType.F32 if isinstance(value, float) else DType.I32
            case Apply(op, args):
                return step_type(op, [self._type(arg) for arg in args])
        assert isinstance(expr, Product)
        return expr.stored

    def _wraps(self, tensor: Tensor, value: Expr) -> bool:
        """Whether the result depends on the low 32 bits of its sums alone."""
        steps = {node.op for node in walk(value) if isinstance(node, Apply)}
        floats = tensor.dtype.is_float or self._type(value).is_float
        return not (floats or self.graph.schedule.saturate or steps - {"add", "sub", "mul", "neg"})


def _keep_low_word(expr: Expr) -> Expr:
    if isinstance(expr, Product) and expr.stored is DType.I64:
        return replace(expr, stored=DType.I32)
    return expr
