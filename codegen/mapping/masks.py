"""The kernels that replace what a tile holds beyond the edges of its tensor."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.graph.subscripts import extremes
from codegen.mapping.indexing import Digits
from codegen.mapping.kernels import Assignment, Invocation, Strip, addressing_of, invocation
from codegen.mapping.plan import FILLER, Local, Plan
from codegen.mapping.windows import Window
from codegen.workload.model import Apply, Expr, Index, Number, Ref

_HELD = Ref("(held)")


def masks(plan: Plan, local: Local) -> Iterator[Invocation]:
    """Yields a kernel for each edge that some tile passes, on the strip that can lie beyond."""
    tiling = plan.tiling
    # A tile starts anywhere from 0 to where the last one does.
    starts = {dim: tiling.reach[dim] - extent + 1 for dim, extent in tiling.tile_extents.items()}
    for edge in local.edges:
        for is_start in (True, False):
            overrun = edge.start * -1 if is_start else edge.start + (edge.extent - edge.size)
            if (most := extremes(overrun, starts)[1]) <= 0:
                continue
            depth, strip = min(most, edge.extent), Strip(edge, 0, overrun)
            beyond = range(depth) if is_start else range(edge.extent - depth, edge.extent)
            loops, covered = _around(addressing_of(plan, local, strip).layout.digits, edge, beyond)
            moves = (abs(by) * tiling.tile_extents[e] for e, by in overrun.terms if starts[e] > 1)
            # If every such tile passes by as much, and the loops cover just that, all is filled.
            is_exact = covered == beyond and all(move >= most for move in moves)
            value = _filling(local) if is_exact else _masked(local, edge, is_start)
            name = f"mask_{local.name}_{'before' if is_start else 'after'}_{edge.dim.strip('()')}"
            assignments, strip = [Assignment(local, value)], strip._replace(first=covered.start)
            yield invocation(plan, name, {None: loops}, assignments, {_HELD: local}, strip=strip)


def _filling(local: Local) -> Expr:
    return Number(float(local.fill) if local.dtype.is_float else int(local.fill))


def _masked(local: Local, edge: Window, is_start: bool) -> Expr:
    op, bound = ("greater_equal", 0) if is_start else ("less", edge.size)
    return Apply("where", (Apply(op, (Index(edge.dim), Number(bound))), _HELD, _filling(local)))


def _around(digits: Digits, edge: Window, wanted: range) -> tuple[Digits, range]:
    """Gives the loops over the least box that holds some positions along an edge, and its range."""
    loops = [digit for digit in digits if digit.dim != FILLER]
    covered = range(edge.extent)
    for digit in sorted((e for e in loops if e.dim == edge.dim), key=lambda e: -e.step):
        first, end = wanted.start // digit.step, -(-wanted.stop // digit.step)
        if digit.size > 1:
            loops[loops.index(digit)] = digit._replace(size=end - first)
            covered = range(first * digit.step, end * digit.step)
            if end - first > 1:
                break
    return tuple(loops), covered
