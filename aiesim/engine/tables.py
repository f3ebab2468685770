"""The tables of one stage: all that the rules know, and all that they change.

Rows refer to each other by number. NONE refers to nothing, and `first_x` to `stop_x` is a range.
"""

import ctypes
from typing import Annotated

from aiesim.engine.rows import Row, Table, row

NONE = -1
HOST = 0  # the first actor; the DMA channels follow, and then the cores

Byte = Annotated[int, ctypes.c_uint8]
Epoch = Annotated[int, ctypes.c_int32]
Real = Annotated[float, ctypes.c_float]

# Where an actor's cycles go. Its waits for locks follow these, one reason for each buffer.
WORKING, CONFLICT, DRAM, NO_DATA, BACK_PRESSURE, IDLE, SCALAR, LOCKS, SETUP = range(9)
COMMON_REASONS = 9

# Why the rules hand control back to Python: for a service, at the end, or for a fault.
RUNNING, CHECKPOINT, FLUSH, PRICE, EVALUATE, EXTERNAL, FINISHED = range(7)
DEADLOCK, RACE, UNWRITTEN, OVERFLOW, REWRITE, OUT_OF_BOUNDS, BAD_STEP, TOO_LONG = range(7, 15)

# The states of a DMA channel, in the order in which it passes through them.
DEQUEUING, LOCKING, ROUTING, READY, STREAMING, EXHAUSTED, COMPLETING = range(7)


@row
class Actor(Row):
    """The host, a DMA channel or a core."""

    index: int
    clock: int  # its cycles are accounted for up to here, which may be a little after now
    first_tally: int
    reason: int  # for its latest cycles
    subject: int  # the kernel or the descriptor that it works on
    epoch: int  # counts its uses of memory; the one with this number is still going on
    awaited: int  # the lock that it is blocked on
    next_waiter: int  # for the same lock
    # The host and cores.
    pc: int
    occupied: int  # whether it began something that lasts until `clock`
    latest_access: int  # the instruction with which a core last used memory
    # DMA channels.
    state: int
    sends: int
    series: int  # that its bytes count in
    dequeue: int  # the lock use that takes a task from its queue
    token: int  # the lock use that gives the host a token
    task: int
    repeats: int  # of the task, so far
    descriptor: int
    position: int  # words that the descriptor has streamed in this run
    segment: int  # a sender's words under way
    unready: int  # the receivers that a sender waits for
    feeder: int  # the sender that waits for a receiver
    last_sender: int  # of a packet to a receiver, and its epoch then
    last_sender_epoch: int
    contender: int  # a sender whose packet came after another's only by luck


@row
class Lock(Row):
    """One of the program's locks, or a queue, a count of tokens or a port that acts as one."""

    value: int
    limit: int
    binary: int
    is_port: int  # which keeps packets apart, and puts them in no order
    held: int
    releases: int  # so far
    first_waiter: int
    last_waiter: int


RECENT_RELEASES = 4  # that a lock remembers; a power of two
EVERYTHING = 1 << 62  # the amount of a release that sets a lock's value


@row
class Release(Row):
    amount: int
    cycle: int


@row
class LockUse(Row):
    lock: int
    value: int
    exact: int  # whether it waits for, or sets, just this value
    cycles: int
    reason: int  # for waiting


@row
class Task(Row):
    first_descriptor: int
    stop_descriptor: int
    loop_to: int
    repeat: int
    issues_token: int
    start_cycles: int
    next: int  # in its channel's queue


@row
class Descriptor(Row):
    channel: int
    words: int
    header_words: int
    flow: int  # of a sender
    acquire: int
    release: int
    footprint: int  # of its first iteration, or NONE in DRAM
    iterations: int
    price: int  # its row of DRAM's prices, or NONE on the chip
    runs: int  # finished so far
    planned_runs: int
    replaces: int  # the different descriptor that had its id before
    began: int  # cycles
    ended: int


@row
class Flow(Row):
    first_receiver: int
    stop_receiver: int
    first_port: int  # the ports that a packet holds
    stop_port: int
    words: int  # so far


@row
class Receiver(Row):
    actor: int
    latency: int


PUSH, AWAIT, WRITE_WORD, SET_LOCK = range(4)


@row
class HostOp(Row):
    kind: int
    cycles: int
    use: int
    task: int
    buffer: int
    byte: int
    bits: int
    footprint: int


# A core's instructions, with what a, b and c hold where they are not registers.
(
    ACQUIRE,  # a: a lock use
    RELEASE,  # a: a lock use
    CALL,  # a: a kernel; b to c: arguments; result: the first variant
    END,
    LOAD,  # result = buffer a [index b]
    STORE,  # buffer a [index b] = c
    MOVE,  # result = a
    JUMP,  # to target
    JUMP_UNLESS_EQUAL,
    ENTER_LOOP,  # jump to target unless a < b; c is the step
    REPEAT_LOOP,  # a += c; jump to target if a < b
    # result = a OP b
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, AND, MINIMUM, MAXIMUM, SHIFT_RIGHT,
    EQUAL, UNEQUAL, LESS, AT_MOST, SELECT,
    ADD_REALS, SUBTRACT_REALS, MULTIPLY_REALS,
    OTHER,  # an operation that Python evaluates
) = range(29)  # fmt: skip


@row
class Instruction(Row):
    op: int
    cycles: int
    result: int
    a: int
    b: int
    c: int
    target: int
    half: int  # an integer result wraps to ((x + half) & mask) - half
    mask: int


READ, WRITE, PEEK = 1, 2, 4  # PEEK reads, and does not mind what is unwritten


@row
class Argument(Row):
    register: int
    access: int


@row
class Variant(Row):
    """A call as it is with one choice of buffers."""

    first_binding: int
    cycles: int  # without conflicts
    conflict_cycles: int
    external: int
    calls: int  # so far
    next: int


@row
class Binding(Row):
    buffer: int
    footprint: int


@row
class Elements(Row):
    """A buffer as scalar code sees it. Only those that are loaded or stored are filled in."""

    count: int
    bytes: int  # of each
    shift: int  # bits by which a bf16 is short of the f32 in a register
    sign: int  # the bit that an integer is extended from
    footprint: int  # of the first
    memory: Table[Byte]


@row
class Extent(Row):
    first_cell: int
    stop_cell: int


@row
class Cell(Row):
    """A run of bytes on the chip that every access covers wholly or not at all."""

    writer: int
    write_epoch: int  # 0 until written
    reader: int
    read_epoch: int
    earlier_reader: int
    earlier_read_epoch: int


@row
class Span(Row):
    actor: int
    reason: int
    subject: int
    start: int
    cycles: int


DRAM_READ_BYTES, DRAM_WRITE_BYTES, L2_BYTES, L1_BYTES, CORE_BUSY_CYCLES = range(5)
SERIES, BINS = 5, 256


@row
class Machine(Row):
    now: int
    interrupt: int
    culprit: int  # the actor that raised the interrupt
    cycle: int  # on its clock
    detail: int  # what it concerns: a cell, a lock, an instruction, ...
    access: int  # the culprit's, in a race
    rival: int
    rival_access: int
    rival_epoch: int
    events: int
    checkpoint: int  # the count of events at which to interrupt
    with_values: int

    actors: Table[Actor]
    actor_count: int
    first_core: int
    woken: Table[int]  # a ring of the actors that take a step now
    woken_mask: int
    woken_head: int
    woken_tail: int
    sleepers: Table[int]  # the compiled scheduler's heap
    sleeper_count: int

    locks: Table[Lock]
    releases: Table[Release]
    uses: Table[LockUse]
    tasks: Table[Task]
    descriptors: Table[Descriptor]
    flows: Table[Flow]
    receivers: Table[Receiver]
    ports: Table[int]  # lock uses
    stream_bytes_per_cycle: int
    chaining_cycles: int
    dram_state: Table[int]
    dram_prices: Table[int]
    price_count: int

    host_ops: Table[HostOp]
    host_op_count: int
    code: Table[Instruction]
    registers: Table[int]
    reals: Table[Real]  # the same memory: register r holds the f32 at 2 * r
    arguments: Table[Argument]
    variants: Table[Variant]
    bindings: Table[Binding]
    call_buffers: Table[int]
    elements: Table[Elements]

    footprints: Table[int]  # footprint f is the extents from entry f to entry f + 1
    extents: Table[Extent]
    cells: Table[Cell]
    # For each actor and then each recent release: the epoch of every actor that it has heard of.
    knowledge: Table[Epoch]

    log: Table[int]
    log_rows: int
    log_used: int
    log_limit: int  # beyond which one more step might not fit

    tallies: Table[int]
    series: Table[int]
    bin_bits: int
    spans: Table[Span]
    span_count: int
    span_room: int
    trace_cut_at: int
