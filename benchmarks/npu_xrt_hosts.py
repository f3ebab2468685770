"""What the host code of each of mlir-aie's hardware tests sends, and what it expects back.

A host is a function of `run`, which dispatches the design on its arguments and gives all its
tensors. The function says whether the values are right. Keys are folders of test/npu-xrt.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import array_equal as same
from numpy.typing import ArrayLike

from aiesim.arrays import Array

Dispatch = Callable[..., list[Array]]
Host = Callable[[Dispatch], bool]

_TRACE = "the host also reads the trace units' packets"
IN_PART = {
    "dynamic_pingpong_trace": _TRACE,
    "vec_mul_event_trace": _TRACE,
    "vec_mul_trace_distribute_lateral": _TRACE,
    "scratchpad_regwrite": "the host's second dispatch adds another number to the first",
}
NOT_MODELLED = {"tile_mapped_read": "its kernel reads the tile's registers"}
KERNEL_FLAGS: dict[str, tuple[str, ...]] = {"two_col": ("-DBIT_WIDTH=8",)}


def count(stop: int, start: int = 1) -> Array:
    """The first `stop` numbers from `start`."""
    return np.arange(start, start + stop, dtype=np.int32)


def gives(expected: ArrayLike, *inputs: ArrayLike | None, **options: Any) -> Host:
    """The host that sends `inputs`, and expects the last tensor to start with `expected`."""
    want = np.ravel(expected)
    return lambda run: same(run(*inputs, **options)[-1][: want.size], want)


def adds(number: ArrayLike, values: Array) -> Host:
    return gives((values + number).astype(values.dtype), values)


def each(*hosts: Host) -> Host:
    return lambda run: all(host(run) for host in hosts)


def chained(first: str, second: str) -> Host:
    """One design adds 1 to its input, and another adds 2 to the result."""
    return lambda run: same(
        run(run(count(64), sequence=first)[-1], sequence=second)[-1], count(64) + 3
    )


def three_lanes(run: Dispatch) -> bool:
    lanes = [count(64, lane) for lane in range(3)]
    results = lanes
    for sequence in ("aie_add_1", "aie_add_2"):
        results = run(*(x for lane in results for x in (lane, None)), sequence=sequence)[1::2]
    return same(results, np.array(lanes) + 3)


def control_header(address: int, reads: int = 0) -> int:
    """A write of one word, or a read of several that is answered as packet 2."""
    header = (2 << 24 | 1 << 22 | reads - 1 << 20 if reads else 0) | address
    return header | (header.bit_count() + 1) % 2 << 31


SET_TWO_LOCKS = [control_header(0x1F000), 2, control_header(0x1F020), 2]


def control_reads(run: Dispatch) -> bool:
    packets = [*SET_TWO_LOCKS, control_header(0x440, 4), control_header(0x450, 4)]
    answers, _, out = run(arg1=np.array(packets, np.uint32))
    return same(out, count(8, 7)) and same(answers, count(8, 8))


def restarted(run: Dispatch) -> bool:
    before, after = run()[0].reshape(2, 8)
    return same(before, np.full(8, before[0])) and same(after, before + 1)


def eight_copies(run: Dispatch) -> bool:
    inputs = [count(64, 0) * factor for factor in range(1, 9)]
    return same(run(*(x for values in inputs for x in (values, None)))[1::2], inputs)


def task_queue() -> Host:
    a, b, c = count(5, 0), count(96), count(96, 2)
    return gives([a.sum(), *(b + c).reshape(8, 12).sum(axis=1)], a, b, c)


def tiles(n: int, **more: bool) -> Host:
    return gives(np.tile(count(256), n), count(256), n=n, **more)


def product() -> Host:
    a, b = np.random.default_rng(0).integers(0, 2**12, (2, 16, 16), np.int32)
    return gives(a @ b, a, b)


def threshold(run: Dispatch) -> bool:
    pixels = np.random.default_rng(0).integers(0, 255, 128 * 64, np.uint8)
    return same(run(pixels.view(np.int32))[-1].view(np.uint8), np.where(pixels > 50, 255, 0))


def four_cores(values: Array) -> Host:
    return adds(np.repeat(count(4, 12), 4096), values.astype(np.int8))


ONES = np.ones(64 * 64, np.int8)
COPIES = adds(0, count(4096))
SWAPS_QUARTERS = gives(count(4096).reshape(4, -1)[[2, 0, 3, 1]], count(4096))
PADS_WITH_42 = gives(np.pad(count(13), (2, 1), constant_values=42), count(13))
TWO_HALVES = adds(np.repeat([12, 7], 4096), np.tile(ONES, 2))
SUMS = gives(count(256) + count(256, 0), count(256), count(256, 0))
TRIPLES = gives(3 * count(4096), count(4096), [3])
FOUR_CORES_UNLOCKED = gives(np.tile(count(8, 7), 4), arg1=np.array(SET_TWO_LOCKS * 4, np.uint32))
GOOD_BUFFER = gives(count(8, 100))

HOSTS: dict[str, Host] = {
    "add_12_i8_using_2d_dma_op_with_padding": gives(
        np.pad(np.ones((61, 56)), ((2, 1), (4, 4))) + 12, ONES[: 61 * 56]
    ),
    "add_21_i8_using_dma_op_with_padding": gives(
        np.pad(count(32).reshape(4, 8), ((0, 0), (4, 4))) + 21, count(32)
    ),
    "add_256_using_dma_op_no_double_buffering": adds(256, count(64, 0)),
    "add_314_using_dma_op": adds(314, count(64)),
    "add_378_i32_using_dma_op_with_padding": gives(
        np.pad(count(52).reshape(4, 13), ((0, 0), (2, 1))) + 378, count(52)
    ),
    "add_blockwrite": adds(np.tile([1, 2, 3, 4, 42, 6, 7, 8], 8), count(64)),
    "add_maskwrite": gives(np.array([0x17375777, 0x3A3C3E30, *[0x37373737] * 6]) + 1),
    "add_multi_arg_runlist": three_lanes,
    "add_one_cpp_aiecc": adds(1, count(64)),
    "add_one_ctrl_packet": control_reads,
    "add_one_ctrl_packet_4_cores": FOUR_CORES_UNLOCKED,
    "add_one_ctrl_packet_col_overlay": FOUR_CORES_UNLOCKED,
    "add_one_func_link_with_peano": adds(1, count(64)),
    "add_one_objFifo": adds(41, count(64)),
    "add_one_objFifo_elf": adds(41, count(64)),
    "add_one_scale_func_link_with_peano": gives(2 * (count(64) + 1), count(64)),
    "add_one_two": chained("design1", "design2"),
    "add_one_two_runlist": chained("aie_add_1", "aie_add_2"),
    "add_one_two_txn": each(
        gives(count(64) + 1, count(64), sequence="add_one"),
        gives(count(64, 2) + 102, count(64, 2), sequence="add_two"),
    ),
    "add_one_using_dma": adds(1, count(64)),
    "cascade_flows": gives(214 * (count(64, 0) == 5), count(64)),
    "core_dmas/dma_configure_task_lock": adds(0, count(1024)),
    "core_dmas/dma_configure_task_token": adds(0, count(1024)),
    "ctrl_packet_reconfig": adds(12, count(4096).astype(np.int8)),
    "ctrl_packet_reconfig_1x4_cores": four_cores(count(4 * 4096)),
    "ctrl_packet_reconfig_4x1_cores": four_cores(count(4 * 4096, 0) % 128 + 1),
    "ctrl_packet_reconfig_elf": adds(3, np.tile(count(64), 64).astype(np.int8)),
    "dma_op_pad_value_i32": PADS_WITH_42,
    "dmabd_task_queue": task_queue(),
    "dynamic_conditional_passthrough": each(
        tiles(8, do_copy=True),
        gives(np.full(2048, -12345), count(256), np.full(2048, -12345), n=8, do_copy=False),
    ),
    "dynamic_pingpong_passthrough": each(tiles(2), tiles(8), tiles(16)),
    "dynamic_pingpong_trace": tiles(8),
    "loadpdi": adds(2, count(256) * 8191),
    "local_reset/core": restarted,
    "local_reset/core_reset_op": restarted,
    "local_reset/dma": GOOD_BUFFER,
    "local_reset/dma_channel_reset_op": GOOD_BUFFER,
    "many_buffers": eight_copies,
    "matrix_multiplication_using_cascade": product(),
    "memtile_dmas/blockwrite_using_locks": COPIES,
    "memtile_dmas/dma_configure_task_lock": SWAPS_QUARTERS,
    "memtile_dmas/dma_configure_task_token": SWAPS_QUARTERS,
    "memtile_dmas/writebd": COPIES,
    "memtile_dmas/writebd_tokens": COPIES,
    "multi_source_packet_flow": lambda run: same(np.sort(run()[-1]), [*count(8), *count(8, 101)]),
    "objectfifo_pad_value_i32": PADS_WITH_42,
    "packet_flow": adds(12, ONES),
    "packet_flow_fanin": TWO_HALVES,
    "packet_flow_fanout": TWO_HALVES,
    "packet_flow_same_id_merge_3way": lambda run: same(np.sort(run()[0]), count(3).repeat(256)),
    "reconfigure_loadpdi": adds(np.repeat([2, 3, 0, 5], 4), count(16, 0)),
    "reconfigure_loadpdi_persistent_memtile": gives([11, 22, 33, 44] * 2, count(8, 0)),
    "runtime_cumsum": gives(np.repeat([1, *2 ** count(7, 0)], 16), np.ones(16, np.int32)),
    "scratchpad_addr_offset": each(
        *(gives(count(8, start), count(32, 0), input_offset=start) for start in (0, 8, 16))
    ),
    "scratchpad_params": each(gives([12], foo=3, bar=4), gives([10], foo=2, bar=5)),
    "scratchpad_regwrite": gives([42], scratchpad0=42 << 2),
    "shim_dma_bd_reuse": gives(
        np.hstack([count(2560).reshape(10, -1), count(2560, 10001).reshape(10, -1)]),
        count(2560),
        count(2560, 10001),
    ),
    "static_L1_init": SUMS,
    "tile_dmas/blockwrite_using_locks": COPIES,
    "tile_dmas/writebd": COPIES,
    "tile_dmas/writebd_tokens": COPIES,
    "tile_mapped_read": gives(np.tile(count(8, 42), 8), np.full(64, 0xFABCDEF)),
    "two_col": threshold,
    "vec_mul_event_trace": TRIPLES,
    "vec_mul_trace_distribute_lateral": TRIPLES,
    "vec_vec_add_memtile_init": SUMS,
    "vec_vec_add_tile_init": SUMS,
    "vector_scalar_using_dma": gives(3 * count(4096), count(4096)),
    "xrt_handle_lifetime": adds(1, count(64)),
}
