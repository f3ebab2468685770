"""The pass that matches products to instructions, and names what a core must hold in a buffer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from aiesim.device.instructions import select_instruction
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.ops import OPS, working_type
from codegen.graph.model import Graph, Product, fresh_name, products_in, value_of
from codegen.graph.roles import signature
from codegen.graph.subscripts import always_meets_tensor, axes_of, edge_tests
from codegen.workload.model import (
    Apply,
    Expr,
    Number,
    Reduce,
    Ref,
    Tensor,
    Workload,
    children,
    factors,
    rewrite,
    walk,
)

_NOUNS = {"add": "total", "maximum": "max", "minimum": "min"}


def name_operands(graph: Graph) -> Graph:
    """Leave each tensor with products of one shape on plain names, or with one other reduction.

    Y = relu(X @ W1) @ W2    ->    Y_operand = relu(X @ W1)
                                   Y = Y_operand @ W2

    Y = X - max(X, d)        ->    Y_max = max(X, d)
                                   Y = X - Y_max
    """
    # One table of tensors grows under the namers, which keeps a long workload linear.
    so_far = replace(graph.workload, definitions=())
    for tensor in graph.workload.definitions:
        _Namer(graph, so_far, tensor).define()
    return graph.redefine(tensor for tensor in so_far.tensors.values() if tensor.value is not None)


class _Namer:
    """Lowers the value of one tensor, and defines the temporaries that it needs on the way."""

    def __init__(self, graph: Graph, so_far: Workload, owner: Tensor) -> None:
        self.graph = graph
        self.workload = so_far
        self.owner = owner
        self.names: dict[Expr, Ref] = {}
        self.lowered: dict[tuple[Expr, DType | None], Expr] = {}
        reductions = (node for node in walk(value_of(owner)) if isinstance(node, Reduce))
        bodies = (node.body for node in reductions if not self._is_for_instruction(node))
        self.under_reductions = {node for body in bodies for node in walk(body)}

    def define(self) -> None:
        narrow = self.graph.schedule.accumulate == "output"
        value = self._lower(value_of(self.owner), self.owner.dtype if narrow else None)
        if not narrow and self._wraps(value):
            value = rewrite(value, _keep_low_word)
        value = self._one_shape(value, {*self.owner.dims})
        self.workload.tensors[self.owner.name] = replace(self.owner, value=value)

    def _lower(self, expr: Expr, stored: DType | None) -> Expr:
        if (expr, stored) not in self.lowered:
            result = expr
            if isinstance(expr, Reduce) and stored and not {*expr.over}.isdisjoint(self.owner.dims):
                result = self._lower(expr, None)  # a norm's sum is no part of the output
            elif isinstance(expr, Apply):
                result = replace(expr, args=tuple(self._lower(arg, stored) for arg in expr.args))
            elif isinstance(expr, Reduce) and not self._is_for_instruction(expr, stored):
                result = self._name(replace(expr, body=self._body(expr)), _NOUNS[expr.op])
            elif isinstance(expr, Reduce) and expr in self.under_reductions:
                result = self._name(self._product(expr, None), "term")
            elif isinstance(expr, Reduce):
                result = self._product(expr, stored)
            self.lowered[expr, stored] = result
        return self.lowered[expr, stored]

    def _is_for_instruction(self, expr: Reduce, stored: DType | None = None) -> bool:
        """Tells whether a sum fills a matrix instruction, as a dot or depthwise one does not."""
        if not (sides := factors(expr)):
            return False
        sizes, (left, right) = self.workload.sizes, map(self.workload.dims_of, sides)
        if not {*expr.over} <= {*left} & {*right}:
            return False
        left, right = (tuple(dim for dim in dims if sizes[dim] > 1) for dims in (left, right))
        own = [dims for dims in (left, right) if {*dims} - ({*left} & {*right})]
        batch = {*left} & {*right} - {*expr.over}
        is_depthwise = len(own) == 1 and (own[0][-1] in batch or _slides(expr))
        types = [self._type(side) for side in sides]
        needs_long_sums = not any(e.is_float for e in types) and sum(e.bits for e in types) > 24
        return bool(stored or needs_long_sums or (own and not is_depthwise))

    def _body(self, reduction: Reduce) -> Expr:
        """Lowers a reduction's terms, so that none beyond an edge can win a maximum or minimum."""
        body = self._lower(reduction.body, None)
        refs = (node for node in walk(body) if isinstance(node, Ref) and node.subscripts)
        axes, sizes = [e for ref in refs for e in axes_of(ref, self.workload)], self.workload.sizes
        # `name_slices` fills a bare slice with its own type's extreme, which is quicker.
        is_filled = isinstance(body, Ref) and (
            self._type(body).is_float
            or all(always_meets_tensor(axis, reduction.over, sizes) for axis in axes)
        )
        if reduction.op == "add" or is_filled:
            return body
        tests = dict.fromkeys(test for axis in axes for test in edge_tests(axis, sizes))
        beyond = Number(OPS[reduction.op].identity(working_type(self._type(body))))
        return reduce(lambda kept, test: Apply("where", (test, kept, beyond)), tests, body)

    def _product(self, written: Reduce, stored: DType | None) -> Product:
        a, b = (self._operand(side) for side in factors(written) or ())
        types = self._type(a), self._type(b)
        if DType.I64 in types:
            raise RefusedError(
                f"{self.owner.name} multiplies a 64-bit sum, and no instruction takes one; "
                "give the inner product a temporary with a dtype"
            )
        instruction = select_instruction(self.graph.device, *types, self.graph.schedule.bfp16)
        body, origin = Apply("mul", (a, b)), (self.owner.name, written)
        stored = stored or instruction.accumulator
        return Product("add", body, written.over, instruction, stored, origin)

    def _operand(self, side: Expr) -> Ref:
        value = self._lower(side, None)
        if self._type(value) is DType.I64:
            value = rewrite(value, lambda e: _keep_low_word(e) if self._fits_a_word(e) else e)
        is_rounded = self.graph.schedule.math == "fast" and self._type(value) is DType.F32
        return self._name(value, "operand", DType.BF16 if is_rounded else None)

    def _fits_a_word(self, expr: Expr) -> bool:
        """Tells whether a product is one that cannot exceed 32 bits, whatever its accumulator."""
        if not isinstance(expr, Product):
            return False
        a, b = (max(map(abs, self._type(side).limits)) for side in (expr.lhs, expr.rhs))
        return a * b * self.graph.volume(expr.over) <= DType.I32.limits[1]

    def _one_shape(self, value: Expr, dims: set[str]) -> Expr:
        """Moves out the products that cannot share a loop nest with the result and the last one."""
        shape = partial(signature, workload=self.workload)
        spared = (each for each in products_in(value) if dims.isdisjoint(each.over))
        kept = [shape(each) for each in spared][-1:]

        def move_out(expr: Expr) -> Expr:
            if isinstance(expr, Product) and shape(expr) not in kept:
                return self._name(expr, "term")
            return expr

        return rewrite(value, move_out)

    def _name(self, expr: Expr, purpose: str, dtype: DType | None = None) -> Ref:
        if isinstance(expr, Ref):
            return expr
        if expr not in self.names:
            dims, tensors = self.workload.dims_of(expr), self.workload.tensors
            value = self._one_shape(expr, {*dims})
            name = fresh_name(f"{self.owner.name}_{purpose}", self.graph.workload.tensors | tensors)
            tensors[name] = Tensor(name, dims, dtype or self._type(value), value=value)
            self.names[expr] = Ref(name)
        return self.names[expr]

    def _type(self, expr: Expr) -> DType:
        types: dict[Expr, DType] = {}
        for node in walk(expr):
            match node:
                case Ref(name):
                    types[node] = self.workload.tensors[name].dtype
                case Apply(op, args):
                    types[node] = OPS[op].signature([types[arg] for arg in args]).result
                case Product():
                    types[node] = node.stored
                case Reduce(_, body):
                    types[node] = working_type(types[body])
                case Number(float()):
                    types[node] = DType.F32
                case _:
                    types[node] = DType.I32
        return types[expr]

    def _wraps(self, value: Expr) -> bool:
        """Tells whether the result depends on the low 32 bits of its sums alone."""
        steps = {node.op for node in walk(value) if isinstance(node, Apply)}
        floats = self.owner.dtype.is_float or self._type(value).is_float
        return not (floats or self.graph.schedule.saturate or steps - {"add", "sub", "mul", "neg"})


def _slides(reduction: Reduce) -> bool:
    """Tells whether a sum runs over windows: a subscript has both summed dims and others."""
    refs = (side for side in children(reduction.body) if isinstance(side, Ref))
    dims = ({*subscript.dims} for ref in refs for subscript in ref.subscripts or ())
    return any(each & {*reduction.over} and each - {*reduction.over} for each in dims)


def _keep_low_word(expr: Expr) -> Expr:
    if isinstance(expr, Product) and expr.stored is DType.I64:
        return replace(expr, stored=DType.I32)
    return expr
