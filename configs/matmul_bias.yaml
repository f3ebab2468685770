# A bf16 matmul with a fused bias, on 2x2 cores of a Ryzen AI NPU.
device: npu1
workload:
  dims: {m: 1024, n: 1024, k: 512}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
    bias: {dims: [n], dtype: f32}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B + bias}
schedule:
  cores: {rows: 2, cols: 2}
  tile: {m: 64, n: 64, k: 64}
