# A gated MLP, whose gate and up projection run as one stage, on the same tiles of X.
device: npu1
workload:
  dims: {m: 256, d: 256, h: 512, n: 256}
  inputs:
    X: {dims: [m, d], dtype: bf16}
    W1: {dims: [d, h], dtype: bf16}
    W2: {dims: [d, h], dtype: bf16}
    W3: {dims: [h, n], dtype: bf16}
  temporaries:
    H: {dims: [m, h], dtype: bf16, value: silu(X @ W1) * (X @ W2)}
  outputs:
    Y: {dims: [m, n], dtype: f32, value: H @ W3}
schedule:
  tile: {m: 64, n: 32, k: 64}
