"""Some of mlir-aie's example applications, as designs of our own around its stock kernels."""

from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from aiesim.arrays import Array
from benchmarks import stock_references as ref


class Design(NamedTuple):
    text: str
    kernels: dict[str, str]  # the flags of each file
    inputs: list[Array]
    want: Array
    rtol: float = 0


class Module:
    """MLIR-AIE text, in which each core is a stage of a pipeline of FIFOs."""

    def __init__(self, device: str = "npu1") -> None:
        self.device, self.types, self.functions, self.lines, self.values = device, {}, {}, [], 0

    def fifo(self, name: str, type: str, source: str, *targets: str, depth: int = 2) -> None:
        self.types[name] = f"memref<{type}>"
        ends = f"%{source}, {{{', '.join(f'%{each}' for each in targets)}}}, {depth} : i32"
        self.lines.append(f"aie.objectfifo @{name}({ends}) : !aie.objectfifo<memref<{type}>>")

    def step(self, *calls: tuple, take: str, give: str, keep: str = "") -> str:
        """Acquires FIFOs, makes calls, and releases one object of each but those to `keep`.

        `take` has names, and `a:3` is three objects, which calls then name a0, a1 and a2.
        """
        before, after, types = [], [], {}
        for entry in [*take.split(), give]:
            name, _, count = entry.partition(":")
            port, type = "Produce" if entry == give else "Consume", self.types[name]
            view = f"!aie.objectfifosubview<{type}>"
            before.append(
                f"%{name}_all = aie.objectfifo.acquire @{name}({port}, {count or 1}) : {view}"
            )
            for at in range(int(count or 1)):
                types[value := f"{name}{at if count else ''}"] = type
                before.append(
                    f"%{value} = aie.objectfifo.subview.access %{name}_all[{at}] : {view} -> {type}"
                )
            if name not in keep.split():
                after.append(f"aie.objectfifo.release @{name}({port}, 1)")
        for name, *arguments in calls:
            operands, signature = [], []
            for each in arguments:
                if isinstance(each, int):
                    self.values += 1
                    before.append(f"%v{self.values} = arith.constant {each} : i32")
                operands.append(f"%v{self.values}" if isinstance(each, int) else f"%{each}")
                signature.append((self.types | types).get(each, "i32"))
            self.functions[name] = ", ".join(signature)
            before.append(
                f"func.call @{name}({', '.join(operands)}) : ({self.functions[name]}) -> ()"
            )
        return "\n".join(before + after)

    def core(self, tile: str, *loops: tuple[int, str]) -> None:
        constants = {0, 1, *(count for count, _ in loops)}
        self.lines += [
            f"aie.core(%{tile}) {{",
            *(f"%c{n} = arith.constant {n} : index" for n in constants),
        ]
        self.lines += [f"scf.for %i = %c0 to %c{n} step %c1 {{\n{body}\n}}" for n, body in loops]
        self.lines.append("aie.end\n}")

    def text(self, **transfers: str) -> str:
        """`transfers` has the type of the whole tensor of each FIFO at a shim, the output last."""
        tiles = [f"%t{c}{r} = aie.tile({c}, {r})" for c in range(3) for r in (0, 2, 3, 4, 5)]
        declared = [f"func.func private @{name}({types})" for name, types in self.functions.items()]
        arguments = ", ".join(f"%{name}: memref<{type}>" for name, type in transfers.items())
        moves = [
            f"aiex.npu.dma_memcpy_nd(%{name}[0, 0, 0, 0][1, 1, 1, {type.split('x')[0]}]"
            f"[0, 0, 0, 1]) {{id = {at} : i64, metadata = @{name}}} : memref<{type}>"
            for at, (name, type) in enumerate(transfers.items())
        ]
        wait = f"aiex.npu.dma_wait {{symbol = @{list(transfers)[-1]}}}"
        sequence = [f"aie.runtime_sequence({arguments}) {{", *moves, wait, "}"]
        lines = [f"aie.device({self.device}) {{", *tiles, *declared, *self.lines, *sequence, "}"]
        return "\n".join(["module {", *lines, "}"])


def softmax(folder: str, device: str) -> Design:
    x, module = ref.random(bfloat16, 16, 1024), Module(device)
    module.fifo("x", "1024xbf16", "t00", "t02")
    module.fifo("y", "1024xbf16", "t02", "t00")
    module.core("t02", (16, module.step(("softmax_bf16", "x", "y", 1024), take="x", give="y")))
    text = module.text(x="16384xbf16", y="16384xbf16")
    return Design(text, {f"{folder}/softmax.cc": ""}, [x], ref.softmax(ref.wide(x)), ref.TABLES)


def _three_rows(module: Module, call, source: str, rows: int, give: str, also: str = ""):
    """A window of three rows. At the top and the bottom a row stands in for the missing one."""

    def step(count: int, order: str, edge: int, keep: str = "") -> str:
        lines = [f"{source}{at}" for at in order]
        take = f"{source}:{count} {also}"
        return module.step(call(lines, edge), take=take, give=give, keep=f"{keep} {also}")

    return (1, step(2, "001", 0, source)), (rows - 2, step(3, "012", 1)), (1, step(2, "011", 2))


def edge_detection(width: int = 1920, rows: int = 12) -> Design:
    image, module = ref.pixels(rows, width, 4) // 8, Module()
    rgba, line = f"{4 * width}xi8", f"{width}xi8"
    module.fifo("image", rgba, "t00", "t02")
    module.fifo("again", rgba, "t10", "t05")
    module.fifo("taps", "10xi16", "t00", "t03", depth=1)
    module.fifo("gray", line, "t02", "t03", depth=4)
    module.fifo("edges", line, "t03", "t04")
    module.fifo("marks", rgba, "t04", "t05")
    module.fifo("out", rgba, "t05", "t10", depth=1)
    module.core(
        "t02",
        (rows, module.step(("rgba2grayLine", "image", "gray", width), take="image", give="gray")),
    )
    module.core(
        "t03",
        *_three_rows(
            module,
            lambda lines, _: ("filter2dLine", *lines, "edges", width, "taps"),
            "gray",
            rows,
            "edges",
            "taps",
        ),
    )
    mark = (
        ("thresholdLine", "edges", "edges", width, 10, 255, 0),
        ("gray2rgbaLine", "edges", "marks", width),
    )
    module.core("t04", (rows, module.step(*mark, take="edges", give="marks")))
    overlay = "addWeightedLine", "marks", "again", "out", 4 * width, 1 << 14, 1 << 14, 0
    module.core("t05", (rows, module.step(overlay, take="marks again", give="out")))

    gray = np.pad(ref.gray(ref.wide(image)), ((1, 1), (0, 0)), "edge")
    edges = np.stack([ref.filtered(gray[y : y + 3], ref.LAPLACIAN) for y in range(rows)])
    want = np.where((edges > 10)[..., None] | (np.arange(4) == 3), 255, image)
    whole, signed = f"{image.size}xi8", image.view(np.int8)
    text = module.text(image=whole, again=whole, taps="10xi16", out=whole)
    names = "rgba2gray", "filter2d", "threshold", "gray2rgba", "addWeighted"
    inputs = [signed, signed, np.append(ref.LAPLACIAN, np.int16(0))]
    return Design(
        text,
        {f"aie2/{name}.cc": ref.BYTES for name in names},
        inputs,
        want.astype(np.uint8).view(np.int8),
    )


def bottleneck(rows: int = 32) -> Design:
    """ResNet's block on 32 x 32 x 256: 1x1 to 64 channels, 3x3 in two halves, and 1x1 back."""
    x, module = ref.random(np.int8, rows, 32, 32, 8, low=-60, high=60), Module()
    first, second, third = ref.weights(64, 256), ref.weights(64, 64, 3, 3), ref.weights(256, 64)
    module.fifo("x", "8192xi8", "t00", "t02")
    module.fifo("skip", "8192xi8", "t10", "t04", depth=1)
    module.fifo("w1", "16384xi8", "t00", "t02", depth=1)
    module.fifo("w2", "36864xi8", "t20", "t03", "t05", depth=1)
    module.fifo("w3", "16384xi8", "t10", "t04", depth=1)
    module.fifo("narrow", "2048xi8", "t02", "t03", "t05", depth=4)
    module.fifo("low", "1024xi8", "t03", "t04")
    module.fifo("high", "1024xi8", "t05", "t04")
    module.fifo("out", "8192xi8", "t04", "t00")
    reduce = "conv2dk1_i8", "x", "w1", "narrow", 32, 256, 64, 7
    module.core("t02", (rows, module.step(reduce, take="x w1", give="narrow", keep="w1")))
    for tile, half, offset in ("t03", "low", 0), ("t05", "high", 32):

        def call(lines: list[str], edge: int, half: str = half, offset: int = offset) -> tuple:
            return "conv2dk3_ui8", *lines, "w2", half, 32, 64, 32, 3, 3, edge, 8, offset

        module.core(tile, *_three_rows(module, call, "narrow", rows, half, "w2"))
    expand = "conv2dk1_skip_i8", "low", "high", "w3", "out", "skip", 32, 64, 256, 7, 1
    module.core("t04", (rows, module.step(expand, take="low high w3 skip", give="out", keep="w3")))

    narrow = np.stack([ref.scaled(ref.pointwise(row, first), 7, np.uint8) for row in x])
    narrow = np.pad(narrow, ((1, 1), (0, 0), (0, 0), (0, 0)))
    middle = [
        ref.scaled(ref.three_by_three(narrow[y : y + 3], second), 8, np.uint8) for y in range(rows)
    ]
    wide = np.stack([ref.scaled(ref.pointwise(row, third), 7, np.int8) for row in middle])
    want = ref.scaled(wide + x, 1, np.uint8).astype(np.uint8).view(np.int8)
    whole = f"{x.size}xi8"
    text = module.text(w1="16384xi8", w2="36864xi8", w3="16384xi8", x=whole, skip=whole, out=whole)
    flags = {"conv2dk1": "-DINT8_ACT", "conv2dk3": "-DUINT8_ACT", "conv2dk1_skip": "-DINT8_ACT"}
    kernels = {f"aie2/{name}.cc": flag for name, flag in flags.items()}
    return Design(text, kernels, [first, second, third, x, x], want)


def cascade(side: int = 16) -> Design:
    """Two cores each take half of K, and the first passes its sums to the second."""
    (a, b), (c, d) = ref.random(np.int16, 2, 2, side, side, low=-99, high=99)
    module, operand, result = Module(), f"{side * side}xi16", f"{side * side}xi32"
    for name, shim, core in (
        ("a", "t00", "t03"),
        ("b", "t00", "t03"),
        ("c", "t10", "t02"),
        ("d", "t10", "t02"),
    ):
        module.fifo(name, operand, shim, core)
    module.fifo("unused", result, "t03", "t04")
    module.fifo("out", result, "t02", "t00")
    module.lines.append("aie.cascade_flow(%t03, %t02)")
    put = "matmul_scalar_cascade_put_only_i16_i32", "a", "b", "unused"
    get = "matmul_scalar_cascade_get_only_i16_i32", "c", "d", "out"
    module.core("t03", (1, module.step(put, take="a b", give="unused")))
    module.core("t02", (1, module.step(("zero_i32", "out"), get, take="c d", give="out")))
    text = module.text(**dict.fromkeys("abcd", operand), out=result)
    flags = " ".join(f"-DDIM_{dim}={side}" for dim in "MKN")
    want = ref.wide(a) @ ref.wide(b) + ref.wide(c) @ ref.wide(d)
    return Design(text, {"aie2/cascade_mm.cc": flags}, [a, b, c, d], want)


DESIGNS = {
    "softmax on npu1": lambda: softmax("aie2", "npu1"),
    "softmax on npu2": lambda: softmax("aie2p", "npu2"),
    "edge detection": edge_detection,
    "ResNet bottleneck": bottleneck,
    "cascaded matmul": cascade,
}
