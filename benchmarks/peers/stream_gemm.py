"""Stream's estimate of a bf16 product of M, N and K, on 4x4 Strix cores in tiles of 64 cubed."""

import sys
from importlib.resources import files
from pathlib import Path

import onnx
import yaml
from stream.api import SolveOptions, evaluate_mapping

m, n, k = map(int, sys.argv[1:])
bf16 = onnx.TensorProto.BFLOAT16
graph = onnx.helper.make_graph(
    nodes=[onnx.helper.make_node("Gemm", ["A", "B"], ["Y"], name="Gemm")],
    name="gemm",
    inputs=[onnx.helper.make_tensor_value_info("A", bf16, [m, k])],
    outputs=[onnx.helper.make_tensor_value_info("Y", bf16, [m, n])],
    initializer=[onnx.TensorProto(name="B", data_type=bf16, dims=[k, n])],
)
onnx.save(onnx.helper.make_model(graph), "gemm.onnx")

layer = {
    "name": "Gemm",
    "core_allocation": [[6 * column + row for column in range(4) for row in range(2, 6)]],
    "inter_core_tiling": [[{"dim": dim, "split": 4} for dim in ("D0", "D2")]],
    "kernel": {"name": "gemm", "kwargs": {"m": 64, "k": 64, "n": 64, "layout": "default"}},
}
tiling = [{"dim": f"Gemm.{dim}", "tile": 64} for dim in ("D1", "D0", "D2")]
mapping = {
    "layers": [layer],
    "fused_groups": [{"name": "all", "layers": ["Gemm"], "intra_core_tiling": tiling}],
    "runtime_args": {name: {} for name in "ABY"},
}
Path("mapping.yaml").write_text(yaml.safe_dump(mapping))

hardware = str(files("stream") / "inputs/aie/hardware/whole_array_strix.yaml")
options = SolveOptions(nb_cols_to_use=4)
print(evaluate_mapping(hardware, "gemm.onnx", "stream", "mapping.yaml", options).cycles)
