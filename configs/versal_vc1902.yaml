# A first-generation Versal array: no mem tiles, so the host packs and the shims feed the cores.
device: vc1902
workload:
  dims: {m: 256, n: 256, k: 128}
  inputs:
    A: {dims: [m, k], dtype: i8}
    B: {dims: [k, n], dtype: i8}
  outputs:
    C: {dims: [m, n], dtype: i32, value: A @ B}
schedule:
  cores: {rows: 8, cols: 8}
  tile: {m: 32, n: 32, k: 64}
