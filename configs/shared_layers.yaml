# Three layers of different sizes on one configuration. A run-time parameter selects each one's code.
device: npu2
workload:
  dims: {m: 256, a: 512, b: 1024, c: 512, d: 256}
  inputs:
    X: {dims: [m, a], dtype: i8}
    W1: {dims: [a, b], dtype: i8}
    W2: {dims: [b, c], dtype: i8}
    W3: {dims: [c, d], dtype: i8}
  temporaries:
    H1: {dims: [m, b], dtype: i8, value: relu(X @ W1) >> 11}
    H2: {dims: [m, c], dtype: i8, value: relu(H1 @ W2) >> 11}
  outputs:
    Y: {dims: [m, d], dtype: i8, value: (H2 @ W3) >> 10}
schedule:
  saturate: true
  tile: {m: 64, n: 32, k: 256}
