# Two layers whose hidden activations stay in the mem tiles, so only Y is written to DRAM.
device: npu1
workload:
  dims: {m: 512, d: 256, h: 1024, n: 256}
  inputs:
    X: {dims: [m, d], dtype: bf16}
    W1: {dims: [d, h], dtype: bf16}
    b1: {dims: [h], dtype: f32}
    W2: {dims: [h, n], dtype: bf16}
    b2: {dims: [n], dtype: f32}
  temporaries:
    H: {dims: [m, h], dtype: bf16, value: relu(X @ W1 + b1)}
  outputs:
    Y: {dims: [m, n], dtype: f32, value: H @ W2 + b2}
schedule:
  tile: {m: 64, n: 64, k: 64}
