"""Compares the cycles predicted from mlir-aie's stock C++ with those traced on chips.

    python -m benchmarks.stock_times PATH/TO/mlir-aie

Each trace whose kernel the checkout has is used. The traces are of later versions of the kernels.
"""

import csv
import sys
from pathlib import Path
from statistics import fmean, median

import numpy as np

import aiesim
import codegen.calibration
from benchmarks.stock_kernels import kernel_files

TRACES = Path(codegen.calibration.__file__).with_name("data") / "kernel_calls.csv"

# By a trace's kernel, dtype, size and options: the file, its flags, the function and its
# arguments, of which * is a buffer.
CALLS = {
    "add bfloat16 1024": "add.cc eltwise_add_bf16_vector * * *",
    "mul bfloat16 1024": "mul.cc eltwise_mul_bf16_vector * * *",
    "mul_add bfloat16 1024": "scale_shift.cc eltwise_mul_add_bf16_vector * * * 1",
    "relu bfloat16 1024": "relu.cc bf16_relu * *",
    "gelu bfloat16 1024": "gelu.cc gelu_bf16 * *",
    "silu bfloat16 1024": "silu.cc silu_bf16 * *",
    "bf16_exp bfloat16 1024": "bf16_exp.cc exp_bf16_1024 * *",
    "softmax bfloat16 1024": "softmax.cc softmax_bf16 * * 1024",
    "rms_norm bfloat16 1024 cols=1024": "rms_norm.cc rms_norm * * 1024",
    "layer_norm_f32 float32 1024 cols=1024": "layer_norm.cc layer_norm_f32 * * 1024",
    "rope bfloat16 1024 cols=1024": "rope.cc rope * * * 1024",
    "reduce_add int32 1024": "reduce_add.cc reduce_add_vector * * 1024",
    "reduce_max int32 1024": "reduce_max.cc reduce_max_vector * * 1024",
    "reduce_max bfloat16 1024": "reduce_max.cc reduce_max_vector_bfloat16 * * 1024",
    "passthrough int16 1024": "passThrough.cc -DBIT_WIDTH=16 passThroughLine * * 1024",
    "passthrough int16 4096": "passThrough.cc -DBIT_WIDTH=16 passThroughLine * * 4096",
    "passthrough int32 2048": "passThrough.cc -DBIT_WIDTH=32 passThroughLine * * 2048",
    "passthrough uint8 4096": "passThrough.cc -DBIT_WIDTH=8 passThroughLine * * 4096",
    "scale int16 1024": "scale.cc -DBIT_WIDTH=16 vector_scalar_mul_vector * * * 1024",
    "scale int32 1024": "scale.cc -DBIT_WIDTH=32 vector_scalar_mul_vector * * * 1024",
    "mv int16_int32 32x32": "mv.cc matvec_vectorized_i16_i32 * * *",
    "mm bfloat16_float32 64x32x64": "mm.cc -DDIM_K=32 -Dbf16_f32_ONLY matmul_bf16_f32 * * *",
    "mm int16_int32 64x32x64": "mm.cc -DDIM_K=32 -Di16_i32_ONLY matmul_i16_i32 * * *",
    "mm int8_int32 64x32x64": "mm.cc -DDIM_K=32 -Di8_i32_ONLY matmul_i8_i32 * * *",
    "mm bfloat16_float32 64x64x64 b_col_maj=True": (
        "mm.cc -DB_COL_MAJ -Dbf16_f32_ONLY matmul_bf16_f32 * * *"
    ),
    "mm_bfp bfp16ebs8 64x64x64": "mm_bfp.cc matmul_vectorized_bfp16 * * *",
    "mm_bfp bfloat16 64x64x64 mixed=True": (
        "mm_bfp_mixed.cc matmul_vectorized_different_datatypes * * *"
    ),
    "mm_activation_epilogue float32 1024 identity": (
        "mm_activation_epilogue.cc mm_activation_epilogue_row * * 1024 0"
    ),
    "mm_activation_epilogue float32 1024 silu": (
        "mm_activation_epilogue.cc mm_activation_epilogue_row * * 1024 1"
    ),
    "mm_activation_epilogue float32 1024 gelu": (
        "mm_activation_epilogue.cc mm_activation_epilogue_row * * 1024 2"
    ),
    "conv2dk1 int8_uint8 2048": "conv2dk1.cc -DINT8_ACT conv2dk1_i8 * * * 32 64 64 6",
    "conv2dk1_i8 int8 2048": "conv2dk1_i8.cc -DINT8_ACT conv2dk1_i8 * * * 32 64 64 6",
    "conv2dk1_skip uint8 2048 input_channels=128;output_channels=64": (
        "conv2dk1_skip.cc -DINT8_ACT conv2dk1_skip_i8 * * * * * 32 128 64 8 1"
    ),
    "conv2dk3 uint8 2048": "conv2dk3.cc -DUINT8_ACT conv2dk3_ui8 * * * * * 32 64 64 3 3 1 9 0",
    "conv2dk14 uint8_int8 12544": "conv2dk14.cc -DUINT8_ACT conv2dk14_i8 * * * 224 4 16 14 10",
    "filter2d uint8 1920": "filter2d.cc filter2dLine * * * * 1920 *",
}


def predict(checkout: Path, chip: str, call: str):
    """The cycles inside the call and its counts, or None if the checkout has no such file."""
    file, *words = call.split()
    flags = " ".join(word for word in words if word.startswith("-"))
    function, *arguments = (word for word in words if not word.startswith("-"))
    folders = ["aie2p", "aie2", "generic"] if chip == "npu2" else ["aie2", "generic"]
    names = [f"{folder}/{file}" for folder in folders]
    name = next((each for each in names if (checkout / "aie_kernels" / each).is_file()), None)
    if name is None:
        return None
    harness = aiesim.KernelHarness(kernel_files(checkout, name, flags), chip)
    cycles = harness.call(
        function, *(np.ones(65536, np.uint8) if a == "*" else int(a) for a in arguments)
    )
    return cycles - aiesim.load_device(chip).timing.kernel.call_cycles, harness.counts


def main(checkout: Path) -> None:
    errors = []
    for row in csv.DictReader(TRACES.read_text().splitlines()):
        key = " ".join(row[column] for column in ("kernel", "dtype", "size", "options")).strip()
        if key in CALLS and (found := predict(checkout, row["chip"], CALLS[key])):
            errors.append(found[0] / int(row["cycles"]) - 1)
            print(
                f"{row['chip']} {key[:48]:48} {row['cycles']:>6} {errors[-1]:+5.0%}  {found[1]}",
                flush=True,
            )
    sizes = [abs(error) for error in errors]
    print(
        f"{len(errors)} traces: the error is {median(sizes):.0%} in the median and "
        f"{fmean(sizes):.0%} in the mean, and runs from {min(errors):+.0%} to {max(errors):+.0%}"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
