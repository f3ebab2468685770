import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from tests.aiesim.mlir.rig import (
    DOUBLER,
    IN_AND_OUT,
    IRON_MATMUL,
    ROW,
    THROUGH_MEM,
    VALUES,
    acquire,
    add_rows,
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
)

ROWS = VALUES.reshape(8, 8)
DOUBLE = add_rows("a", "a", "b")
TRANSPOSE = "[<size = 4, stride = 1>, <size = 2, stride = 4>]"


def test_the_example_splits_broadcasts_and_joins():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-999, 999, (256, 128)), rng.integers(-999, 999, (128, 128))
    assert_array_equal(run(IRON_MATMUL, a, b), a @ b)


def test_the_report_names_the_fifos_and_the_assumptions():
    (stage,) = aiesim.parse_program(IRON_MATMUL).stages
    allocations = {each.name: (each.level, each.depth) for each in stage.labels.allocations}
    assert (allocations["A_cons"], allocations["B01_cons"]) == (("L2", 2), ("L1", 2))
    assert stage.labels.notes == (
        "matmul_i16_i32 is taken for the stock kernel with 4x4x4 blocks, B by row, C by row",
    )


@pytest.mark.parametrize(
    ("depth", "buffers"), [("1 : i32", 1), ("4 : i32", 2), ("[2 : i32, 3 : i32]", 3)]
)
def test_a_core_gets_one_object_more_than_it_holds_unless_told(depth, buffers):
    text = edited(DOUBLER, "2 : i32", depth)
    (stage,) = aiesim.parse_program(text).stages
    assert sum(buffer.allocation == "in_cons" for buffer in stage.buffers) == buffers
    assert_array_equal(run(text), 2 * VALUES)


def test_a_sliding_window_acquires_only_what_is_missing():
    step = acquire("in", "Consume", "a", "next") + acquire("out", "Produce", "b")
    step += add_rows("a", "next", "b") + release("in", "Consume") + release("out", "Produce")
    text = design(IN_AND_OUT, core(loop("row", 7, step)), copy_through(received=56))
    assert_array_equal(run(text), (ROWS[:-1] + ROWS[1:]).ravel())


def test_a_release_under_a_condition():
    """Each input row is used twice."""
    step = acquire("in", "Consume", "a") + acquire("out", "Produce", "b") + DOUBLE
    step += "%odd = arith.remui %row, %c2 : index\n%done = arith.cmpi eq, %odd, %c1 : index\n"
    step += f"scf.if %done {{\n{release('in', 'Consume')}}}\n" + release("out", "Produce")
    text = design(IN_AND_OUT, core(loop("row", 8, step)), copy_through(sent=32))
    assert_array_equal(run(text, VALUES[:32]), 2 * ROWS[:4].repeat(2, axis=0).ravel())


@pytest.mark.parametrize(
    ("tile", "attributes", "flows"),
    [("above", "", 2), ("above", "{via_DMA = true}", 3), ("far", "", 3)],
)
def test_neighbours_share_memory(tile, attributes, flows):
    text = design(
        fifo("in", "shim", "core"),
        fifo("between", "core", tile, attributes=attributes),
        fifo("out", tile, "shim"),
        each_row(DOUBLE, target="between"),
        each_row(DOUBLE, source="between", tile=tile),
        copy_through(),
    )
    assert len(aiesim.parse_program(text).stages[0].flows) == flows
    assert_array_equal(run(text), 4 * VALUES)


def test_dimensions_on_either_side_of_a_stream():
    sent = edited(DOUBLER, "(%core,", f"(%core dimensionsToStream {TRANSPOSE},")
    assert_array_equal(run(sent), 2 * ROWS.reshape(8, 2, 4).transpose(0, 2, 1).ravel())
    received = edited(DOUBLER, "{%core}", f"{{%core fromStream {TRANSPOSE}}}")
    assert_array_equal(run(received), 2 * ROWS.reshape(8, 4, 2).transpose(0, 2, 1).ravel())


def test_a_mem_tile_repeats_each_object():
    fifos = edited(THROUGH_MEM, "{%shim}, 2 : i32)", "{%shim}, 2 : i32) {repeat_count = 3 : i32}")
    text = design(fifos, copy_through(received=192))
    assert_array_equal(run(text), ROWS.repeat(3, axis=0).ravel())


def test_a_mem_tile_pads():
    pad = "{padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 1, const_pad_after = 3>]>}"
    producer = "mem dimensionsToStream [<size = 8, stride = 1>]"
    text = design(
        fifo("in", "shim", "mem"),
        fifo("out", producer, "shim", type="memref<12xi32>", attributes=pad),
        "aie.objectfifo.link [@in] -> [@out]([] [])\n",
        copy_through(received=96),
    )
    assert_array_equal(run(text), np.pad(ROWS, ((0, 0), (1, 3))).ravel())


def test_initial_values_sent_round_after_round():
    initial = f"= [dense<{list(range(8))}> : {ROW}, dense<-5> : {ROW}]"
    weights = fifo("w", "mem", "core", attributes="{iter_count = 4 : i32}", initial=initial)
    body = acquire("w", "Consume", "w") + add_rows("a", "w", "b") + release("w", "Consume")
    text = design(IN_AND_OUT, weights, each_row(body), copy_through())
    assert_array_equal(run(text), VALUES + np.tile([*range(8), *[-5] * 8], 4))


def test_an_acquire_that_gives_the_objects_themselves():
    text = edited(
        DOUBLER,
        acquire("in", "Consume", "a"),
        f"%a = aie.objectfifo.acquire @in(Consume, 1) : {ROW}\n",
    )
    assert_array_equal(run(text), 2 * VALUES)


def test_logical_tiles_are_placed():
    text = IRON_MATMUL.replace("aie.tile(0, 0)", "aie.logical_tile<ShimNOCTile>(?, ?)")
    text = text.replace("aie.tile(0, 1)", "aie.logical_tile<MemTile>(?, ?)")
    text = text.replace("aie.tile(0, 2)", "aie.logical_tile<CoreTile>(?, ?)")
    text = text.replace("aie.tile(0, 3)", "aie.logical_tile<CoreTile>(0, 3)")
    (placed,), (given,) = (aiesim.parse_program(each).stages for each in (text, IRON_MATMUL))
    assert (placed.buffers, placed.flows) == (given.buffers, given.flows)
    assert "aiesim placed the logical tiles" in placed.labels.notes[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("release @in(Consume, 1)", "release @in(Consume, 2)", "gives back 2 objects of @in, and"),
        ("release @in(Consume, 1)", "release @in(Produce, 1)", "no object FIFO @in has a Produce"),
        ("%a_view[0]", "%a_view[1]", "takes object 1 of the 1 that were acquired"),
        ("{%core}, 2 : i32)", "{%core}, 2 : i32) {plio = true}", "programmable logic is not"),
        ("{%core}, 2 : i32)", "{%core}, 2 : i32) {aie_stream = 1}", "`aie_stream`, which is not"),
        ("{%core}, 2 : i32)", "{%core}, [1, 2, 3])", "needs one depth, or one for the producer"),
        ("{%core}, 2 : i32)", "{%core}, 0 : i32) {repeat_count = 0}", "`repeat_count` of 1 to"),
    ],
)
def test_refusals(old, new, message):
    assert message in refusal(edited(DOUBLER, old, new), at=new)


def test_a_link_needs_offsets_that_fit():
    text = edited(IRON_MATMUL, "[0, 1024])", "[0, 4096])")
    assert "needs 2 rising offsets below 2,048" in refusal(text, at="[0, 4096]")


def test_too_many_fifos_for_the_channels():
    extra = fifo("second", "mem", "core") + fifo("third", "mem", "core")
    text = design(IN_AND_OUT, extra, copy_through())
    assert "a core tile has 2 S2MM channels" in refusal(text, at="@third")


def test_fifos_that_do_not_fit_in_memory():
    text = design(fifo("big", "mem", "core", type="memref<9000xi32>"), THROUGH_MEM, copy_through())
    with pytest.raises(aiesim.CapacityError, match="big_cons"):
        aiesim.parse_program(text)
