# i4 weights with a scale for each group of 32, widened to bf16 in the cores just before use.
device: npu1
workload:
  dims: {m: 128, n: 256, group: 8, k: 32}
  inputs:
    X: {dims: [m, group, k], dtype: bf16}
    Q: {dims: [group, k, n], dtype: i4}
    scale: {dims: [group, n], dtype: bf16}
  temporaries:
    W: {dims: [group, k, n], dtype: bf16, value: Q * scale}
  outputs:
    Y: {dims: [m, n], dtype: f32, value: X @ W}
schedule:
  tile: {m: 32, n: 64, k: 64}
