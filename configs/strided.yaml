# A view into a wider matrix: the DMAs follow the strides, so nothing is copied first.
device: npu1
workload:
  dims: {m: 128, n: 128, k: 64}
  inputs:
    A: {dims: [m, k], dtype: bf16, strides: [192, 1]}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B}
