"""The scratchpad, loops that end on a value, subviews, the cascade, padding and spills."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from tests.aiesim.mlir.rig import (
    DOUBLER,
    IN_AND_OUT,
    ROW,
    THROUGH_MEM,
    VALUES,
    acquire,
    copy_through,
    core,
    design,
    each_row,
    edited,
    fifo,
    loop,
    refusal,
    release,
    run,
    sequence,
)

FIRST_TRANSFER = "aiex.npu.dma_memcpy_nd(%x"


def each_element(code, host="", declarations=""):
    """A design whose core makes a %y of each %x."""
    step = f"%x = memref.load %a[%i] : {ROW}\n{code}\nmemref.store %y, %b[%i] : {ROW}\n"
    text = design(declarations, IN_AND_OUT, each_row(loop("i", 8, step)), copy_through())
    return edited(text, FIRST_TRANSFER, host + FIRST_TRANSFER)


def with_parameter(text):
    return edited(text, "module {", "module {\naiex.scratchpad_parameter @p : i32")


ADDS_PARAMETER = with_parameter(
    each_element("%p = aiex.read_scratchpad_parameter @p : i32\n%y = arith.addi %x, %p : i32")
)


def test_a_core_reads_a_parameter_once_the_host_has_synchronised_it():
    assert_array_equal(run(ADDS_PARAMETER, arguments={"p": 5}), VALUES + 5)
    assert "only 30 bits of a parameter" in refusal(ADDS_PARAMETER, arguments={"p": -1})
    never = "xi32>) attributes {emit_parameter_sync_preamble = false} {"
    with pytest.raises(aiesim.RunError, match="parameters_lock"):
        run(edited(ADDS_PARAMETER, "xi32>) {", never), arguments={"p": 5})


def test_a_parameter_moves_a_transfer():
    text = edited(design(THROUGH_MEM, copy_through(64, 8)), "1, 64]", "1, 8]")
    text = with_parameter(edited(text, "id = 0,", "id = 0, offset_parameter = @p,"))
    assert_array_equal(run(text, arguments={"p": 24}), VALUES[24:32])


def test_the_firmware_adds_an_entry_of_the_scratchpad_to_a_buffer():
    buffer = '%p = aie.buffer(%core) {sym_name = "p"} : memref<2xi32> = dense<[100, 0]>\n'
    host = "aiex.npu.create_scratchpad {size = 8}\naiex.npu.update_from_scratchpad<mul> "
    host += "{state_table_idx = 1, func_arg = 3, buffer = @p, address = 0}\n"
    code = "%n = memref.load %p[%c0] : memref<2xi32>\n%y = arith.addi %x, %n : i32"
    result = run(each_element(code, host, buffer), arguments={"scratchpad1": 7})
    assert_array_equal(result, VALUES + 120)  # 121, less its lowest two bits


NUMBERS = "".join(f"%n{n} = arith.constant {n} : i32\n" for n in (0, 1, 10))
DIGITS = {
    "while": """%y, %rest = scf.while (%count = %n0, %left = %x) : (i32, i32) -> (i32, i32) {
          %more = arith.cmpi ne, %left, %n0 : i32
          scf.condition(%more) %count, %left : i32, i32
        } do {
        ^body(%before: i32, %whole: i32):
          %after = arith.addi %before, %n1 : i32
          %tenth = arith.divsi %whole, %n10 : i32
          scf.yield %after, %tenth : i32, i32
        }""",
    "do while": """%y, %rest = scf.while (%count = %n0, %left = %x) : (i32, i32) -> (i32, i32) {
          %after = arith.addi %count, %n1 : i32
          %tenth = arith.divsi %left, %n10 : i32
          %more = arith.cmpi ne, %tenth, %n0 : i32
          scf.condition(%more) %after, %tenth : i32, i32
        } do {
        ^body(%same: i32, %again: i32):
          scf.yield %same, %again : i32, i32
        }""",
}


@pytest.mark.parametrize(("form", "of_zero"), [("while", 0), ("do while", 1)])
def test_a_loop_that_ends_on_a_value(form, of_zero):
    values = np.arange(64) ** 3
    digits = [len(str(value)) if value else of_zero for value in values]
    assert_array_equal(run(each_element(NUMBERS + DIGITS[form]), values), digits)


def test_a_subview_in_a_core():
    part = "memref<4xi32, strided<[2], offset: 1>>"
    code = f"%odd = memref.subview %a[1] [4] [2] : {ROW} to {part}\n"
    code += f"%j = arith.divui %i, %c2 : index\n%y = memref.load %odd[%j] : {part}"
    assert_array_equal(run(each_element(code)), VALUES[1::2].repeat(2))


def test_vectors_cross_the_cascade():
    vector, line = "vector<16xi32>", "memref<16xi32>"
    upper = acquire("in", "Consume", "a", type=line)
    upper += f"%v = vector.load %a[%c0] : {line}, {vector}\naie.put_cascade(%v : {vector})\n"
    lower = acquire("out", "Produce", "b", type=line)
    lower += f"""%v = aie.get_cascade() : {vector}
        %threes = arith.constant dense<3> : {vector}
        %w = arith.muli %v, %threes : {vector}
        %last = vector.extract %v[15] : i32 from {vector}
        %u = vector.insert %last, %w[0] : i32 into {vector}
        vector.store %u, %b[%c0] : {line}, {vector}
    """
    text = design(
        fifo("in", "shim", "above", type=line) + fifo("out", "core", "shim", type=line),
        "aie.cascade_flow(%above, %core)\n",
        core(loop("row", 4, upper + release("in", "Consume")), "above"),
        core(loop("row", 4, lower + release("out", "Produce"))),
        copy_through(),
    )
    expected = 3 * VALUES
    expected[::16] = VALUES[15::16]
    assert_array_equal(run(text), expected)
    lowered = (
        "aie.configure_cascade(%above, North, South)\naie.configure_cascade(%core, North, South)"
    )
    assert_array_equal(run(edited(text, "aie.cascade_flow(%above, %core)", lowered)), expected)


def test_vector_transfers_that_are_in_bounds():
    vector, bounds = "vector<8xi32>", " {in_bounds = [true]}"
    body = acquire("in", "Consume", "a") + acquire("out", "Produce", "b")
    body += f"""%zero = arith.constant 0 : i32
        %v = vector.transfer_read %a[%c0], %zero{bounds} : {ROW}, {vector}
        %w = arith.addi %v, %v : {vector}
        vector.transfer_write %w, %b[%c0]{bounds} : {vector}, {ROW}
    """
    body += release("in", "Consume") + release("out", "Produce")
    text = design(IN_AND_OUT, core(loop("row", 8, body)), copy_through())
    assert_array_equal(run(text), 2 * VALUES)
    assert "masking is not modelled" in refusal(text.replace(bounds, ""))


@pytest.mark.parametrize("result", ["", "%aligned = "])
def test_the_sequence_may_assume_an_alignment(result):
    hint = f"{result}memref.assume_alignment %x, 32 : memref<64xi32>\n"
    moved = FIRST_TRANSFER.replace("%x", "%aligned") if result else FIRST_TRANSFER
    assert_array_equal(run(edited(DOUBLER, FIRST_TRANSFER, hint + moved)), 2 * VALUES)


def test_a_shape_may_have_spaces():
    assert_array_equal(run(DOUBLER.replace("xi32>", " x i32>")), 2 * VALUES)


def test_padding_with_a_value():
    pads = "#aie<bd_pad_layout_array[<const_pad_before = 3, const_pad_after = 1>]>"
    out = fifo("out", "mem", "shim", type="memref<12xi32>", attributes="{PADS}")
    out = out.replace("%mem,", "%mem dimensionsToStream [<size = 8, stride = 1>],")
    out = out.replace("PADS", f"padDimensions = {pads}, padValue = -9 : i32")
    text = edited(THROUGH_MEM, fifo("out", "mem", "shim"), out)
    expected = np.pad(VALUES.reshape(8, 8), ((0, 0), (3, 1)), constant_values=-9)
    assert_array_equal(run(design(text, copy_through(64, 96), device="npu2")), expected.ravel())


def test_an_object_that_does_not_fit_goes_to_the_next_mem_tile():
    elements = 384 * 1024 // 4
    fifos = THROUGH_MEM.replace(ROW, f"memref<{elements}xi32>")
    text, values = design(fifos, copy_through(2 * elements, 2 * elements)), np.arange(2 * elements)
    assert [buffer.tile.col for buffer in aiesim.parse_program(text).stages[0].buffers] == [0, 1]
    assert_array_equal(run(text, values), values)
    assert "B short" in refusal(text.replace("(npu1)", "(npu1_1col)").replace("(2, 4)", "(0, 4)"))


def test_a_named_chain_of_descriptors():
    half = "aie.dma_bd(%t : memref<64xi32> offset = {} len = 32)\n"
    chain = f"aie.bd_chain @swapped(%t: memref<64xi32>) {{\n{half.format(32)}aie.next_bd ^second\n"
    chain += f"^second:\n{half.format(0)}aie.end\n}}\n"
    host = """memref.assume_alignment %x, 64 : memref<64xi32>
        %0 = aiex.dma_start_bd_chain @swapped(%x) : (memref<64xi32>) on (%shim, MM2S, 0)
        %1 = aiex.dma_configure_task_for @out {
          aie.dma_bd(%y : memref<64xi32>)
          aie.end
        } {issue_token = true}
        aiex.dma_start_task(%1)
        aiex.dma_await_task(%1)
    """
    assert_array_equal(run(design(THROUGH_MEM, chain, sequence(host))), np.roll(VALUES, 32))


@pytest.mark.parametrize("name", ["npu", "ipu"])
def test_the_first_names_of_npu1(name):
    assert aiesim.parse_program(edited(DOUBLER, "npu1", name)) == aiesim.parse_program(DOUBLER)


@pytest.mark.parametrize("device", ["npu2", {"base": "npu2"}, aiesim.load_device("npu2")])
def test_a_device_is_given_in_any_form_that_names_one(device):
    assert aiesim.parse_program(DOUBLER, device=device).device.columns == 8


def test_an_integer_that_is_too_wide_is_placed_in_its_file():
    message = refusal(edited(DOUBLER, "id = 0", f"id = {2**70} : i128"), source="wide.mlir")
    assert message.startswith("wide.mlir, line ")
