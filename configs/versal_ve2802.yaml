# A tall Versal array: eight cores to a column send their results as packets, taking turns.
device: ve2802
workload:
  dims: {m: 512, n: 512, k: 256}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B}
schedule:
  cores: {rows: 8, cols: 8}
  tile: {m: 32, n: 32, k: 64}
