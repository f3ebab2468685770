# Causal attention, with two query heads to each key head. The scores never leave the cores.
device: npu2
workload:
  dims: {group: 2, query: 2, t: 256, s: 256, d: 64, e: 64}
  inputs:
    Q: {dims: [group, query, t, d], dtype: bf16}
    K: {dims: [group, s, d], dtype: bf16}
    V: {dims: [group, s, e], dtype: bf16}
  outputs:
    O:
      dims: [group, query, t, e]
      dtype: bf16
      value: softmax(where(index(s) <= index(t), (Q @ K) * 0.125, -inf), s) @ V
schedule:
  block: {group: 1, query: 1, t: 16, s: 32, e: 64}
  spread: {rows: [t], cols: [group, query, t]}
  math: fast
