"""The workload under construction.

In linalg each op numbers its own loops, while a workload's dims have one name throughout. So axes
that one loop walks together are merged into one dim, and the loops of one op are kept apart. A
value that cannot be read both ways, as X in `X + X @ W`, is read again over dims of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from aiesim.arrays import Array
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.ops import OPS
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Reduce, Ref, rewrite, walk
from codegen.workload.reading import MAX_TENSORS

# Operations that a design lacks. Each must become part of one that it has before it is stored.
ACCUMULATOR = "accumulator"
UNDEFINED = "undefined"
UNSUPPORTED_REDUCTION = "unsupported reduction"

_WHY_UNFINISHED = {
    ACCUMULATOR: "a reduction must be a sum, a maximum or a minimum of its `outs` element",
    UNSUPPORTED_REDUCTION: "it uses a reduction that is not a sum, a maximum or a minimum",
    UNDEFINED: "it reads the undefined contents of a `tensor.empty`; fill that first",
}


class UnsupportedError(RefusedError):
    """Why an op cannot be translated. Whoever runs the op adds its name and line."""


@dataclass(eq=False)
class Dim:
    size: int | None
    like: Dim | None = None  # where its size is dynamic, a dim that has the same
    role: str = "d"  # the stem of its name
    merged_into: Dim | None = None
    groups: set[object] = field(default_factory=set)  # dims that share a group must stay apart
    parts: tuple[Dim, ...] = ()  # of a collapsed axis, which only stands for them

    @property
    def root(self) -> Dim:
        dim = self
        while dim.merged_into is not None:
            dim = dim.merged_into
        return dim

    def take_size(self, other: Dim) -> None:
        mine, theirs = self.root, other.root
        if None not in (mine.size, theirs.size) and mine.size != theirs.size:
            raise UnsupportedError(
                f"its shapes disagree: {mine.size} and {theirs.size} on one loop"
            )
        mine.size = mine.size or theirs.size
        mine.like = mine.like or (theirs if theirs is not mine else None)

    def merge(self, other: Dim) -> bool:
        """Makes this dim and `other` one, unless they must stay apart."""
        mine, theirs = self.root, other.root
        if mine is not theirs and mine.groups.isdisjoint(theirs.groups):
            like = theirs.like or mine.like
            theirs.take_size(mine)
            theirs.like, theirs.role = like, mine.role if theirs.role == "d" else theirs.role
            theirs.groups |= mine.groups
            mine.merged_into = theirs
        return self.root is other.root


def kept_apart(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    group, members = object(), tuple(dims)
    for dim in members:
        dim.root.groups.add(group)
    return members


@dataclass(frozen=True)
class LinalgTerm:
    """One element of a value. `dtype` is its type in the file; `expr` may be held in another."""

    expr: Expr
    dtype: DType
    whole: bool = False  # a float that is known to be an integer, or an i64 known to be an i32
    right_bits: int = 32  # an i64 is computed in i32, so only its low bits are right


@dataclass(frozen=True)
class LinalgValue:
    """A tensor, or with no axes a scalar. It is constant along axes that its term lacks."""

    axes: tuple[Dim, ...]
    term: LinalgTerm


@dataclass
class StoredTensor:
    """An input, or a tensor that has a value."""

    dims: tuple[Dim, ...]
    dtype: DType
    line: int | None
    origin: str  # its own name or, for a copy, the original's
    value: Expr | None = None
    sign_known: bool = True  # an integer argument has none until an op reads it
    elements: Array | None = None  # of a constant


class LinalgTensors:
    """Holds the tensors so far. Until dims are named, an expression refers to one by its `key`."""

    def __init__(self, follows_subscripts: bool) -> None:
        self.follows_subscripts = follows_subscripts  # whether the device's DMAs can
        self.stored: dict[str, StoredTensor] = {}
        self.line: int | None = None  # of the op that is being translated
        self._converted: dict[tuple[Expr, DType], Ref] = {}
        self.dims: dict[str, Dim] = {}

    def key(self, dim: Dim) -> str:
        self.dims[key := str(id(dim))] = dim
        return key

    def constant(self, elements: Array, axes: Sequence[Dim], dtype: DType) -> LinalgValue:
        value = self.argument(name := self._fresh_name("constant"), axes, dtype)
        self.stored[name].elements = elements
        return value

    def spread(self, expr: Expr, dims: Sequence[Dim]) -> Expr:
        """Gives the expression or, unless it varies along all of `dims`, a temporary that does."""
        varying, roots = self.dims_of(expr), [dim.root for dim in dims]
        if {*roots} <= {*varying}:
            return expr
        return self.define(expr, self.type_of(expr), list(dict.fromkeys([*varying, *roots])))

    def argument(self, name: str, axes: Sequence[Dim], dtype: DType) -> LinalgValue:
        dims = kept_apart(axes)
        self.stored[name] = StoredTensor(
            dims, dtype, self.line, name, sign_known=dtype is not DType.I8
        )
        return LinalgValue(dims, LinalgTerm(Ref(name), dtype))

    def convert(self, expr: Expr, dtype: DType) -> Ref:
        """Gives the one temporary that holds an elementwise expression as a `dtype`."""
        if (expr, dtype) not in self._converted:
            self._converted[expr, dtype] = self.define(expr, dtype, self.dims_of(expr))
        return self._converted[expr, dtype]

    def define(self, expr: Expr, dtype: DType, dims: Sequence[Dim]) -> Ref:
        if problem := unfinished(expr):
            raise UnsupportedError(problem)
        if dtype is DType.I64:
            raise UnsupportedError("a tensor cannot hold an i64")
        name = self._fresh_name("t")
        self.stored[name] = StoredTensor(kept_apart(dims), dtype, self.line, name, expr)
        return Ref(name)

    def dims_of(self, expr: Expr) -> tuple[Dim, ...]:
        """Gives every dim that an expression involves, be it reduced or not."""
        found: list[Sequence[Dim]] = []
        for node in walk(expr):
            if isinstance(node, Index):
                found.append([self.dims[node.dim]])
            elif isinstance(node, Ref) and node.subscripts:
                found.append([self.dims[key] for each in node.subscripts for key in each.dims])
            elif isinstance(node, Ref):
                found.append(self.stored[node.name].dims)
        return tuple(dict.fromkeys(d.root for dims in sorted(found, key=len)[::-1] for d in dims))

    def type_of(self, expr: Expr) -> DType:
        """Gives the type in which a design holds an elementwise expression."""
        if isinstance(expr, Ref):
            return self.stored[expr.name].dtype
        if isinstance(expr, Number):
            return DType.F32 if isinstance(expr.value, float) else DType.I32
        if not isinstance(expr, Apply) or not expr.args:
            return DType.I32
        return OPS[expr.op].signature([self.type_of(arg) for arg in expr.args]).result

    def over_new_dims(self, value: LinalgValue) -> LinalgValue:
        """Gives the same value, through subscripts or from a copy of every tensor behind it."""
        dims: dict[Dim, Dim] = {}

        def renewed(old: Iterable[Dim]) -> tuple[Dim, ...]:
            roots = (dim.root for dim in old)
            return kept_apart(dims.setdefault(d, Dim(d.size, d, d.role)) for d in roots)

        def renewed_key(key: str) -> str:
            return self.key(*renewed([self.dims[key]]))

        if self._is_worth_subscripts(value):
            spelt_out = rewrite(value.term.expr, self._with_subscripts)
            term = replace(value.term, expr=renamed(spelt_out, {}, renewed_key))
            return LinalgValue(renewed(value.axes), term)
        names: dict[str, str] = {}
        for name in self.needed_by([value.term.expr]):
            tensor = self.stored[name]
            tensor.sign_known = True
            names[name] = self._fresh_name(f"{tensor.origin}_")
            expr = tensor.value and renamed(tensor.value, names, renewed_key)
            self.stored[names[name]] = replace(tensor, dims=renewed(tensor.dims), value=expr)
            if tensor.value is not None:
                # A summed dim must stay apart from the dims of the sum.
                renewed({*self.dims_of(tensor.value), *(dim.root for dim in tensor.dims)})
        expr = renamed(value.term.expr, names, renewed_key)
        return LinalgValue(renewed(value.axes), replace(value.term, expr=expr))

    def _with_subscripts(self, node: Expr) -> Expr:
        """Gives a plain read of a tensor, with the tensor's own dims as its subscripts."""
        if not isinstance(node, Ref) or node.subscripts or not self.stored[node.name].dims:
            return node
        dims = self.stored[node.name].dims
        return Ref(node.name, tuple(Affine.of(self.key(dim.root)) for dim in dims))

    def _is_worth_subscripts(self, value: LinalgValue) -> bool:
        """A copy of an argument or of elementwise work costs nothing, and one of a sum does."""
        behind = (self.stored[name].value for name in self.needed_by([value.term.expr]))
        has_sum = any(isinstance(node, Reduce) for each in behind if each for node in walk(each))
        is_static = all(dim.size for dim in self.dims_of(value.term.expr))
        return self.follows_subscripts and is_static and has_sum

    def subscripted(self, results: Iterable[Expr]) -> set[str]:
        """Gives the tensors that these results, or any tensor's value, read through subscripts."""
        values = (*results, *(each.value for each in self.stored.values() if each.value))
        nodes = (node for value in values for node in walk(value))
        return {node.name for node in nodes if isinstance(node, Ref) and node.subscripts}

    def needed_by(self, exprs: Iterable[Expr]) -> list[str]:
        """Gives the tensors that expressions depend on, each after those that it uses."""
        needed = {name for expr in exprs for name in names_in(expr)}
        for name, tensor in reversed(self.stored.items()):
            if name in needed and tensor.value is not None:
                needed.update(names_in(tensor.value))
        return [name for name in self.stored if name in needed]

    def _fresh_name(self, stem: str) -> str:
        if len(self.stored) >= MAX_TENSORS:
            raise UnsupportedError(f"the function needs more than {MAX_TENSORS:,} tensors")
        return next(
            name for i in range(1, MAX_TENSORS + 1) if (name := f"{stem}{i}") not in self.stored
        )


def unfinished(expr: Expr) -> str | None:
    """Tells why a design cannot hold this expression, if it cannot."""
    ops = (node.op for node in walk(expr) if isinstance(node, Apply))
    return next((_WHY_UNFINISHED[op] for op in ops if op in _WHY_UNFINISHED), None)


def names_in(expr: Expr) -> list[str]:
    return [node.name for node in walk(expr) if isinstance(node, Ref)]


def renamed(expr: Expr, names: Mapping[str, str], dim_name: Callable[[str], str]) -> Expr:
    def in_subscript(old: Affine) -> Affine:
        terms = (Affine.of(dim_name(dim)) * factor for dim, factor in old.terms)
        return sum(terms, Affine((), old.constant))

    def rule(node: Expr) -> Expr:
        match node:
            case Ref(name, subscripts):
                return Ref(names.get(name, name), subscripts and (*map(in_subscript, subscripts),))
            case Index(dim):
                return Index(dim_name(dim))
            case Reduce(over=over):
                return replace(node, over=tuple(map(dim_name, over)))
        return node

    return rewrite(expr, rule)
