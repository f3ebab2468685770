# Both operands stay in the mem tiles across output blocks, so DRAM is read only once.
device: npu1
workload:
  dims: {m: 1024, n: 1024, k: 512}
  inputs:
    A: {dims: [m, k], dtype: i8}
    B: {dims: [k, n], dtype: i8}
  outputs:
    C: {dims: [m, n], dtype: i32, value: A @ B}
schedule:
  tile: {m: 64, n: 64, k: 64}
  dataflow: resident
