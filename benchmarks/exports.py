"""Exports the Ryzen examples and random designs, and runs each export from its own C++.

    python -m benchmarks.exports [--random 100] [--keep DIR] [EXAMPLE ...]

An export must pass its design's check, and take within 15% of its design's time.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import aiesim
import codegen
from codegen.design.examples import ONNX_SUFFIXES, examples
from codegen.design.model import Design
from codegen.export.checking import run_exported
from codegen.export.marker import DESIGN_FILE
from tests.codegen.generator import strategies

RYZEN, TOLERANCE = ("npu1", "npu2"), 0.15


def example_designs(names: list[str]) -> Iterator[tuple[str, Design]]:
    for name in names or [n for n, path in examples().items() if path.suffix not in ONNX_SUFFIXES]:
        try:
            design = codegen.load_design(name)
        except aiesim.RefusedError:  # an MLIR-AIE program, which is no design
            continue
        if design.device.name in RYZEN or design.device.name.startswith("ryzen"):
            open_dims = [dim for dim, size in design.spec.dims.items() if size is None]
            yield Path(name).stem, design.with_shapes({}, dict.fromkeys(open_dims, 2))


def random_designs(count: int, first_seed: int) -> list[tuple[str, Design]]:
    drawn: list[dict] = []

    @seed(first_seed)
    @settings(
        max_examples=8 * count + 1,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
    )
    @given(st.one_of([getattr(strategies, name)() for name in strategies_of_designs()]))
    def draw(data: dict) -> None:
        if data["device"] in RYZEN and data not in drawn:
            drawn.append(data)

    draw()
    chosen = drawn[len(drawn) - count :]  # the first draws are the plainest
    return [(f"random{first_seed}_{at}", codegen.load_design(d)) for at, d in enumerate(chosen)]


def strategies_of_designs() -> list[str]:
    return ["contractions", "graphs", "schedules", "chains", "tangles"]


def kernel_cycles(report: aiesim.Report) -> float:
    return sum(each.calls * each.cycles for each in report.kernels) or 1


def compare(design: Design, folder: Path) -> tuple[float, float]:
    """By how much the export's time, and that in its kernels alone, differ from the design's."""
    codegen.export_design(design, folder, force=True)
    text = (folder / "design.mlir").read_text()
    program = aiesim.parse_program(
        text, kernels=[aiesim.KernelFile(folder / "kernels.cc", ["-DAIESIM_STRICT"])]
    )
    report = run_exported(folder / DESIGN_FILE, program, {}).result.report
    if not report.check.passed:
        raise aiesim.RunError(report.check.failure)
    own = codegen.run_design(
        codegen.load_design(folder / DESIGN_FILE), timing_only=True
    ).result.report
    return report.time_us / own.time_us - 1, kernel_cycles(report) / kernel_cycles(own) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXAMPLE")
    parser.add_argument("--random", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the exports in this folder")
    options = parser.parse_args()
    designs = [*example_designs(options.names), *random_designs(options.random, options.seed)]
    differences = []
    with TemporaryDirectory() as scratch:
        for name, design in designs:
            try:
                differences.append(compare(design, Path(options.keep or scratch, name)))
                outcome = "right; time {:+.1%}, in kernels {:+.1%}".format(*differences[-1])
            except aiesim.Error as error:
                outcome = f"{type(error).__name__}: {error}"
            print(f"{name:20} {outcome}", flush=True)
    whole, inside = (sum(abs(each[at]) <= TOLERANCE for each in differences) for at in (0, 1))
    print(
        f"{len(differences)} of {len(designs)} exports pass their check. {whole} are within "
        f"{TOLERANCE:.0%} of their design's time, and {inside} of its cycles in kernels."
    )


if __name__ == "__main__":
    main()
