"""The Workload: tensors over named dims, defined by expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.ops.model import Combiner


@dataclass(frozen=True, eq=False)
class _Node:
    """Nodes are equal if their fields are. Subtrees are shared, so each keeps its hash."""

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return type(self), *(getattr(self, each.name) for each in fields(self) if each.compare)

    @cached_property
    def _hash(self) -> int:
        return hash(self._key[1:])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, _Node) and self._hash == other._hash and self._key == other._key
        )

    def __getstate__(self) -> dict[str, object]:
        # A string's hash differs between processes, so the cached one stays behind.
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True)
class Affine:
    """A position along one axis: the constant, plus each dim's index times its coefficient."""

    terms: tuple[tuple[str, int], ...]  # (dim, coefficient); no dim twice, and no coefficient 0
    constant: int = 0

    @staticmethod
    def of(dim: str) -> Affine:
        return Affine(((dim, 1),))

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(dim for dim, _ in self.terms)

    def __add__(self, other: Affine | int) -> Affine:
        other = other if isinstance(other, Affine) else Affine((), other)
        summed = dict(self.terms)
        for dim, factor in other.terms:
            summed[dim] = summed.get(dim, 0) + factor
        terms = tuple((dim, factor) for dim, factor in summed.items() if factor)
        return Affine(terms, self.constant + other.constant)

    def __mul__(self, scale: int) -> Affine:
        terms = tuple((dim, factor * scale) for dim, factor in self.terms if scale)
        return Affine(terms, self.constant * scale)


@dataclass(frozen=True, eq=False)
class Ref(_Node):
    """An element of a tensor. Without subscripts it is the one at the tensor's own dims.

    Beyond the tensor's edge it is 0, and a maximum or minimum over it leaves it out.
    """

    name: str
    subscripts: tuple[Affine, ...] | None = None  # one for each of the tensor's dims


@dataclass(frozen=True, eq=False)
class Index(_Node):
    """The position along a dim, as an i32."""

    dim: str


@dataclass(frozen=True, eq=False)
class Number(_Node):
    """A literal. 2 is an integer and 2.0 a float, so they are not equal here."""

    value: int | float

    @cached_property
    def _key(self) -> tuple[object, ...]:
        return Number, repr(self.value)


@dataclass(frozen=True, eq=False)
class Apply(_Node):
    """An elementwise operation. Its arguments broadcast by dim name."""

    op: str  # a name in `aiesim.ops.OPS`
    args: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Reduce(_Node):
    """The body combined over the dims `over`, in the type of `op` applied to the body.

    The body varies along each of those dims. `A @ B` is the sum of `A * B`.
    """

    op: Combiner
    body: Expr
    over: tuple[str, ...]


Expr = Ref | Index | Number | Apply | Reduce


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[str, ...]  # in memory order, outermost first
    dtype: DType
    strides: tuple[int, ...] | None = None  # in elements; None is dense
    value: Expr | None = None  # None for an input; broadcast along dims that it lacks


@dataclass(frozen=True)
class Workload:
    """A checked graph with every size known. Definitions come after what they use."""

    sizes: dict[str, int]
    inputs: tuple[Tensor, ...]
    definitions: tuple[Tensor, ...]
    outputs: tuple[str, ...]  # the definitions that are returned; the rest are temporaries

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in (*self.inputs, *self.definitions)}

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in tensor.dims)

    def dims_of(self, expr: Expr) -> tuple[str, ...]:
        """Gives the dims along which an expression varies, in order of appearance."""
        found: dict[Expr, tuple[str, ...]] = {}
        for node in walk(expr):
            below = [found[child] for child in children(node)]
            found[node] = varying_dims(node, below, self.tensors)
        return found[expr]

    def extent(self, subscript: Affine) -> tuple[int, int]:
        """Gives the least and the greatest position that a subscript takes."""
        ends = [factor * (self.sizes[dim] - 1) for dim, factor in subscript.terms]
        least, most = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        return subscript.constant + least, subscript.constant + most


def varying_dims(
    node: Expr, below: Sequence[tuple[str, ...]], tensors: Mapping[str, Tensor]
) -> tuple[str, ...]:
    """Gives the dims of one node, given those of each of its children."""
    match node:
        case Ref(name, None):
            return tensors[name].dims
        case Ref(_, tuple(subscripts)):
            below = [subscript.dims for subscript in subscripts]
        case Index(dim):
            return (dim,)
    reduced = node.over if isinstance(node, Reduce) else ()
    return tuple(dict.fromkeys(dim for dims in below for dim in dims if dim not in reduced))


def product(lhs: Expr, rhs: Expr, over: Sequence[str] = ()) -> Reduce:
    """`lhs @ rhs`, summed over the dims `over`."""
    return Reduce("add", Apply("mul", (lhs, rhs)), tuple(over))


def factors(expr: Expr) -> tuple[Expr, Expr] | None:
    """Gives the two sides of a sum of multiplies, and None for anything else."""
    match expr:
        case Reduce("add", Apply("mul", (lhs, rhs))):
            return lhs, rhs
    return None


def children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Reduce):
        return (expr.body,)
    return expr.args if isinstance(expr, Apply) else ()


def with_children(expr: Expr, new: Sequence[Expr]) -> Expr:
    """Gives the node with other children. It is the same object if they are."""
    if all(child is old for child, old in zip(new, children(expr), strict=True)):
        return expr
    if isinstance(expr, Reduce):
        return replace(expr, body=new[0])
    assert isinstance(expr, Apply)
    return replace(expr, args=tuple(new))


def walk(expr: Expr) -> Iterator[Expr]:
    """Yields every distinct node once, children first."""
    done: set[Expr] = set()
    pending = [expr]
    while pending:
        if missing := [child for child in children(pending[-1]) if child not in done]:
            pending.extend(reversed(missing))
        elif (node := pending.pop()) not in done:
            done.add(node)
            yield node


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies a rule to every node, children first. A shared node is rewritten once."""
    done: dict[int, Expr] = {}

    def visit(node: Expr) -> Expr:
        if id(node) not in done:
            done[id(node)] = rule(with_children(node, [visit(child) for child in children(node)]))
        return done[id(node)]

    return visit(expr)


def tree_size(expr: Expr) -> int:
    """Gives the number of nodes that the expression has when it is written out without sharing."""
    sizes: dict[Expr, int] = {}
    for node in walk(expr):
        sizes[node] = 1 + sum(sizes[child] for child in children(node))
    return sizes[expr]


def step_type(op: str, args: list[DType]) -> DType:
    """Gives the type of an operation's result. A literal counts as f32 or i32."""
    return OPS[op].signature(args).result
