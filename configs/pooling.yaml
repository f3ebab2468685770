# Max pooling over 3x3 windows with stride 2. The padding is left out of each maximum.
device: npu1
workload:
  dims: {y: 56, x: 56, c: 64, h: 28, w: 28, r: 3, s: 3}
  inputs:
    X: {dims: [y, x, c], dtype: i8}
  outputs:
    Y: {dims: [h, w, c], dtype: i8, value: "max(X[2*h + r - 1, 2*w + s - 1, c], r, s)"}
