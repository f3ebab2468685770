"""Exports the Ryzen examples and random designs, and runs each export from its own C++.

    python -m benchmarks.exports [--random 100] [--keep DIR] [NAME ...]

An export must pass its design's check, and take within 15% of its design's time. A NAME picks an
example, or a random design such as rows3.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, given, seed, settings

import aiesim
import codegen
from codegen.design.examples import examples
from codegen.design.model import Design
from codegen.export.checking import run_exported
from codegen.export.marker import DESIGN_FILE
from tests.codegen.generator.strategies import chains, contractions, graphs, schedules, tangles
from tests.codegen.generator.value_strategies import attention, pointwise, rows, windows

RYZEN, TOLERANCE = ("npu1", "npu2"), 0.15
STRATEGIES = contractions, pointwise, rows, attention, windows, graphs, schedules, chains, tangles


def example_designs() -> Iterator[tuple[str, Design]]:
    for name in examples():
        try:
            design = codegen.load_design(name)
        except aiesim.RefusedError:  # an MLIR-AIE program, which is no design
            continue
        if design.device.name in RYZEN:
            open_dims = [dim for dim, size in design.spec.dims.items() if size is None]
            yield Path(name).stem, design.with_shapes({}, dict.fromkeys(open_dims, 2))


def drawn_from(strategy, count: int, first_seed: int) -> list[dict]:
    drawn: list[dict] = []

    @seed(first_seed)
    @settings(
        max_examples=8 * count + 8,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
    )
    @given(strategy())
    def draw(data: dict) -> None:
        if data["device"] in RYZEN and all(data["workload"] != e["workload"] for e in drawn):
            drawn.append(data)

    draw()
    # Hypothesis begins with the plainest, and often draws several that are nearly alike.
    return [drawn[len(drawn) * (at + 1) // count - 1] for at in range(count)]


def random_designs(count: int, first_seed: int) -> Iterator[tuple[str, Design]]:
    for number, strategy in enumerate(STRATEGIES):
        share = len(range(number, count, len(STRATEGIES)))
        for at, data in enumerate(drawn_from(strategy, share, first_seed) if share else ()):
            yield f"{strategy.__name__}{at}", codegen.load_design(data)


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
    exported = codegen.load_design(folder / DESIGN_FILE)
    own = codegen.run_design(exported, timing_only=True).result.report
    return report.time_us / own.time_us - 1, kernel_cycles(report) / kernel_cycles(own) - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--random", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="keep the exports in this folder")
    options = parser.parse_args()
    designs = [*example_designs(), *random_designs(options.random, options.seed)]
    designs = [each for each in designs if not options.names or each[0] in options.names]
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
