"""Prints what the defaults, the tuner and the dataflows achieve. Times on a chip are predictions.

python -m benchmarks.tuning [--budget N] [PART]...
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product as combinations
from statistics import geometric_mean
from time import process_time

from threadpoolctl import threadpool_limits

import aiesim
import codegen
from aiesim.report.model import Report
from benchmarks.measuring import numpy_matmul
from benchmarks.problems import Design, product
from benchmarks.tuning_problems import VARIED, four_bit, grouped_attention, ragged_pairs
from codegen.calibration.designs import gemm_design
from codegen.calibration.measurements import GEMMS, Gemm, read_measurements
from codegen.pipeline import build_graph, compile_choices
from codegen.search.estimate import estimate
from codegen.search.work import work_of
from codegen.switches.choosing import choose

_Rows = Iterator[Sequence[str]]
_NUMERICS = ("accumulate", "bfp16")
_ADVISED = (
    "matmul_bias",
    "mlp",
    "minilm_ffn",
    "resident",
    "versal_ve2802",
    "attention",
    "q4_decode",
)
_KRACKAN = "ryzen-ai-350"
_RAGGED_DRAWS = 60
# Microseconds on a Strix with bfp16 products, by head size, heads and groups. From Xilinx/mlir-air
# at e972f2942, programming_examples/kernel_registry/details/FlashAttention_bf16.md.
_MEASURED_ATTENTION = {
    (64, 32, 32): 16_900,
    (64, 14, 2): 7_270,
    (128, 12, 2): 14_500,
    (128, 16, 2): 19_100,
    (128, 16, 8): 17_600,
    (128, 24, 8): 25_900,
    (128, 32, 8): 35_000,
}
_TIMED_ADVICE = """
import atexit, sys, time
from aiesim_cli.main import main
from codegen.tuning import advice

def timed(*args, with_advice=advice.with_advice):
    start = time.process_time()
    report = with_advice(*args)
    print(time.process_time() - start, file=sys.stderr)
    atexit.register(lambda: print(time.process_time(), file=sys.stderr))
    return report

advice.with_advice = timed
main()
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the defaults and the tuner.")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(_PARTS)}; by default all")
    parser.add_argument("--budget", type=int, help="simulations for each search")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in _PARTS]:
        parser.error(f"there is no part {unknown[0]}")
    _predict(product("npu1", 8, 8, 8))  # so that no figure includes loading the engine
    for name in options.parts or _PARTS:
        _show(_PARTS[name](options.budget))


def defaults(budget: int | None) -> _Rows:
    yield "Problem", "Default (us)", "Tuned (us)", "Ratio", "Dispatch aside"
    ratios = []
    for name, design in VARIED.items():
        default, tuned = _predict(design), _tuned(design, budget)
        ratios.append((default.time_us / tuned.time_us, _busy_us(default) / _busy_us(tuned)))
        yield name, f"{default.time_us:,.1f}", f"{tuned.time_us:,.1f}", *_times(ratios[-1])
    means = map(geometric_mean, zip(*ratios, strict=True))
    yield "Geometric mean (target: at most 1.15x)", "", "", *_times(means)
    yield "Worst (target: at most 1.25x)", "", "", *_times(map(max, zip(*ratios, strict=True)))


def ragged(_: int | None) -> _Rows:
    yield "Problem (m x n x k)", "Ragged (us)", "Next whole (us)", "Ratio", "Dispatch aside"
    ratios = []
    for name, *designs in ragged_pairs(_RAGGED_DRAWS):
        odd, whole = map(_predict, designs)
        ratios.append((odd.time_us / whole.time_us, _busy_us(odd) / _busy_us(whole)))
        yield name, f"{odd.time_us:,.1f}", f"{whole.time_us:,.1f}", *_times(ratios[-1])
    yield "Geometric mean", "", "", *_times(map(geometric_mean, zip(*ratios, strict=True)))
    yield "Worst (target: at most 1.25x)", "", "", *_times(map(max, zip(*ratios, strict=True)))


def targets(_: int | None) -> _Rows:
    yield "Case, with no schedule", "Predicted", "Target"
    report = _predict("convolution")
    yield "3x3 i8 convolution, 56x56x64 to 64, npu1", f"{report.utilization:.1%} utilization", "50%"
    for (size, heads, groups), measured_us in _MEASURED_ATTENTION.items():
        time_us = _predict(grouped_attention(_KRACKAN, 2048, size, heads, groups)).time_us
        case = f"Causal attention, 2048 tokens, {heads} heads of {size} in {groups} groups"
        yield case, f"{time_us:,.0f} us", f"at most {measured_us:,} us"
    quantised = four_bit(_KRACKAN, 1, 8192, 4096, math="fast")
    plain = _predict(product(_KRACKAN, 1, 8192, 4096, "bf16 bf16", math="fast", prepacked=["B"]))
    gain = plain.time_us / _predict(quantised).time_us
    yield "4-bit GEMV of 8192x4096, over bf16", f"{gain:.2f}x", "at least 2.5x"
    for name, design in (("4-bit GEMV", quantised), ("attention", VARIED["attention, decode"])):
        program = codegen.generate(codegen.load_design(design))
        read = aiesim.simulate(program, timing_only=True).report.dram_bytes()[0]
        once = sum(each.nbytes for each in program.tensors if each.kind == "input")
        yield f"DRAM reads of the {name} in decode", f"{read / once:.3f}x its inputs", "1x"


def searching(_: int | None) -> _Rows:
    yield "Problem", "Choosing (s)", "Lowering the choice (s)", "Estimate, over the simulated time"
    for name, source in VARIED.items():
        design = codegen.load_design(source)
        graph = build_graph(design.workload(), design.schedule, design.device)
        start, choices, chosen = process_time(), choose(graph), process_time()
        compiled, lowered = compile_choices(graph, choices), process_time()
        report = aiesim.simulate(compiled.program, timing_only=True).report
        guess_us = sum(estimate(work_of(plan)) for plan in compiled.plans) / report.device.clock_mhz
        ratio = f"{guess_us / _busy_us(report):.2f}x" if len(choices) == 1 else ""
        yield name, f"{chosen - start:.2f}", f"{lowered - chosen:.2f}", ratio


def advice(_: int | None) -> _Rows:
    yield "Run", "CPU time (s)", "Of it for advice (s)", "Added (target: at most 50%)", "Tips"
    for name, flags in combinations(_ADVISED, ([], ["--timing-only"])):
        command = [sys.executable, "-c", _TIMED_ADVICE, "run", name, "--json", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        advising, whole = map(float, done.stderr.split()[-2:])
        tips = len(json.loads(done.stdout)["suggestions"])
        added = f"{advising / (whole - advising):.0%}"
        yield " ".join([name, *flags]), f"{whole:.2f}", f"{advising:.2f}", added, str(tips)


def stock(budget: int | None) -> _Rows:
    yield "2048 cubed, bf16 to f32, ryzen-8700g", "Measured", "Target"
    design = product("ryzen-8700g", 2048, 2048, 2048, tile={"m": 64, "k": 64, "n": 32})
    gain = _predict(design).time_us / _tuned(design, budget).time_us
    yield "Predicted gain over the stock 64x64x32 (m, k, n)", f"{gain:.2f}x", "at least 1.35x"
    with threadpool_limits(1):
        call = numpy_matmul(2048, 2048, 2048)
        matmul = min(_cpu_seconds(call) for _ in range(3))
        seconds = _cpu_seconds(lambda: _tuned(design, budget))
    cost = f"{seconds / matmul:.0f}x ({seconds:.1f} s against {matmul:.3f} s)"
    yield "CPU time of tuning, over numpy.matmul on one thread", cost, "at most 100x"


def dataflows(_: int | None) -> _Rows:
    yield "Schedule", "Predicted (us)", "DRAM reads, over one of each operand"
    size, tile = 1024, {"m": 64, "k": 64, "n": 32}
    flows = ("output_stationary", "a_resident", "b_resident", "resident")
    schedules: dict[str, Design] = {f"dataflow: {name}": {"dataflow": name} for name in flows}
    schedules["prepacked: [B]"] = {"prepacked": ["B"]}
    for name, schedule in schedules.items():
        report = _predict(product("ryzen-8700g", size, size, size, "i8 i32", tile=tile, **schedule))
        yield f"`{name}`", f"{report.time_us:,.1f}", f"{report.traffic.l3_to_l2 / 2 / size**2:.2f}x"


def matvec(_: int | None) -> _Rows:
    yield (
        "1x4096x4096, no schedule",
        "Predicted (us)",
        "Of the bound of DRAM and one stream a shim",
        "Bound",
    )
    devices = ("npu1", "npu2", "ryzen-7940hs", "ryzen-8700g", "ryzen-ai-350", "ryzen-ai-max-395")
    for device, types, b_dims in combinations(devices, ("bf16 f32", "i8 i32"), ("kn", "nk")):
        report = _predict(product(device, 1, 4096, 4096, types, b_dims=b_dims))
        nbytes = 4096 * 4097 * (1 if "i8" in types else 2) + 4096 * 4
        chip = aiesim.load_device(device)
        streams = len(chip.shim_dma_columns) * chip.timing.stream.bytes_per_cycle * chip.clock_mhz
        bound_us = nbytes / min(chip.timing.dram.gb_per_s * 1000, streams)
        case = f"{device}, {types.split()[0]}, B[{', '.join(b_dims)}]"
        yield case, f"{report.time_us:,.1f}", f"{bound_us / _busy_us(report):.1%}", report.bound


def exhaustive(budget: int | None) -> _Rows:
    yield "On 2x2 cores of npu1", "Designs", "Their fewest cycles", "Tuned", "Simulated"
    for m, n, k in ((16, 16, 32), (32, 32, 16), (8, 64, 32)):
        design = product("npu1", m, n, k, cores={"rows": 2, "cols": 2})
        cycles = [_predict({**design, "schedule": each}).cycles for each in _grid(m, n, k)]
        tuning = codegen.tune(codegen.load_design(design), budget=budget)
        figures = len(cycles), min(cycles), tuning.report.cycles, len(tuning.ranking)
        yield f"{m}x{n}x{k}", *(f"{figure:,}" for figure in figures)


def published(budget: int | None) -> _Rows:
    yield "Problem (m x n x k)", "Designs", "Their best (us)", "Tuned (us)", "Gain"
    problems: dict[str, list[Design]] = {}
    for row in read_measurements(GEMMS, Gemm):
        sizes = f"{row.m}x{row.n}x{row.k} {row.in_dtype} to {row.out_dtype}"
        design = gemm_design(row, aiesim.load_device(row.machine))
        problems.setdefault(f"{row.machine} {sizes}, B {row.b_layout}", []).append(design)
    gains = []
    for name, designs in problems.items():
        theirs = min(_predict(design).time_us for design in designs)
        numerics = {key: designs[0]["schedule"][key] for key in _NUMERICS}
        ours = _tuned({**designs[0], "schedule": numerics}, budget).time_us
        gains.append(theirs / ours)
        yield name, str(len(designs)), f"{theirs:,.1f}", f"{ours:,.1f}", f"{gains[-1]:.3f}x"
    yield "Least (target: at least 1x)", "", "", "", f"{min(gains):.3f}x"
    yield "Geometric mean", "", "", "", f"{geometric_mean(gains):.3f}x"


def _grid(m: int, n: int, k: int) -> Iterator[Design]:
    """Yields every array and unpadded tile, with two dataflows, each l2_k, and both depths."""
    sides = (
        [side for side in range(unit, size + 1, unit) if size % side == 0]
        for size, unit in ((m, 4), (n, 4), (k, 8))
    )
    flows = ("output_stationary", "resident")
    for rows, cols, *tile, dataflow, depth in combinations((1, 2), (1, 2), *sides, flows, (1, 2)):
        for l2_k in {tile[2], k} if dataflow == flows[0] else [k]:
            yield {
                "cores": {"rows": rows, "cols": cols},
                "tile": dict(zip("mnk", tile, strict=True)),
                "dataflow": dataflow,
                "l2_k": l2_k,
                "buffers": dict.fromkeys("ABC", depth),
            }


def _predict(design: Design | str) -> Report:
    return aiesim.simulate(codegen.generate(codegen.load_design(design)), timing_only=True).report


def _tuned(design: Design, budget: int | None) -> Report:
    return codegen.tune(codegen.load_design(design), budget=budget).report


def _cpu_seconds(call: Callable[[], object]) -> float:
    start = process_time()
    call()
    return process_time() - start


def _busy_us(report: Report) -> float:
    """Gives the array's time and the host's copies."""
    reconfiguration = sum(stage.reconfiguration_us for stage in report.stages)
    return report.time_us - report.dispatch_us - reconfiguration


def _times(ratios: Iterable[float]) -> list[str]:
    return [f"{ratio:.3f}x" for ratio in ratios]


def _show(rows: _Rows) -> None:
    """Prints a Markdown table, row by row."""
    header = next(rows)
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()


_PARTS: dict[str, Callable[[int | None], _Rows]] = {
    part.__name__: part
    for part in (
        *(defaults, searching, ragged, targets, advice),
        *(stock, dataflows, matvec, exhaustive, published),
    )
}

if __name__ == "__main__":
    main()
