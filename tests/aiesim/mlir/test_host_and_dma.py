"""Host sequences, DMA programs and routed files, in their several spellings."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from tests.aiesim.mlir.rig import (
    DOUBLER,
    ROW,
    THROUGH_MEM,
    VALUES,
    copy_through,
    design,
    edited,
    fifo,
    memcpy,
    refusal,
    run,
    sequence,
)

WHOLE = "memref<64xi32>"
DRAIN, WAIT = memcpy("y", WHOLE, "out", 15, (1, 1, 1, 64)), "aiex.npu.dma_wait {symbol = @out}\n"
RECEIVE = DRAIN + WAIT
TRANSPOSED = VALUES.reshape(2, 4, 8).transpose(0, 2, 1).ravel()
OLD_DIMS = """[<size = 2, stride = 32>, <size = 1, stride = 0>,
    <size = 8, stride = 1>, <size = 4, stride = 8>]"""


def task(descriptor, head="aiex.dma_configure_task_for @in"):
    body = f"aie.dma_bd(%x : {WHOLE}{descriptor})\naie.end"
    return f"%t = {head} {{\n{body}\n}} {{repeat_count = 1 : i32}}\naiex.dma_start_task(%t)\n"


def i32s(**values):
    return ", ".join(f"{name} = {value} : i32" for name, value in values.items())


NO_LOCKS = dict.fromkeys(
    ("lock_rel_val", "lock_rel_id", "lock_acq_enable", "lock_acq_val", "lock_acq_id"), 0
)
WRITE_DESCRIPTOR = i32s(
    **{"column": 0, "row": 0, "bd_id": 1, "buffer_length": 32, "buffer_offset": 0},
    **{"d0_size": 4, "d0_stride": 7, "d1_size": 8, "d1_stride": 0, "d2_stride": 0},
    **{"iteration_current": 0, "iteration_size": 1, "iteration_stride": 31},
    **{"enable_packet": 0, "packet_id": 0, "next_bd": 0, "use_next_bd": 0, "valid_bd": 1},
    **NO_LOCKS,
)
WORDS = [32, 0, 0, 4 << 20 | 7, 8 << 20, 0, 1 << 20 | 31, 1 << 25]
PATCH = "aiex.npu.address_patch {addr = 0x1D024 : ui32, arg_idx = 0 : i32, arg_plus = 0 : i32}\n"
SPELLINGS = {
    "memcpy": memcpy("x", WHOLE, "in", 0, (2, 1, 8, 4), (32, 0, 1, 8)),
    "memcpy of 2024": memcpy("x", WHOLE, "in", 0, (2, 1, 8, 4), (32, 0, 1, 8)).replace(
        "(%x", "(0, 0, %x"
    ),
    "task": task(" offset = 0 len = 32 sizes = [2, 1, 8, 4] strides = [32, 0, 1, 8]"),
    "task of 2025": task(f", 0, 32, {OLD_DIMS}"),
    "task on a channel": task(f", 0, 32, {OLD_DIMS}", "aiex.dma_configure_task(%shim, MM2S, 0)"),
    "loop": """%c0 = arith.constant 0 : i64
        %c1 = arith.constant 1 : i64
        %c2 = arith.constant 2 : i64
        scf.for %half = %c0 to %c2 step %c1 : i64 {
          %second = arith.cmpi eq, %half, %c1 : i64
          scf.if %second {
            aiex.npu.dma_wait {symbol = @in}
          }
          %row = arith.muli %half, %c2 : i64
          aiex.npu.dma_memcpy_nd(%x[%row, 0, 0, 0][1, 1, 8, 4][16, 0, 1, 8])
            {id = 0, metadata = @in, issue_token = true} : memref<64xi32>
        }\n""",
    "writebd": f"aiex.npu.writebd {{{WRITE_DESCRIPTOR}}}\n{PATCH}"
    "aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 1, repeat_count = 1, issue_token = false}\n",
    "registers": f"%words = memref.get_global @words : {ROW}\n"
    f"aiex.npu.blockwrite(%words) {{address = 0x1D020 : ui32}} : {ROW}\n{PATCH}"
    "aiex.npu.write32 {address = 0x1D214 : ui32, column = 0, row = 0, value = 0x10001 : ui32}\n",
}


def sending(spelling):
    words = f'memref.global "private" constant @words : {ROW} = dense<{WORDS}>\n'
    return design(words, THROUGH_MEM, sequence(DRAIN + SPELLINGS[spelling] + WAIT))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_transfer(spelling):
    assert_array_equal(run(sending(spelling)), TRANSPOSED)


def test_older_names():
    sync = i32s(column=0, row=0, direction=0, channel=0, column_num=1, row_num=1)
    text = edited(DOUBLER, "aiex.npu.dma_wait {symbol = @out}", f"aiex.npu.sync {{{sync}}}")
    text = edited(edited(text, "aie.runtime_", "aiex.runtime_"), "npu1", "npu1_4col")
    assert aiesim.parse_program(text) == aiesim.parse_program(DOUBLER)


def test_directions_tell_inputs_from_outputs():
    def kinds(body, target=WHOLE):
        program = aiesim.parse_program(design(THROUGH_MEM, sequence(body, target=target)))
        return [(tensor.name, tensor.kind) for tensor in program.tensors]

    send = SPELLINGS["memcpy"]
    assert kinds(send + RECEIVE) == [("arg0", "input"), ("arg1", "output")]
    assert kinds(send + RECEIVE.replace("%y", "%x")) == [("arg0", "inout"), ("arg1", "input")]
    larger = "memref<80xi32>"
    assert kinds(send + RECEIVE.replace(WHOLE, larger), larger)[1] == ("arg1", "inout")


def test_a_device_given_by_the_user_replaces_the_files():
    text = edited(DOUBLER, "npu1", "NPUDEVICE")
    assert "names NPUDEVICE; use npu1, npu2" in refusal(text, at="aie.device")
    assert_array_equal(run(text, device=aiesim.load_device("npu2")), 2 * VALUES)


def block(wait, signal):
    return f"""aie.use_lock(%{wait}, AcquireGreaterEqual, 1)
        aie.dma_bd(%buffer : {ROW}, 0, 8)
        aie.use_lock(%{signal}, Release, 1)"""


STORE_AND_FORWARD = f"""%buffer = aie.buffer(%mem) : {ROW}
    %free = aie.lock(%mem) {{init = 1 : i32}}
    %full = aie.lock(%mem)
    aie.shim_dma_allocation @in(MM2S, 0, 0)
    aie.shim_dma_allocation @out(%shim, S2MM, 0)
    aie.memtile_dma(%mem) {{
      aie.dma(S2MM, 0) [{{ {block("free", "full")} }}]
      aie.dma_start(MM2S, 1, ^send, ^end)
    ^send:
      {block("full", "free")}
      aie.next_bd ^send
    ^end:
      aie.end
    }}
"""
FLOWS = "aie.flow(%shim, DMA : 0, %mem, DMA : 0)\naie.flow(%mem, DMA : 1, %shim, DMA : 0)\n"
SWITCHES = """aie.shim_mux(%shim) {
      aie.connect<DMA : 0, North : 3>
      aie.connect<North : 2, DMA : 0>
    }
    aie.switchbox(%shim) {
      aie.connect<South : 3, North : 1>
      aie.connect<North : 0, South : 2>
    }
    aie.switchbox(%mem) {
      aie.connect<South : 1, DMA : 0>
      aie.connect<DMA : 1, South : 0>
    }
"""
EXPLICIT = design(STORE_AND_FORWARD, FLOWS, copy_through())


def test_addresses_ids_and_routes_are_filled_in():
    (stage,) = aiesim.parse_program(EXPLICIT).stages
    assert [task.chain[0].id for task in stage.tasks] == [0, 24]
    assert [lock.id for lock in stage.locks] == [0, 1]
    assert_array_equal(run(EXPLICIT), VALUES)


def test_set_switches_are_the_same_as_flows():
    routed = edited(EXPLICIT, FLOWS, SWITCHES)
    assert aiesim.parse_program(routed) == aiesim.parse_program(EXPLICIT)
    broken = edited(routed, "North : 1>", "North : 5>")
    assert "to no switch that takes it" in refusal(broken, at="North : 5>")


def test_packets_follow_the_rules_of_a_switch():
    rules = """%way = aie.amsel<0>(0)
        aie.masterset(South : 0, %way)
        aie.packet_rules(DMA : 1) { aie.rule(30, 4, %way) }"""
    text = edited(edited(EXPLICIT, FLOWS, SWITCHES), "aie.connect<DMA : 1, South : 0>", rules)
    text = edited(text, "^send:", "^send:\naie.dma_bd_packet(0, 5)")
    assert [flow.packet for flow in aiesim.parse_program(text).stages[0].flows] == [None, 5]
    assert_array_equal(run(text), VALUES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%shim, DMA : 0, %mem", "%core, Core : 0, %mem", "connects a `Core` port"),
        ("aie.memtile_dma(%mem)", "aie.mem(%mem)", "tile (0, 1), which is a mem tile"),
        ("Release, 1)", "Acquire, 1)", "one acquire and one release"),
        ("Equal, 1)", "Equal, 1, NonBlocking)", "does not wait is not modelled"),
        ("metadata = @in", "metadata = @inn", "names @inn, and there is no such"),
        ("%x: memref<64xi32>", "%n: i32, %x: memref<64xi32>", "needs a value for n"),
        ("aie.tile(2, 4)", "aie.tile(4, 4)", "is at (4, 4), and the device has columns 0 to 3"),
        (
            "aiex.npu.dma_wait {symbol = @out}",
            "aiex.npu.write32 {address = 0x3F000, value = 1}",
            "0x3f000",
        ),
        (
            "%full = aie.lock(%mem)",
            "%full = aie.lock(%buffer)",
            "needs `tile` (%buffer) to be a tile",
        ),
        (f"%buffer : {ROW}", "%buffer : memref<9xi32>", "has the type memref<8xi32>, not"),
    ],
)
def test_refusals(old, new, message):
    assert message in refusal(edited(EXPLICIT, old, new), at=new)


def test_awaiting_a_task_without_a_token():
    text = edited(sending("task"), "aiex.npu.dma_wait {symbol = @out}", "aiex.dma_await_task(%t)")
    assert "needs `issue_token = true`" in refusal(text, at="aiex.dma_await_task")


def test_a_file_without_a_sequence():
    assert "has no `aie.runtime_sequence`" in refusal(design(THROUGH_MEM), at="aie.device")


# Limits that other tools got wrong, each from a public bug report.


def transfer(dtype, elements, sizes, strides, repeats=1):
    """The host sends a pattern through the mem tile, and gets it back as it streamed."""
    length = int(np.prod(sizes)) * repeats
    source, target = f"memref<{elements}x{dtype}>", f"memref<{length}x{dtype}>"
    body = "".join(memcpy("x", source, "in", id, sizes, strides) for id in range(repeats))
    body += memcpy("y", target, "out", 15 * (repeats < 16), (1, 1, 1, length))
    fifos = THROUGH_MEM.replace(ROW, f"memref<64x{dtype}>")
    return design(fifos, sequence(body + "aiex.npu.dma_wait {symbol = @out}\n", source, target))


def test_a_contiguous_transfer_has_no_wrap_limit():
    values = np.arange(32 * 2048) % 251
    result = run(transfer("bf16", values.size, (1, 1, 32, 2048), (0, 0, 2048, 1)), values)
    assert_array_equal(result.astype(int), values)


def test_runs_are_whole_words():
    assert "4" in (message := refusal(transfer("i8", 64, (1, 1, 3, 2), (0, 0, 4, 1)), at="(%x["))
    assert "multiple" in message or "word" in message


def test_only_the_outermost_stride_may_be_zero():
    assert "stride" in refusal(transfer("i16", 4096, (2, 2, 32, 32), (32, 0, 64, 1)), at="(%x[")


def test_strides_are_limited_in_words():
    values = np.arange(1_500_032) % 251
    result = run(transfer("bf16", values.size, (1, 1, 2, 32), (0, 0, 1_500_000, 1)), values)
    assert_array_equal(result.astype(int), np.r_[values[:32], values[-32:]])


def test_even_channels_of_a_mem_tile_reach_half_of_its_descriptors():
    def chained(count):
        blocks = ", ".join([f"{{ {block('free', 'full')} }}"] * count)
        return edited(EXPLICIT, f"[{{ {block('free', 'full')} }}]", f"[{blocks}]")

    assert_array_equal(run(chained(24)), VALUES)
    assert "all 24 that it reaches, of the tile's 48, are in use" in refusal(chained(25))


def test_sixteen_transfers_overflow_a_queue():
    program = aiesim.parse_program(transfer("i32", 4096, (1, 1, 1, 4096), (0, 0, 0, 1), repeats=16))
    with pytest.raises(aiesim.RunError, match="queue"):
        aiesim.simulate(program, timing_only=True)


def test_a_run_of_over_two_seconds_is_warned_of():
    text = design(
        f"func.func private @slow({ROW})\n",
        fifo("out", "core", "shim"),
        f"""aie.core(%core) {{
          %row = aie.objectfifo.acquire @out(Produce, 1) : {ROW}
          func.call @slow(%row) : ({ROW}) -> ()
          aie.objectfifo.release @out(Produce, 1)
          aie.end
        }}\n""",
        sequence(RECEIVE.replace("64]", "8]")),
    )
    program = aiesim.parse_program(text, kernels=[aiesim.External("slow", print, 10**10)])
    warnings = aiesim.simulate(program, timing_only=True).report.warnings
    assert any("timeout" in warning for warning in warnings)
