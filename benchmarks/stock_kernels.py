"""Compiles and runs mlir-aie's stock kernels unchanged, and prints how many are right.

python -m benchmarks.stock_kernels PATH/TO/mlir-aie [PART OF A FILE'S NAME, or design]
"""

import sys
from pathlib import Path
from time import process_time
from timeit import repeat

import numpy as np

import aiesim
from aiesim.arrays import Array
from benchmarks import stock_mobilenet, stock_references
from benchmarks.stock_designs import DESIGNS, Design, Module
from benchmarks.stock_references import Case, wide

CASES = [*stock_references.CASES, *stock_mobilenet.CASES]


def kernel_files(checkout: Path, name: str, flags: str = "") -> list[aiesim.KernelFile]:
    """A stock kernel, with the file of tables that some of them need."""
    path = checkout / "aie_kernels" / name
    library = checkout / "aie_runtime_lib" / ("AIE2P" if name.startswith("aie2p") else "AIE2")
    files = [aiesim.KernelFile(path, [f"-I{library}", *flags.split()])]
    if "lut_based_ops.h" in path.read_text():
        files.append(aiesim.KernelFile(library / "lut_based_ops.cpp"))
    return files


def harness(checkout: Path, name: str, flags: str = "") -> aiesim.KernelHarness:
    device = "npu2" if name.startswith("aie2p") else "npu1"
    return aiesim.KernelHarness(kernel_files(checkout, name, flags), device)


def run_case(checkout: Path, case: Case) -> str | None:
    return mismatch(*case.run(harness(checkout, case.file, case.flags).call), case.rtol, case.atol)


def run_design(checkout: Path, design: Design) -> str:
    files = [file for each in design.kernels.items() for file in kernel_files(checkout, *each)]
    inputs = {f"arg{at}": array for at, array in enumerate(design.inputs)}
    result = aiesim.simulate(aiesim.parse_program(design.text, kernels=files), inputs)
    [got] = result.outputs.values()
    return (
        mismatch(got, design.want, design.rtol, 0) or f"matches, in {result.report.time_us:.0f} us"
    )


def matmul_rate(checkout: Path, calls: int = 300) -> float:
    """GMAC/s of CPU time for mm.cc on 64x64x64 tiles of i16, inside a design."""
    module = Module()
    for name, ends in {"a": ("t00", "t02"), "b": ("t00", "t02"), "c": ("t02", "t00")}.items():
        module.fifo(name, "4096xi32" if name == "c" else "4096xi16", *ends, depth=1)
    step = module.step(("zero_i32", "c"), ("matmul_i16_i32", "a", "b", "c"), take="a b", give="c")
    module.core("t02", (calls, step))
    size = 4096 * calls
    text = module.text(a=f"{size}xi16", b=f"{size}xi16", c=f"{size}xi32")
    files = kernel_files(checkout, "aie2/mm.cc", "-Di16_i32_ONLY")
    program = aiesim.parse_program(text, kernels=files)
    inputs = {name: np.ones(size, np.int16) for name in ("arg0", "arg1")}
    seconds = repeat(
        lambda: aiesim.simulate(program, inputs, threads=1), timer=process_time, number=1
    )
    return calls * 64**3 / min(seconds) / 1e9


def mismatch(got: Array, want: Array, rtol: float, atol: float) -> str | None:
    got, want = wide(got).reshape(-1), wide(want).reshape(-1)
    wrong = np.flatnonzero(~np.isclose(got, want, rtol, atol))
    if not len(wrong):
        return None
    return f"{len(wrong)} of {len(got)} differ; the first is {got[wrong[0]]}, not {want[wrong[0]]}"


def main(checkout: Path, part: str = "") -> None:
    root = checkout / "aie_kernels"
    names = sorted(str(p.relative_to(root)) for p in root.rglob("*.cc") if part in str(p))
    compiled = checked = matched = 0
    for name in names:
        cases = [case for case in CASES if case.file == name]
        checked += bool(cases)
        try:
            harness(checkout, name, cases[0].flags if cases else "")
            compiled += 1
            faults = [fault for case in cases if (fault := run_case(checkout, case))]
        except aiesim.Error as error:
            faults = [str(error)]
        matched += bool(cases) and not faults
        print(f"{name:34}", "; ".join(faults) or ("matches" if cases else "compiles"), flush=True)
    print(f"{compiled} of {len(names)} compile; {matched} of the {checked} with a reference match")
    for name, design in DESIGNS.items():
        if part in f"design: {name}":
            print(f"{name:34}", run_design(checkout, design()), flush=True)
    if part in "design: speed":
        print(f"mm.cc runs at {matmul_rate(checkout):.1f} GMAC/s on one thread")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
