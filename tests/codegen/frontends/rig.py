"""Tiny ONNX models, and what their workloads mean."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from aiesim.arrays import numpy_dtype
from aiesim.device.loading import load_device
from codegen.design.model import translated_design
from codegen.frontends.onnx.host import run_whole
from codegen.frontends.onnx.inputs import complete_inputs
from codegen.frontends.onnx.model import load_model
from codegen.frontends.onnx.translation import Translator
from codegen.reference.bounds import Bounds
from codegen.reference.evaluation import Evaluation


def save(inputs, outputs, nodes, constants="", functions="", opset=21, **weights):
    """`weights` are initializers: arrays, or the shapes of random floats."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1, "com.microsoft" : 1]>'
    constants = constants and f"<{constants}>"
    text = f"{header} g ({inputs}) => ({outputs}) {constants} {{ {nodes} }} {functions}"
    model, random = onnx.parser.parse_model(text), np.random.default_rng(1)
    for name, given in weights.items():
        array = random.uniform(-1, 1, given).astype("f4") if isinstance(given, tuple) else given
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, "m.onnx")
    return "m.onnx"


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(2).integers(limits.min, limits.max, shape, dtype)


def meaning(path, dtype=None):
    """A model's outputs by the reference and by onnxruntime, its designs and host nodes."""
    model = load_model(Path(path))
    inputs, _ = complete_inputs(model, {}, {}, seed=0)
    translator, designs = Translator(model, inputs, dtype, load_device("npu1")), []
    while segment := translator.next_segment():
        designs.append(design := translated_design(segment.translation, path, {}))
        made = evaluated(design, {**design.constants, **segment.inputs})
        for name, (tensor, shape, element) in segment.results.items():
            translator.on_host[name] = made[tensor].reshape(shape).astype(element)
    ours = [translator.on_host[name] for name in model.outputs]
    theirs = run_whole(model, inputs)
    return ours, theirs, designs, [node.op_type for node in translator.hosted]


def evaluated(design, arrays):
    workload, known = design.workload(), {}
    with ThreadPoolExecutor(1) as pool:
        for name, tensor in workload.tensors.items():
            if tensor.value is None:
                array = arrays[name].astype(numpy_dtype(tensor.dtype))
            else:
                array = Evaluation(workload, tensor, known, {}, design.schedule).whole(pool).value
            known[name] = Bounds.exactly(
                tensor.dtype, np.broadcast_to(array, workload.shape(tensor))
            )
    return {name: known[name].value for name in workload.outputs}
