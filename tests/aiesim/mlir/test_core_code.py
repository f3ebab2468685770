import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from tests.aiesim.mlir.rig import (
    DOUBLER,
    IN_AND_OUT,
    ROW,
    VALUES,
    acquire,
    add_rows,
    copy_through,
    core,
    design,
    each_row,
    edited,
    loop,
    refusal,
    release,
    run,
)

TAKE = acquire("in", "Consume", "a") + acquire("out", "Produce", "b")
GIVE = release("in", "Consume") + release("out", "Produce")
ZERO = "%zero = arith.constant 0 : i32\n"

# The running sum of each row's positive elements, less one for each of the others.
STRUCTURED = f"""{ZERO}%one = arith.constant 1 : i32
%last = scf.for %i = %c0 to %c8 step %c1 iter_args(%sum = %zero) -> (i32) {{
  %x = memref.load %a[%i] : {ROW}
  %positive = arith.cmpi sgt, %x, %zero : i32
  %new = scf.if %positive -> (i32) {{
    %more = arith.addi %sum, %x : i32
    scf.yield %more : i32
  }} else {{
    %less = arith.subi %sum, %one : i32
    scf.yield %less : i32
  }}
  memref.store %new, %b[%i] : {ROW}
  scf.yield %new : i32
}}
"""
BRANCHING = f"""{ZERO}%one = arith.constant 1 : i32
  cf.br ^row
^row:
  {TAKE}
  cf.br ^head(%c0, %zero : index, i32)
^head(%i: index, %sum: i32):
  %inside = arith.cmpi slt, %i, %c8 : index
  cf.cond_br %inside, ^body, ^done
^body:
  %x = memref.load %a[%i] : {ROW}
  %positive = arith.cmpi sgt, %x, %zero : i32
  cf.cond_br %positive, ^then, ^else
^then:
  %more = arith.addi %sum, %x : i32
  cf.br ^merge(%more : i32)
^else:
  %less = arith.subi %sum, %one : i32
  cf.br ^merge(%less : i32)
^merge(%new: i32):
  memref.store %new, %b[%i] : {ROW}
  %next = arith.addi %i, %c1 : index
  cf.br ^head(%next, %new : index, i32)
^done:
  {GIVE}
  cf.br ^row
"""
RUNNING_SUMS = np.where(VALUES > 0, VALUES, -1).reshape(8, 8).cumsum(axis=1).ravel()


def with_branches(code):
    return design(IN_AND_OUT, core(code).replace("aie.end\n", ""), copy_through())


def each_element(code, *others):
    """`code` makes %y from %x."""
    body = f"%x = memref.load %a[%i] : {ROW}\n{code}\nmemref.store %y, %b[%i] : {ROW}\n"
    return design(*others, IN_AND_OUT, each_row(loop("i", 8, body)), copy_through())


def test_branches_compute_and_cost_the_same_as_structured_code():
    texts = design(IN_AND_OUT, each_row(STRUCTURED), copy_through()), with_branches(BRANCHING)
    for text in texts:
        assert_array_equal(run(text), RUNNING_SUMS)
    results = [aiesim.simulate(aiesim.parse_program(text), {"arg0": VALUES}) for text in texts]
    assert results[0].report.cycles == results[1].report.cycles


def test_a_lowered_switch():
    switch = (
        "%way = arith.extui %positive : i1 to i32\ncf.switch %way : i32, [default: ^else, 1: ^then]"
    )
    code = edited(BRANCHING, "cf.cond_br %positive, ^then, ^else", switch)
    assert_array_equal(run(with_branches(code)), RUNNING_SUMS)


def test_other_spellings_of_loops():
    forever = "%true = arith.constant true\nscf.while : () -> () {\nscf.condition(%true)\n} do {"
    text = edited(DOUBLER, "scf.for %row = %c0 to %c8 step %c1 {", forever)
    text = edited(text, "scf.for %i = %c0 to %c8 step %c1", "affine.for %i = 0 to 8")
    assert_array_equal(run(text), 2 * VALUES)


def test_floats_and_casts():
    code = """%f = arith.sitofp %x : i32 to f32
        %scale = arith.constant -2.5e-01 : f32
        %scaled = arith.mulf %f, %scale : f32
        %y = arith.fptosi %scaled : f32 to i32"""
    assert_array_equal(run(each_element(code)), (VALUES * -0.25).astype(np.int32))


def test_unsigned_bytes_take_their_sign_from_the_op():
    code = """%byte = arith.trunci %x : i32 to i8
        %unsigned = builtin.unrealized_conversion_cast %byte : i8 to ui8
        %cell = memref.alloca() : memref<ui8>
        memref.store %unsigned, %cell[] : memref<ui8>
        %loaded = memref.load %cell[] : memref<ui8>
        %signless = builtin.unrealized_conversion_cast %loaded : ui8 to i8
        %y = arith.extsi %signless : i8 to i32"""
    assert_array_equal(run(each_element(code)), VALUES.astype(np.int8))
    assert_array_equal(run(each_element(code.replace("extsi", "extui"))), VALUES.astype(np.uint8))


def test_a_function_with_a_body_is_inlined():
    square = """func.func @square(%core: i32) -> i32 {
          %r = arith.muli %core, %core : i32
          return %r : i32
        }\n"""
    code = "%s = func.call @square(%x) : (i32) -> i32\n%y = func.call @square(%s) : (i32) -> i32"
    assert_array_equal(run(each_element(code, square)), VALUES**4)


def test_fill_and_copy():
    body = f"""%seven = arith.constant 7 : i32
        %sevens = memref.alloca() : {ROW}
        linalg.fill ins(%seven : i32) outs(%sevens : {ROW})
        memref.copy %a, %b : {ROW} to {ROW}
        {add_rows("b", "sevens", "b")}"""
    assert_array_equal(run(design(IN_AND_OUT, each_row(body), copy_through())), VALUES + 7)


def test_the_host_sets_a_parameter_and_a_lock():
    declarations = """%rtp = aie.buffer(%core) {sym_name = "rtp", mem_bank = 2} : memref<2xi32>
        %ready = aie.lock(%core)\n"""
    text = each_element(
        "%k = memref.load %rtp[%c1] : memref<2xi32>\n%y = arith.muli %x, %k : i32", declarations
    )
    text = edited(text, "scf.for %row", 'aie.use_lock(%ready, "Acquire", 1)\nscf.for %row')
    start = "aiex.npu.rtp_write(@rtp, 1, -3)\naiex.set_lock(%ready, 1)\naiex.npu.dma_wait"
    text = edited(text, "aiex.npu.dma_wait", start)
    assert_array_equal(run(text), -3 * VALUES)
    assert aiesim.parse_program(text).stages[0].buffers[0].address == 2 * 16384


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%y = vector.shuffle %x, %x [0]", "`vector.shuffle` is not a supported operation"),
        ("%y = aie.get_cascade() : i32", "has the type i32; use a flat vector"),
        ("%y = math.absi %x : i32", "`math.absi` is not supported in a core"),
        ("%y = arith.addi %x, %x {exact} : i32", "has `exact`, which is not supported"),
        ("%y = arith.constant dense<1> : tensor<4xi32>", "only scalar and vector constants"),
        ("%y = scf.while (%z = %x) : (i32) -> i32 {} do {}", "needs an `scf.condition`"),
        ("%y = func.call @nowhere(%x) : (i32) -> i32", "names @nowhere, and there is no such"),
    ],
)
def test_refusals(code, message):
    assert message in refusal(each_element(code), at=code)


def test_recursion_is_refused():
    function = "func.func @f() {\nfunc.call @f() : () -> ()\nreturn\n}\n"
    text = design(function, core("func.call @f() : () -> ()\n"), IN_AND_OUT, copy_through())
    assert "is recursive" in refusal(text, at="func.func")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("arith.addi %i, %c1", "arith.muli %i, %c2", "neither counted nor endless"),
        ("cf.br ^merge(%less : i32)", "cf.br ^done", "keep the"),
        ("cf.br ^merge(%less : i32)", "cf.br ^merge", "one value for each argument"),
    ],
)
def test_branches_that_are_not_structured(old, new, message):
    assert message in refusal(with_branches(edited(BRANCHING, old, new)))


def test_a_core_that_is_only_a_binary():
    text = design(
        'aie.core(%core) {\naie.end\n} {elf_file = "core.elf"}\n', IN_AND_OUT, copy_through()
    )
    assert "runs an ELF file" in refusal(text, at="aie.core")
