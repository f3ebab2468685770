# A 3x3 convolution with padding 1, a bias and a ReLU, requantised to i8 for each channel.
device: npu1
workload:
  dims: {h: 56, w: 56, c: 64, r: 3, s: 3, o: 64}
  inputs:
    X: {dims: [h, w, c], dtype: i8}
    W: {dims: [r, s, c, o], dtype: i8}
    bias: {dims: [o], dtype: i16}
    multiplier: {dims: [o], dtype: i8}
  outputs:
    Y:
      dims: [h, w, o]
      dtype: i8
      value: relu(X[h + r - 1, w + s - 1, c] @ W + bias) * multiplier >> 18
schedule:
  saturate: true
