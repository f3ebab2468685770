"""A host that writes registers, resets parts of the array, and sends control packets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from aiesim import StockOptions
from tests.aiesim.mlir.rig import (
    DOUBLER,
    ROW,
    VALUES,
    core,
    design,
    edited,
    loop,
    memcpy,
    refusal,
    run,
    sequence,
)

WHOLE = "memref<64xi32>"
SEND = memcpy("x", WHOLE, "in", 0, (1, 1, 1, 64))
RECEIVE = memcpy("y", WHOLE, "out", 1, (1, 1, 1, 64)) + "aiex.npu.dma_wait {symbol = @out}\n"
PORTS = """aie.shim_dma_allocation @in(%shim, MM2S, 0)
aie.shim_dma_allocation @out(%shim, S2MM, 0)
"""
SEQUENTIAL = StockOptions(alloc_scheme="basic-sequential")


def flows(tile):
    return (
        f"aie.flow(%shim, DMA : 0, %{tile}, DMA : 0)\naie.flow(%{tile}, DMA : 0, %shim, DMA : 0)\n"
    )


def write(row, address, value, mask=None):
    op, masked = ("write32", "") if mask is None else ("maskwrite32", f", mask = {mask}")
    return (
        f"aiex.npu.{op} {{column = 0, row = {row}, address = {address}, value = {value}{masked}}}\n"
    )


def writebd(row, **fields):
    fields = {"column": 0, "row": row, "valid_bd": 1, "buffer_length": 64} | fields
    return f"aiex.npu.writebd {{{', '.join(f'{k} = {v}' for k, v in fields.items())}}}\n"


def transposer(tile, row, queues, offset, lock, declarations=""):
    """One descriptor receives an 8x8 matrix and frees another, which sends it by column."""
    host = writebd(row, bd_id=0, buffer_offset=offset, lock_rel_id=lock, lock_rel_val=1)
    host += writebd(
        row,
        **{"bd_id": 1, "buffer_offset": offset, "d0_size": 8, "d0_stride": 7, "d1_size": 8},
        **{"lock_acq_enable": 1, "lock_acq_id": lock, "lock_acq_val": 127},
    )
    host += write(row, queues[0], 0) + write(row, queues[1], 1)
    return design(declarations, flows(tile), PORTS, sequence(host + SEND + RECEIVE))


HELD = '%held = aie.buffer(%{}) {{address = 2048 : i32, sym_name = "held"}} : memref<128xi16>\n'
IN_MEM = transposer("mem", 1, (0xA0604, 0xA0634), 0x20000 + 512, 64, HELD.format("mem"))


@pytest.mark.parametrize(
    "text",
    [
        IN_MEM,
        transposer("core", 2, (0x1DE04, 0x1DE14), 2048, 3, HELD.format("core")),
        transposer("core", 2, (0x1DE04, 0x1DE14), 4096, 3),
        transposer("mem", 1, (0xA0604, 0xA0634), 0x40000, 128),
    ],
    ids=["mem tile", "core tile", "undeclared memory", "the mem tile in the east"],
)
def test_descriptors_that_are_written_as_registers(text):
    assert_array_equal(run(text), VALUES.reshape(8, 8).T.ravel())


def test_a_masked_write_changes_one_field_of_a_descriptor():
    by_row = write(1, 0xA0028, 0, mask=0x1FFFF) + write(1, 0xA002C, 7, mask=0x1FFFF)
    first_push = write(1, 0xA0604, 0)
    assert_array_equal(run(edited(IN_MEM, first_push, by_row + first_push)), VALUES)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (write(1, 0xA0604, 5), "descriptor 5 of tile (0, 1), which must first be written"),
        (write(1, 0xA0604, 0, mask=15), "which must be written whole"),
        (write(1, 0xA0600, 8), "sets a mode of S2MM 0 of tile (0, 1)"),
        (write(2, 0x32000, 0), "halts core (0, 2)"),
        (write(9, 0, 0), "names tile (0, 9), which npu1 does not have"),
        (writebd(2, bd_id=0, d0_zero_before=1), "only a mem tile can pad"),
        (writebd(2, bd_id=16), "writes descriptor 16, and tile (0, 2) has 16"),
    ],
)
def test_writes_that_are_refused(op, message):
    assert message in refusal(edited(IN_MEM, SEND, op + SEND), at=op)


def use(lock, action):
    return f"aie.use_lock(%{lock}, {'Release' if action > 0 else 'AcquireGreaterEqual'}, 1)\n"


def counter(host, *more):
    """Once it gets the lock `go`, a core adds 1 to the row `kept`, which a DMA then sends."""
    step = f"%v = memref.load %kept[%i] : {ROW}\n%one = arith.constant 1 : i32\n"
    step += f"%w = arith.addi %v, %one : i32\nmemref.store %w, %kept[%i] : {ROW}\n"
    parts = f"""%kept = aie.buffer(%core) {{sym_name = "kept"}} : {ROW} = dense<0x1200>
        %go = aie.lock(%core, 0)
        %done = aie.lock(%core, 1)
        aie.flow(%core, DMA : 0, %shim, DMA : 0)
        aie.mem(%core) {{
          aie.dma(MM2S, 0) [{{ {use("done", -1)} aie.dma_bd(%kept : {ROW}) }}]
          aie.end
        }}
    """
    code = core(use("go", -1) + loop("i", 8, step) + use("done", 1))
    return design(parts, PORTS, *more, code, sequence(host, ROW, ROW))


GO = "aiex.set_lock(%go, 1)\n"
COLLECT = memcpy("y", ROW, "out", 1, (1, 1, 1, 8)) + "aiex.npu.dma_wait {symbol = @out}\n"


def test_a_masked_write_keeps_the_other_bits_of_a_word():
    by_name = "aiex.npu.maskwrite32 {buffer = @kept, address = 1, value = 0xFF40, mask = 0xFF}\n"
    text = counter(write(2, 1024, 0x3400, mask=0x0F00) + by_name + GO + COLLECT)
    assert_array_equal(run(text, VALUES[:8], stock=SEQUENTIAL), [0x1401, 0x1241, *[0x1201] * 6])
    assert "set stock.alloc_scheme" in "".join(aiesim.parse_program(text).stages[0].labels.notes)


@pytest.mark.parametrize(
    "reset", ["aiex.core_reset(%core)\n", write(2, 0x32000, 2) + write(2, 0x32000, 1)]
)
def test_a_core_that_is_reset_runs_again_and_keeps_its_memory(reset):
    assert_array_equal(run(counter(GO + COLLECT + reset + GO + COLLECT), VALUES[:8]), 0x1202)


def test_only_a_core_tile_has_a_core_to_reset():
    assert "is a shim tile and has no core" in refusal(counter("aiex.core_reset(%shim)\n"))


@pytest.mark.parametrize(
    "reset", ["aiex.dma_channel_reset(%core, MM2S, 0)\n", write(2, 0x1DE10, 2, mask=2)]
)
def test_a_channel_that_is_reset_drops_its_task(reset):
    other = f"%other = aie.buffer(%core) {{address = 8192 : i32}} : {ROW} = dense<7>\n"
    push = writebd(2, bd_id=0, buffer_offset=8192, buffer_length=8) + write(2, 0x1DE14, 0)
    assert_array_equal(run(counter(reset + push + GO + COLLECT, other), VALUES[:8]), 7)
    assert "runs it for ever" in refusal(counter(push + GO + COLLECT, other))


def test_an_object_fifo_that_is_reset_starts_afresh():
    resets = "aiex.dma_channel_reset_for(@in)\naiex.dma_channel_reset_for(@out)\n"
    again = (
        RECEIVE + resets + "aiex.core_reset(%core)\n" + memcpy("y", WHOLE, "in", 0, (1, 1, 1, 8))
    )
    again += memcpy("y", WHOLE, "out", 1, (1, 1, 1, 8)) + "aiex.npu.dma_wait {symbol = @out}\n"
    assert_array_equal(run(edited(DOUBLER, RECEIVE, again)), [*4 * VALUES[:8], *2 * VALUES[8:]])


def packet_flow(id, source, target):
    return f"aie.packet_flow({id}) {{\naie.packet_source<{source}>\naie.packet_dest<{target}>\n}}\n"


def control(first, words, packet=1):
    pattern = f"[0, 0, 0, {first}][1, 1, 1, {words}][0, 0, 0, 1], packet = <pkt_id = {packet}>"
    options = "{id = 0, metadata = @in, issue_token = true}"
    wait = "aiex.npu.dma_wait {symbol = @in}"
    return f"aiex.npu.dma_memcpy_nd(%x{pattern}) {options} : {ROW}\n{wait}\n"


# A write of one word to lock 0, and a read of four words at 0x400 that is answered as packet 2.
PACKETS = np.array([0x0001F000, 1, 0x02700400, 0, 0, 0, 0, 0], np.uint32)
TO_CORE = packet_flow(1, "%shim, DMA : 0", "%core, TileControl : 0")


def test_control_packets_write_and_read():
    answers = packet_flow(2, "%core, TileControl : 0", "%shim, DMA : 1")
    answers += "aie.shim_dma_allocation @answer(%shim, S2MM, 1)\n"
    host = control(0, 2) + COLLECT + memcpy("x", ROW, "answer", 2, (1, 1, 1, 4)) + control(2, 1)
    text = counter(host + "aiex.npu.dma_wait {symbol = @answer}\n", TO_CORE, answers)
    program = aiesim.parse_program(text, stock=SEQUENTIAL, arguments={"arg0": PACKETS})
    outputs = aiesim.simulate(program).outputs
    assert_array_equal([*outputs["arg0"][:4], *outputs["arg1"]], [0x1201] * 12)


def test_the_compilers_own_routes_for_control_packets():
    options = {"stock": StockOptions(ctrl_pkt_overlay=True), "arguments": {"arg0": PACKETS}}
    assert_array_equal(run(counter(control(0, 2, 27) + COLLECT), VALUES[:8], **options), 0x1201)


@pytest.mark.parametrize(
    ("words", "arguments", "message"),
    [
        (2, {}, "give them as --arg arg0=FILE"),
        (2, {"arg0": PACKETS | 2**31}, "whose parity must be odd"),
        (1, {"arg0": PACKETS}, "which is no read, nor a write with its words"),
        (3, {"arg0": PACKETS}, "whose `TileControl` port has no flow 2"),
    ],
)
def test_control_packets_that_are_refused(words, arguments, message):
    assert message in refusal(counter(control(0, words) + COLLECT, TO_CORE), arguments=arguments)


TRACE_OPS = (
    'aie.trace @t(%core) {\naie.trace.event<"LOCK_STALL">\naie.trace.packet id=1 type=core\n}\n'
)
TRACE_REGISTERS = write(2, 0x340D0, 1) + writebd(0, bd_id=15) + write(0, 0x1D20C, 15)


@pytest.mark.parametrize(
    ("declarations", "host"),
    [
        (TRACE_OPS, "aie.trace.host_config {buffer_size = 64}\naie.trace.start_config @t\n"),
        (packet_flow(1, "%core, Trace : 0", "%shim, DMA : 1"), TRACE_REGISTERS),
    ],
    ids=["ops", "registers"],
)
def test_tracing_changes_nothing_but_a_note(declarations, host):
    text = edited(edited(DOUBLER, SEND, host + SEND), "aie.core(", declarations + "aie.core(")
    traced, plain = (aiesim.parse_program(each).stages[0] for each in (text, DOUBLER))
    assert "trace units are not run" in traced.labels.notes[0]
    assert (traced.flows, traced.sequence) == (plain.flows, plain.sequence)
