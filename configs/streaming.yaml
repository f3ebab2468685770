# Two layers that run at once, on four columns each. H streams from one to the other.
device: npu2
workload:
  dims: {m: 512, d: 256, h: 512, n: 256}
  inputs:
    X: {dims: [m, d], dtype: bf16}
    W1: {dims: [d, h], dtype: bf16}
    W2: {dims: [h, n], dtype: bf16}
  temporaries:
    H: {dims: [m, h], dtype: bf16, value: relu(X @ W1)}
  outputs:
    Y: {dims: [m, n], dtype: f32, value: H @ W2}
