# A chip that nobody has built: npu1 with twice the core memory and a wider bf16 instruction.
device:
  base: npu1
  name: roomy
  core_tile: {memory: {bytes: 131072, banks: 8}, dma: {length_bits: 15}}
  core:
    instructions:
      - {a: bf16, b: bf16, accumulator: f32, shape: [8, 8, 4], unroll: [2, 4]}
workload:
  dims: {m: 512, n: 512, k: 512}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B}
schedule:
  tile: {m: 128, n: 64, k: 64}
