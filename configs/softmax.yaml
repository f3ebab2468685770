# A softmax along rows that fit in a core, so each is read from DRAM once.
device: npu2
workload:
  dims: {t: 256, d: 1024}
  inputs:
    X: {dims: [t, d], dtype: bf16}
  outputs:
    Y: {dims: [t, d], dtype: bf16, value: "softmax(X, d)"}
schedule:
  block: {t: 2}
  math: fast
