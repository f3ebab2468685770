"""aiesim's own text as MLIR's and AMD's passes leave it."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import aiesim
import codegen
from aiesim.mlir.parsing.host_steps import with_host_steps
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.text import TextError
from aiesim.program.sharing import on_tensors
from tests.codegen.generator.rig import design
from tests.codegen.generator.test_sharing import layers

SMALL = {"cores": (1, 1), "block": {"m": 8, "n": 8, "k": 16}}
MASKED = design({"m": 64}, "X[m] f32", "Y[m] f32 = where(index(m) < 9, X, 2.5)", cores=(1, 1))
# The passes that allocate and route, and those that lower the host's sequence, in aiecc's order.
AMD_PASSES = (
    "aie-canonicalize-device,aie.device(aie-objectFifo-stateful-transform,aie-objectFifo-unroll,"
    "aie-assign-lock-ids,aie-assign-bd-ids,"
    "aie-lower-cascade-flows,aie-assign-tile-controller-ids),aie-generate-column-control-overlay,"
    "aie.device(aie-assign-buffer-addresses),aie-scf-to-control-flow,"
    "aie.device(aie-create-pathfinder-flows),aie-materialize-runtime-sequences,"
    "aie.device(canonicalize,aie-assign-runtime-sequence-bd-ids,aie-dma-tasks-to-npu,"
    "aie-dma-to-npu,aie-lower-set-lock)"
)


def text_of(design):
    return aiesim.print_program(codegen.generate(design))


def outputs(text):
    arrays = aiesim.simulate(aiesim.parse_program(text)).outputs
    return {name: array.tobytes() for name, array in arrays.items()}


def edited(text, pattern, replacement):
    changed, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
    assert count
    return changed


def test_a_constant_may_stand_outside_its_generic():
    text = text_of(design({"m": 64}, "X[m] f32", "Y[m] f32 = X * 2.5", cores=(1, 1)))
    constant = re.search(r" *%\d+ = arith.constant 2.5 : f32\n", text)[0]
    hoisted = edited(text.replace(constant, ""), r"( *linalg.generic)", rf"{constant}\1")
    assert outputs(hoisted) == outputs(text)


def test_a_position_needs_no_cast():
    text = text_of(design({"m": 64}, "X[m] i32", "Y[m] i32 = X + index(m)", block={"m": 16}))
    cast = re.search(r" *(%\d+) = arith.bitcast (%n0) : i32 to i32\n", text)
    folded = edited(text.replace(cast[0], ""), rf"(arith.addi [^\n]*){cast[1]}\b", r"\1%n0")
    assert outputs(folded) == outputs(text)


def test_a_helper_may_have_its_casts_folded_and_no_other_change():
    text = text_of(design({"m": 64}, "X[m] i8", "Y[m] bf16 = X", cores=(1, 1)))
    casts = r"%0 = arith.sitofp %x : i8 to f32\n *%1 = arith.truncf %0 : f32 to bf16"
    assert outputs(edited(text, casts, "%1 = arith.sitofp %x : i8 to bf16")) == outputs(text)
    with pytest.raises(TextError, match="is built into the cores, and cannot be edited"):
        aiesim.parse_program(edited(text, casts, "%1 = arith.uitofp %x : i8 to bf16"))


def test_a_helper_is_public_so_that_no_pass_folds_a_callers_constant_into_it():
    assert re.search(r"func.func @aiesim.where_\w+\(", text_of(MASKED))


def test_a_kernels_loop_may_be_branches():
    tensors = "A[m k] i8", "B[k n] i8", "C[m n] i8 = A @ B"
    given = SMALL | {"block": {"m": 32, "n": 8, "k": 16}, "accumulate": "output"}
    text = text_of(design({"m": 32, "n": 8, "k": 16}, *tensors, **given))
    branches = r"""cf.br ^head(%c0 : index)
        ^head(\1: index):
          %more = arith.cmpi slt, \1, \2 : index
          cf.cond_br %more, ^body, ^exit
        ^body: \3
          %next = arith.addi \1, %c1 : index
          cf.br ^head(%next : index)
        ^exit: return"""
    loop = r"scf.for (%\w+_at) = %c0 to (%c\d+) step %c1 \{(.*?)\}\s*return"
    assert outputs(edited(text, loop, branches)) == outputs(text)


@pytest.mark.skipif(not shutil.which("aie-opt"), reason="needs mlir-aie's aie-opt on the PATH")
@pytest.mark.parametrize(
    "design",
    [
        layers("{}", "relu({})", "{}", sizes=[32, 32, 48, 13], cores=(1, 2), strips=False),
        layers("{}", "{}", cores=(2, 1), tile=(None,) * 3, on_chip=None, stream=True),
        MASKED,
    ],
    ids=["shared", "streaming", "masked"],
)
def test_amds_passes_take_a_program_and_give_back_one_with_the_same_values(design):
    text = text_of(design)
    command = ["aie-opt", f"--pass-pipeline=builtin.module({AMD_PASSES})"]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "aiex.npu.blockwrite" in done.stdout
    assert outputs(done.stdout) == outputs(text)


def test_host_steps_find_their_places_in_a_driver_that_has_been_inlined():
    program = codegen.generate(layers("{}", "{}", sizes=[32, 32, 13], cores=(1, 1), strips=False))
    first, second = program.stages
    copy = {"after_stages": 1, "what": "copy", "source": "H1", "target": "again"}
    module = OpNode("builtin.module", 1, fields={"aiesim.host_steps": [copy]})
    later = on_tensors(second.sequence, {"H1": "again"})
    joined = replace(first, sequence=(*first.sequence, *later))
    before, between, after = with_host_steps(module, [joined], is_lowered=True)
    assert (before.sequence, between.target) == (first.sequence, "again")
    assert (after.sequence, after.continues) == (later, True)
