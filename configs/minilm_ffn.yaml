# The first feed-forward layer of all-MiniLM-L6-v2, for weights from its safetensors file.
# PyTorch stores a linear layer's weights as [n, k]. docs/commands.md runs it on the real ones.
device: npu1
workload:
  dims: {tokens: 128, hidden: 384, intermediate: 1536}
  inputs:
    X: {dims: [tokens, hidden], dtype: bf16}
    W: {dims: [intermediate, hidden], dtype: bf16}
    bias: {dims: [intermediate], dtype: f32}
  outputs:
    Y: {dims: [tokens, intermediate], dtype: f32, value: gelu(X @ W + bias)}
