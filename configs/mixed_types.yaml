# An i8 times a bf16 operand: the i8 stays one byte wide up to the core's registers.
device: npu1
workload:
  dims: {m: 16, n: 8, k: 32}
  inputs:
    A: {dims: [m, k], dtype: s8}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: bf16, value: A @ B}
