"""C++ kernels inside a design: their values, state, time, races and faults."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from aiesim.cpp.building import build_libraries
from aiesim.engine.services import Services
from tests.aiesim.mlir.rig import ROW, VALUES, acquire, core, fifo, loop, release

SOURCE = Path(__file__).with_name("kernels.cc")
FILE = aiesim.KernelFile(SOURCE, ["-DFACTOR=3"])


def call(name, *arguments):
    """An argument is a buffer's name, or a number and its type."""
    lines, names, types = [], [], []
    for at, each in enumerate(arguments):
        if not isinstance(each, str):
            lines.append(f"%{name}{at} = arith.constant {each[0]} : {each[1]}\n")
        names.append(f"%{each}" if isinstance(each, str) else f"%{name}{at}")
        types.append(ROW if isinstance(each, str) else each[1])
    return "".join(lines) + f"func.call @{name}({', '.join(names)}) : ({', '.join(types)}) -> ()\n"


def step(body, source="a", target="b"):
    """Eight times: takes a row as %in, and gives one as %out."""
    before = acquire(source, "Consume", "in") if source else ""
    before += acquire(target, "Produce", "out") if target else ""
    after = (release(source, "Consume") if source else "") + (
        release(target, "Produce") if target else ""
    )
    return loop("row", 8, before + body + after)


def design(first, second=None, extra=""):
    """From @a through one core to @b, or through two, which @between may join."""
    cores = core(first, "above") + (core(second, "core") if second else "")
    declared = dict(re.findall(r"func.call @(\w+)\(.*\) : (\(.*\)) ->", cores))
    whole = "[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]"
    return f"""module {{ aie.device(npu1) {{
%shim = aie.tile(0, 0)
%core = aie.tile(0, 2)
%above = aie.tile(0, 3)
{"".join(f"func.func private @{name}{types} " for name, types in declared.items())}
{fifo("a", "shim", "above")}{fifo("b", "core" if second else "above", "shim")}{extra}{cores}
aie.runtime_sequence(%x: memref<64xi32>, %y: memref<64xi32>) {{
aiex.npu.dma_memcpy_nd(%x{whole}) {{id = 0 : i64, metadata = @a}} : memref<64xi32>
aiex.npu.dma_memcpy_nd(%y{whole}) {{id = 1 : i64, metadata = @b}} : memref<64xi32>
aiex.npu.dma_wait {{symbol = @b}}
}} }} }}"""


def chain(first, second, before=""):
    between = fifo("between", "above", "core")
    return design(before + step(first, target="between"), step(second, source="between"), between)


def simulate(text, file=FILE, **options):
    return aiesim.simulate(aiesim.parse_program(text, kernels=[file]), {"arg0": VALUES}, **options)


SCALE = design(step(call("scale", "in", "out")))


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_a_kernel_computes_its_values_and_a_timing_only_run_takes_as_long(engine):
    result = simulate(SCALE, engine=engine)
    assert_array_equal(result.outputs["arg1"], 3 * VALUES)
    assert simulate(SCALE, timing_only=True).report.time_us == result.report.time_us


def test_python_is_asked_only_for_each_new_kind_of_call(monkeypatch):
    served, serve = [], Services.serve
    monkeypatch.setattr(Services, "serve", lambda self: (served.append(1), serve(self)))
    simulate(SCALE)
    assert len(served) <= 4  # for 8 calls on 2 pairs of buffers


def test_each_core_and_each_run_has_its_own_statics():
    text = chain(call("add_count", "in", "out"), call("add_count", "in", "out"))
    for _ in range(2):
        want = VALUES + 2 * (100 + np.arange(64) // 8)
        assert_array_equal(simulate(text).outputs["arg1"], want)


def test_the_rounding_mode_lasts_and_belongs_to_its_core():
    text = chain(call("halve", "in", "out"), call("halve", "in", "out"), call("round_up"))
    assert_array_equal(simulate(text).outputs["arg1"], -(-VALUES // 2) // 2)


def test_scalars_of_every_kind_arrive_in_order():
    integers = [(n, "i32") for n in (4, 5, -6, 3, 4)]
    mix = call("mix", "out", (0.5, "f32"), (-2, "i8"), (0.75, "bf16"), *integers, (8.0, "f32"))
    assert simulate(design(step(mix))).outputs["arg1"][:8].tolist() == [1, -2, 3, 4, 5, -6, 7, 8]


def cycles_of(times, **measured):
    text = design(step(call("repeat", "in", "out", (times, "i32"))))
    [kernel] = simulate(text, aiesim.KernelFile(SOURCE, FILE.flags, measured)).report.kernels
    return kernel.cycles


def test_time_follows_the_counted_operations_unless_it_was_measured():
    short, middle, long = cycles_of(100), cycles_of(200), cycles_of(300)
    assert middle - short >= 100 and long - middle == pytest.approx(middle - short, abs=2)
    assert cycles_of(100, repeat=77) == 77


@pytest.mark.parametrize(("puts", "calls"), [(1, 1), (40, 1), (5, 8)])
def test_words_pass_down_a_cascade(puts, calls):
    sends = step(loop("n", calls, call("send", "in", (puts, "i32"))), target=None)
    receives = step(call("receive", "out", (puts * calls, "i32")), source=None)
    text = design(sends, receives, "aie.cascade_flow(%above, %core)\n")
    assert_array_equal(simulate(text).outputs["arg1"], puts * calls * VALUES)


def test_a_cascade_word_that_never_comes_is_a_deadlock():
    sends = step(call("send", "in", (1, "i32")), target=None)
    receives = step(call("receive", "out", (2, "i32")), source=None)
    with pytest.raises(aiesim.RunError, match=r"(?s)deadlock.*cascade"):
        simulate(design(sends, receives, "aie.cascade_flow(%above, %core)\n"))


def test_a_write_after_the_release_is_a_race():
    late = acquire("a", "Consume", "in") + acquire("b", "Produce", "out")
    late += call("scale", "in", "out") + release("b", "Produce")
    late += call("scale", "in", "out") + release("a", "Consume")
    with pytest.raises(aiesim.RunError, match=r"race: .* while core .* writes them"):
        simulate(design(loop("row", 8, late)))


def test_adding_to_a_buffer_that_nothing_cleared_is_a_warning():
    report = simulate(design(step(call("accumulate", "in", "out")))).report
    assert any("before anything has written it" in warning for warning in report.warnings)


FAULTS = [
    "reads a vector of 32 bytes at byte 32 of argument 0, which has 32 bytes",
    "writes a vector of 16 bytes at byte 4 of argument 1, which has 32 bytes; that address is not",
    "writes a vector of 32 bytes at byte -32 of argument 1",
    "writes a value of 4 bytes at byte 32 of argument 1",
    "writes a value of 36 bytes at byte 0 of argument 1",
    "writes a value of 4 bytes through a null pointer",
    "divides an integer by zero",
    "does not return: it seems to be in an endless loop",
    "overflows its stack",
    "fails the assertion `how < 9` at",
    "calls exit(3)",
    "crashes at a trap",
    "crashes with a segmentation fault",
    "uses index 13 in a vector, which has 8",
    "writes to the cascade, but no cascade flow leaves this core",
]


@pytest.fixture(scope="module")
def harness():
    return aiesim.KernelHarness([FILE])


@pytest.mark.parametrize(("how", "fault"), list(enumerate(FAULTS)))
def test_a_bad_call_is_named_and_the_next_one_works(harness, how, fault):
    given, got = np.arange(8, dtype=np.int32), np.zeros(8, np.int32)
    with pytest.raises(aiesim.RunError, match=re.escape(fault)):
        harness.call("misbehave", given, got, how)
    harness.call("scale", given, got)
    assert_array_equal(got, 3 * given)


def test_a_result_that_is_returned_straight_into_a_buffer_is_a_store(harness):
    out = np.zeros(8, np.int32)
    harness.call("store_result", out, 3)
    harness.call("store_lane", out)
    assert out.tolist() == [0x40400000, 0, 0, 0, 0, 0, 3, 4] and harness.counts["scalar_store"] == 1
    with pytest.raises(aiesim.RunError, match="writes"):
        harness.call("store_result", out, 4)


def test_a_load_beyond_a_buffer_is_only_a_warning_if_nothing_comes_of_it():
    result = simulate(design(step(call("load_ahead", "in", "out"))))
    assert_array_equal(result.outputs["arg1"], VALUES + 100 + np.arange(64) // 8)
    assert any("load_ahead loads beyond" in warning for warning in result.report.warnings)


def test_the_command_runs_a_kernel_and_places_a_fault(cli):
    Path("good.mlir").write_text(SCALE)
    Path("bad.mlir").write_text(design(step(call("misbehave", "in", "out", (0, "i32")))))
    good = cli(
        "run",
        "good.mlir",
        "--kernel",
        f"{SOURCE} -DFACTOR=3",
        "--kernel-cycles",
        "scale=50",
        "--json",
    )
    assert json.loads(good.out)["kernels"][0]["cycles"] == 50
    bad = cli("run", "bad.mlir", "--kernel", SOURCE, "--kernel-flag=-DFACTOR=3")
    assert bad.status == 1
    assert re.search(
        r"core \(0, ?3\).*line \d+.* misbehave, which in its call 1 on this core reads", bad.err
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("void f() {\n  aie::fft_dit(); }", r"(?s)k\.cc:2:\d+: error.*If fft_dit is AMD's"),
        ("auto v = aie::add(aie::zeros<int16, 8>(), 1);", "a scalar of the vector's own"),
        ("aie::mmul<3, 5, 8, int8> m;", "no mmul of this shape"),
        ('void g(); extern "C" void scale() { g(); }', r"uses g\(\), which no kernel file defines"),
        ("\ufeffvoid f();".encode("utf-16-le"), "k.cc is saved as UTF-16"),
        ("void scale(int *, int *) {}", r'no `extern "C"` function scale in k\.cc'),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(cli, source, message):
    Path("p.mlir").write_text(SCALE)
    Path("k.cc").write_bytes(source if isinstance(source, bytes) else source.encode())
    finished = cli("run", "p.mlir", "--kernel", "k.cc -DAIESIM_STRICT")
    assert finished.status == 2 and re.search(message, finished.err)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["p.mlir", "--kernel", "absent.cc"], "there is no kernel file absent.cc"),
        (["p.mlir", "--kernel-flag=-O1"], "--kernel-flag needs a C++ file"),
        (["p.mlir", "--kernel", SOURCE, "--kernel-cycles", "scale=fast"], "whole number"),
        (["p.mlir", f"--kernel={SOURCE} -DFACTOR=3", "--kernel-cycles", "scal=5"], "never calls"),
        (["matmul_bias", "--kernel", SOURCE], "--kernel is for MLIR-AIE files"),
    ],
)
def test_a_mistake_in_the_options_is_refused(cli, arguments, message):
    Path("p.mlir").write_text(SCALE)
    finished = cli("run", *arguments)
    assert finished.status == 2 and message in finished.err


def test_without_a_compiler_the_message_says_how_to_get_one(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(aiesim.RefusedError, match=r"no no-such-compiler; install GCC"):
        aiesim.KernelHarness([FILE])


def test_a_build_is_kept_until_a_header_changes_and_files_may_need_each_other(tmp_path):
    main, table = tmp_path / "it's $(a) -k.cc", tmp_path / "table.cc"
    main.write_text('extern int value; extern "C" void get(int *out) { *out = value; }')
    table.write_text('#include "value.h"\nint value = VALUE;')

    def built_with(value):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        out = np.zeros(1, np.int32)
        aiesim.KernelHarness([main, table]).call("get", out)
        assert out[0] == value
        return build_libraries([aiesim.KernelFile(table)], 20)[0].stat().st_mtime_ns

    assert built_with(1) == built_with(1) != built_with(2)


@pytest.mark.parametrize("kernel", [FILE, SOURCE, str(SOURCE)], ids=["KernelFile", "Path", "str"])
def test_one_kernel_outside_a_list_is_refused(kernel):
    with pytest.raises(aiesim.RefusedError, match="takes a list, even of one"):
        aiesim.parse_program("", kernels=kernel)
