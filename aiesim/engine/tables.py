"""The tables of one stage: all that the rules know, and all that they change.

Rows refer to each other by number. NONE refers to nothing, and `first_x` to `stop_x` is a range.
"""

import ctypes
from typing import Annotated

from aiesim.jit.rows import Matrix, Pointer, Row, row

NONE = -1
HOST = 0  # the first actor; the DMA channels follow, and then the cores

Byte = Annotated[int, ctypes.c_uint8]
Epoch = Annotated[int, ctypes.c_int32]
Real = Annotated[float, ctypes.c_float]

# Where an actor's cycles go. Its waits for locks follow these, one reason for each buffer.
WORKING, CONFLICT, DRAM, NO_DATA, BACK_PRESSURE, IDLE, SCALAR, LOCKS, SETUP = range(9)
COMMON_REASONS = 9

# Why the rules hand control back to Python: for a service, at the end, or for a fault.
RUNNING, CHECKPOINT, FLUSH, PRICE, EVALUATE, EXTERNAL, CASCADE_WORD, DRAM_ACCESS, RESET = range(9)
FINISHED, DEADLOCK, RACE, UNWRITTEN, OVERFLOW, REWRITE = range(9, 15)
OUT_OF_BOUNDS, BAD_STEP, NO_CASCADE, TOO_LONG, CPP_FAULT = range(15, 20)

# The states of a DMA channel, in the order in which it passes through them.
DEQUEUING, LOCKING, ROUTING, READY, STREAMING, EXHAUSTED, COMPLETING = range(7)
# A core runs, or waits for a neighbour: to get, to begin a put, or for the rest of a put to leave.
EXECUTING, GETTING, PUTTING, HOLDING = range(4)


@row
class Actor(Row):
    """The host, a DMA channel or a core."""

    index: int
    clock: int  # its cycles are accounted for up to here, which may be a little after now
    first_tally: int
    reason: int  # for its latest cycles
    subject: int  # the kernel or the descriptor that it works on
    epoch: int  # counts its uses of memory; the one with this number is still going on
    blocked: int  # whether it takes no step until it is woken
    waker: int  # the actor that ended its latest wait
    state: int
    awaited: int  # the lock that it is blocked on
    next_waiter: int  # for the same lock
    # The host and cores.
    pc: int
    occupied: int  # whether it began something that lasts until `clock`
    latest_access: int  # the instruction with which a core last used memory
    variant: int  # of the call under way, or NONE
    stalls: int  # that DMAs have caused a core and it has yet to spend, in fractions of a cycle
    unplotted: int  # busy cycles of a step that was interrupted
    served: int  # whether Python has run the user's kernel of the call that a core is at
    profile: int  # 1 + the number of what its C++ call did, once that has run
    cascade_in: int
    cascade_out: int
    # DMA channels.
    sends: int
    series: int  # that its bytes count in
    dequeue: int  # the lock use that takes a task from its queue
    room: int  # the lock use that takes a place in its queue
    enqueued: int  # tasks so far
    dequeued: int
    token: int  # the lock use that gives the host a token
    task: int
    repeats: int  # of the task, so far
    descriptor: int
    position: int  # words that the descriptor has streamed in this run
    segment: int  # the words of its latest segment
    parks: int  # whether a sender's segment stays in the switches, as a receiver is not ready
    backlog: int  # words that wait in the switches before a receiver
    drained: int  # words that it has taken from there so far
    arrival: int  # the cycle at which the last of the backlog arrives
    path: int  # the datapath's descriptor of the ring that holds the backlog
    unready: int  # the receivers that a sender waits for
    waiting_sender: int  # the sender that waits for a receiver
    last_sender: int  # of a packet to a receiver, and its epoch then
    last_sender_epoch: int
    contender: int  # a sender whose packet came after another's only by luck


@row
class LockRow(Row):
    """One of the program's locks, or a queue, a count of tokens or a port that acts as one."""

    value: int
    limit: int
    binary: int
    unordered: int  # a port or a queue's room, which tells its taker nothing about memory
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
    actor: int


@row
class LockUse(Row):
    lock: int
    value: int
    exact: int  # whether it waits for, or sets, just this value
    cycles: int
    reason: int  # for waiting


@row
class TaskRow(Row):
    channel: int
    first_descriptor: int
    stop_descriptor: int
    loop_to: int
    repeat: int
    issues_token: int
    start_cycles: int


@row
class DescriptorRow(Row):
    channel: int
    words: int
    header_words: int
    flow: int  # of a sender
    acquire: int
    release: int
    footprint: int  # of its first iteration, or NONE in DRAM
    iterations: int
    price: int  # its row of DRAM's prices, or NONE on the chip
    first_bank: int  # of a core's memory
    stop_bank: int
    watched: int  # whether another descriptor may race with it in DRAM
    runs: int  # finished so far
    owed: int  # runs that have been queued and have not finished
    replaces: int  # the different descriptor that had its id before
    began: int  # cycles
    ended: int


@row
class FlowRow(Row):
    first_receiver: int
    stop_receiver: int
    first_port: int  # the ports that a packet holds
    stop_port: int
    words: int  # so far


@row
class Receiver(Row):
    actor: int
    latency: int
    holds: int  # words that the switches on the way can buffer


@row
class CascadeRow(Row):
    """The stream between two cores. Its counts are of words since the stage was loaded."""

    source: int
    target: int
    put: int  # by the calls that have begun
    wanted: int  # by the calls that the target has reached
    taken: int  # by the calls that have begun
    latest: int  # the words of the latest put
    first_sent: int  # the cycle at which that put sends its first word
    last_sent: int
    asked: int  # the cycle at which the target last came to want words
    drained: int  # the cycle by which it leaves no more of them than the stream buffers
    ring: int  # the datapath's descriptor of the words in flight; the two ends' staging follows


PUSH, AWAIT, WRITE_WORD, SET_LOCK, RESTART, PAUSE = range(6)


@row
class HostOpRow(Row):
    kind: int
    cycles: int
    use: int
    task: int
    buffer: int
    byte: int
    bits: int
    mask: int
    footprint: int
    waited: int  # whether a push found its queue full


# A core's instructions, with what a, b and c hold where they are not registers.
(
    ACQUIRE,  # a: a lock use
    RELEASE,  # a: a lock use
    CALL,  # a: a kernel; b to c: buffers, and then `target` integers; result: the first variant
    END,
    PUT,  # one word to the cascade
    GET,
    LOAD,  # result = buffer a [index b]; c: READ or POLL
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
) = range(31)  # fmt: skip


@row
class CoreOp(Row):
    op: int
    cycles: int
    result: int
    a: int
    b: int
    c: int
    target: int
    site: int  # the handle of a call of C++
    half: int  # an integer result wraps to ((x + half) & mask) - half
    mask: int


READ, WRITE = 1, 2
PEEK = 4  # reads, and does not mind what is unwritten
MARK = 8  # only counts the bytes as written
POLL = 16  # reads a flag that another actor is expected to write at any moment


@row
class Variant(Row):
    """A call as it is with one choice of buffers."""

    first_binding: int
    first_bank_use: int
    stop_bank_use: int
    cycles: int  # without conflicts
    conflict_cycles: int
    external: int
    profile: int  # as the core's, for a call of C++
    gets: int  # words of the cascade
    puts: int
    calls: int  # so far
    next: int


@row
class Binding(Row):
    """What a call does with one of its buffers. Either footprint may be NONE."""

    buffer: int
    read: int
    access: int  # to `read`
    written: int


@row
class Bank(Row):
    """The words that DMAs move through one bank of a core's memory."""

    words: int  # of all the segments that have begun
    pending: int  # those of them that move, evenly, from `since` to `until`
    since: int
    until: int


STALL_BITS = 16  # of the fraction of a cycle


@row
class BankUse(Row):
    bank: int
    stall: int  # what a call loses to each word that a DMA moves there


@row
class Elements(Row):
    """A buffer as scalar code sees it. Only those that are loaded or stored are filled in."""

    count: int
    bytes: int  # of each
    shift: int  # bits by which a bf16 is short of the f32 in a register
    sign: int  # the bit that an integer is extended from
    footprint: int  # of the first
    memory: Pointer[Byte]


@row
class Extent(Row):
    first_cell: int
    stop_cell: int


@row
class MemoryCell(Row):
    """A run of bytes on the chip that every access covers wholly or not at all."""

    writer: int
    write_epoch: int  # 0 until written
    reader: int
    read_epoch: int
    earlier_reader: int
    earlier_read_epoch: int


@row
class SpanRow(Row):
    actor: int
    reason: int
    subject: int
    start: int
    cycles: int
    waker: int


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

    actors: Pointer[Actor]
    actor_count: int
    first_core: int
    woken: Pointer[int]  # a ring of the actors that take a step now
    woken_mask: int
    woken_head: int
    woken_tail: int
    sleepers: Pointer[int]  # the compiled scheduler's heap
    sleeper_count: int

    locks: Pointer[LockRow]
    releases: Pointer[Release]
    uses: Pointer[LockUse]
    tasks: Pointer[TaskRow]
    queues: Pointer[int]  # for each channel, a ring of `queue_slots` tasks
    queue_slots: int
    descriptors: Pointer[DescriptorRow]
    flows: Pointer[FlowRow]
    receivers: Pointer[Receiver]
    ports: Pointer[int]  # lock uses
    most_held: int  # words that any path buffers
    stream_bytes_per_cycle: int
    chaining_cycles: int
    dram_state: Pointer[int]
    dram_prices: Matrix

    host_ops: Pointer[HostOpRow]
    first_host_op: int  # of the sequence that is running
    stop_host_op: int
    code: Pointer[CoreOp]
    registers: Pointer[int]
    reals: Pointer[Real]  # the same memory: register r holds the f32 at 2 * r
    arguments: Pointer[int]  # the register of each argument of a call
    variants: Pointer[Variant]
    bindings: Pointer[Binding]
    banks: Pointer[Bank]
    bank_uses: Pointer[BankUse]
    call_buffers: Pointer[int]
    variant: int  # of the call that has interrupted
    cpp_call: int  # the address of a C function of a site and of `cpp_arguments_address`
    cpp_arguments: Pointer[int]
    cpp_arguments_address: int
    cpp_drain: int  # that of one which does the log's copies, of `cpp_log` and the rows used
    cpp_log: int
    cascades: Pointer[CascadeRow]
    cascade_depth: int
    cascade_cycles: int
    elements: Pointer[Elements]

    footprints: Pointer[int]  # footprint f is the extents from entry f to entry f + 1
    extents: Pointer[Extent]
    cells: Pointer[MemoryCell]
    # For each actor and then each recent release: the epoch of every actor that it has heard of.
    knowledge: Pointer[Epoch]

    log: Matrix
    log_used: int
    log_limit: int  # beyond which one more step might not fit

    tallies: Pointer[int]
    series: Pointer[int]
    series_start: int  # the cycle at which the first bin starts
    bin_bits: int
    spans: Pointer[SpanRow]
    span_count: int
    span_room: int
    trace_cut_at: int
