"""The constants of the timing model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# The revision of the rules that turn these constants into times. A fit records the one it used.
RULES = 2

Work = Literal["matmul", "operator"]


@dataclass(frozen=True)
class StreamTiming:
    bytes_per_cycle: int
    hop_cycles: int  # for each switch crossed
    local_port_cycles: int  # from the last switch into a DMA
    switch_words: int  # that each switch buffers of a circuit stream
    packet_words: int  # that a packet's whole path buffers
    cascade_words: int  # that wait between two cores, each as wide as the cascade
    cascade_cycles: int  # from a put to the neighbour's get


@dataclass(frozen=True)
class DmaTiming:
    channel_start_cycles: int  # for each task
    descriptor_setup_cycles: int  # for a task's first descriptor
    chaining_cycles: int  # for each further descriptor
    lock_cycles: int  # for each acquire or release, by a DMA or a core
    shim_read_task_cycles: int  # before a shim task's first word
    shim_write_task_cycles: int
    bank_conflict_cycles: float  # that a core loses when a DMA wants the bank that it is using


@dataclass(frozen=True)
class DramTiming:
    gb_per_s: float  # of all channels together, in one direction, on long rows
    line_bytes: int  # the bus moves whole, aligned lines
    request_bytes: int  # the most that one request carries
    page_bytes: int
    request_ns: float  # between two requests of a channel that is alone
    page_switch_ns: float  # more, for a read in another page than the one before
    page_open_ns: float  # for a descriptor's first read of a page; all channels queue for this
    partial_line_share: float  # by which that is longer, for runs that use nothing of their line
    turnaround_share: float  # of a short row's bus time, in which the other direction cannot move
    duplex_share: float  # of `gb_per_s`, by which reads and writes together exceed it
    channel_gb_per_s: float  # that one channel can ask for, with no other traffic
    sibling_share: float  # of a channel's request time, which its shim's other channels lose too
    load_share: float  # of all bus time, which every channel loses


@dataclass(frozen=True)
class HostTiming:
    dispatch_us: float
    channel_dispatch_us: float  # more, for each shim channel in use
    reconfiguration_us: float  # between two stages that each have a hardware context
    reset_us: float  # of the array, before a stream of instructions loads a configuration
    configuration_word_ns: float  # for each word of such a load
    xclbin_switch_us: float  # on top of such a load, if each configuration is an xclbin
    copy_gb_per_s: float  # bytes read plus bytes written in a host step
    descriptor_write_cycles: int
    task_push_cycles: int
    await_cycles: int


@dataclass(frozen=True)
class IssueTiming:
    """How long an operation keeps its slot, where that is not one bundle."""

    simple_cycles: float  # an add, a comparison or a selection
    multiply_i32_cycles: float  # for 16 lanes
    multiply_f32_cycles: float  # for 16 lanes
    smooth_cycles: float  # an instruction for a smooth function, on 16 lanes
    lookup_cycles: float  # four entries of a table
    scalar_function_cycles: float  # an inverse or a root of one number


@dataclass(frozen=True)
class LatencyTiming:
    """How long after it is issued an operation's result can be used."""

    load_cycles: float
    simple_cycles: float  # a comparison, a shuffle, a conversion or an integer add
    scalar_function_cycles: float  # an inverse or a root, on its way from a vector and back
    multiply_cycles: float  # a multiplication or a float add


@dataclass(frozen=True)
class KernelTiming:
    load_slots: int  # in one bundle
    store_slots: int
    move_bits: int  # that one shuffle or widening produces
    call_cycles: float  # to enter and leave a kernel
    block_cycles: float  # to fill and drain the pipeline, for each register block of C
    step_cycles: float  # that the compiler leaves unfilled in each step along k
    integer_dependence_cycles: int  # between two MACs into one accumulator
    float_dependence_cycles: int
    bfp16_conversion_cycles: float  # of the vector unit, for each block of an operand
    bank_conflict_cycles: float  # when two accesses of one bundle meet in a bank
    issue: IssueTiming
    latency: LatencyTiming
    # How good the compiler's loops are. These apply to all kernels but matmuls.
    float_load_cycles: float  # the least for each load, in a loop that computes and stores floats
    lanes_share: float  # of a vector's lanes, that its operations use
    unpipelined_share: float  # 0: iterations overlap fully; 1: each waits for the one before
    table_unpipelined_share: float  # the least of that, in a loop that reads tables


@dataclass(frozen=True)
class CoreTiming:
    scalar_op_cycles: int
    scalar_memory_cycles: int
    loop_iteration_cycles: int


@dataclass(frozen=True)
class Timing:
    stream: StreamTiming
    dma: DmaTiming
    dram: DramTiming
    host: HostTiming
    core: CoreTiming
    kernel: KernelTiming


@dataclass(frozen=True)
class Fitted:
    key: str  # of the constant, such as timing.dram.gb_per_s
    start: float  # its value before the fit


@dataclass(frozen=True)
class Coverage:
    """One kind of work that a machine was measured on."""

    work: Work
    dtypes: tuple[str, ...]  # of the operands
    measurements: int
    held_out_error_percent: float | None = None  # None: not cross-validated


@dataclass(frozen=True)
class Calibration:
    """How well the timing constants match measurements of one machine."""

    machine: str
    measurements: int
    mean_error_percent: float
    fingerprint: str = ""  # of the description that was measured, by the release that did
    fitted: tuple[Fitted, ...] = ()
    rules: int = RULES
    coverage: tuple[Coverage, ...] = ()
