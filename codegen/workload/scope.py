"""Makes expressions over known tensors and dims, and refuses those that mean nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import prod

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.ops import OPS
from aiesim.ops.model import Combiner
from codegen.workload.model import (
    Affine,
    Apply,
    Expr,
    Index,
    Number,
    Reduce,
    Ref,
    Tensor,
    children,
    product,
    varying_dims,
)


def call(op: str, *args: Expr) -> Apply:
    return Apply(op, args)


def softmax(x: Expr, over: Sequence[str]) -> Expr:
    """The largest element is subtracted first, so that no exponential overflows."""
    weights = call("exp", call("sub", x, Reduce("maximum", x, tuple(over))))
    return call("div", weights, Reduce("add", weights, tuple(over)))


def softmax_of(expr: Expr) -> tuple[Expr, tuple[str, ...]] | None:
    """Gives the arguments of `softmax` that give this expression, if any do."""
    match expr:
        case Apply("div", (Apply("exp", (Apply("sub", (x, _)),)), Reduce(over=over))):
            return (x, over) if expr == softmax(x, over) else None
    return None


@dataclass
class ExprScope:
    """The dims and the tensors that an expression may name. A size of None is still open."""

    sizes: dict[str, int | None] = field(default_factory=dict)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    _dims: dict[Expr, tuple[str, ...]] = field(default_factory=dict, init=False, repr=False)
    _types: dict[Expr, DType] = field(default_factory=dict, init=False, repr=False)

    def dims_of(self, expr: Expr) -> tuple[str, ...]:
        """Gives the dims along which an expression varies, in order of appearance."""
        if expr not in self._dims:
            below = [self.dims_of(child) for child in children(expr)]
            self._dims[expr] = varying_dims(expr, below, self.tensors)
        return self._dims[expr]

    def type_of(self, expr: Expr) -> DType:
        """Gives the type of an expression, unless one of its products is summed in i64."""
        if isinstance(expr, Ref):
            return self.tensors[expr.name].dtype
        if isinstance(expr, Index | Number):
            is_float = isinstance(expr, Number) and isinstance(expr.value, float)
            return DType.F32 if is_float else DType.I32
        if expr not in self._types:
            below = [self.type_of(child) for child in children(expr)]
            self._types[expr] = OPS[expr.op].signature(below).result
        return self._types[expr]

    def element(self, name: str, subscripts: Sequence[Affine]) -> Ref:
        """`name[subscripts]`, which is the plain tensor if they are just its own dims."""
        dims = self.tensors[name].dims
        if len(subscripts) != len(dims):
            raise RefusedError(
                f"{name} needs a subscript for each of its dims [{', '.join(dims)}], "
                f"and has {len(subscripts)}"
            )
        is_plain = list(subscripts) == [Affine.of(dim) for dim in dims]
        return Ref(name, None if is_plain else tuple(subscripts))

    def summed_dims(self, lhs: Expr, rhs: Expr, kept: Collection[str]) -> tuple[str, ...]:
        """Gives what `lhs @ rhs` sums over: the dims that both sides have, but for those `kept`."""
        right = self.dims_of(rhs)
        return tuple(dim for dim in self.dims_of(lhs) if dim in right and dim not in kept)

    def matmul(self, lhs: Expr, rhs: Expr, kept: Collection[str]) -> Expr:
        """Gives `lhs @ rhs`, which is an outer product if there is nothing to sum over."""
        over = self.summed_dims(lhs, rhs, kept)
        return product(lhs, rhs, over) if over else call("mul", lhs, rhs)

    def reduce(self, op: Combiner, body: Expr, over: Sequence[str]) -> Reduce:
        self._check_varies(body, over)
        return Reduce(op, body, tuple(over))

    def mean(self, x: Expr, over: Sequence[str]) -> Expr:
        """While a size is open it counts as 1, as the expression is then only checked."""
        count = prod(self.sizes[dim] or 1 for dim in over)
        return call("mul", self.reduce("add", x, over), Number(1 / count))

    def softmax(self, x: Expr, over: Sequence[str]) -> Expr:
        self._check_varies(x, over)
        return softmax(self.as_float(x), over)

    def rms_norm(self, x: Expr, over: Sequence[str], epsilon: Expr) -> Expr:
        x = self.as_float(x)
        mean_square = self.mean(call("mul", x, x), over)
        return call("mul", x, call("rsqrt", call("add", mean_square, epsilon)))

    def layer_norm(self, x: Expr, over: Sequence[str], epsilon: Expr) -> Expr:
        """The variance is taken about the mean, so that rows far from zero lose nothing."""
        x = self.as_float(x)
        return self.rms_norm(call("sub", x, self.mean(x, over)), over, epsilon)

    def as_float(self, x: Expr) -> Expr:
        return x if self.type_of(x).is_float else call("mul", x, Number(1.0))

    def _check_varies(self, body: Expr, over: Sequence[str]) -> None:
        dims = self.dims_of(body)
        for at, dim in enumerate(over):
            if dim in over[:at]:
                raise RefusedError(f"the dim {dim} is named twice; name it once")
            if dim not in dims:
                way_out = f"choose from {', '.join(dims)}" if dims else "it is a scalar"
                raise RefusedError(f"its first argument has no dim {dim} to reduce; {way_out}")
