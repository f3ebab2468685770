# Sizes that no tile divides: edge tiles are masked in the cores, and cut short on their way out.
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
