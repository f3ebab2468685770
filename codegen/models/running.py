"""Runs an ONNX model: the host's nodes in onnxruntime, and the rest on the simulated array."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from aiesim.arrays import Array
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.design.examples import find_file
from codegen.design.model import chosen_device, translated_design
from codegen.design.onnx_models import check_overrides, float_type, nothing_to_run
from codegen.frontends.onnx.inputs import complete_inputs
from codegen.frontends.onnx.model import load_model, node_name, operator
from codegen.frontends.onnx.translation import Translator
from codegen.models.comparison import compare_outputs
from codegen.models.layers import LayerReport, layers_of, with_loads
from codegen.models.report import HostNode, ModelReport
from codegen.pipeline import compile_design
from codegen.running import Run, narrowed, run_compiled

_SHAPED_BY_VALUES = ("NonZero", "Compress", "Unique", "NonMaxSuppression")
_LOOK_UPS = ("Gather", "GatherElements", "GatherND")
_TRIFLE = 0.01  # of the elements that the array's stages make


@dataclass(frozen=True)
class ModelRun:
    outputs: dict[str, Array]  # none in a timing-only run
    report: ModelReport
    runs: tuple[Run, ...]  # of each of the report's designs


def run_model(
    path: str | os.PathLike[str],
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    dtype: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    overrides: Mapping[str, object] | None = None,
    timing_only: bool = False,
    seed: int = 0,
    progress: Callable[[str, float | None], None] = lambda phase, done: None,
    **simulate_options: Any,
) -> ModelRun:
    """Run an ONNX model, with every node that the array can take on the array.

    `dtype` is the type of float operands and of what stages store, by default the model's own.
    `overrides` set the device and the schedule. Inputs that are not given are seeded random values.
    `progress` is called with what is being done and, if that is known, the share of it done.
    """
    check_overrides(overrides := overrides or {})
    device, narrow, file = chosen_device(overrides), float_type(dtype), find_file(path)
    progress("Translating", None)
    model = load_model(file)
    arrays, warnings = complete_inputs(model, inputs or {}, shapes or {}, seed)
    translator = Translator(model, arrays, narrow, device)
    runs: list[Run] = []
    layers: list[LayerReport] = []
    elements = 0
    while segment := translator.next_segment():
        part = f" part {len(runs) + 1}" if runs else ""
        progress(f"Generating{part}", None)
        design = translated_design(segment.translation, str(file), overrides)
        compiled, spec = compile_design(design), design.spec
        given = {} if timing_only else segment.inputs
        given = {e: narrowed(e, given[e], spec.inputs[e].dtype, warnings) for e in given}
        options = {"timing_only": timing_only, **simulate_options}
        simulating = partial(_simulating, progress, part)
        run = run_compiled(design, compiled, given, progress=simulating, **options)
        layers += layers_of(run, len(runs), segment.nodes)
        runs.append(run)
        warnings += run.result.report.warnings
        workload = design.workload()
        elements += sum(prod(workload.shape(tensor)) for tensor in workload.definitions)
        if timing_only:
            _refuse_shapes_from_values([model.nodes[at] for at in translator.waiting])
        for name, (tensor, shape, element) in segment.results.items():
            made = np.zeros(shape, element) if timing_only else run.result.outputs[tensor]
            translator.on_host[name] = made.reshape(shape).astype(element, copy=False)
    if not runs:
        raise nothing_to_run(file)

    designs, reports = tuple(e.design for e in runs), tuple(e.result.report for e in runs)
    warnings += _untimed_work(translator, elements)
    outputs = {} if timing_only else {name: _output(name, translator) for name in model.outputs}
    progress("Comparing with onnxruntime", None)
    compared, skipped = compare_outputs(model, designs, arrays, outputs) if outputs else ((), ())
    if narrow in (DType.BF16, DType.F16) and any(each.failure for each in compared):
        warnings.append(f"the model may be too sensitive for {narrow}; try --dtype f32")
    untimed = tuple(HostNode(node_name(node), node.op_type) for node in translator.hosted)
    timed = tuple(with_loads(layers, runs))
    report = ModelReport(designs, reports, timed, untimed, compared, (*warnings, *skipped))
    return ModelRun(outputs, report, tuple(runs))


def _simulating(progress: Callable[[str, float | None], None], part: str, done: float) -> None:
    """The check follows the simulation's last report."""
    progress(*((f"Simulating{part}", done) if done < 1 else (f"Checking{part}", None)))


def _untimed_work(translator: Translator, on_array: int) -> list[str]:
    """A look-up only picks the rows that the array then reads. Other work may matter."""
    touched: Counter[str] = Counter()
    for node in (node for node in translator.hosted if operator(node) not in _LOOK_UPS):
        names = (*node.input, *node.output)
        touched[operator(node)] += max(getattr(translator.on_host.get(e), "size", 0) for e in names)
    if touched.total() <= _TRIFLE * on_array:
        return []
    return [
        f"the time leaves out {', '.join(kind for kind, _ in touched.most_common())}, which the "
        f"host runs on {touched.total():,} elements, where the array makes {on_array:,}"
    ]


def _refuse_shapes_from_values(nodes: Sequence[onnx.NodeProto]) -> None:
    for node in nodes:
        if operator(node) in _SHAPED_BY_VALUES:
            problem = "has a shape that depends on values; run without --timing-only"
            raise RefusedError(f"node {node_name(node)} ({node.op_type}) {problem}")


def _output(name: str, translator: Translator) -> Array:
    value = translator.on_host[name]
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind == "O":
        raise RefusedError(f"output {name} is not a tensor of numbers, as each must be")
    return np.asarray(value)
