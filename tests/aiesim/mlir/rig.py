"""Small MLIR-AIE files, put together from parts."""

from pathlib import Path

import numpy as np
import pytest

import aiesim

CONFIGS = Path(__file__).parents[3] / "configs"
IRON_MATMUL = (CONFIGS / "iron_matmul.mlir").read_text()

ROW = "memref<8xi32>"
VALUES = np.arange(64, dtype=np.int32) ** 2 - 1000
TILES = """
%shim = aie.tile(0, 0)
%mem = aie.tile(0, 1)
%core = aie.tile(0, 2)
%above = aie.tile(0, 3)
%far = aie.tile(2, 4)
"""
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 3, 4, 6, 7, 8))


def fifo(name, producer, consumers, depth="2 : i32", type=ROW, attributes="", initial=""):
    ends = f"%{producer}, {{%{consumers}}}, {depth}"
    return f"aie.objectfifo @{name}({ends}) {attributes} : !aie.objectfifo<{type}> {initial}\n"


def acquire(name, port, *results, type=ROW):
    subview, view = f"!aie.objectfifosubview<{type}>", f"%{results[0]}_view"
    lines = [f"{view} = aie.objectfifo.acquire @{name}({port}, {len(results)}) : {subview}"]
    lines += [
        f"%{result} = aie.objectfifo.subview.access {view}[{index}] : {subview} -> {type}"
        for index, result in enumerate(results)
    ]
    return "\n".join(lines) + "\n"


def release(name, port, count=1):
    return f"aie.objectfifo.release @{name}({port}, {count})\n"


def loop(variable, count, body):
    return f"scf.for %{variable} = %c0 to %c{count} step %c1 {{\n{body}}}\n"


def core(body, tile="core"):
    return f"aie.core(%{tile}) {{\n{CONSTANTS}{body}aie.end\n}}\n"


def add_rows(a, b, target):
    return loop(
        "i",
        8,
        f"%x = memref.load %{a}[%i] : {ROW}\n%y = memref.load %{b}[%i] : {ROW}\n"
        f"%z = arith.addi %x, %y : i32\nmemref.store %z, %{target}[%i] : {ROW}\n",
    )


def each_row(body, source="in", target="out", tile="core", rows=8):
    """A core that runs `body` from each row %a of one FIFO to a row %b of another."""
    take = acquire(source, "Consume", "a") + acquire(target, "Produce", "b")
    give = release(source, "Consume") + release(target, "Produce")
    return core(loop("row", rows, take + body + give), tile)


def memcpy(value, type, name, id, sizes, strides=(0, 0, 0, 1)):
    pattern = f"[0, 0, 0, 0]{list(sizes)}{list(strides)}"
    return f"aiex.npu.dma_memcpy_nd(%{value}{pattern}) {{id = {id}, metadata = @{name}}} : {type}\n"


def sequence(body, source="memref<64xi32>", target="memref<64xi32>"):
    return f"aie.runtime_sequence(%x: {source}, %y: {target}) {{\n{body}}}\n"


def copy_through(sent=64, received=64):
    """The host sends all of %x to @in, and fills %y from @out."""
    source, target = f"memref<{sent}xi32>", f"memref<{received}xi32>"
    body = memcpy("x", source, "in", 0, (1, 1, 1, sent))
    body += memcpy("y", target, "out", 1, (1, 1, 1, received))
    return sequence(body + "aiex.npu.dma_wait {symbol = @out}\n", source, target)


def design(*parts, device="npu1"):
    return f"module {{\naie.device({device}) {{{TILES}{''.join(parts)}}}\n}}\n"


IN_AND_OUT = fifo("in", "shim", "core") + fifo("out", "core", "shim")
THROUGH_MEM = (
    fifo("in", "shim", "mem")
    + fifo("out", "mem", "shim")
    + "aie.objectfifo.link [@in] -> [@out]([] [])\n"
)
DOUBLER = design(IN_AND_OUT, each_row(add_rows("a", "a", "b")), copy_through())


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def run(text, *inputs, **options):
    """The last argument, once the program has also been through our own text form."""
    program = aiesim.parse_program(text, **options)
    again = aiesim.parse_program(aiesim.print_program(program), kernels=options.get("kernels", ()))
    assert again == program
    arrays = {f"arg{index}": array for index, array in enumerate(inputs or [VALUES])}
    return aiesim.simulate(program, arrays).outputs[program.tensors[-1].name]


def refusal(text, at=None, **options):
    """The message, which must name the first line that contains `at`."""
    with pytest.raises(aiesim.RefusedError) as refused:
        aiesim.simulate(aiesim.parse_program(text, **options), timing_only=True)
    if at is not None:
        assert f"line {1 + text[: text.index(at)].count(chr(10))}:" in str(refused.value)
    return str(refused.value)
