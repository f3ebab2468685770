"""Programs that aiesim prints: the text is the whole truth."""

import os
import subprocess
import sys
from dataclasses import fields, is_dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import aiesim
import codegen
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program import builders
from aiesim.program.code import Branch, BufferRef, Call, Carried, For, Let, Load, Store, Switch, Var
from aiesim.program.fabric import Buffer, Channel, Descriptor, Flow, Lock, Stride, Task, UseLock
from aiesim.program.kernels import External, Narrowing, Step, View
from aiesim.program.model import (
    Await,
    Core,
    DramTensor,
    HostCopy,
    Program,
    SetLock,
    Stage,
    WriteWord,
)
from aiesim.program.routing import route
from aiesim.program.source import Located
from tests.aiesim.mlir.rig import CONFIGS, edited, refusal

GOLDEN = Path(__file__).with_name("small_matmul.golden.mlir")
NPU1 = aiesim.load_device("npu1")
SHIM, MEM, CORE = Tile(0, 0), Tile(0, 1), Tile(0, 2)
ODD = 'a "b"\\ \n é$41 // }'


def small_design(device="npu1", operands="bf16", result="f32", value="A @ B + bias", **schedule):
    bias = "f32" if operands in ("bf16", "f32") else "i32"
    inputs = {
        "A": {"dims": ["m", "k"], "dtype": operands},
        "B": {"dims": ["k", "n"], "dtype": operands},
        "bias": {"dims": ["n"], "dtype": bias},
    }
    outputs = {"C": {"dims": ["m", "n"], "dtype": result, "value": value}}
    workload = {"dims": {"m": 16, "n": 32, "k": 32}, "inputs": inputs, "outputs": outputs}
    schedule = {"cores": {"rows": 1, "cols": 1}, "tile": {"m": 16, "n": 16, "k": 16}, **schedule}
    return codegen.load_design({"device": device, "workload": workload, "schedule": schedule})


@cache
def small_text():
    return aiesim.print_program(codegen.generate(small_design()))


def round_trip(program, **options):
    text = aiesim.print_program(program)
    parsed = aiesim.parse_program(text, **options)
    assert parsed == program
    assert aiesim.print_program(parsed) == text
    return text


def flat(dtype, size=8, stride=1):
    return View(dtype, ((Stride(size, stride),),))


def with_kernels(*kernels):
    return Program(NPU1, (), (Stage("main", kernels=kernels),))


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_round_trips(path):
    design = codegen.load_design(path)
    unbound = {dim: 64 for dim, size in design.to_dict()["workload"]["dims"].items() if not size}
    round_trip(codegen.generate(design, sizes=unbound))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"result": "bf16", "accumulate": "output", "rounding": "floor", "value": "A @ B + bias"},
        {"operands": "i8", "result": "u8", "saturate": True, "value": "relu(A @ B + bias) >> 4"},
        {"operands": "i4", "result": "i32", "device": "npu2"},
        {"operands": "i8", "result": "i32", "device": "vc1902"},
        {"value": "gelu(A @ B * 0.1 + bias)", "device": "npu2", "bfp16": True},
        {"device": {"base": "npu1", "clock_mhz": 1234.5}, "passes": {"assign_layouts": False}},
    ],
    ids=str,
)
def test_the_file_alone_gives_the_same_values_and_cycles(settings):
    program = codegen.generate(small_design(**settings))
    expected = aiesim.simulate(program)
    result = aiesim.simulate(aiesim.parse_program(round_trip(program)))
    assert result.report.cycles == expected.report.cycles
    assert result.outputs["C"].tobytes() == expected.outputs["C"].tobytes()


def test_golden_text():
    """UPDATE_GOLDEN=1 rewrites the file."""
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(small_text())
    assert small_text() == GOLDEN.read_text()


def test_a_stored_program_keeps_running():
    """The file is version 1 of the format, and is never regenerated."""
    program = aiesim.parse_program(GOLDEN.with_name("version_1.mlir").read_text())
    rng = np.random.default_rng(0)
    inputs = {t.name: rng.integers(-8, 8, t.shape) for t in program.tensors if t.kind == "input"}
    outputs = aiesim.simulate(program, inputs).outputs
    np.testing.assert_array_equal(outputs["C"], inputs["A"] @ inputs["B"] + inputs["bias"])


def test_printing_does_not_import_xdsl():
    code = "import sys, aiesim.mlir.printing, aiesim.mlir.text; sys.exit('xdsl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def parts(item):
    if isinstance(item, Located):
        yield item
    children = [getattr(item, f.name) for f in fields(item)] if is_dataclass(item) else item
    if isinstance(children, list | tuple):
        for child in children:
            yield from parts(child)


def test_every_part_has_its_line():
    lines = small_text().splitlines()
    ops = {Descriptor: "aie.dma_bd", Buffer: "aie.buffer", UseLock: "aie.use_lock", For: "scf.for"}
    found = list(parts(aiesim.parse_program(small_text())))
    assert {type(part) for part in found} > set(ops)
    for part in found:
        assert ops.get(type(part), "") in lines[part.line - 1]


def hand_made():
    """What the generator does not happen to use."""
    odd, turn, total, pick, x, flag = map(Var, (ODD, "0", "c0", "2nd", "x_1", "flag"))
    chosen, nothing = BufferRef(ODD), BufferRef("bytes")
    body = (
        Let(odd, "sitofp", (-3,), "f32", "i32"),
        Let(Var("inf"), "mulf", (odd, float("-inf")), "f32"),
        Let(flag, "cmpf olt", (odd, 1e-7), "i1", "f32"),
        Let(pick, "select", (flag, chosen, chosen)),
        For(
            turn,
            0,
            4,
            2,
            (
                Load(x, pick, (turn,)),
                Let(Var("next"), "addi", (total, x), "i32"),
                Switch(x, ((-1, Branch((UseLock(ODD, "acquire", 0),))),)),
            ),
            (Carried(total, 0, Var("next"), Var("sum")),),
        ),
        Switch(flag, ((0, Branch((), (1,))),), Branch((), (Var("sum"),)), (Var("result"),)),
        Store(Var("result"), chosen, (3,)),
        Call(ODD, (nothing, chosen, chosen)),
        Call("user", (chosen, 7, 0.5)),
    )
    view = flat(DType.I32)
    kernel = builders.elementwise(ODD, (flat(DType.I32, stride=0),), (view, view), (), (0, 0))
    send, receive = Channel(MEM, "MM2S", 0), Channel(CORE, "S2MM", 1)
    from_dram = Channel(SHIM, "MM2S", 0)
    plain = Descriptor(0, "nibbles", 0, 8)
    chain = (
        replace(plain, iteration=Stride(2, 8), packet=3),
        replace(plain, id=1, dims=(Stride(8, 1),), iteration=Stride(2, 8)),
        replace(plain, id=2, dims=(Stride(1, 8),) * 3 + (Stride(8, 1),), iteration=Stride(2, 8)),
        replace(plain, id=3, length=24, dims=(Stride(8, 1),), padding=((8, 8),)),
    )
    stage = Stage(
        ODD,
        buffers=(
            Buffer(ODD, CORE, (8,), DType.I32, 1024, ODD, bytes(range(32))),
            Buffer("bytes", CORE, (2, 4), DType.U8, 2048, initial=b"\xff"),
            Buffer("nibbles", MEM, (32,), DType.I4, 0, initial=bytes(range(16))),
        ),
        locks=(Lock(ODD, CORE, 3, 1),),
        flows=route(NPU1, [Flow(send, (receive, Channel(Tile(1, 3), "S2MM", 0)), packet=3)]),
        tasks=(
            Task(send, chain[:2], repeat=3, issue_token=True),
            Task(from_dram, (Descriptor(5, ODD, 0, 8),)),
            Task(send, chain[2:], loop_to=1),
        ),
        kernels=(kernel, External("user", print, 5)),
        cores=(Core(CORE, body, 512),),
        sequence=(
            WriteWord(ODD, 1, -5),
            SetLock(ODD, 2),
            Task(send, chain, repeat=2, issue_token=True),
            Task(send, chain[:1], loop_to=0),
            Await(send),
        ),
    )
    tensors = tuple(DramTensor(name, "inout", (2, 4), (8,), view, 8) for name in (ODD, "t"))
    copy = HostCopy(ODD, ODD, "t")
    return Program(NPU1, tensors, (copy, stage, copy, copy, stage, Stage(""), copy))


def test_everything_that_a_program_can_hold():
    text = round_trip(hand_made(), kernels=[External("user", print, 5)])
    assert text.isascii()


def every_kernel():
    for settings in product(("nearest_even", "floor"), (False, True)):
        for source in DType:
            steps = tuple(Step("convert", target, (0,)) for target in DType)
            outputs, results = tuple(map(flat, DType)), tuple(range(1, len(steps) + 1))
            name = f"from {source} {settings}"
            yield builders.elementwise(
                name, (flat(source),), outputs, steps, results, Narrowing(*settings)
            )
    for dtype in (DType.F32, DType.I32, DType.I64):
        ops = dict.fromkeys(("add", "sub", "mul", "shr", "minimum", "maximum"), (0, 1))
        ops |= dict.fromkeys(("neg", "relu"), (0,))
        if dtype.is_float:
            ops |= {"div": (1, 0)} | dict.fromkeys(("gelu", "silu", "sigmoid", "tanh"), (0,))
        constant = Step("constant", dtype, constant=0.1 if dtype.is_float else -7)
        steps = (constant, *(Step(op, dtype, args) for op, args in ops.items()))
        yield builders.elementwise(
            f"steps_{dtype}", (flat(dtype),), (flat(dtype),), steps, (len(steps),)
        )
    m, n, k = (Stride(2, 64), Stride(4, 8)), (Stride(8, 1),), (Stride(1, 5), Stride(8, 1))
    a = View(DType.U8, ((Stride(3, 128),), m, k))
    b = View(DType.I4, ((Stride(3, 0),), (Stride(1, 0), Stride(8, 8)), n))
    instruction = next(each for each in NPU1.core.instructions if each.accumulator is DType.I32)
    for dtype in (DType.I32, DType.I8, DType.BF16):
        c = View(dtype, ((Stride(3, 256),), m, n))
        yield builders.matmul(f"matmul_{dtype}", a, b, c, instruction, Narrowing("floor", True))


def test_every_step_and_conversion():
    round_trip(with_kernels(*every_kernel()))


def test_mlir_itself_accepts_the_kernels():
    ir = pytest.importorskip("iree.compiler.ir")
    text = aiesim.print_program(with_kernels(*every_kernel()))
    functions = text[text.index("func.func") : text.index("aie.runtime_sequence")]
    with ir.Context():
        assert ir.Module.parse(functions).operation.verify()


def outcome(text):
    result = aiesim.simulate(aiesim.parse_program(text))
    return result.outputs["C"].tobytes()


STORED = GOLDEN.with_name("version_1.mlir").read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("strides = [8, 16, 1]", "strides = [8, 8, 1]"),
        ("(k0, m0, m1, k1)>", "(k0, m1, m0, k1)>"),
        ("arith.addf %x1, %x0", "arith.subf %x1, %x0"),
        ("arith.constant 0.0 : f32", "arith.constant 1.0 : f32"),
    ],
)
def test_an_edit_changes_the_result(old, new):
    assert outcome(edited(STORED, old, new)) != outcome(STORED)


def test_removing_a_release_deadlocks():
    text = edited(STORED, "aie.use_lock(%C_local_full_0_2, Release, %c1_i32)", "")
    with pytest.raises(aiesim.RunError, match="deadlock"):
        outcome(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("arith.mulf %0, %1", "arith.addf %0, %1", "its body must be c + a * b"),
        (
            '"reduction", "reduction"',
            '"reduction", "parallel"',
            'needs the iterator type "reduction"',
        ),
        ("strides: [1]", "strides: [2]", "has sizes [256] and strides [2], and the type"),
        ("offset: [0]", "offset: [4]", "at offset [4]"),
        ("arith.addf %x1, %x0", "math.powf %x1, %x0", "math.powf is none of its steps"),
        ("arith.addf %x1, %x0", "arith.subf %x1, %x2", "cannot reduce"),
        ("aiesim.version = 1", "aiesim.version = 2", "reads up to version 1; upgrade aiesim"),
        ("aiesim.macs", "aiesim.mac", "has `aiesim.mac`, which is not supported"),
        ('kind = "input"', 'kind = "in"', "mistake in `aiesim.tensors.kind`"),
        ("elements = 512", "elements = 1024", "and `aiesim.tensors` has memref<1024xbf16>"),
        ("{bd_id = 0 : i32}", "{bd_id = 0 : i32, turbo}", "has `turbo`, which is not supported"),
        ("aie.device(npu1)", "aie.device(npu9)", "names npu9; use npu1, npu2"),
        ('route = "0,1 > 0,2"', 'route = "0,1 > north"', "needs a route such as"),
    ],
)
def test_an_edit_that_is_not_modelled_is_refused(old, new, message):
    assert message in refusal(edited(STORED, old, new))


def test_a_built_in_step_cannot_be_edited():
    view = flat(DType.F32)
    relu = builders.elementwise("k", (view,), (view,), (Step("relu", DType.F32, (0,)),), (1,))
    text = edited(aiesim.print_program(with_kernels(relu)), "constant 0.0", "constant 1.0")
    assert "@aiesim.relu_f32 is built into the cores" in refusal(text, at="func.func")


def test_a_conversion_must_agree_with_the_rounding_mode():
    step = Step("convert", DType.BF16, (0,))
    kernel = builders.elementwise("k", (flat(DType.F32),), (flat(DType.BF16),), (step,), (1,))
    text = aiesim.print_program(with_kernels(kernel))
    text = edited(text, "bf16>) {", 'bf16>) attributes {aiesim.rounding = "floor"} {')
    assert "is aiesim.convert_f32_to_bf16_floor" in refusal(text, at="arith.truncf")


def test_a_file_as_an_editor_saves_it():
    saved = "\ufeff" + STORED.replace("\n", "\r\n").replace("  ", "\t")
    assert aiesim.parse_program(saved) == aiesim.parse_program(STORED)
