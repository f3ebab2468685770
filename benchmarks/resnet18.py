"""Runs a ResNet-18 with the weights of timm/resnet18.a1_in1k, in bf16 and quantised to i8.

pip install scikit-image
python -m benchmarks.resnet18 [--device npu2] [--keep FOLDER]

Nothing may be left on the host, and each photograph must get onnxruntime's top class.
"""

import argparse
import sys
import tempfile
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import helper
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, quantize_static
from PIL import Image, ImageOps
from safetensors.numpy import load_file

from aiesim.arrays import Array
from codegen.models.running import run_model

REPOSITORY = "timm/resnet18.a1_in1k"
PHOTOGRAPHS = ("chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")  # scikit-image's
SIDE = 224
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's pixels


def photographs() -> list[Array]:
    folder = Path(str(distribution("scikit-image").locate_file("skimage/data")))
    squares = (
        ImageOps.fit(Image.open(folder / e).convert("RGB"), (SIDE, SIDE)) for e in PHOTOGRAPHS
    )
    pixels = ((np.asarray(square) / 255 - MEAN) / DEVIATION for square in squares)
    return [np.ascontiguousarray(each.transpose(2, 0, 1)[None], np.float32) for each in pixels]


def resnet(weights: dict[str, Array]) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []

    def add(op: str, name: str, *inputs: str, **options: object) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{name}.out"], name, **options))
        return f"{name}.out"

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        pads = [weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = add("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=pads)
        statistics = ("weight", "bias", "running_mean", "running_var")
        return add("BatchNormalization", norm, x, *(f"{norm}.{each}" for each in statistics))

    x = add("Relu", "act1", convolve("image", "conv1", "bn1", 2))
    x = add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{at}" for layer in range(1, 5) for at in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = add("Relu", f"{block}.act1", convolve(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2", 1)
        if stride == 2:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = add("Relu", f"{block}.act2", add("Add", f"{block}.add", y, x))
    x = add("Flatten", "flatten", add("GlobalAveragePool", "pool", x))
    logits = add("Gemm", "fc", x, "fc.weight", "fc.bias", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, [1, 1000])],
        [onnx.numpy_helper.from_array(e, name) for name, e in weights.items() if e.ndim],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])


class Calibration(CalibrationDataReader):
    def __init__(self, images: list[Array]) -> None:
        self.feeds = ({"image": image} for image in images)

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def write_models(folder: Path, images: list[Array]) -> tuple[Path, Path]:
    """onnxruntime quantises the model, once it has folded the norms into the convolutions."""
    floats, folded, quantised = (folder / f"resnet18{e}.onnx" for e in ("", "_folded", "_qdq"))
    onnx.save(resnet(load_file(hf_hub_download(REPOSITORY, "model.safetensors"))), floats)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(floats, options)
    quantize_static(folded, quantised, Calibration(images), QuantFormat.QDQ, per_channel=True)
    return floats, quantised


def agrees(model: Path, dtype: str | None, image: Array, device: str) -> bool:
    started = time.process_time()
    run = run_model(model, {"image": image}, dtype=dtype, overrides={"device": device})
    seconds = time.process_time() - started
    (ours,), report = run.outputs.values(), run.report
    (theirs,) = onnxruntime.InferenceSession(model).run(None, {"image": image})
    print(
        f"{dtype or 'i8'}: class {ours.argmax()}, and {theirs.argmax()} in onnxruntime; logits "
        f"within {report.outputs[0].error:.2%}; {len(report.layers)} layers and "
        f"{len(report.untimed)} nodes on the host; {report.total('time_us') / 1000:.2f} ms "
        f"predicted, in {seconds:.0f} s of CPU time; {report.check}"
    )
    passed = report.check is not None and report.check.passed
    return passed and not report.untimed and ours.argmax() == theirs.argmax()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="npu1")
    parser.add_argument("--keep", type=Path, help="write the ONNX files to this folder")
    arguments, images = parser.parse_args(), photographs()
    with tempfile.TemporaryDirectory() as temporary:
        (folder := arguments.keep or Path(temporary)).mkdir(parents=True, exist_ok=True)
        models = zip(write_models(folder, images), ("bf16", None), strict=True)
        verdicts = [agrees(*model, image, arguments.device) for model in models for image in images]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
