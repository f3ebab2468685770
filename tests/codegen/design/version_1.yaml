# Version 1 of the design format. Every release must open it, so never change it.
version: 1
device: {base: npu2, clock_mhz: 1500}
workload:
  dims: {m: null, k: 32, h: 32, j: 32}
  inputs:
    X: {dims: [m, k], dtype: bf16, strides: [48, 1]}
    W: {dims: [h, k], dtype: bf16}
    W_again: {dims: [h, j], dtype: bf16, same_as: W}
    bias: {dims: [h], dtype: f32}
  temporaries:
    H: {dims: [m, h], dtype: bf16, value: "clip(X @ W + bias, 0, 6)"}
  outputs:
    Y: {dims: [m, j], dtype: f32, value: H @ W_again}
schedule:
  cores: {rows: 2, cols: 1}
  tile: {m: 16, n: 16, k: 16}
  buffers: {X: 2, Y: 1}
  l2_k: 32
  l2_depth: 2
  dataflow: output_stationary
  loop_order: mn
  on_chip: false
  stages:
    Y: {loop_order: nm}
  accumulate: wide
  rounding: nearest_even
  saturate: false
  bfp16: false
  prepacked: [W]
  passes: {privatize: true, fold_broadcast: true, assign_layouts: true}
