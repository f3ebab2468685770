# Two projections of one input, which is fetched once for both.
device: npu1
workload:
  dims: {m: 256, d: 256, n: 128}
  inputs:
    X: {dims: [m, d], dtype: bf16}
    Wk: {dims: [d, n], dtype: bf16}
    Wv: {dims: [d, n], dtype: bf16}
  outputs:
    K: {dims: [m, n], dtype: f32, value: X @ Wk}
    V: {dims: [m, n], dtype: f32, value: X @ Wv}
schedule:
  tile: {m: 64, n: 32, k: 64}
