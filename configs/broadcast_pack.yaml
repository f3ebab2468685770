# Weights broadcast over a batch, with no copy of them made. Give b and m with --shape X=2x8x3200.
device: npu1
workload:
  dims: {b: null, m: null, n: 8640, k: 3200}
  inputs:
    X: {dims: [b, m, k], dtype: f32}
    W: {dims: [n, k], dtype: f16}
  temporaries:
    Wb: {dims: [b, n, k], dtype: f16, value: W}
  outputs:
    Y: {dims: [b, m, n], dtype: f32, value: X @ Wb}
