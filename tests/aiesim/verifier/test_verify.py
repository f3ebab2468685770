"""Each case changes one thing in a small correct program."""

import re
from dataclasses import replace
from math import prod

import pytest

from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.errors import CapacityError, RefusedError
from aiesim.program import builders
from aiesim.program.code import Branch, BufferRef, Call, Carried, For, Let, Load, Switch, Var
from aiesim.program.fabric import Buffer, Channel, Descriptor, Flow, Lock, Stride, Task, UseLock
from aiesim.program.kernels import Step, View
from aiesim.program.model import (
    Await,
    Core,
    DramTensor,
    HostCopy,
    Program,
    SetLock,
    Stage,
    WriteWord,
)
from aiesim.program.routing import route
from aiesim.verifier import verify

NPU1 = load_device("npu1")
SHIM, MEM, CORE = Tile(0, 0), Tile(0, 1), Tile(0, 2)
SHIM_OUT, MEM_IN = Channel(SHIM, "MM2S", 0), Channel(MEM, "S2MM", 0)
MEM_OUT, CORE_IN = Channel(MEM, "MM2S", 0), Channel(CORE, "S2MM", 0)


def linear(dtype, size):
    return View(dtype, ((Stride(size, 1),),))


def tensor(dtype, size=4_000_000):
    return DramTensor(str(dtype), "input", (size,), (size,), linear(dtype, size), size)


VECTOR = linear(DType.I32, 64)
NEGATE = builders.elementwise("negate", (VECTOR,), (VECTOR,), (Step("neg", DType.I32, (0,)),), (1,))
LOCAL = Buffer("local", CORE, (64,), DType.I32, 1024)
SHARED = Buffer("shared", MEM, (100_000,), DType.I32, 0)
FULL = Lock("full", CORE, 0)
FILL = Descriptor(0, "local", 0, 64, release=UseLock("full", "release"))
FLOWS = route(NPU1, [Flow(SHIM_OUT, (MEM_IN,)), Flow(MEM_OUT, (CORE_IN,))])
STAGE = Stage(
    "only",
    buffers=(LOCAL, SHARED),
    locks=(FULL,),
    flows=FLOWS,
    tasks=(Task(CORE_IN, (FILL,), loop_to=0),),
    kernels=(NEGATE,),
    cores=(
        Core(
            CORE, (UseLock("full", "acquire_ge"), Call("negate", (BufferRef("local"),) * 2)), 1024
        ),
    ),
)
TENSORS = tuple(tensor(dtype) for dtype in (DType.I8, DType.I16, DType.BF16, DType.I32))


def program(device=NPU1, **changes):
    return Program(device, TENSORS, (replace(STAGE, **changes),))


def adding(**parts):
    return program(**{key: (*getattr(STAGE, key), part) for key, part in parts.items()})


def transfer(buffer, *dims, channel=SHIM_OUT, repeat=1, **fields):
    fields = {"id": 1, "offset": 0, "length": prod(size for size, _ in dims), **fields}
    descriptor = Descriptor(buffer=buffer, dims=tuple(Stride(*dim) for dim in dims), **fields)
    return program(sequence=(Task(channel, (descriptor,), repeat),))


def running(*body, **changes):
    return program(cores=(Core(CORE, body, 1024),), **changes)


def negating(*names):
    return Call("negate", tuple(map(BufferRef, names)))


def with_neighbour(channel):
    out = Channel(MEM, "MM2S", channel)
    return program(
        buffers=(LOCAL, replace(SHARED, tile=Tile(1, 1))),
        flows=route(NPU1, [Flow(out, (CORE_IN,))]),
        sequence=(Task(out, (Descriptor(channel % 2 * 24, "shared", 0, 64),)),),
    )


def packet_flows(*ids):
    return tuple(replace(FLOWS[1], packet=packet) for packet in ids)


def even_chain(count):
    return adding(tasks=Task(MEM_IN, tuple(Descriptor(i, "shared", 0, 4) for i in range(count))))


def rotating(second):
    """A loop whose call sees `second` only from its second iteration on."""
    now, later = Var("now"), Var("later")
    carried = (
        Carried(now, BufferRef("local"), later, Var("a")),
        Carried(later, BufferRef(second.name), now, Var("b")),
    )
    loop = For(Var("i"), 0, 2, 1, (Call("negate", (now, now)),), carried)
    return running(loop, buffers=(LOCAL, second))


def nested_rotations(depth):
    body = ()
    for level in range(depth):
        carried = Carried(Var(f"b{level}"), BufferRef("local"), BufferRef("other"), Var("last"))
        body = (For(Var(f"i{level}"), 0, 2, 1, body, (carried,)),)
    return running(*body, buffers=(LOCAL, replace(LOCAL, name="other", address=2048)))


ACCEPTED = {
    "the base": program(),
    "a contiguous transfer has no wrap limit": transfer("bf16", (32, 2048), (2048, 1)),
    "limits count words": transfer("bf16", (2, 1_500_000), (2046, 1)),
    "a dimension of size 1 is none": transfer("i32", (2, 900), (1, 0), (2, 90), (8, 1)),
    "the outermost dimension has no wrap": transfer("i32", (5000, 16), (8, 1)),
    "words can be transposed": transfer("i32", (8, 1), (8, 8)),
    "an iteration may stand still": transfer("i32", (8, 1), iteration=Stride(4, 0), repeat=4),
    "a mem tile pads": transfer(
        "shared", (4, 8), (8, 1), channel=MEM_OUT, length=35 * 71, padding=((31, 0), (0, 63))
    ),
    "24 descriptors on an even channel": even_chain(24),
    "a low channel reaches the next mem tile": with_neighbour(3),
    "a core reaches north": running(
        negating("local", "local"), buffers=(replace(LOCAL, tile=Tile(0, 3)),), tasks=()
    ),
    "buffers rotate": rotating(replace(LOCAL, name="other", address=2048)),
    "deep loops take no exponential time": nested_rotations(40),
    "packet flows share both ends": program(flows=packet_flows(0, 31)),
}

REFUSED = {
    # Access patterns
    "a contiguous run of 2 i8 (2 B)": transfer("i8", (3, 4), (2, 1)),
    "a contiguous run of 1 bf16": transfer("bf16", (8, 1), (8, 8)),
    "a stride of 6 i8": transfer("i8", (2, 6), (4, 1)),
    "a length of 3 i16": transfer("i16", length=3),
    "only the outermost stride of a transfer, which repeats it, may be 0": transfer(
        "i16", (2, 0), (32, 64), (32, 1), iteration=Stride(2, 32), repeat=2
    ),
    "a stride of 1,500,000 words, and this DMA steps forward at most 1,048,576": transfer(
        "i32", (2, 1_500_000), (8, 1)
    ),
    "takes 1,024 steps in dimension 0": transfer("bf16", (2, 4096), (2048, 1)),
    "has 4 dimensions, and this DMA has 3": transfer("i32", (2, 999), (2, 99), (2, 9), (2, 1)),
    "moves 200,000 words, and this DMA moves at most 131,071": transfer(
        "shared", (200, 1), (1000, 1), channel=MEM_OUT
    ),
    "has 65 iterations, and this DMA has 1 to 64": transfer("i32", iteration=Stride(65, 1)),
    "a length of 9 elements, and its dimensions cover 8": transfer("i32", (8, 1), length=9),
    "moves nothing": transfer("i32", length=0),
    "by 64 before and 0 after, and this DMA pads it by 0 to 63": transfer(
        "shared", (8, 1), channel=MEM_OUT, length=72, padding=((64, 0),)
    ),
    "pads it by 0 to 0": transfer("i32", (8, 1), length=9, padding=((1, 0),)),
    "only an MM2S channel can": transfer(
        "shared", (8, 1), channel=MEM_IN, length=9, padding=((1, 0),)
    ),
    "starts at element 1 of i16 (byte 2)": transfer("i16", (8, 1), offset=1),
    "touches elements 0 to 4,000,007 of i32, which has 4,000,000": transfer(
        "i32", (8, 1), iteration=Stride(5, 1_000_000), repeat=5
    ),
    # Tasks
    "uses descriptor 24, and reaches only 24 of the tile's 48": even_chain(25),
    "runs 257 times, and a task there runs 1 to 256": transfer("i32", repeat=257),
    "starts with 5 tasks, and its queue holds 4": program(tasks=(Task(CORE_IN, (FILL,)),) * 5),
    "has one descriptor twice": program(tasks=(Task(CORE_IN, (FILL, FILL)),)),
    "each load their own descriptor 0": adding(tasks=Task(CORE_IN, (replace(FILL, length=8),))),
    "runs that one for ever": transfer("local", channel=CORE_IN, id=0),
    "loops to entry 1 of a chain of 1": program(tasks=(Task(CORE_IN, (FILL,), loop_to=1),)),
    "a shim tile has 2 MM2S channels": transfer("i32", channel=Channel(SHIM, "MM2S", 2)),
    "has a task and no flow": transfer("i32", channel=Channel(SHIM, "MM2S", 1)),
    "uses buffer shared on tile (1, 1), and reaches only (0, 1)": with_neighbour(4),
    "uses lock full on tile (0, 2), and reaches only (0, 0)": transfer(
        "i32", release=UseLock("full", "release")
    ),
    "must acquire first": transfer("local", channel=CORE_IN, acquire=UseLock("full", "release")),
    "uses the DRAM tensor shared, which is not defined": transfer("shared"),
    "sends packet 3, and its channel feeds a circuit flow": transfer("i32", packet=3),
    # Memory and locks
    "is on tile (4, 2), and npu1 has columns 0 to 3": adding(
        buffers=replace(LOCAL, name="far", tile=Tile(4, 2))
    ),
    "has 65,536 B: 128 B short": program(buffers=(replace(LOCAL, address=65408),)),
    "inside the stack": program(buffers=(replace(LOCAL, address=992),)),
    "inside buffer local, which takes 1,024 to 1,279": adding(
        buffers=replace(LOCAL, name="other", address=1248)
    ),
    "needs an address": program(buffers=(replace(LOCAL, address=None),)),
    "must be a multiple of 4": program(buffers=(replace(LOCAL, address=1026),)),
    "its initial value has 1 B": program(buffers=(replace(LOCAL, initial=b"0"),)),
    "already is a buffer named local": adding(buffers=LOCAL),
    "has the id 16, and tile (0, 2) has 16 locks": adding(locks=Lock("more", CORE, 16)),
    "both have the id 0": adding(locks=Lock("more", CORE, 0)),
    "starts with the value 64, and a lock of npu1 holds 0 to 63": adding(
        locks=Lock("more", CORE, 1, 64)
    ),
    "are binary": program(replace(NPU1, max_lock_value=1)),
    # Flows
    "shim tile (0, 0) has no DMA": program(replace(NPU1, shim_dma_columns=(1,))),
    "a circuit flow owns its channels": adding(flows=FLOWS[0]),
    "must lead from an MM2S channel": program(flows=(Flow(MEM_IN, (CORE_IN,)),)),
    "does not reach tile (0, 2)": program(flows=(Flow(MEM_OUT, (CORE_IN,)),)),
    "goes from tile (0, 1) to tile (1, 1), and no stream port does": program(
        flows=(Flow(MEM_OUT, (CORE_IN,), links=((MEM, Tile(1, 1)),)),)
    ),
    "is not a tree": program(flows=(replace(FLOWS[1], links=FLOWS[1].links * 2),)),
    "needs 5 stream ports and has 4": program(
        flows=tuple(
            Flow(
                Channel(Tile(0, 2 + i // 2), "MM2S", i % 2),
                (Channel(MEM, "S2MM", i),),
                links=tuple((Tile(0, row), Tile(0, row - 1)) for row in range(2 + i // 2, 1, -1)),
            )
            for i in range(5)
        )
    ),
    "needs an id from 0 to 31": program(flows=packet_flows(32)),
    "have the id 1": program(flows=packet_flows(1, 1)),
    "leave its switch in 2 different ways, and a port has 1 packet rules": program(
        replace(NPU1, packet_rules_per_port=1),
        flows=(*packet_flows(0), *route(NPU1, [Flow(MEM_OUT, (Channel(SHIM, "S2MM", 0),), 1)])),
    ),
    # Cores and kernels
    "is a mem tile and runs no code": adding(cores=Core(MEM, (), 0)),
    "already has a core program": adding(cores=STAGE.cores[0]),
    "uses buffer shared on tile (0, 1), and reaches only (0, 2), (0, 3)": running(
        negating("shared", "local")
    ),
    "uses the buffer locl, which is not defined; did you mean local?": running(
        negating("locl", "local")
    ),
    "uses the kernel missing": running(Call("missing", ())),
    "with 1 arguments, and it takes 2 buffers": running(negating("local")),
    "on small, which has 32 B, and the kernel uses 256 B": rotating(
        Buffer("small", CORE, (8,), DType.I32, 2048)
    ),
    "vector loads need a multiple of 32": program(buffers=(replace(LOCAL, address=1028),)),
    "uses the value i before it is defined": running(
        For(Var("i"), 0, 2, 1, ()), Let(Var("j"), "addi", (Var("i"), 1))
    ),
    "a number where it needs a buffer": running(Call("negate", (1, 2))),
    "the buffer local where it needs a number": running(
        For(Var("i"), 0, BufferRef("local"), 1, ())
    ),
    "a loop with step 0": running(For(Var("i"), 0, 2, 0, ())),
    "element [64] of local, whose shape is [64]": running(
        Load(Var("x"), BufferRef("local"), (64,))
    ),
    "a branch that yields 0": running(Switch(0, ((0, Branch(yields=(1,))),), results=(Var("x"),))),
    "program memory has 16,384 B": running(*[negating("local", "local")] * 400),
    "needs 0 strides in each parameter": program(kernels=(replace(NEGATE, loops=()),)),
    "needs 1 earlier values": program(
        kernels=(replace(NEGATE, steps=(Step("neg", DType.I32, (1,)),)),)
    ),
    "one value of that output's type": program(
        kernels=(replace(NEGATE, outputs=(replace(NEGATE.outputs[0], value=2),)),)
    ),
    "its last step must be a 'mul'": adding(
        kernels=replace(NEGATE, name="mm", instruction=NPU1.core.instructions[0])
    ),
    # The host
    "there is no S2MM 2 of tile (0, 0)": adding(sequence=Await(Channel(SHIM, "S2MM", 2))),
    "writes word 64 of local, which has 64 words": adding(sequence=WriteWord("local", 64, 0)),
    "gives lock full the value -1": adding(sequence=SetLock("full", -1)),
    "a copy changes only the layout": Program(NPU1, TENSORS, (HostCopy("pack", "i8", "i16"),)),
    "spans 8 elements, and its buffer has 7": Program(
        NPU1, (replace(tensor(DType.I8, 8), elements=7),), ()
    ),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_accepts(case):
    assert verify(ACCEPTED[case]) is None


@pytest.mark.parametrize("message", REFUSED)
def test_refuses(message):
    with pytest.raises(RefusedError, match=re.escape(message)):
        verify(REFUSED[message])


def test_a_conflict_gives_both_lines_and_the_stage():
    clash = replace(STAGE, name="second", locks=(replace(FULL, line=3), Lock("b", CORE, 0, line=9)))
    with pytest.raises(RefusedError) as refusal:
        verify(Program(NPU1, TENSORS, (STAGE, clash)))
    assert str(refusal.value) == (
        "stage second: line 9: lock b and lock full (line 3) both have the id 0 on tile (0, 2); "
        "give one another id"
    )


def test_a_fault_without_a_line_still_gets_its_file():
    with pytest.raises(CapacityError, match=r"^my\.mlir: .* uses descriptor "):
        verify(replace(even_chain(25), source="my.mlir"))


def test_a_shortage_names_its_resource():
    with pytest.raises(CapacityError) as refusal:
        verify(even_chain(25))
    assert refusal.value.resource == "descriptors"


def test_a_repeated_pattern_is_checked_at_each_offset():
    tasks = [Task(SHIM_OUT, (Descriptor(1, "i32", offset, 8),)) for offset in (0, 3_999_996)]
    with pytest.raises(RefusedError, match="touches elements 3,999,996 to 4,000,003"):
        verify(program(sequence=tuple(tasks)))


def test_the_first_generation_shim_is_linear_and_wants_16_bytes():
    device = load_device("vc1902")
    out = Channel(Tile(2, 0), "MM2S", 0)
    flows = route(device, [Flow(out, (Channel(Tile(2, 1), "S2MM", 0),))])

    def check(descriptor):
        stage = Stage("only", flows=flows, sequence=(Task(out, (descriptor,)),))
        verify(Program(device, TENSORS, (stage,)))

    check(Descriptor(0, "i32", 4, 64))
    with pytest.raises(RefusedError, match="makes only linear transfers"):
        check(Descriptor(0, "i32", 0, 16, (Stride(2, 16), Stride(8, 1))))
    with pytest.raises(RefusedError, match="multiples of 16 bytes"):
        check(Descriptor(0, "i32", 2, 64))


def test_a_name_that_a_descriptor_could_take_two_ways_is_refused():
    with pytest.raises(RefusedError, match="i32 names both a tensor and a buffer; rename one"):
        verify(adding(buffers=Buffer("i32", CORE, (4,), DType.I32, 4096)))


@pytest.mark.parametrize(("op", "dtype"), [("tanh", "i32"), ("neg", "bf16"), ("cos", "f32")])
def test_a_step_in_a_type_that_lacks_it_is_refused(op, dtype):
    view = linear(DType(dtype), 8)
    kernel = builders.elementwise("f", (view,), (view,), (Step(op, view.dtype, (0,)),), (1,))
    with pytest.raises(RefusedError, match=f"kernel f has a step '{op}' in {dtype}, which cores"):
        verify(adding(kernels=kernel))


def test_a_written_view_that_overlaps_itself_is_refused():
    def matrix(dtype, row_stride):
        return View(dtype, ((), (Stride(4, row_stride),), (Stride(4, 1),)))

    operand, folded = matrix(DType.I8, 4), matrix(DType.I32, 3)
    product = builders.matmul("mm", operand, operand, folded, NPU1.core.instructions[0])
    with pytest.raises(RefusedError, match=r"C that overlaps itself: .* 3, and needs at least 4"):
        verify(adding(kernels=product))
    copy = builders.elementwise("copy", (matrix(DType.I32, 4),), (folded,), (), (0,))
    with pytest.raises(RefusedError, match="kernel copy has a layout of an output that overlaps"):
        verify(adding(kernels=copy))
