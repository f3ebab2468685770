device: npu1
workload:
  dims: {m: 16, d: 32, h: 32, n: 16}
  inputs:
    X: {dims: [m, d], dtype: i8}
    W1: {dims: [d, h], dtype: i4}
    W2: {dims: [h, n], dtype: i8}
    bias: {dims: [n], dtype: i32}
  temporaries:
    H: {dims: [m, h], dtype: i8, value: X @ W1}
  outputs:
    Y: {dims: [m, n], dtype: i32, value: H @ W2 + bias}
schedule:
  cores: {rows: 1, cols: 1}
  tile: {m: 4, n: 8, k: 16}
  on_chip: true
