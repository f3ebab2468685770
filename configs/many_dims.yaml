# Any dims in any order: two M dims around a batch, two K dims, and M innermost in the output.
device: npu2
workload:
  dims: {m1: 4, b: 3, m2: 24, n: 64, k1: 4, k2: 16}
  inputs:
    A: {dims: [m1, b, k1, m2, k2], dtype: bf16}
    B: {dims: [b, k1, k2, n], dtype: bf16}
  outputs:
    C: {dims: [b, n, m1, m2], dtype: f32, value: A @ B}
