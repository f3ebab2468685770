"""Runs a model, node by node."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from aiesim.arrays import Array
from aiesim.dtypes import DType
from aiesim.errors import Error, RefusedError
from codegen.compiled import Compiled
from codegen.design.examples import find_file
from codegen.design.format import DEFAULT_DEVICE
from codegen.design.loading import load_design
from codegen.design.model import Design
from codegen.frontends.onnx.fusion import Layer, plan
from codegen.frontends.onnx.host import node_name, run_on_host
from codegen.frontends.onnx.layers import OUTPUT, layer_workload
from codegen.frontends.onnx.loading import complete_inputs, first_lines, load_model
from codegen.frontends.onnx.report import HostNode, LayerReport, ModelReport
from codegen.pipeline import compile_design
from codegen.running import Run, run_compiled

_FLOATS = (DType.BF16, DType.F16, DType.F32)
_SHAPED_BY_VALUES = ("NonZero", "Compress", "Unique", "NonMaxSuppression")


@dataclass(frozen=True)
class ModelRun:
    outputs: dict[str, Array]  # none in a timing-only run
    report: ModelReport
    runs: tuple[Run, ...]  # for each of the report's designs, the first layer's that has it


def run_model(
    path: str | os.PathLike[str],
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    dtype: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    overrides: Mapping[str, object] | None = None,
    timing_only: bool = False,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
    **simulate_options: Any,
) -> ModelRun:
    """Run an ONNX model, with MatMul, Gemm and MatMulInteger on the array.

    `dtype` is the type of their float operands, by default the model's own. `overrides` set the
    device and the schedule of every layer. Inputs that are not given are seeded random values.
    """
    layers = _Layers(_float_type(dtype), _checked(overrides or {}), timing_only, simulate_options)
    file = find_file(path)
    model = load_model(file)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opsets.setdefault("", opsets.get("ai.onnx", 1))  # two names for the standard operators
    arrays, warnings = complete_inputs(model.graph, inputs or {}, shapes or {}, seed)
    constants = {
        name: array for name, array in _constants(model, opsets).items() if name not in arrays
    }
    values: dict[str, Any] = constants | arrays
    steps = plan(model.graph, constants)
    if not any(isinstance(step, Layer) for step in steps):
        raise RefusedError(f"{file}: has no MatMul, Gemm or MatMulInteger to run on the array")

    untimed = []
    for done, step in enumerate(steps, start=1):
        if isinstance(step, Layer):
            values[step.output] = layers.run(step, values)
        elif step.op_type != "Constant":
            if timing_only and layers.rows and step.op_type in _SHAPED_BY_VALUES:
                problem = "has a shape that depends on values; run without --timing-only"
                raise RefusedError(f"node {node_name(step)} ({step.op_type}) {problem}")
            values |= run_on_host(step, values, opsets)
            untimed.append(HostNode(node_name(step), step.op_type))
        if progress:
            progress(done / len(steps))
    designs = tuple(each.design for each in layers.shared.values())
    report = ModelReport(designs, tuple(layers.rows), tuple(untimed), (*warnings, *layers.warnings))
    outputs = {} if timing_only else _outputs(model.graph, values)
    return ModelRun(outputs, report, tuple(each.first for each in layers.shared.values()))


@dataclass(frozen=True)
class _Shared:
    index: int
    design: Design
    compiled: Compiled
    first: Run


@dataclass
class _Layers:
    """Runs layers on the array. Those with equal workloads share one program."""

    dtype: DType | None
    overrides: Mapping[str, object]
    timing_only: bool
    options: dict[str, Any]
    shared: dict[str, _Shared] = field(default_factory=dict)
    rows: list[LayerReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def run(self, layer: Layer, values: Mapping[str, Array]) -> Array:
        try:
            work = layer_workload(layer, values, self.dtype)
            shared, run = self.simulate(work.workload, work.inputs)
        except Error as error:
            error.args = (f"layer {layer.name} ({layer.nodes[0].op_type}): {error}",)
            raise
        report = run.result.report
        ops = tuple(node.op_type for node in layer.nodes)
        self.rows.append(LayerReport(layer.name, ops, shared.index, report))
        self.warnings += [f"layer {layer.name}: {w}" for w in (*work.warnings, *report.warnings)]
        if self.timing_only:
            return np.zeros(work.shape, work.element)  # the host's nodes need its shape
        return run.result.outputs[OUTPUT].reshape(work.shape).astype(work.element, copy=False)

    def simulate(self, workload: dict[str, Any], inputs: dict[str, Array]) -> tuple[_Shared, Run]:
        key = json.dumps(workload)
        if shared := self.shared.get(key):
            if self.timing_only:
                return shared, shared.first
            options = self.options | {"trace": False}
            return shared, run_compiled(shared.design, shared.compiled, inputs, **options)
        design = load_design({"device": DEFAULT_DEVICE, "workload": workload}, self.overrides)
        compiled = compile_design(design)
        run = run_compiled(design, compiled, inputs, timing_only=self.timing_only, **self.options)
        self.shared[key] = _Shared(len(self.shared), design, compiled, run)
        return self.shared[key], run


def _float_type(name: str | None) -> DType | None:
    if name is None:
        return None
    with suppress(ValueError):
        if (dtype := DType(name)) in _FLOATS:
            return dtype
    raise RefusedError(
        f"--dtype {name}: choose from {', '.join(_FLOATS)}. To run in integers, quantise the "
        "model, so that it has MatMulInteger nodes"
    )


def _checked(overrides: Mapping[str, object]) -> Mapping[str, object]:
    for key in overrides:
        if key.partition(".")[0] not in ("device", "schedule"):
            raise RefusedError(
                f"--set {key}: a model takes only keys under device and schedule; "
                "--shape gives its sizes, and --dtype its type"
            )
    return overrides


def _constants(model: onnx.ModelProto, opsets: Mapping[str, int]) -> dict[str, Array]:
    constants = {}
    if model.graph.sparse_initializer:
        raise RefusedError("the model has sparse initializers, which are not supported")
    for entry in model.graph.initializer:
        try:
            constants[entry.name] = onnx.numpy_helper.to_array(entry)
        except (ValueError, TypeError, KeyError) as error:
            raise RefusedError(f"initializer {entry.name}: {first_lines(error)}") from None
    for node in model.graph.node:
        if node.op_type == "Constant":
            constants |= run_on_host(node, {}, opsets)
    return constants


def _outputs(graph: onnx.GraphProto, values: Mapping[str, object]) -> dict[str, Array]:
    for entry in graph.output:
        value = values[entry.name]
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind == "O":
            raise RefusedError(f"output {entry.name} is not a tensor of numbers, as each must be")
    return {entry.name: np.asarray(values[entry.name]) for entry in graph.output}
