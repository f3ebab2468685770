"""A device with round constants, and small programs to run on it."""

from dataclasses import fields, is_dataclass, replace
from math import prod
from pathlib import Path

from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.mlir.parsing import parse_program
from aiesim.program.allocation import allocate
from aiesim.program.code import Branch, BufferRef, Call, For, Let, Switch, Var
from aiesim.program.fabric import Buffer, Channel, Descriptor, Flow, Lock, Stride, Task, UseLock
from aiesim.program.kernels import External, View
from aiesim.program.model import Await, Core, DramTensor, Program, Stage
from aiesim.program.routing import route
from codegen.design.loading import load_design
from codegen.pipeline import generate

TIMING = {
    "stream": {"bytes_per_cycle": 4, "hop_cycles": 4, "local_port_cycles": 3},
    "dma": {
        "channel_start_cycles": 2,
        "descriptor_setup_cycles": 4,
        "chaining_cycles": 2,
        "lock_cycles": 1,
        "shim_read_task_cycles": 50,
        "shim_write_task_cycles": 30,
        "bank_conflict_cycles": 0,
    },
    "dram": {
        "gb_per_s": 1000,
        "request_ns": 0,
        "page_switch_ns": 0,
        "page_open_ns": 0,
        "turnaround_share": 0,
        "load_share": 0,
    },
    "host": {
        "dispatch_us": 1,
        "reconfiguration_us": 10,
        "copy_gb_per_s": 1,
        "descriptor_write_cycles": 20,
        "task_push_cycles": 10,
        "await_cycles": 5,
    },
    "core": {"scalar_op_cycles": 1, "scalar_memory_cycles": 7, "loop_iteration_cycles": 6},
}
DEVICE = load_device({"base": "npu1", "name": "rig", "clock_mhz": 1000, "timing": TIMING})
SHIM, MEM, CORE = Tile(0, 0), Tile(0, 1), Tile(0, 2)
I32 = DType.I32


def stored(name, **options):
    """One of the MLIR-AIE files beside these tests."""
    return parse_program(
        (Path(__file__).parent / "programs" / f"{name}.mlir").read_text(), **options
    )


def retimed(**groups):
    """The device with other constants, such as `dram={"gb_per_s": 2}`."""
    changed = {name: replace(getattr(DEVICE.timing, name), **keys) for name, keys in groups.items()}
    return replace(DEVICE, timing=replace(DEVICE.timing, **changed))


def mm2s(tile, number=0):
    return Channel(tile, "MM2S", number)


def s2mm(tile, number=0):
    return Channel(tile, "S2MM", number)


def take(lock, value=1):
    return UseLock(lock, "acquire_ge", value)


def give(lock, value=1):
    return UseLock(lock, "release", value)


def linear(elements, dtype=I32):
    return View(dtype, ((Stride(elements, 1),),))


def tensor(name, kind, *shape, dtype=I32):
    elements = prod(shape)
    return DramTensor(name, kind, shape, (elements,), linear(elements, dtype), elements)


def stage(device=DEVICE, name="main", *, buffers=(), flows=(), cores=(), **parts):
    """A stage with its buffers allocated and its flows routed."""
    stacks = {core.tile: core.stack_bytes for core in cores}
    return Stage(
        name,
        buffers=allocate(device, buffers, stacks),
        flows=route(device, flows),
        cores=tuple(cores),
        **{key: value if key == "labels" else tuple(value) for key, value in parts.items()},
    )


def with_stage(program, **changes):
    return replace(program, steps=(replace(program.steps[0], **changes),))


def fill(words, name="x", tile=SHIM, number=0, id=0, **options):
    return Task(
        mm2s(tile, number), (Descriptor(id, name, options.pop("offset", 0), words, **options),)
    )


def drain(words, name="y", tile=SHIM, id=1, offset=0):
    return Task(s2mm(tile), (Descriptor(id, name, offset, words),), issue_token=True)


def fifo(name, tile, words, depth, first_lock=0):
    """A ring of buffers, with a lock that counts the empty ones and one that counts the full."""
    buffers = [Buffer(f"{name}{i}", tile, (words,), I32, allocation=name) for i in range(depth)]
    empty = Lock(f"{name}_empty", tile, first_lock, depth)
    return buffers, [empty, Lock(f"{name}_full", tile, first_lock + 1)]


def ring_task(channel, name, words, depth, first_id=0, **options):
    """The endless task that fills a ring, or empties it."""
    wait, signal = ("empty", "full") if channel.direction == "S2MM" else ("full", "empty")
    locks = {"acquire": take(f"{name}_{wait}"), "release": give(f"{name}_{signal}")}
    chain = (
        Descriptor(first_id + i, f"{name}{i}", 0, words, **locks, **options) for i in range(depth)
    )
    return Task(channel, tuple(chain), loop_to=0)


def pick(name, depth, counter):
    """Statements that set Var(name) to the ring's buffer for this count."""
    slot = Var(f"{name}_slot")
    branches = [Branch(yields=(BufferRef(f"{name}{i}"),)) for i in range(depth)]
    return (
        Let(slot, "remui", (counter, depth)),
        Switch(slot, tuple(enumerate(branches))[1:], branches[0], (Var(name),)),
    )


def add_one(source, target):
    target[:] = source + 1


def relay(words=64, device=DEVICE):
    """x goes through one buffer of the mem tile to y."""
    buffers, locks = fifo("held", MEM, words, 1)
    main = stage(
        device,
        buffers=buffers,
        locks=locks,
        flows=[Flow(mm2s(SHIM), (s2mm(MEM),)), Flow(mm2s(MEM), (s2mm(SHIM),))],
        tasks=[ring_task(s2mm(MEM), "held", words, 1), ring_task(mm2s(MEM), "held", words, 1, 1)],
        sequence=[fill(words), drain(words), Await(s2mm(SHIM))],
    )
    return Program(device, (tensor("x", "input", words), tensor("y", "output", words)), (main,))


def pipeline(tiles=4, words=64, depth=2, kernel=None, device=DEVICE, loops=None):
    """y = kernel(x) on one core, a tile at a time. The kernel adds 1 in 100 cycles by default."""
    kernel = kernel or External("add_one", add_one, 100)
    inputs, input_locks = fifo("a", CORE, words, depth)
    outputs, output_locks = fifo("b", CORE, words, depth, first_lock=2)
    i = Var("i")
    body = (
        *pick("a", depth, i),
        *pick("b", depth, i),
        take("a_full"),
        take("b_empty"),
        Call(kernel.name, (Var("a"), Var("b"))),
        give("a_empty"),
        give("b_full"),
    )
    total = tiles * words
    main = stage(
        device,
        buffers=inputs + outputs,
        locks=input_locks + output_locks,
        flows=[Flow(mm2s(SHIM), (s2mm(CORE),)), Flow(mm2s(CORE), (s2mm(SHIM),))],
        tasks=[
            ring_task(s2mm(CORE), "a", words, depth),
            ring_task(mm2s(CORE), "b", words, depth, first_id=depth),
        ],
        kernels=[kernel],
        cores=[Core(CORE, (For(i, 0, loops or tiles, 1, body),), 1024)],
        sequence=[fill(total), drain(total), Await(s2mm(SHIM))],
    )
    return Program(device, (tensor("x", "input", total), tensor("y", "output", total)), (main,))


def scalar_program(body, words=4, dtype=I32, buffers=(), sequence=(), locks=(), kernels=()):
    """A core runs `body` once, with x in buffer a, and y is what it leaves in buffer b."""
    main = stage(
        buffers=[Buffer("a", CORE, (words,), dtype), Buffer("b", CORE, (words,), dtype), *buffers],
        locks=[Lock("a_full", CORE, 0), Lock("b_full", CORE, 1), *locks],
        flows=[Flow(mm2s(SHIM), (s2mm(CORE),)), Flow(mm2s(CORE), (s2mm(SHIM),))],
        tasks=[
            Task(s2mm(CORE), (Descriptor(0, "a", 0, words, release=give("a_full")),)),
            Task(mm2s(CORE), (Descriptor(1, "b", 0, words, acquire=take("b_full")),)),
        ],
        kernels=kernels,
        cores=[Core(CORE, (take("a_full"), *body, give("b_full")), 1024)],
        sequence=[*sequence, fill(words), drain(words), Await(s2mm(SHIM))],
    )
    tensors = tensor("x", "input", words, dtype=dtype), tensor("y", "output", words, dtype=dtype)
    return Program(DEVICE, tensors, (main,))


def activity(result, who):
    """Of a channel, of the core on a tile, or with None of the host."""
    name = "host" if who is None else f"core {who}" if isinstance(who, Tile) else str(who)
    return next(each for each in result.report.activity if each.name == name)


def matmul_design(m, n, k, rows, cols, device="npu1", tile=16, **schedule):
    return {
        "device": device,
        "workload": {
            "dims": {"m": m, "n": n, "k": k},
            "inputs": {
                "A": {"dims": ["m", "k"], "dtype": "i8"},
                "B": {"dims": ["k", "n"], "dtype": "i8"},
                "bias": {"dims": ["n"], "dtype": "i32"},
            },
            "outputs": {"C": {"dims": ["m", "n"], "dtype": "i32", "value": "A @ B + bias"}},
        },
        "schedule": {
            "cores": {"rows": rows, "cols": cols},
            "tile": dict.fromkeys("mnk", tile),
            **schedule,
        },
    }


def generated(*sizes, **options):
    return generate(load_design(matmul_design(*sizes, **options)))


def without_each_lock_operation(part):
    """Copies of a part of a program, each with another of its acquires and releases deleted."""
    if isinstance(part, tuple):
        for index, item in enumerate(part):
            rest = (
                [()]
                if isinstance(item, UseLock)
                else [(new,) for new in without_each_lock_operation(item)]
            )
            yield from (part[:index] + new + part[index + 1 :] for new in rest)
    elif is_dataclass(part):
        for field in fields(part):
            item = getattr(part, field.name)
            rest = [None] if isinstance(item, UseLock) else without_each_lock_operation(item)
            yield from (replace(part, **{field.name: new}) for new in rest)
