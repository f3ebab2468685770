"""What a stage asks of the chip, in terms that hold for every tile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from aiesim.cost import kernel_cost
from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from aiesim.program.builders import matmul
from aiesim.program.fabric import Stride
from aiesim.program.kernels import View
from codegen.graph.model import Product, Role
from codegen.graph.roles import memory_order
from codegen.mapping.homes import pack_all
from codegen.mapping.kernels import Invocation, kernels
from codegen.mapping.plan import OUTPUT_LANE
from codegen.mapping.tile import tile
from codegen.search.draft import spelled_out
from codegen.search.space import Space
from codegen.search.work import cycles_of
from codegen.workload.model import Tensor

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

# A probe repeats its block so often that rounding to whole cycles loses next to nothing.
_PROBE_BATCH = 1 << 20
_SAMPLE_SIDE = 64


@dataclass(frozen=True)
class Moved:
    """A tensor whose tiles go to the cores, or come from them."""

    tensor: Tensor
    lane: int | None  # None for an input of the epilogue
    roles: tuple[Role, ...]  # along which its tile is as long as the stage's
    nbytes: int  # of the whole tensor
    innermost: Role | None  # in memory
    row_elements: int
    in_dram: bool
    is_fixed: bool  # laid out by the user, so that the host must copy it to pad it

    @property
    def is_operand(self) -> bool:
        return self.lane in (0, 1)


def moved_tensors(space: Space) -> list[Moved]:
    graph, group = space.graph, space.group
    uses: list[tuple[str, int | None]] = [
        *((source, side) for side, name in group.operands for source in group.reads(name)),
        *((tensor.name, OUTPUT_LANE) for tensor in group.outputs),
        *((name, None) for name in group.reads(None)),
    ]
    role_of = {dim: role for role, dims in group.roles.items() for dim in dims}
    moved = []
    for name, lane in uses:
        tensor, sizes = graph.workload.tensors[name], graph.workload.sizes
        last = next(reversed(memory_order(tensor)), "")
        whole = (role for role, dims in group.roles.items() if dims and {*dims} <= {*tensor.dims})
        moved.append(
            Moved(
                tensor,
                lane,
                roles=tuple(role for role in whole if role != "Batch"),
                nbytes=tensor.dtype.bytes_of(prod(sizes[dim] for dim in tensor.dims)),
                innermost=role_of.get(last),
                row_elements=sizes.get(last, 1),
                in_dram=name not in space.on_chip,
                is_fixed=not (graph.is_temporary(name) or name in graph.schedule.prepacked),
            )
        )
    return moved


def elementwise_rates(space: Space) -> tuple[float, ...]:
    """The cycles of all but the matmuls, for an element of a left tile, a right one, a result."""
    sides = (min(each, key=lambda side: abs(side - _SAMPLE_SIDE)) for each in space.sides.values())
    choice = replace(space.choice(*sides), on_chip=frozenset())
    (plan,) = pack_all(
        [tile(space.graph, space.group, spelled_out(space.graph, space.group, choice))]
    )
    calls, device = kernels(plan), space.graph.device
    prologues = [each for each in calls.each_step if not each.kernel.instruction]
    left, right = ([e for e in prologues if _side_of(e) == side] for side in (0, 1))
    m, n, k = choice.tile.values()
    return tuple(
        (cycles_of(device, each) - len(each) * device.timing.kernel.call_cycles) / elements
        for each, elements in ((left, m * k), (right, k * n), (calls.before + calls.after, m * n))
    )


def _side_of(prologue: Invocation) -> int:
    use = prologue.args[-1].use
    assert use and use.operand
    return use.operand[0]


def matmul_cycles(space: Space, product: Product, m: Integers, n: Integers, k: Integers) -> Floats:
    """The cost model's loops for many packed tiles at once, from a probe of each register block."""
    tensors, instruction = space.graph.workload.tensors, product.instruction
    types = tensors[product.lhs.name].dtype, tensors[product.rhs.name].dtype, product.stored
    fixed, each_step = _probes(space.graph.device, instruction, types)
    (r, s, t), (most_rows, most_cols) = instruction.shape, instruction.unroll
    cycles = np.zeros(len(m))
    for rows, row_count in ((most_rows, m // r // most_rows), (m // r % most_rows, 1)):
        for cols, col_count in ((most_cols, n // t // most_cols), (n // t % most_cols, 1)):
            cycles += row_count * col_count * (fixed[rows, cols] + k // s * each_step[rows, cols])
    return cycles


@lru_cache(maxsize=64)
def _probes(
    device: Device, instruction: Instruction, types: tuple[DType, DType, DType]
) -> tuple[Floats, Floats]:
    """By a register block's rows and columns: its cycles but for the steps along k, and one's."""
    r, s, t = instruction.shape
    kernel_timing = replace(device.timing.kernel, call_cycles=0)
    device = replace(device, timing=replace(device.timing, kernel=kernel_timing))
    cycles = np.zeros((2, instruction.unroll[0] + 1, instruction.unroll[1] + 1))
    for steps, rows, cols in np.ndindex(2, *instruction.unroll):
        a = _packed(types[0], (rows + 1, r), (steps + 1, s))
        b = _packed(types[1], (steps + 1, s), (cols + 1, t), instruction.b_transposed)
        c = _packed(types[2], (rows + 1, r), (cols + 1, t))
        cost = kernel_cost(device, matmul("probe", a, b, c, instruction))
        cycles[steps, rows + 1, cols + 1] = cost.cycles / _PROBE_BATCH
    return 2 * cycles[0] - cycles[1], cycles[1] - cycles[0]


def _packed(
    dtype: DType, rows: tuple[int, int], cols: tuple[int, int], transposed: bool = False
) -> View:
    """Each axis is given as its instruction blocks, and the elements of one."""
    block = rows[1] * cols[1]
    down, across = (1, rows[1]) if transposed else (cols[1], 1)
    axes = (
        (Stride(_PROBE_BATCH, 0),),
        (Stride(rows[0], block * cols[0]), Stride(rows[1], down)),
        (Stride(cols[0], block), Stride(cols[1], across)),
    )
    return View(dtype, axes)
