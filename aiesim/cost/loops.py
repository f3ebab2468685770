"""The price of a vector loop: what it counts, its dependences, and filling its pipeline once."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from math import prod

from aiesim.cost.memory import Price, contiguous_run
from aiesim.cost.operations import REGISTER_BITS, Counts, step_counts, total
from aiesim.cost.slots import busiest_slot, latencies, loop_cycles
from aiesim.device.model import CoreSpec
from aiesim.device.timing import KernelTiming
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Step
from aiesim.vector.loop import VectorLoop
from aiesim.vector.patterns import CASCADE_BITS, Pattern

_NARROW_LANE_BITS = 16  # an arithmetic instruction takes an access's worth of such lanes
_ROW_BITS = 256  # elements that lie this far apart come from different loads


def loop_price(core: CoreSpec, timing: KernelTiming, loop: VectorLoop) -> Price:
    """Prices a call's loop as a tuned one, and adds what the machine's compiler loses."""
    each = [_counts(core, loop, value) for value in range(len(loop.steps))]
    counts = total(*zip(each, loop.repeats, strict=True))
    transfers = [0.0] * len(loop.kernel.parameters)
    own_conflicts = 0.0
    for step, found, repeats in zip(loop.steps, each, loop.repeats, strict=True):
        if step.op in ("load", "store"):
            transfers[int(step.constant)] += found.get(step.op, 0) * repeats
            if _is_transposed(_pattern(core, loop, step)):  # such accesses go in pairs, to one bank
                own_conflicts += found.get(step.op, 0) * repeats / 2
    body = _body(loop, each)
    inner = _pipelined(timing, loop, body)
    least = max(*transfers, inner, _recurrence(timing, loop))  # a bank has one port
    cycles = loop_cycles(tuned(timing), counts, least)
    cycles += _lost_by_compiler(core, timing, loop, _fill(timing, loop, body), inner)
    busiest = max(1, least, busiest_slot(timing, counts), cycles)
    meetings = tuple(
        (first, second, min(one * other / busiest, one, other))
        for (first, one), (second, other) in combinations(enumerate(transfers), 2)
        if one and other
    )
    return Price(cycles + _fill(timing, loop, each), counts, meetings, own_conflicts)


def tuned(timing: KernelTiming) -> KernelTiming:
    """Gives the constants of the same core under a compiler that loses nothing."""
    return replace(timing, unpipelined_share=0, lanes_share=1)


def _body(loop: VectorLoop, each: list[Counts]) -> list[Counts]:
    """Keeps the counts of the steps that the innermost loop does on the data that it loads."""
    iterations = max(loop.repeats)
    on_data: list[bool] = []
    for value, step in enumerate(loop.steps):
        is_inner = loop.repeats[value] == iterations and step.op != "fold"
        reads = step.op == "load" or any(on_data[arg] for arg in step.args)
        on_data.append(is_inner and reads and not loop.is_uniform(value))
    return [counts if counted else {} for counts, counted in zip(each, on_data, strict=True)]


def _pipelined(timing: KernelTiming, loop: VectorLoop, body: list[Counts]) -> float:
    """Gives the cycles of the innermost loop if its iterations overlap as far as they can."""
    counts = total(*((counts, max(loop.repeats)) for counts in body))
    computes_floats = any(
        step.dtype.is_float and (own.get("multiply") or own.get("float_add"))
        for step, own in zip(loop.steps, body, strict=True)
    )
    paced_loads = counts.get("load", 0) if computes_floats and counts.get("store") else 0
    return max(busiest_slot(timing, counts), paced_loads * timing.float_load_cycles)


def _lost_by_compiler(
    core: CoreSpec, timing: KernelTiming, loop: VectorLoop, chain: float, pipelined: float
) -> float:
    """Gives what the innermost loop takes beyond a tuned one, where kernels are not tuned.

    Without software pipelining an iteration lasts as long as its longest chain of steps. Steps
    that do not depend on each other still overlap, and work outside the loop costs no more.
    """
    vectors = max(loop.repeats) * max(1, loop.width * _NARROW_LANE_BITS / core.vector_bits)
    serial = vectors * chain / _points_in_one_iteration(loop)
    slower = pipelined + timing.unpipelined_share * max(0, serial - pipelined)
    # The price has that chain once already, for filling the pipeline.
    return max(0, slower / timing.lanes_share - pipelined - timing.unpipelined_share * chain)


def _points_in_one_iteration(loop: VectorLoop) -> int:
    """Counts points that read each other's operands, as a rotation's do, and so overlap."""
    kernel = loop.kernel
    return prod(
        2
        for at in loop.outer
        if kernel.loops[at].size == 2 and any(each.strides[at] < 0 for each in kernel.inputs)
    )


def _counts(core: CoreSpec, loop: VectorLoop, value: int) -> Counts:
    """Counts what a step takes each time that it is done."""
    step, steps = loop.steps[value], loop.steps
    if step.op in ("load", "store"):
        return _access(core, loop, step)
    if step.op in ("reduce", "fold"):
        output = loop.kernel.outputs[int(step.constant) - len(loop.kernel.inputs)]
        op = "mul" if len(step.args) == 2 else output.combiner
        combine = step_counts(
            steps, Step(str(op), step.dtype, step.args), loop.width, core.vector_bits
        )
        if step.op == "reduce":
            return combine
        lanes = prod(count for at, count in loop.across if not output.parameter.strides[at])
        return total(({"move": 1} | dict.fromkeys(combine, 1), (lanes - 1).bit_length()))
    if step.args and value in loop.counters:  # the scalar slot has room for these
        return {}
    return step_counts(steps, step, loop.width, core.vector_bits, loop.is_uniform(value))


def _pattern(core: CoreSpec, loop: VectorLoop, step: Step) -> Pattern:
    return loop.pattern(int(step.constant), core.vector_bits)


def _is_transposed(pattern: Pattern) -> bool:
    """Tells whether a vector's lanes lie further apart than two neighbouring vectors reach."""
    reach = sum((size - 1) * abs(stride) for size, stride in pattern.digits)
    return pattern.kind == "scattered" and reach >= 2 * pattern.lanes


def _access(core: CoreSpec, loop: VectorLoop, step: Step) -> Counts:
    parameter, kind = loop.kernel.parameters[int(step.constant)], step.op
    pattern, bits = _pattern(core, loop, step), step.dtype.bits
    registers = -(-pattern.lanes * bits // REGISTER_BITS)
    if parameter.cascade:
        words = -(-pattern.distinct * bits // CASCADE_BITS)
        return {"cascade_get" if kind == "load" else "cascade_put": words}
    if pattern.kind == "uniform":
        return {f"scalar_{kind}": 1, "move": 1}
    if pattern.kind == "blended":
        pieces = pattern.distinct // pattern.run
        return {"scalar_load": pieces, "move": pieces, "alu": (pieces - 1) * registers}
    if pattern.kind == "runs":
        runs, each = pattern.distinct // pattern.run, -(-pattern.run * bits // core.vector_bits)
        moves = max(0, runs - registers) + registers * (
            (pattern.distinct < pattern.lanes) + len(pattern.shuffles)
        )
        aligned = {kind: runs * each, "move": moves}
        realigning = {"load": 1 + (kind == "store"), "store": kind == "store", "move": registers}
        return total((aligned, 1), (realigning, 0 if pattern.is_aligned else runs))
    # Memory is read in its own runs. A register that draws on n rows takes 1 + log2(n) shuffles.
    sizes = (each.size for each in loop.kernel.loops)
    digits = sorted(map(Stride, sizes, map(abs, parameter.strides)), key=lambda d: d.stride)
    stored = contiguous_run(digit for digit in digits if digit.stride)
    per_element = -(-stored * bits // core.vector_bits) / stored
    rows = prod(size for size, stride in pattern.digits if abs(stride) * bits >= _ROW_BITS)
    shuffles = max(2, min(rows, REGISTER_BITS // bits).bit_length())
    return {kind: max(1, pattern.distinct * per_element), "move": registers * shuffles}


def _recurrence(timing: KernelTiming, loop: VectorLoop) -> float:
    """Gives the cycles for which a reduction waits, each vector for the one before."""
    cycles = [0.0]
    for value, step in enumerate(loop.steps):
        if step.op == "fold":
            output = loop.kernel.outputs[int(step.constant) - len(loop.kernel.inputs)]
            registers = -(-loop.width * step.dtype.bits // REGISTER_BITS)
            is_float_sum = step.dtype.is_float and output.combiner == "add"
            wait = (
                timing.float_dependence_cycles
                if is_float_sum
                else registers * timing.latency.simple_cycles
            )
            cycles.append(wait * (loop.repeats[step.args[0]] - loop.repeats[value]))
    return max(cycles)


def _fill(timing: KernelTiming, loop: VectorLoop, counts: list[Counts]) -> float:
    """Gives the longest chain of steps, by which the last iteration outlasts its issue."""
    waits = latencies(timing)
    ready: list[float] = []
    for step, own in zip(loop.steps, counts, strict=True):
        start = max((ready[arg] for arg in step.args), default=0)
        wait = max((waits[name] for name in own if own[name]), default=0)
        ready.append(start + wait * (own.get("move", 0) if step.op == "fold" else 1))
    return max(ready)
