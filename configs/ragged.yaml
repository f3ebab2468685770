# Sizes that no tile divides: the host pads the inputs and crops the result, and is charged for it.
device: npu1
workload:
  dims: {m: 13, n: 19, k: 17}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B}
schedule:
  cores: {rows: 4, cols: 3}
