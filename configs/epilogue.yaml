# A fused epilogue with a bias along N, a scale along M, a scalar and a residual.
device: npu1
workload:
  dims: {m: 256, n: 256, k: 256}
  inputs:
    X: {dims: [m, k], dtype: bf16}
    W: {dims: [k, n], dtype: bf16}
    bias: {dims: [n], dtype: f32}
    row_scale: {dims: [m], dtype: f32}
    alpha: {dims: [], dtype: f32}
    residual: {dims: [m, n], dtype: bf16}
  outputs:
    Y: {dims: [m, n], dtype: bf16, value: gelu(X @ W * row_scale + bias) * alpha + residual}
schedule:
  tile: {m: 32, n: 32, k: 64}
