"""Building a kernel from assignments to a core's buffers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.ops import Combiner, working_type
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter, Role, Step
from codegen.graph.model import Product, SliceAxis, value_of
from codegen.mapping.indexing import Digit, Digits, Layout, cut, only
from codegen.mapping.plan import Local, Plan
from codegen.mapping.windows import Addressing, Window, shuffled, subscripted
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Ref, children

LoopRole = Role | None


class Passed(NamedTuple):
    """A tile on the cascade stream, in the layout of a buffer."""

    like: Local


class Shuffled(NamedTuple):
    """A buffer as subscripts see it that stay inside its tile."""

    like: Local
    axes: tuple[SliceAxis, ...]


class Stored(NamedTuple):
    """A buffer as it lies in memory, with its windows for dims."""

    like: Local


Place = Local | Passed | Shuffled | Stored
Sources = Mapping[Expr, Place]


class Assignment(NamedTuple):
    """A value that a kernel stores, or reduces along the dims that its target lacks."""

    target: Place
    value: Expr
    combiner: Combiner | None = None
    accumulates: bool = False  # the reduction starts from what the target holds


class Strip(NamedTuple):
    """The part of a buffer that can lie beyond one edge of its tensor."""

    edge: Window
    first: int  # its first position along the edge's dim
    overrun: Affine  # how far a tile passes the edge, by where the tile starts along each dim


class Invocation(NamedTuple):
    kernel: Kernel
    args: tuple[Local, ...]
    scalars: tuple[Affine, ...] = ()  # by where the tile starts along each dim
    strip: Strip | None = None  # with one, it is called only for the tiles that pass an edge


def invocation(
    plan: Plan,
    name: str,
    loops: Mapping[LoopRole, Digits],
    assignments: Sequence[Assignment],
    sources: Sources,
    product: Product | None = None,
    strip: Strip | None = None,
) -> Invocation:
    """Builds the call of one kernel, whose values are expanded until they reach `sources`.

    With a `strip` the loops start there, and an index is a position in the strip's tensor.
    """
    nodes = list(expanded(plan, [each.value for each in assignments], sources))
    inputs = {expr: place for expr, place in sources.items() if expr in nodes}
    places = [*inputs.values(), *(each.target for each in assignments)]
    buffers = [place if isinstance(place, Local) else place.like for place in places]
    addressings = [addressing_of(plan, place, strip) for place in places]
    indexed = [node.dim for node in nodes if isinstance(node, Index)]
    counters = [Layout((Digit(dim, 2**31),), (1,)) for dim in indexed]
    layouts = [*(each.layout for each in addressings), *counters]
    # Each loop must have one stride in every buffer. Those of a strip are its buffer's own.
    bounds = [digit for layout in layouts for digit in layout.digits if not strip]
    pieces = {role: cut(digits, bounds) for role, digits in loops.items()}
    nest, strides = _loop_nest(pieces, layouts, merge=not product)
    steps = _Steps(
        plan, {expr: buffer.dtype for expr, buffer in zip(inputs, buffers, strict=False)}
    )
    for dim, counted in zip(indexed, strides[len(places) :], strict=True):
        steps.add_index(dim, strip.edge.start + strip.first if strip else Affine.of(dim), counted)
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
    args = tuple(
        e for e, place in zip(buffers, places, strict=True) if not isinstance(place, Passed)
    )
    return Invocation(kernel, args, tuple(steps.scalars), strip)


def expanded(plan: Plan, values: Sequence[Expr], sources: Sources) -> Iterator[Expr]:
    """Yields each node between some values and their sources, after those that it takes."""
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


def addressing_of(plan: Plan, place: Place, strip: Strip | None = None) -> Addressing:
    """Tells how a kernel walks a buffer: by the stage's dims or, along a strip, as it lies."""
    local = place if isinstance(place, Local) else place.like
    found = Addressing(local.layout)
    # A window of one position may have no digit in the layout.
    is_own_edge = strip and (
        strip.edge in local.in_backing.windows or only(local.layout.digits, [strip.edge.dim])
    )
    if local.in_backing.windows and not (is_own_edge or isinstance(place, Stored)):
        found = subscripted(local.layout, local.in_backing, plan.tiling)
    if isinstance(place, Shuffled):
        found = shuffled(found, place.axes, plan.tiling)
    skipped = found.layout.offset({strip.edge.dim: strip.first}) if strip else 0
    return found._replace(offset=found.offset + skipped)


def _loop_nest(
    loops: Mapping[LoopRole, Digits], layouts: Sequence[Layout], merge: bool
) -> tuple[tuple[Loop, ...], list[tuple[int, ...]]]:
    """Gives a kernel's loops, and each layout's strides along them.

    With `merge`, neighbouring loops that are contiguous everywhere become one.
    """
    nest: list[Loop] = []
    table: list[list[int]] = []
    for role, digits in loops.items():
        for digit in digits:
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
        """Adds an index: the tile's start, which the call passes, plus the loops' counters."""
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
        """Converts a value to its buffer's type or, for a reduction, to a wide one."""
        value = self.values[assignment.value]
        return self.convert(
            value, working_type(self.types[value]) if assignment.combiner else dtype
        )
