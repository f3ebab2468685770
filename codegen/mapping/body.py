"""The body of a stage: the kernels that start a block, step along K, and finish it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain

import numpy as np

from aiesim.dtypes import DType
from aiesim.ops import OPS, Combiner, working_type
from codegen.graph.model import Operand, Product, is_reduction, reduction_of, value_of
from codegen.graph.online import shifted_by
from codegen.graph.rows import kept_term
from codegen.mapping.indexing import Digits, only
from codegen.mapping.kernels import (
    Assignment,
    Invocation,
    LoopRole,
    Passed,
    Place,
    Shuffled,
    Stored,
    expanded,
    invocation,
)
from codegen.mapping.masks import masks
from codegen.mapping.orders import instruction_loops, walk_order
from codegen.mapping.pack import (
    KEPT_TERM,
    LAST_MAXIMUM,
    PASSED_MAXIMUM,
    REPACKED,
    is_prepared_in_registers,
)
from codegen.mapping.plan import FILLER, Fifo, Local, Plan, Use
from codegen.workload.model import Apply, Expr, Index, Number, Ref, Tensor

_Calls = Iterator[Invocation]
_OWN, _OTHER, _NEW = Ref("(own)"), Ref("(other)"), Ref("(new)")
_LAST, _PASSED = Ref(LAST_MAXIMUM), Ref(PASSED_MAXIMUM)
# A running maximum starts finite, so that a wholly masked tile gives exp(-inf) and no NaN.
_LOWEST = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Body:
    """What a core calls before a block's first k tile, for each one, and after the last.

    Where K is spread, a core first adds the sums that it `receives`. It then `sends` them on,
    unless it is the last of its cascade, which alone runs what comes `after`.
    """

    before: tuple[Invocation, ...]
    each_step: tuple[Invocation, ...]
    after: tuple[Invocation, ...]
    receives: tuple[Invocation, ...] = ()
    sends: tuple[Invocation, ...] = ()

    @property
    def all(self) -> tuple[Invocation, ...]:
        return self.before + self.each_step + self.receives + self.sends + self.after


def body_of(plan: Plan) -> Body:
    group, state = plan.group, _State(plan)
    before = [*state.start()]
    each_step: list[Invocation] = []
    for product in group.tile_products:
        for operand in product.operands:
            calls = before if _is_held(plan, operand) else each_step
            calls += _Loop(plan, operand).calls()
        each_step.append(_multiply(plan, product))
    inner = {operand for product in group.tile_products for operand in product.operands}
    for operand in (each for each in group.operands if each not in inner):
        each_step += _Loop(plan, operand).calls()
    each_step += (_multiply(plan, product) for product in group.products)
    cascade = ((*state.receive(),), (*state.send(),)) if plan.tiling.k_cores else ()
    return Body(tuple(before), tuple(each_step), (*_Loop(plan, None).calls(),), *cascade)


def summation_order(plan: Plan, product: Product) -> Digits:
    outer, inner = instruction_loops(plan, product)["K"]
    steps = plan.tiling.k_cores + plan.tiling.k_steps if product in plan.group.products else ()
    return steps + outer + inner


def _is_held(plan: Plan, operand: Operand) -> bool:
    fifos = (plan.local(Use(name, operand)).fifo for name in plan.group.reads(operand.name))
    is_constant = {*plan.group.roles["K"]}.isdisjoint(
        plan.graph.workload.tensors[operand.name].dims
    )
    return is_constant and all(isinstance(e, Fifo) and e.arrival == "held" for e in fifos)


def _inputs(plan: Plan, operand: Operand | None) -> dict[Expr, Place]:
    names = plan.group.reads(operand.name if operand else None)
    found: dict[Expr, Place] = {Ref(name): plan.local(Use(name, operand)) for name in names}
    for name, source in plan.group.tile_slices.items() if operand is None else ():
        axes = plan.graph.slices[name].axes
        found[Ref(name)] = Shuffled(plan.local(Use(source)), axes)
    return found


def _repacked(plan: Plan, operand: Operand | None) -> Local | None:
    return next((local for local in plan.locals if local.use == (REPACKED, operand)), None)


def _multiply(plan: Plan, product: Product) -> Invocation:
    sources: dict[Expr, Place] = {}
    sides: list[Expr] = []
    for operand in product.operands:
        if is_prepared_in_registers(plan, operand):
            sources |= _inputs(plan, operand)
            sides.append(Ref(operand.name))
        else:  # a tensor that is both operands has a buffer for each
            sides.append(Ref(f"({operand.side})"))
            sources[sides[-1]] = _repacked(plan, operand) or plan.local(Use(operand.name, operand))
    loops: dict[LoopRole, Digits] = {
        None if role == "Batch" else role: outer + inner
        for role, (outer, inner) in instruction_loops(plan, product).items()
    }
    sums, product = plan.accumulator(product), replace(product, body=Apply("mul", tuple(sides)))
    is_running = sums.sums in plan.group.products
    assignment = Assignment(sums, product.body, "add", accumulates=is_running)
    return invocation(plan, f"matmul_{sums.name}", loops, [assignment], sources, product)


def _over_buffer(
    plan: Plan, verb: str, local: Local, assignments: list[Assignment], sources: dict[Expr, Place]
) -> Invocation:
    """Gives a kernel that walks one buffer in the order of its memory."""
    loops = tuple(digit for digit in local.layout.digits if digit.dim != FILLER)
    return invocation(plan, f"{verb}_{local.name}", {None: loops}, assignments, sources)


def _where_all(tests: Iterable[Expr], value: Expr, otherwise: Expr) -> Expr:
    return reduce(lambda kept, test: Apply("where", (test, kept, otherwise)), tests, value)


def _decayed(value: Expr, maximum: Expr) -> Expr:
    """Rescales a sum of exponentials from an earlier maximum to the new one."""
    return Apply("mul", (value, Apply("exp", (Apply("sub", (maximum, _NEW)),))))


class _State:
    """What a core carries from step to step: the sums, and the maximum of an online softmax."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        group = plan.group
        self.combiners: dict[Expr, Combiner] = dict.fromkeys(group.products, "add")
        self.combiners |= {Ref(e): reduction_of(group.computed[e]).op for e in group.running}
        # For each operand that is a softmax, its maximum, and then the sums that depend on it.
        self.softmaxes: dict[Operand, list[Expr]] = {}
        for operand in (each for each in group.operands if each.name in group.running.values()):
            if shifted := shifted_by(value_of(group.computed[operand.name]), group.computed):
                totals = (Ref(e) for e in group.results(operand.name)[:-1] if e != shifted[0])
                products = (each for each in group.products if operand in each.operands)
                self.softmaxes[operand] = [Ref(shifted[0]), *products, *totals]
        online = {each for sums in self.softmaxes.values() for each in sums}
        self.plain = [each for each in self.combiners if each not in online]

    def start(self) -> _Calls:
        maxima = {sums[0]: operand for operand, sums in self.softmaxes.items()}
        for sums, combiner in self.combiners.items():
            targets = [self.plan.accumulator(sums)]
            value = OPS[combiner].identity(DType.F32 if targets[0].dtype.is_float else DType.I32)
            if sums in maxima:
                value, targets = _LOWEST, [*targets, self._maximum(LAST_MAXIMUM, maxima[sums])]
            assignments = [Assignment(target, Number(value)) for target in targets]
            yield _over_buffer(self.plan, "start" if value else "zero", targets[0], assignments, {})

    def rescale(self, operand: Operand) -> _Calls:
        """Bring the sums of a softmax up to its new maximum, and remember that."""
        new, *sums = map(self.plan.accumulator, self.softmaxes[operand])
        last = self._maximum(LAST_MAXIMUM, operand)
        for local in sums:
            assignments = [Assignment(local, _decayed(_OWN, _LAST))]
            assignments += [Assignment(last, _NEW)] if local is sums[-1] else []
            sources: dict[Expr, Place] = {_OWN: local, _LAST: last, _NEW: new}
            yield _over_buffer(self.plan, "rescale", local, assignments, sources)

    def send(self) -> _Calls:
        for sums in chain(self.plain, *self.softmaxes.values()):
            local = self.plan.accumulator(sums)
            assignment = Assignment(Passed(local), _OWN)
            yield _over_buffer(self.plan, "send", local, [assignment], {_OWN: local})

    def receive(self) -> _Calls:
        for sums in self.plain:
            value = Apply(self.combiners[sums], (_OWN, _OTHER))
            yield self._merge(self.plan.accumulator(sums), value, {})
        for operand, online in self.softmaxes.items():
            new, *sums_of_row = map(self.plan.accumulator, online)
            last, passed = (self._maximum(e, operand) for e in (LAST_MAXIMUM, PASSED_MAXIMUM))
            yield self._merge(new, Apply("maximum", (_OWN, _OTHER)), {}, Assignment(passed, _OTHER))
            value = Apply("add", (_decayed(_OWN, _LAST), _decayed(_OTHER, _PASSED)))
            for local in sums_of_row:
                yield self._merge(local, value, {_LAST: last, _PASSED: passed, _NEW: new})

    def _merge(
        self, local: Local, value: Expr, sources: dict[Expr, Place], *more: Assignment
    ) -> Invocation:
        sources = {_OWN: local, _OTHER: Passed(local), **sources}
        return _over_buffer(self.plan, "merge", local, [Assignment(local, value), *more], sources)

    def _maximum(self, name: str, operand: Operand) -> Local:
        return self.plan.local(Use(name, operand))


class _Loop:
    """The kernels that prepare one operand and update its reductions, or those of the epilogue."""

    def __init__(self, plan: Plan, operand: Operand | None) -> None:
        self.plan, self.group, self.operand = plan, plan.group, operand
        self.name = operand.name if operand else None
        self.inputs = _inputs(plan, operand)
        finished: list[Expr] = [*self.group.products, *map(Ref, self.group.running)]
        sums: Sequence[Expr] = self.group.tile_products if operand else finished
        self.sources: dict[Expr, Place] = {**self.inputs}
        self.sources |= {each: plan.accumulator(each) for each in sums}
        # What is still to be computed: first the milestones, then the reductions and the results.
        self.pending = [*self.group.milestones(self.name)]
        names = self.group.results(self.name)
        self.running = [
            self.group.computed[e] for e in names if operand and e in self.group.running
        ]
        is_inside = operand and (not self.group.products or is_prepared_in_registers(plan, operand))
        self.results = [
            self.group.computed[name]
            for name in (names if not operand else () if is_inside else names[-1:])
            if name in self.group.computed
        ]

    def calls(self) -> _Calls:
        for local in (place for place in self.inputs.values() if isinstance(place, Local)):
            yield from masks(self.plan, local)
            if packed := _repacked(self.plan, self.operand):
                copy = [Assignment(Stored(packed), _OTHER)]
                yield _over_buffer(self.plan, "shuffle", packed, copy, {_OTHER: Stored(local)})
        while self.pending:
            tensor = self.pending.pop(0)
            local = self.plan.local(Use(tensor.name, self.operand))
            if is_reduction(tensor):
                yield self._reduce(tensor, local)
            else:
                yield self._invocation(
                    f"compute_{local.name}", [Assignment(local, Ref(tensor.name))]
                )
                self.sources[Ref(tensor.name)] = local
        state = _State(self.plan) if self.running else None
        if state and self.operand in state.softmaxes:
            maximum = state.softmaxes[self.operand][0]
            tensor = next(each for each in self.running if Ref(each.name) == maximum)
            self.running.remove(tensor)
            yield self._reduce(tensor, self.plan.accumulator(maximum))
            yield from state.rescale(self.operand)
        targets = {e.name: self.plan.local(Use(e.name, self.operand)) for e in self.results}
        assignments = [self._reduction(e, self.plan.accumulator(Ref(e.name))) for e in self.running]
        assignments += [
            Assignment(targets[tensor.name], Ref(tensor.name))
            for tensor in self.results
            if not self._is_in_place(tensor, targets[tensor.name])
        ]
        if assignments:
            last = assignments[-1].target
            assert isinstance(last, Local)
            verb = "prepare" if self.results else "reduce"
            name = f"{verb}_{last.name}" if self.operand else f"epilogue_{self.group.name}"
            yield self._invocation(name, assignments)
        for local in targets.values():
            yield from masks(self.plan, local)

    def _is_in_place(self, tensor: Tensor, target: Local) -> bool:
        """Tells whether a result is a bare sum that has accumulated in the result's own buffer."""
        return any(self.sources.get(e) is target for e in (Ref(tensor.name), value_of(tensor)))

    def _reduce(self, tensor: Tensor, target: Local) -> Invocation:
        """Builds the call for a reduction, which stores its terms too if others need them."""
        term = reduction_of(tensor).body
        assignments = [self._reduction(tensor, target)]
        done: dict[Expr, Place] = {Ref(tensor.name): target}
        if kept := self._buffer_for(term, done) if tensor.dtype.is_float else None:
            assignments.append(Assignment(kept, term))
        call = self._invocation(f"reduce_{target.name}", assignments)
        self.sources = {e: place for e, place in self.sources.items() if place is not kept} | done
        self.sources |= {term: kept} if kept else {}
        return call

    def _buffer_for(self, term: Expr, done: dict[Expr, Place]) -> Local | None:
        """Finds a buffer for a term: its own, or that of a product that nothing else needs."""
        plan = self.plan
        if self.group.whole and term == kept_term(plan.graph, self.group, self.name):
            return plan.local(Use(KEPT_TERM, self.operand))
        dims = {*plan.graph.workload.dims_of(term)}
        for source in expanded(plan, [term], self.sources) if term not in self.sources else ():
            local = self.sources.get(source)
            if not isinstance(local, Local) or not isinstance(local.sums, Product):
                continue
            later = [value_of(tensor) for tensor in (*self.pending, *self.running)]
            later += [Ref(tensor.name) for tensor in self.results]
            needed = {*expanded(plan, later, {**self.sources, **done, term: local})}
            fits = local.dtype is DType.F32 and {*local.dims} == dims
            if fits and term in needed and source not in needed:
                return local
        return None

    def _reduction(self, tensor: Tensor, target: Local) -> Assignment:
        """Builds a reduction's assignment, which leaves out the terms beyond its dims' ends."""
        reduction, tiling = reduction_of(tensor), self.plan.tiling
        padded = filter(tiling.is_padded, reduction.over)
        tests = (Apply("less", (Index(dim), Number(tiling.sizes[dim]))) for dim in padded)
        nothing = Number(OPS[reduction.op].identity(working_type(tensor.dtype)))
        terms = _where_all(tests, reduction.body, nothing)
        return Assignment(target, terms, reduction.op, tensor.name in self.group.running)

    def _invocation(self, name: str, assignments: Sequence[Assignment]) -> Invocation:
        workload = self.plan.graph.workload
        dims = {dim for each in assignments for dim in workload.dims_of(each.value)}
        dims.update(*(each.target.dims for each in assignments if isinstance(each.target, Local)))
        loops = only(walk_order(self.plan, self.operand), dims)
        return invocation(self.plan, name, {None: loops}, assignments, self.sources)
