import os
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.cores import work
from aiesim.cores.datapath import Datapath
from aiesim.device.model import Instruction, Tile
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.errors import RunError
from aiesim.program import builders
from aiesim.program.code import BufferRef
from aiesim.program.fabric import Buffer, Descriptor, Stride
from aiesim.program.kernels import External, Step
from aiesim.program.model import Core, DramTensor, HostCopy, Program, Stage
from tests.aiesim.cores.rig import DEVICE, MEM_TILE, addresses, assert_same, draw, row_major, view

I32 = DType.I32


def tensor(name, kind, of, shape=None, extents=None):
    shape = shape or of.shape
    return DramTensor(name, kind, shape, extents or shape, of, of.span)


def loaded(stage, descriptors=(), tensors=(), inputs=None, threads=None):
    datapath = Datapath(Program(DEVICE, tensors, (stage,)), inputs or {}, threads)
    datapath.load_stage(stage, descriptors)
    return datapath


def copies(*rows):
    log = work.new_log(len(rows))
    for at, row in enumerate(rows):
        work.log_copy(log, at, *row)
    return log


def walk(descriptor, run):
    """The element at each place of the stream, or -1 for a zero of padding."""
    size, stride = descriptor.iteration or (1, 0)
    places = addresses(view("i8", *([dim] for dim in descriptor.dims)))
    places += descriptor.offset + run % size * stride
    return np.pad(places, descriptor.padding or 0, constant_values=-1).ravel()


@st.composite
def padded_patterns(draw_from):
    dtype = draw_from(st.sampled_from([DType.I8, DType.I16, I32]))
    words = st.integers(1, 9).map(lambda count: count * dtype.per_word)
    outer = draw_from(st.lists(st.tuples(st.integers(1, 4), words), max_size=3))
    inner = (draw_from(words), draw_from(st.sampled_from([1, 3] if dtype is I32 else [1])))
    dims = tuple(Stride(*dim) for dim in (*outer, inner))
    zeros = st.sampled_from([0, 0, 0, 1, 2])
    units = [1] * len(outer) + [dtype.per_word]
    padding = tuple((draw_from(zeros) * unit, draw_from(zeros) * unit) for unit in units)
    length = prod(dim.size + sum(pad) for dim, pad in zip(dims, padding, strict=True))
    iteration = Stride(draw_from(st.integers(1, 3)), draw_from(words))
    return dtype, Descriptor(
        0, "source", draw_from(words), length, dims, iteration, padding=padding
    )


@settings(max_examples=300, deadline=None, derandomize=True)
@given(padded_patterns(), st.integers(0, 4), st.lists(st.floats(0, 1), max_size=3))
def test_a_pattern_streams_the_same_words_wherever_it_is_cut(pattern, run, cuts):
    dtype, source = pattern
    values = draw(dtype, 1024)
    words = source.length // dtype.per_word
    buffers = (
        Buffer("source", MEM_TILE, values.shape, dtype, 0, initial=values.tobytes()),
        Buffer("target", MEM_TILE, (source.length,), dtype, 4096, initial=b"\xff" * 4 * words),
    )
    datapath = loaded(Stage("s", buffers), [source, Descriptor(1, "target", 0, source.length)])
    edges = sorted({0, words, *(int(cut * words) for cut in cuts)})
    spans = zip(edges, np.diff(edges), strict=False)
    datapath.run(copies(*((size, 0, run, at, 1, 0, at) for at, size in spans)))
    places = walk(source, run)
    assert_same(datapath.buffer("target"), np.where(places < 0, 0, values[places]))


def test_a_long_multicast_writes_each_target_through_its_own_pattern():
    values = draw("i16", (100, 120))
    tensors = (tensor("x", "input", row_major("i16", 100, 120)),)
    buffers = tuple(Buffer(f"t{i}", Tile(i, 1), (12_000,), DType.I16, 0) for i in range(2))
    descriptors = [
        Descriptor(0, "x", 0, 12_000),
        Descriptor(0, "t0", 0, 12_000),
        Descriptor(0, "t1", 0, 12_000, (Stride(100, 4), Stride(30, 400), Stride(4, 1))),
    ]
    datapath = loaded(Stage("s", buffers), descriptors, tensors, {"x": values})
    datapath.run(copies((6000, 0, 0, 0, 1, 0, 0), (6000, 0, 0, 0, 2, 0, 0)))
    assert_same(datapath.buffer("t0"), values.ravel())
    assert_same(datapath.buffer("t1"), values.reshape(100, 30, 4).swapaxes(0, 1).ravel())


@pytest.mark.parametrize("dtype", TENSOR_DTYPES)
def test_tensors_pass_through_padded_and_packed_views(dtype):
    shape, values = (2, 3, 5), draw(dtype, (5, 3, 2)).T
    packed = view(dtype, [(3, 32), (4, 4)], [(2, 16), (4, 1)])
    tensors = (
        tensor("x", "input", view(dtype, [(6, 1)], [(5, 7)]), shape, (6, 5)),
        tensor("packed", "scratch", packed, shape, (6, 5)),
        tensor("y", "output", row_major(dtype, *shape)),
        tensor("raw", "output", row_major(dtype, 96)),
    )
    datapath = Datapath(Program(DEVICE, tensors, ()), {"x": values})
    datapath.host_copy(HostCopy("pack", "x", "packed"))
    datapath.host_copy(HostCopy("unpack", "packed", "y"))
    datapath.load_stage(Stage("s"), [Descriptor(0, name, 0, 96) for name in ("packed", "raw")])
    datapath.run(copies((96 // dtype.per_word, 0, 0, 0, 1, 0, 0)))
    expected = np.zeros(96, values.dtype)
    expected[addresses(packed)[:6, :5]] = values.reshape(6, 5)
    assert_same(datapath.outputs()["y"], values)
    assert_same(datapath.outputs()["raw"], expected)


def test_a_scalar_tensor():
    tensors = tensor("x", "input", view("bf16")), tensor("y", "output", view("bf16"))
    datapath = Datapath(Program(DEVICE, tensors, ()), {"x": draw("bf16", ())})
    datapath.host_copy(HostCopy("copy", "x", "y"))
    assert_same(datapath.outputs()["y"], draw("bf16", ()))


def test_an_output_with_a_gap_fails_but_its_padding_need_not_be_written():
    tensors = (tensor("y", "output", view("i16", [(3, 6)], [(6, 1)]), (3, 4)),)
    rows = Descriptor(0, "y", 0, 12, (Stride(3, 6), Stride(4, 1)))
    stage = Stage("s", (Buffer("b", MEM_TILE, (12,), DType.I16, 0),))
    datapath = loaded(stage, [Descriptor(0, "b", 0, 12), rows], tensors)
    datapath.run(copies((5, 0, 0, 0, 1, 0, 0)))
    with pytest.raises(
        RunError, match=r"y: no DMA wrote 2 of its 12 elements, the first at \[2, 2\]"
    ):
        datapath.outputs()
    datapath.run(copies((1, 0, 0, 5, 1, 0, 5)))
    assert datapath.outputs()["y"].shape == (3, 4)


def test_a_host_step_does_not_hide_a_gap():
    tensors = (
        tensor("t", "scratch", row_major("i32", 4)),
        tensor("y", "output", row_major("i32", 4)),
    )
    with pytest.raises(RunError, match="scratch t: no DMA wrote 4 of its 4 elements"):
        Datapath(Program(DEVICE, tensors, ()), {}).host_copy(HostCopy("crop", "t", "y"))


def test_an_inout_is_an_output_only_once_written_and_the_callers_array_is_kept():
    tensors = tuple(tensor(name, "inout", row_major("i32", 4)) for name in "ab")
    a, b = np.int32([1, 2, 3, 4]), np.int32([5, 6, 7, 8])
    descriptors = [Descriptor(0, "a", 0, 2), Descriptor(1, "b", 2, 2)]
    datapath = loaded(Stage("s"), descriptors, tensors, {"a": a, "b": b})
    datapath.run(copies((2, 0, 0, 0, 1, 0, 0)))
    assert {name: list(array) for name, array in datapath.outputs().items()} == {"b": [5, 6, 1, 2]}
    assert list(b) == [5, 6, 7, 8]


def test_stores_and_external_kernels_change_memory_that_outlives_the_stage():
    datapath = loaded(Stage("first", (Buffer("old", MEM_TILE, (2, 2), DType.I16, 64),)))
    datapath.buffer("old")[0, 1] = -3
    scale = External("scale", lambda array, factor: np.multiply(array, factor, out=array), 1)
    datapath.call_external(scale, [BufferRef("old"), 7])
    datapath.load_stage(Stage("second", (Buffer("new", MEM_TILE, (4,), DType.I16, 64),)), [])
    assert list(datapath.buffer("new")) == [0, -21, 0, 0]


def tangled_run(threads):
    """Random calls and multicasts on a few buffers, where any reordering shows."""
    generator = np.random.default_rng(0)
    buffers = tuple(
        Buffer(f"b{i}", Tile(i % 4, 1), (4096,), I32, start, initial=draw(I32, 4096, i).tobytes())
        for i, start in enumerate([0] * 4 + [16384] * 4 + [32768] * 4)
    )
    tiles = (row_major("i8", 1, 64, 64),) * 2
    line = row_major("i32", 4096)
    kernels = (
        builders.matmul(
            "mm",
            *tiles,
            row_major("i32", 1, 64, 64),
            Instruction(DType.I8, DType.I8, I32, (4, 8, 8)),
        ),
        builders.elementwise("mix", (line,) * 6, (line,), (Step("sub", I32, (0, 5)),), (6,)),
    )
    cores = tuple(Core(Tile(col, row), (), 0) for col in range(4) for row in (2, 3))
    descriptors = [Descriptor(0, buffer.name, 0, 4096) for buffer in buffers]
    datapath = loaded(
        Stage("s", buffers, kernels=kernels, cores=cores), descriptors, threads=threads
    )
    log, at = work.new_log(6000), 0
    for kind in generator.integers(0, 3, 3000):
        chosen = generator.permutation(len(buffers))
        if kind < 2:
            at = work.log_call(log, at, kind, chosen, (3, 7)[kind])
        else:
            for target in chosen[1:3]:
                at = work.log_copy(log, at, 2048, chosen[0], 0, 0, target, 0, 1024)
    datapath.run(log[:at])
    return np.array([datapath.buffer(buffer.name) for buffer in buffers])


@pytest.mark.parametrize("threads", [2, 3, 8])
def test_results_do_not_depend_on_the_number_of_threads(threads):
    alone = tangled_run(1)
    assert len(np.unique(alone)) > 4096
    assert_same(tangled_run(threads), alone)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_process_can_use_threads_too():
    expected = tangled_run(2)
    child = os.fork()
    if not child:
        os._exit(0 if np.array_equal(tangled_run(2), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
