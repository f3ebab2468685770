"""Cascade streams, from scalar code and from kernels, with the constants of rig.py."""

import numpy as np
import pytest

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.faults import CoreError, DeadlockError
from aiesim.program.code import BufferRef, Call, For, GetCascade, Load, PutCascade, Store, Var
from aiesim.program.fabric import Buffer, Cascade
from aiesim.program.kernels import Kernel, Loop, Output, Parameter, Step
from aiesim.program.model import Core
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, I32, activity

A, B, I, X = BufferRef("a"), BufferRef("b"), Var("i"), Var("x")  # noqa: E741
ABOVE, TOP = Tile(0, 3), Tile(0, 4)
MEMORY, STREAM = Parameter(I32, (1,)), Parameter(I32, (1,), cascade=True)


@pytest.fixture(params=["compiled", "simpy"])
def run(request):
    return lambda program, **options: simulate(program, engine=request.param, **options)


def column(bottom, *above, words=4, dtype=I32, **parts):
    """Cores in a column, each with a cascade to the one below. The lowest leaves y in b."""
    program = rig.scalar_program(bottom, words, dtype, **parts)
    cores = [Core(Tile(0, 3 + at), tuple(body), 0) for at, body in enumerate(above)]
    cascades = [Cascade(core.tile, Tile(0, core.tile.row - 1)) for core in cores]
    return rig.with_stage(
        program, cores=(*program.stages[0].cores, *cores), cascades=tuple(cascades)
    )


def counting(words):
    return [For(I, 0, words, 1, (PutCascade((I,)),))]


def collecting(words):
    return [For(I, 0, words, 1, (GetCascade((X,)), Store(X, B, (I,))))]


def test_scalar_code_passes_words_in_order(run):
    program = column(collecting(20), counting(20), words=20)
    result = run(program)
    assert result.outputs["y"].tolist() == [*range(20)]
    assert activity(result, ABOVE).waits["back-pressure"] > 100  # the other waits for x first
    assert run(program, timing_only=True).report.cycles == result.report.cycles


@pytest.mark.parametrize("dtype", [DType.I8, DType.I16, DType.F32, DType.BF16])
def test_a_word_has_lanes(dtype):
    lanes, values = tuple(Var(f"x{at}") for at in range(4)), (-3, 5, -100)
    get = [GetCascade(lanes, str(dtype)), *(Store(x, B, (at,)) for at, x in enumerate(lanes))]
    put = PutCascade(tuple(map(float if dtype.is_float else int, values)), str(dtype))
    assert simulate(column(get, [put], dtype=dtype)).outputs["y"].tolist() == [*values, 0]


def test_four_words_wait_in_the_stream():
    def all_put_before_the_first_get(words):
        top = [*counting(words), rig.give("sent")]
        bottom = [rig.take("sent"), *collecting(words)]
        return column(bottom, top, words=words, locks=[rig.Lock("sent", CORE, 2)])

    assert simulate(all_put_before_the_first_get(4)).outputs["y"].tolist() == [0, 1, 2, 3]
    with pytest.raises(DeadlockError, match=r"waits for core \(0, 2\) to get words from their"):
        simulate(all_put_before_the_first_get(5))


def test_faults_name_the_cascade():
    with pytest.raises(DeadlockError, match=r"to put a word on their cascade, after 3 words"):
        simulate(column(collecting(4), counting(3)))
    with pytest.raises(CoreError, match="gets from a cascade that is not connected"):
        simulate(column(collecting(4)))


def summing(words, calls=1, middle_delay=0):
    """y = x + the buffers of two cores above, added up along the cascade."""
    loops, add = (Loop(words),), (Step("add", I32, (0, 1)),)
    kernels = [
        Kernel("first", loops, (MEMORY,), (Output(STREAM, 0),), ()),
        Kernel("middle", loops, (STREAM, MEMORY), (Output(STREAM, 2),), add),
        Kernel("last", loops, (MEMORY, STREAM), (Output(MEMORY, 2),), add),
    ]
    buffers = [
        Buffer(name, tile, (words,), I32, initial=(np.arange(words, dtype=np.int32) * by).tobytes())
        for name, tile, by in (("tens", ABOVE, 10), ("hundreds", TOP, 100))
    ]

    def repeated(*call):
        return For(I, 0, calls, 1, (Call(*call),))

    return column(
        [repeated("last", (A, B))],
        [For(X, 0, middle_delay, 1, ()), repeated("middle", (BufferRef("tens"),))],
        [repeated("first", (BufferRef("hundreds"),))],
        words=words,
        buffers=buffers,
        kernels=kernels,
    )


@pytest.mark.parametrize("words", [8, 16, 1024])
def test_kernels_add_along_a_column(run, words):
    x = np.arange(words)
    result = run(summing(words, calls=7), inputs={"x": x})
    assert np.array_equal(result.outputs["y"], 111 * x)
    for each in result.report.activity:
        assert each.busy + sum(each.waits.values()) == result.report.cycles


def test_the_cores_of_a_chain_work_in_step():
    few, many = (simulate(summing(1024, calls), timing_only=True) for calls in (2, 12))
    slowest = max(activity(many, tile).busy for tile in (CORE, ABOVE, TOP)) / 12
    period = (many.report.cycles - few.report.cycles) / 10
    assert slowest <= period < 1.25 * slowest


def test_a_late_core_holds_up_both_its_neighbours():
    result = simulate(summing(1024, middle_delay=1000), timing_only=True)
    assert activity(result, TOP).waits["back-pressure"] >= 6000
    assert activity(result, CORE).waits["no data"] > 4000


def test_a_kernel_may_get_what_scalar_code_puts():
    program = summing(128)
    last, *_ = program.stages[0].cores
    middle = Core(ABOVE, (For(I, 0, 8, 1, (PutCascade((I,) * 16),)),), 0)
    result = simulate(rig.with_stage(program, cores=(last, middle)), {"x": np.zeros(128, int)})
    assert np.array_equal(result.outputs["y"], np.arange(8).repeat(16))


def test_a_kernel_is_given_its_integers():
    steps = Step("scalar", I32), Step("add", I32, (0, 1))
    kernel = Kernel("shift", (Loop(4),), (MEMORY,), (Output(MEMORY, 2),), steps)
    body = [Load(X, A, (3,)), Call("shift", (A, B, X))]
    program = rig.scalar_program(body, kernels=[kernel])
    assert simulate(program, {"x": [1, 2, 3, 10]}).outputs["y"].tolist() == [11, 12, 13, 20]
