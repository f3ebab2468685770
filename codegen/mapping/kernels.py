"""The kernels of a stage, each with the buffers that it is called on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.program.builders import elementwise, matmul
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Kernel, Narrowing, Step, View
from codegen.graph.model import Operand, Product, Role, reached, value_of
from codegen.mapping.indexing import Digit, Digits, cut
from codegen.mapping.pack import packed_order, walk_order
from codegen.mapping.plan import Local, Plan, Use
from codegen.workload.model import Apply, Expr, Number, Ref, Tensor, step_type


class Invocation(NamedTuple):
    kernel: Kernel
    args: tuple[Local, ...]


@dataclass(frozen=True)
class Kernels:
    """What a core calls before a block's first k tile, for each one, and after the last."""

    before: tuple[Invocation, ...]
    each_step: tuple[Invocation, ...]
    after: tuple[Invocation, ...]

    @property
    def all(self) -> tuple[Invocation, ...]:
        return self.before + self.each_step + self.after


def kernels(plan: Plan) -> Kernels:
    group = plan.group
    prepared = [operand for operand in group.operands if operand.name in group.computed]
    prologues = (_map(plan, operand, [group.computed[operand.name]]) for operand in prepared)
    matmuls = (_matmul(plan, product) for product in group.products)
    epilogue = _map(plan, None, group.outputs)
    return Kernels(
        tuple(_zero(plan, plan.accumulator(product)) for product in group.products),
        (*prologues, *matmuls),
        (epilogue,) if epilogue.args else (),
    )


def summation_order(plan: Plan) -> Digits:
    return plan.tiling.k_steps + plan.tiling.tile("K")


def _narrowing(plan: Plan) -> Narrowing:
    return Narrowing(plan.graph.schedule.rounding, plan.graph.schedule.saturate)


def _common(digits: Digits, locals_: Sequence[Local]) -> Digits:
    """The digits, cut finely enough that each has one stride in every buffer."""
    return cut(digits, (digit for local in locals_ for digit in local.layout.digits))


def _strides(local: Local, digits: Digits) -> tuple[Stride, ...]:
    return tuple(Stride(digit.size, local.layout.stride(digit)) for digit in digits)


def _matmul(plan: Plan, product: Product) -> Invocation:
    a, b = (plan.local(Use(operand.name, operand)) for operand in product.operands)
    c = plan.accumulator(product)

    def view(local: Local, *roles: Role) -> View:
        axes = (_common(plan.tiling.tile(role), (a, b, c)) for role in ("Batch", *roles))
        return View(local.dtype, tuple(_strides(local, axis) for axis in axes))

    views = view(a, "M", "K"), view(b, "K", "N"), view(c, "M", "N")
    kernel = matmul(f"matmul_{c.name}", *views, product.instruction, _narrowing(plan))
    return Invocation(kernel, (a, b, c))


def _zero(plan: Plan, local: Local) -> Invocation:
    wide = DType.F32 if local.dtype.is_float else DType.I32
    steps = [Step("constant", wide)]
    if local.dtype != wide:
        steps.append(Step("convert", local.dtype, (0,)))
    views = _walked_views(packed_order(plan, None), [local])
    kernel = elementwise(f"zero_{local.name}", (), views, tuple(steps), (len(steps) - 1,))
    return Invocation(kernel, (local,))


def _map(plan: Plan, operand: Operand | None, results: Sequence[Tensor]) -> Invocation:
    """The kernel that prepares an operand or, for None, the epilogue."""
    read = plan.group.reads(operand.name if operand else None)
    sources: dict[Expr, Local] = {Ref(name): plan.local(Use(name, operand)) for name in read}
    if operand is None:
        sources |= {product: plan.accumulator(product) for product in plan.group.products}
    targets = {tensor.name: plan.local(Use(tensor.name, operand)) for tensor in results}
    for tensor in results:  # a bare product is in its place already
        if sources.get(value_of(tensor)) is targets[tensor.name]:
            del targets[tensor.name]
    inputs = list(sources.values()) if targets else []
    expression = _Expression(plan.group.computed, sources)
    needed = {*reached(map(Ref, targets), plan.group.computed)}
    for tensor in plan.graph.workload.definitions:  # in order, so that a long chain is no deep call
        if tensor.name in needed:
            expression.value(Ref(tensor.name))
    values = tuple(expression.value(Ref(name)) for name in targets)
    args = (*inputs, *targets.values())
    views = _walked_views(walk_order(plan, operand), args)
    name = f"prepare_{args[-1].name}" if operand else f"epilogue_{plan.group.name}"
    steps = tuple(expression.steps)
    kernel = elementwise(
        name, views[: len(inputs)], views[len(inputs) :], steps, values, _narrowing(plan)
    )
    return Invocation(kernel, args)


def _walked_views(order: Digits, locals_: Sequence[Local]) -> tuple[View, ...]:
    """One axis for each digit of the walk, but that digits contiguous in every buffer merge."""
    axes: list[list[Stride]] = []
    for digit in _common(order, locals_) or (Digit("", 1),):
        axis = [Stride(digit.size, local.layout.stride(digit)) for local in locals_]
        pairs = list(zip(axes[-1], axis, strict=True)) if axes else []
        if pairs and all(outer.stride == inner.size * inner.stride for outer, inner in pairs):
            axes[-1] = [Stride(outer.size * inner.size, inner.stride) for outer, inner in pairs]
        else:
            axes.append(axis)
    return tuple(
        View(local.dtype, tuple((axis[at],) for axis in axes)) for at, local in enumerate(locals_)
    )


class _Expression:
    """Turns expressions into typed steps, computing nothing twice."""

    def __init__(self, computed: dict[str, Tensor], sources: dict[Expr, Local]) -> None:
        self.computed = computed
        self.known: dict[object, int] = {expr: at for at, expr in enumerate(sources)}
        self.types = [local.dtype for local in sources.values()]
        self.steps: list[Step] = []

    def value(self, expr: Expr) -> int:
        if expr not in self.known:
            self.known[expr] = self._compute(expr)
        return self.known[expr]

    def _compute(self, expr: Expr) -> int:
        if isinstance(expr, Number):
            dtype = DType.F32 if isinstance(expr.value, float) else DType.I32
            return self._add(Step("constant", dtype, constant=expr.value))
        if isinstance(expr, Ref):
            tensor = self.computed[expr.name]
            return self._as(tensor.dtype, self.value(value_of(tensor)))
        assert isinstance(expr, Apply)
        args = [self.value(arg) for arg in expr.args]
        dtype = step_type(expr.op, [self.types[arg] for arg in args])
        return self._add(Step(expr.op, dtype, tuple(self._as(dtype, arg) for arg in args)))

    def _as(self, dtype: DType, value: int) -> int:
        if self.types[value] == dtype:
            return value
        step = Step("convert", dtype, (value,))
        if step not in self.known:
            self.known[step] = self._add(step)
        return self.known[step]

    def _add(self, step: Step) -> int:
        self.steps.append(step)
        self.types.append(step.dtype)
        return len(self.types) - 1
