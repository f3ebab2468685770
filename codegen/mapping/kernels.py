"""Building a kernel from assignments to a core's buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.ops import Combiner, working_type
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter, Role, Step
from codegen.graph.model import Product, value_of
from codegen.mapping.indexing import Digit, Digits, Layout, cut
from codegen.mapping.plan import Local, Plan
from codegen.mapping.windows import Addressing, Window, subscripted
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Ref, children

LoopRole = Role | None


class Passed(NamedTuple):
    """A tile on the cascade stream, in the layout of a buffer."""

    like: Local


Place = Local | Passed
Sources = Mapping[Expr, Place]


class Assignment(NamedTuple):
    """A value that a kernel stores, or reduces along the dims that its target lacks."""

    target: Place
    value: Expr
    combiner: Combiner | None = None
    accumulates: bool = False  # the reduction starts from what the target holds


class Invocation(NamedTuple):
    kernel: Kernel
    args: tuple[Local, ...]
    scalars: tuple[Affine, ...] = ()  # by where the tile starts along each dim
    edges: tuple[Window, ...] = ()  # if there are any, it is called only on a tile that passes one


def invocation(
    plan: Plan,
    name: str,
    loops: Mapping[LoopRole, Digits],
    assignments: Sequence[Assignment],
    sources: Sources,
    product: Product | None = None,
    edges: tuple[Window, ...] = (),
) -> Invocation:
    """The call of one kernel. Its values are expanded until they reach the `sources`.

    With `edges`, the loops run over a buffer's own dims, and an index is a position in its tensor.
    """
    nodes = list(expanded(plan, [each.value for each in assignments], sources))
    inputs = {expr: place for expr, place in sources.items() if expr in nodes}
    places = [*inputs.values(), *(each.target for each in assignments)]
    buffers = [place.like if isinstance(place, Passed) else place for place in places]
    addressings = [_addressing(plan, buffer, subscripts=not edges) for buffer in buffers]
    indexed = [node.dim for node in nodes if isinstance(node, Index)]
    counters = [Layout((Digit(dim, 2**31),), (1,)) for dim in indexed]
    nest, strides = _loop_nest(loops, [*(e.layout for e in addressings), *counters], not product)
    starts = {edge.dim: edge.start for edge in edges}
    steps = _Steps(
        plan, {expr: buffer.dtype for expr, buffer in zip(inputs, buffers, strict=False)}
    )
    for dim, counted in zip(indexed, strides[len(places) :], strict=True):
        steps.add_index(dim, starts.get(dim, Affine.of(dim)), counted)
    parameters = [
        Parameter(buffer.dtype, own, addressing.offset, isinstance(place, Passed))
        for place, buffer, addressing, own in zip(
            places, buffers, addressings, strides, strict=False
        )
    ]
    for node in nodes:
        steps.add_node(node, product)
    outputs = tuple(
        Output(parameter, steps.stored(each, parameter.dtype), each.combiner, each.accumulates)
        for each, parameter in zip(assignments, parameters[len(inputs) :], strict=True)
    )
    schedule = plan.graph.schedule
    kernel = Kernel(
        name,
        nest,
        tuple(parameters[: len(inputs)]),
        outputs,
        steps.steps,
        product.instruction if product else None,
        Narrowing(schedule.rounding, schedule.saturate),
        fast=schedule.math == "fast",
    )
    args = tuple(place for place in places if isinstance(place, Local))
    return Invocation(kernel, args, tuple(steps.scalars), edges)


def expanded(plan: Plan, values: Sequence[Expr], sources: Sources) -> Iterator[Expr]:
    """Every node between some values and their sources, once, and after those that it takes."""
    done: set[Expr] = set()
    pending = list(reversed(values))
    while pending:
        node = pending[-1]
        if node in sources:
            taken: Sequence[Expr] = ()
        elif isinstance(node, Ref):
            taken = [value_of(plan.group.computed[node.name])]
        else:
            taken = children(node)
        if missing := [each for each in taken if each not in done]:
            pending.extend(reversed(missing))
        elif pending.pop() not in done:
            done.add(node)
            yield node


def _addressing(plan: Plan, local: Local, subscripts: bool) -> Addressing:
    if subscripts and local.in_home.windows:
        return subscripted(local.layout, local.in_home.windows, plan.tiling)
    return Addressing(local.layout)


def _loop_nest(
    loops: Mapping[LoopRole, Digits], layouts: Sequence[Layout], merge: bool
) -> tuple[tuple[Loop, ...], list[tuple[int, ...]]]:
    """The loops, cut so that each has one stride in every layout, and each layout's strides.

    With `merge`, neighbouring loops that are contiguous everywhere become one.
    """
    nest: list[Loop] = []
    table: list[list[int]] = []
    bounds = [digit for layout in layouts for digit in layout.digits]
    for role, digits in loops.items():
        for digit in cut(digits, bounds):
            strides = [layout.stride(digit) for layout in layouts]
            if merge and table and table[-1] == [digit.size * stride for stride in strides]:
                nest[-1], table[-1] = Loop(nest[-1].size * digit.size), strides
            else:
                nest.append(Loop(digit.size, role))
                table.append(strides)
    if not nest:
        nest, table = [Loop(1)], [[0] * len(layouts)]
    return tuple(nest), list(zip(*table, strict=True))


class _Steps(StepBuilder):
    """Turns expressions into typed steps."""

    def __init__(self, plan: Plan, inputs: dict[Expr, DType]) -> None:
        super().__init__(inputs.values())
        self.plan = plan
        self.values: dict[Expr, int] = {expr: at for at, expr in enumerate(inputs)}
        self.scalars: list[Affine] = []

    def add_index(self, dim: str, start: Affine, strides: Sequence[int]) -> None:
        """An index is the tile's start, which the call passes, plus the loops' counters."""
        if any(self.plan.tiling.tiles_along(each) > 1 for each in start.dims):
            value = self.add(Step("scalar", DType.I32, constant=len(self.scalars)))
            self.scalars.append(start)
        else:
            value = self.constant(start.constant, DType.I32)
        for loop, stride in enumerate(strides):
            if stride:
                counter = self.add(Step("index", DType.I32, constant=loop))
                if stride > 1:
                    counter = self.apply("mul", counter, self.constant(stride, DType.I32))
                value = self.apply("add", value, counter)
        self.values[Index(dim)] = value

    def add_node(self, node: Expr, product: Product | None) -> None:
        if node in self.values:
            return
        if isinstance(node, Number):
            value = self.constant(node.value, DType.F32 if type(node.value) is float else DType.I32)
        elif isinstance(node, Ref):
            tensor = self.plan.group.computed[node.name]
            value = self.convert(self.values[value_of(tensor)], tensor.dtype)
        else:
            assert isinstance(node, Apply)
            args = tuple(self.values[arg] for arg in node.args)
            if product and node == product.body:  # the instruction takes its operands as they are
                value = self.add(Step("mul", product.instruction.accumulator, args))
            else:
                value = self.apply(node.op, *args)
        self.values[node] = value

    def stored(self, assignment: Assignment, dtype: DType) -> int:
        """A reduction works in a wide type, and any other value is narrowed to its buffer's."""
        value = self.values[assignment.value]
        return self.convert(
            value, working_type(self.types[value]) if assignment.combiner else dtype
        )
