# Layouts chosen for the whole graph. Compare with --set schedule.passes.assign_layouts=false.
device: npu1
workload:
  dims: {m: 256, k: 128, h: 256, n: 128}
  inputs:
    X: {dims: [m, k], dtype: bf16}
    Q: {dims: [k, h], dtype: i8}
    scale: {dims: [h], dtype: bf16}
    V: {dims: [h, n], dtype: bf16}
    bias: {dims: [n], dtype: f32}
  temporaries:
    W: {dims: [k, h], dtype: bf16, value: Q * scale}
    H: {dims: [h, m], dtype: bf16, value: relu(X @ W)}
  outputs:
    Y: {dims: [m, n], dtype: f32, value: H @ V + bias}
schedule:
  tile: {m: 32, n: 32, k: 64}
  on_chip: false
