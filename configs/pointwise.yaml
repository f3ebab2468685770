# No matmul at all: the cores share out the elements.
device: npu1
workload:
  dims: {m: 256, n: 512}
  inputs:
    X: {dims: [m, n], dtype: bf16}
    gate: {dims: [m, n], dtype: bf16}
    shift: {dims: [n], dtype: f32}
  outputs:
    Y: {dims: [m, n], dtype: bf16, value: X * sigmoid(gate) + shift}
schedule:
  tile: {m: 16, n: 128}
