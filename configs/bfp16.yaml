# bf16 through block floating point on npu2, narrowed after every k tile as AMD's kernels do.
device: npu2
workload:
  dims: {m: 512, n: 512, k: 512}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [n, k], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: bf16, value: A @ B}
schedule:
  tile: {m: 64, n: 64, k: 64}
  bfp16: true
  accumulate: output
  rounding: nearest_even
