# One token through 4-bit weights with a scale and a zero point for each group, widened in registers.
device: npu2
workload:
  dims: {n: 2048, group: 16, k: 64}
  inputs:
    x: {dims: [group, k], dtype: bf16}
    Q: {dims: [n, group, k], dtype: u4}
    zero: {dims: [n, group], dtype: u4}
    scale: {dims: [n, group], dtype: bf16}
  temporaries:
    W: {dims: [n, group, k], dtype: bf16, value: (Q - zero) * scale}
  outputs:
    y: {dims: [n], dtype: bf16, value: x @ W}
schedule:
  prepacked: [Q, zero, scale]
