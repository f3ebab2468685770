"""How many of mlir-aie's hardware tests run unchanged, with the values that their hosts expect.

python -m benchmarks.npu_xrt PATH_OF_MLIR_AIE [PART_OF_A_NAME ...]

Each MLIR file of test/npu-xrt runs on every device that its run.lit puts in the place of
NPUDEVICE, with the C++ kernels of its folder. `npu_xrt_hosts` says what its host code does.
"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import aiesim
from aiesim.arrays import Array
from benchmarks.npu_xrt_hosts import HOSTS, IN_PART, KERNEL_FLAGS, NOT_MODELLED

RIGHT, PARTLY, REFUSED, FALSE_ERROR, WRONG = VERDICTS = (
    "right",
    "right, but their host also checks what aiesim does not model",
    "refused, for something that aiesim does not model",
    "false errors",
    "wrong values",
)


@dataclass(frozen=True)
class Design:
    """One file on one device. Calling it is one dispatch, and gives all its tensors, flat."""

    path: Path
    text: str
    kernels: list[aiesim.KernelFile]
    stock: aiesim.StockOptions

    def __call__(
        self, *inputs: ArrayLike | None, sequence: str | None = None, **arguments: ArrayLike
    ) -> list[Array]:
        program = aiesim.parse_program(
            self.text,
            source=self.path.name,
            kernels=self.kernels,
            stock=self.stock,
            sequence=sequence,
            arguments=arguments,
        )
        given = {}
        for tensor, values in zip(program.tensors, inputs, strict=False):
            if values is not None and tensor.kind != "output":
                flat = np.ravel(values)  # a host may fill only the part that the design reads
                padded = np.pad(flat, (0, tensor.elements - flat.size))
                given[tensor.name] = padded.reshape(tensor.shape)
        tensors = given | aiesim.simulate(program, given, threads=1).outputs
        return [np.ravel(tensors.get(tensor.name, ())) for tensor in program.tensors]


def designs(path: Path, name: str) -> list[Design]:
    script = "".join(lit.read_text() for lit in path.parent.glob("*.lit"))
    stock = aiesim.StockOptions(ctrl_pkt_overlay=name == "add_one_ctrl_packet_col_overlay")
    if "--alloc-scheme=basic-sequential" in script:
        stock = replace(stock, alloc_scheme="basic-sequential")
    sources = sorted([*path.parent.glob("*.cc"), *path.parent.glob("kernel*.cpp")])
    kernels = [aiesim.KernelFile(source, KERNEL_FLAGS.get(name, ())) for source in sources]
    devices = sorted(set(re.findall(r"s/NPUDEVICE/(\w+)", script))) or [""]
    text = path.read_text()
    return [Design(path, text.replace("NPUDEVICE", each), kernels, stock) for each in devices]


def judge(path: Path, name: str) -> tuple[str, str]:
    """The file's verdict, and the reason for it."""
    try:
        is_right = all(HOSTS[name](design) for design in designs(path, name))
    except aiesim.Error as error:
        is_known = name in NOT_MODELLED and isinstance(error, aiesim.RefusedError)
        return (REFUSED, NOT_MODELLED[name]) if is_known else (FALSE_ERROR, str(error))
    if not is_right:
        return WRONG, ""
    return (PARTLY, IN_PART[name]) if name in IN_PART else (RIGHT, "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a checkout of mlir-aie, at commit 3ca0193")
    parser.add_argument("only", nargs="*", help="run only the files whose paths contain these")
    options = parser.parse_args()
    folder = options.checkout / "test" / "npu-xrt"
    if not folder.is_dir():
        parser.error(f"{options.checkout} has no folder test/npu-xrt")
    counts: Counter[str] = Counter()
    for path in sorted(folder.rglob("*.mlir")):
        name, file = path.parent.relative_to(folder).as_posix(), path.relative_to(folder)
        if options.only and not any(part in file.as_posix() for part in options.only):
            continue
        if name not in HOSTS:
            print(f"{file}: left out, as commit 3ca0193 has no such test")
            continue
        verdict, reason = judge(path, name)
        counts[verdict] += 1
        if verdict != RIGHT:
            print(f"{file}: {verdict.partition(',')[0]}: {reason}", flush=True)
    print(f"\nOf {counts.total()} files:")
    for verdict in VERDICTS:
        print(f"{counts[verdict]:4}  {verdict}")
    return int(counts[FALSE_ERROR] + counts[WRONG] > 0)


if __name__ == "__main__":
    sys.exit(main())
