"""Files with several devices and sequences, and sequences that take numbers."""

import numpy as np
import pytest

import aiesim
from tests.aiesim.mlir.rig import (
    CONSTANTS,
    IN_AND_OUT,
    TILES,
    VALUES,
    acquire,
    add_rows,
    edited,
    memcpy,
    refusal,
    release,
    run,
)

HALF, WHOLE = "memref<32xi32>", "memref<64xi32>"
TOTAL = '%total = aie.buffer(%core) {sym_name = "total"} : memref<8xi32> = dense<0>\n'


def device(name, body, sequences=("go",)):
    """For ever, its core runs `body` from a row %a to a row %b. A sequence moves four rows."""
    rows = acquire("in", "Consume", "a") + acquire("out", "Produce", "b") + body
    rows += release("in", "Consume") + release("out", "Produce")
    core = f"aie.core(%core) {{\n{CONSTANTS}cf.br ^again\n^again:\n{rows}cf.br ^again\n}}\n"
    moves = memcpy("x", HALF, "in", 0, (1, 1, 1, 32)) + memcpy("y", HALF, "out", 1, (1, 1, 1, 32))
    hosts = "".join(
        f"aie.runtime_sequence @{each}(%x: {HALF}, %y: {HALF}) {{\n{moves}"
        "aiex.npu.dma_wait {symbol = @out}\n}\n"
        for each in sequences
    )
    return f"aie.device(npu2) @{name} {{{TILES}{IN_AND_OUT}{TOTAL}{core}{hosts}}}\n"


DOUBLE = device("double", add_rows("a", "a", "b"))
RUNNING_SUM = device(
    "sum",
    add_rows("a", "total", "total") + "memref.copy %total, %b : memref<8xi32> to memref<8xi32>\n",
    ("go", "again"),
)


def halves(name):
    lines = []
    for index in range(2):
        type = f"memref<32xi32, strided<[1], offset: {32 * index}>>"
        lines += [
            f"%{name}_{index} = memref.subview %{name}[{32 * index}] [32] [1] : {WHOLE} to {type}",
            f"%{name}{index} = memref.reinterpret_cast %{name}_{index} to offset: [0], "
            f"sizes: [32], strides: [1] : {type} to {HALF}",
        ]
    return "\n".join(lines) + "\n"


def configure(name, *runs):
    calls = "".join(f"aiex.run @{run} : ({HALF}, {HALF})\n" for run in runs)
    return f"aiex.configure @{name} {{\n{calls}}}\n"


def driven(body, more=""):
    host = f"aie.runtime_sequence(%x: {WHOLE}, %y: {WHOLE}{more}) {{\n{halves('x')}{halves('y')}"
    main = f"aie.device(npu2) {{\n{host}{body}}}\n}}\n"
    return f"module {{\n{main}{DOUBLE}{RUNNING_SUM}aie.device(npu2) @empty {{}}\n}}\n"


def running_sum(values):
    return values.reshape(-1, 8).cumsum(axis=0).ravel()


def test_each_configuration_is_a_stage():
    text = driven(configure("double", "go(%x0, %y1)") + configure("sum", "go(%x1, %y0)"))
    assert [stage.name for stage in aiesim.parse_program(text).stages] == ["double", "sum"]
    assert (run(text) == np.r_[running_sum(VALUES[32:]), 2 * VALUES[:32]]).all()


@pytest.mark.parametrize(
    "body",
    [
        configure("sum", "go(%x0, %y0)", "again(%x1, %y1)"),
        configure("sum", "go(%x0, %y0)") + configure("sum", "go(%x1, %y1)"),
    ],
    ids=["one configure", "the firmware skips a second load"],
)
def test_a_configuration_keeps_its_state_until_another_is_loaded(body):
    assert (run(driven(body)) == running_sum(VALUES)).all()


def test_loading_another_device_between_resets_the_array():
    reset = "aiex.npu.load_pdi {device_ref = @empty}\n"
    text = driven(configure("sum", "go(%x0, %y0)") + reset + configure("sum", "go(%x1, %y1)"))
    first, *_, second = aiesim.parse_program(text).stages
    assert first.cores is second.cores  # it was read once
    assert (run(text) == np.r_[running_sum(VALUES[:32]), running_sum(VALUES[32:])]).all()


def test_the_user_chooses_among_sequences_that_nothing_runs():
    text = f"module {{\n{DOUBLE}{RUNNING_SUM}}}\n"
    assert "choose double:go or sum:go or sum:again with --sequence" in refusal(text)
    assert "the file has double:go, sum:go, sum:again" in refusal(text, sequence="triple")
    assert (run(text, VALUES[:32], sequence="double") == 2 * VALUES[:32]).all()
    assert (run(text, VALUES[:32], sequence="sum:again") == running_sum(VALUES[:32])).all()


CHOICE = driven(
    f"scf.if %twice {{\n{configure('double', 'go(%x0, %y0)')}}} else {{\n"
    f"{configure('sum', 'go(%x0, %y0)')}}}\n",
    ", %twice: i1",
)


def test_a_scalar_argument_is_given_by_name_or_by_place():
    assert (run(CHOICE, arguments={"twice": True})[:32] == 2 * VALUES[:32]).all()
    assert (run(CHOICE, arguments={"arg2": 0})[:32] == running_sum(VALUES[:32])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a value for twice, of type i1; give it as --arg twice=VALUE"),
        ({"twice": 2}, "needs twice to be a whole number of type i1, and it is 2"),
        ({"twice": 1, "arg2": 1}, "is given one number twice"),
        ({"twice": 1, "n": 1}, "takes no number named n; it takes twice, arg2"),
    ],
)
def test_wrong_scalar_arguments(arguments, message):
    assert message in refusal(CHOICE, arguments=arguments)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("configure @double", "configure @triple", "names @triple, and there is no such"),
        ("run @go", "run @again", "there is no such runtime sequence in @double"),
        (f", %y0) : ({HALF}, {HALF})", f") : ({HALF})", "needs the argument types of the sequence"),
        ("%x[32] [32] [1]", "%x[33] [32] [1]", "which is not inside [64]"),
        ("%x[0] [32] [1]", "%x[0] [32] [2]", "is not contiguous"),
        ("(npu2) @empty", "(npu2) @sum", "is the second to be called @sum"),
    ],
)
def test_mistakes(old, new, message):
    assert message in refusal(edited(driven(configure("double", "go(%x0, %y0)")), old, new))


def test_a_sequence_that_runs_itself_is_refused():
    again = configure("double", "go(%x, %y)") + "aiex.npu.dma_wait"
    text = edited(driven(configure("double", "go(%x0, %y0)")), "aiex.npu.dma_wait", again)
    assert "is recursive" in refusal(text)
