# Weights stored [n, k], fetched in long DRAM rows with l2_k and shuffled in the cores.
device: npu2
workload:
  dims: {m: 512, n: 512, k: 1024}
  inputs:
    A: {dims: [m, k], dtype: i8}
    B: {dims: [n, k], dtype: i8}
  outputs:
    C: {dims: [m, n], dtype: i32, value: A @ B}
schedule:
  tile: {m: 64, n: 64, k: 64}
  l2_k: 512
