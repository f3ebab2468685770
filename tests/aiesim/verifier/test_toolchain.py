"""Each case is a program that the hardware could run, and that AMD's compiler would not take."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import aiesim
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.fabric import Buffer, Channel, Descriptor, Flow, Lock, Stride, Task, UseLock
from aiesim.program.model import Await, Program, Stage
from aiesim.program.routing import route_stage
from aiesim.program.toolchain import token_route
from aiesim.verifier import verify
from aiesim.verifier.toolchain import toolchain_findings
from tests.aiesim.verifier.test_verify import MEM, MEM_IN, MEM_OUT, NPU1, SHIM_OUT, TENSORS

COLUMN = [Channel(Tile(0, row), "S2MM", 0) for row in range(2, 6)]
TAKE, GIVE = UseLock("free", "acquire_ge"), UseLock("free", "release")
STAGE = Stage(
    "only",
    buffers=(Buffer("shared", MEM, (400_000,), DType.I8, 0),),
    locks=(Lock("free", MEM, 0),),
    flows=(Flow(SHIM_OUT, (MEM_IN,)), Flow(MEM_OUT, (COLUMN[0],))),
)


def program(device=NPU1, **changes):
    return Program(device, TENSORS, (route_stage(device, replace(STAGE, **changes)),))


def task(*dims, channel=MEM_OUT, buffer="shared", **fields):
    dims, length = tuple(Stride(*dim) for dim in dims), 1
    for size, _ in dims:
        length *= size
    return Task(channel, (Descriptor(0, buffer, 0, length if dims else 64, dims, **fields),))


def loaded(*dims, **fields):
    return program(tasks=(task(*dims, **fields),))


def queued(*dims, **fields):
    return program(sequence=(task(*dims, **fields),))


def packets(*receivers):
    """Each argument lists the cores of the column that get the packets with its position as id."""
    flows = (Flow(MEM_OUT, tuple(COLUMN[e] for e in to), id) for id, to in enumerate(receivers))
    return program(flows=tuple(flows))


def awaiting(*routes):
    sequence = replace(task(), issue_token=True), Await(MEM_OUT)
    return program(sequence=sequence, token_routes=routes)


def findings(each):
    verify(each)
    return toolchain_findings(each)


ALL = (0, 1, 2, 3)
FOUR_DIMS = (2, 4096), (2, 512), (2, 64), (8, 1)
PADDED = {"padding": ((0, 0),), "iteration": Stride(2, 64)}
ON_SHIM = {"channel": SHIM_OUT, "buffer": "i32"}
# What breaks a rule, what comes nearest without, and what the finding says.
CASES = {
    "acquire": (loaded(acquire=TAKE), loaded(acquire=TAKE, release=GIVE), "only acquires a lock"),
    "release": (queued(release=GIVE), queued(), "only releases a lock"),
    "at least 0": (
        loaded(acquire=replace(TAKE, value=0), release=GIVE),
        loaded(acquire=UseLock("free", "acquire", 0), release=GIVE),
        "a wait for exactly 0",
    ),
    "dimensions": (queued(*FOUR_DIMS), loaded(*FOUR_DIMS), "has 4 dimensions of its own"),
    "iteration": (queued((8, 1), **PADDED), loaded((8, 1), **PADDED), "`iteration` attribute"),
    "static size": (loaded((2, 1024), (516, 1)), loaded((2, 1024), (512, 1)), "of 516 elements"),
    "outermost size": (loaded((513, 8), (4, 1)), queued((513, 8), (4, 1)), "at most 512"),
    "host size": (
        queued((2048, 16), (8, 1), **ON_SHIM),
        queued((2048, 16), (1, 1), (8, 1), **ON_SHIM),
        "size 2,048 in dimension 1 .* at most 1,023",
    ),
    "stride": (loaded((1, 0), (8, 1)), queued((1, 0), (8, 1)), "has a stride of 0"),
    "nibbles": (
        program(buffers=(Buffer("shared", MEM, (64,), DType.I4, 0),)),
        program(),
        "counts a byte for each",
    ),
    "alignment": (
        program(buffers=(Buffer("local", Tile(0, 2), (64,), DType.I8, 1028),)),
        program(buffers=(Buffer("local", Tile(0, 2), (64,), DType.I8, 1056),)),
        "only multiples of 32",
    ),
    "selects": (
        packets(ALL, [0], [1], [2], [3]),
        packets([3], ALL, [0], [1], [2]),
        r"fifth select of an arbiter in tile \(0, 2\)",
    ),
    "arbiters": (packets([0], [3], ALL), packets(ALL, [0], [3]), "ports of different arbiters"),
    "token": (awaiting(), awaiting(token_route(MEM)), "no route to the shim"),
}


@pytest.mark.parametrize(("broken", "kept", "sentence"), CASES.values(), ids=CASES)
def test_each_rule(broken, kept, sentence):
    (finding,) = findings(broken)
    assert re.search(sentence, finding)
    assert findings(kept) == ()


def test_a_rule_is_named_once_with_a_count():
    (finding,) = findings(program(sequence=(task(release=GIVE),) * 3))
    assert "(and 2 more)" in finding


def test_a_versal_program_is_not_held_to_these_rules():
    device = load_device({"base": "npu1", "name": "versal", "mlir_name": "xcve2802"})
    assert findings(program(device, tasks=(task(acquire=TAKE),))) == ()


def test_a_finding_has_its_line_and_does_not_stop_the_run():
    text = Path(__file__).with_name("long_dimension.mlir").read_text()
    report = aiesim.simulate(aiesim.parse_program(text)).report
    (finding,) = report.toolchain
    assert finding.startswith("line 9: ") and "2,048" in finding
    assert finding in report.all_warnings


def test_many_routes_for_tokens_need_their_shims_own_beside_them():
    tiles = [Tile(col, row) for col in (0, 1) for row in range(1, 5)]
    text = aiesim.print_program(program(token_routes=tuple(map(token_route, tiles))))
    assert findings(aiesim.parse_program(text)) == ()
    without = re.sub(r"aie.packet_flow\(15\) \{.*?\} \{.*?\}", "", text, flags=re.DOTALL)
    (finding,) = findings(aiesim.parse_program(without))
    assert "4 routes for tokens end at shim (0, 0), whose own is not declared" in finding
