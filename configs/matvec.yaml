# One token through a layer: N is split over every core, and the weights are stored pre-packed.
device: npu1
workload:
  dims: {m: 1, n: 2048, k: 2048}
  inputs:
    x: {dims: [m, k], dtype: bf16}
    W: {dims: [k, n], dtype: bf16}
  outputs:
    y: {dims: [m, n], dtype: f32, value: x @ W}
schedule:
  tile: {m: 4, n: 64, k: 64}
  dataflow: split_n
  prepacked: [W]
