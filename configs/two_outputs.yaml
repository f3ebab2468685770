# One matmul stored as f32 and as bf16, each at its own vector width, over one DMA channel.
device: npu1
workload:
  dims: {m: 256, n: 256, k: 256}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    wide: {dims: [m, n], dtype: f32, value: A @ B}
    narrow: {dims: [m, n], dtype: bf16, value: A @ B}
schedule:
  tile: {m: 32, n: 64, k: 64}
