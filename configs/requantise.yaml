# An i8 layer: the i32 sums are multiplied, shifted and clipped back to i8 in the cores.
device: npu1
workload:
  dims: {m: 256, n: 256, k: 256}
  inputs:
    X: {dims: [m, k], dtype: i8}
    W: {dims: [k, n], dtype: i8}
    bias: {dims: [n], dtype: i16}
    multiplier: {dims: [n], dtype: u8}
  outputs:
    Y:
      dims: [m, n]
      dtype: i8
      value: clip(((X @ W + bias) * multiplier) >> 18, -128, 127)
schedule:
  tile: {m: 64, n: 64, k: 64}
