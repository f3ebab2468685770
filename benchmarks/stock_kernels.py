"""Compiles and runs mlir-aie's stock kernels unchanged, and prints how many are right.

python -m benchmarks.stock_kernels PATH/TO/mlir-aie [PART OF A FILE'S NAME]
"""

import sys
from pathlib import Path

import numpy as np

import aiesim
from benchmarks.stock_references import CASES, Case, wide

# Without these, the files in aie2/bottleneck define nothing.
_MOBILENET_FLAGS = "-DSCALAR -DREGULAR -DSTRIDE1"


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


def mismatch(checkout: Path, case: Case) -> str | None:
    got, want = (wide(each).reshape(-1) for each in case.run(harness(checkout, *case[:2]).call))
    wrong = np.flatnonzero(~np.isclose(got, want, case.rtol, case.atol))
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
            harness(checkout, name, cases[0].flags if cases else _MOBILENET_FLAGS)
            compiled += 1
            faults = [fault for case in cases if (fault := mismatch(checkout, case))]
        except aiesim.Error as error:
            faults = [str(error)]
        matched += bool(cases) and not faults
        print(f"{name:34}", "; ".join(faults) or ("matches" if cases else "compiles"), flush=True)
    print(f"{compiled} of {len(names)} compile; {matched} of the {checked} with a reference match")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
