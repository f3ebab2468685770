# The DMAs, locks, ports and memory sizes are npu1's (RT). Sources are as in npu1.yaml.
version: 1
base: npu1
name: npu2
description: Ryzen AI Strix, Strix Halo and Krackan (XDNA 2, AIE2P cores)
mlir_name: npu2
clock_mhz: 1800             # DRV
columns: 8                  # DEV

core:
  vector_bits: 512          # ISA
  smooth_functions: instructions    # API
  instructions:             # shapes and accumulators: API; unrolling: MM
    - {a: i8, b: i8, accumulator: i32, shape: [8, 8, 8]}
    - {a: i8, b: i4, accumulator: i32, shape: [4, 16, 16], issues: 2}   # rate assumed: as i8
    - {a: i16, b: i8, accumulator: i32, shape: [8, 4, 8]}
    - {a: i16, b: i8, accumulator: i64, shape: [4, 8, 8]}
    - {a: i16, b: i16, accumulator: i64, shape: [4, 4, 8]}
    - {a: bf16, b: bf16, accumulator: f32, shape: [4, 8, 8], issues: 8}
    - {a: bf16, b: bf16, accumulator: f32, shape: [8, 8, 8], bfp16: true, b_transposed: true}

core_tile:
  memory: {alignment_bytes: 64}     # API

energy:
  basis: nothing was measured on npu2; a few figures were on one Phoenix, and the rest is assumed
  matrix_cycle_pj: 380              # assumed: as a cycle of 512 i8 MACs at Phoenix's price

timing:
  stream:
    bytes_per_cycle: 8              # HIP, from a trace
  dram:
    gb_per_s: 56                    # HIP; GEMM has about 50 on another machine
    line_bytes: 64                  # assumed: as wide as a core's load
    request_bytes: 512              # the longest burst (TM)
    request_ns: 9.5                 # this and the next four: of the order of ryzen-ai-max-395's
    page_switch_ns: 5
    page_open_ns: 5.5
    sibling_share: 0.65
    load_share: 0.4
    duplex_share: 0.33              # amd/IRON on Krackan: copies and adds move 74 GB/s, a GEMV 55
    channel_gb_per_s: 16            # HIP: 1, 2 and 4 streams to cores read 14.4, 25.8 and 44 GB/s
  host:
    dispatch_us: 89                 # HIP: a null kernel with three buffers
    reconfiguration_us: 4900        # GEMM, section 5.3.1
    reset_us: 34                    # the mean of IRON's three fixed costs of a switch
    configuration_word_ns: 3.3      # control packets: 106 us for 8,325 words, and 79 for 40
    xclbin_switch_us: 700           # SwiGLU: 5,174 us as four xclbins, and 2,376 fused
  kernel:
    block_cycles: 7                 # a vector load's latency (ISA); agrees with GEMM, table 3
    float_dependence_cycles: 3      # ISA
    bfp16_conversion_cycles: 2      # from the two bf16 kernels of GEMM, tables 1 and 3
    float_load_cycles: 2            # CALLS: an add, a multiplication and a rotation all take this
    issue:
      multiply_f32_cycles: 32       # CALLS
      smooth_cycles: 2              # CALLS
    latency:
      simple_cycles: 3              # CALLS
