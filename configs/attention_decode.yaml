# One token against a long cache. A column has a key head, and its four cores share the keys.
device: npu2
workload:
  dims: {group: 8, query: 4, s: 2048, d: 64, e: 64}
  inputs:
    Q: {dims: [group, query, d], dtype: bf16}
    K: {dims: [group, s, d], dtype: bf16}
    V: {dims: [group, s, e], dtype: bf16}
  outputs:
    O: {dims: [group, query, e], dtype: bf16, value: "softmax((Q @ K) * 0.125, s) @ V"}
schedule:
  block: {group: 1, query: 4, s: 64, e: 64}
  spread: {rows: [s], cols: [group]}
  math: fast
