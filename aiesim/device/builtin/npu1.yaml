# Sources, spelled out in docs/devices.md: AM020, UG1603 (AMD's manuals), TM, DEV, MM (mlir-aie),
# RT (aie-rt), API (aie_api), DRV (xdna-driver), and the third-party SIL, EMU, ISA, HIP, GEMM.
version: 1
name: npu1
description: Ryzen AI Phoenix and Hawk Point (XDNA, AIE2 cores)
mlir_name: npu1
clock_mhz: 1000             # GEMM; the driver sets 800 to 1600 (DRV), and SIL measures 1800
columns: 4                  # the usable ones of 5 (DEV)
mem_rows: 1                 # DEV
core_rows: 4                # DEV
shim_dma_columns: null      # all (TM)
max_lock_value: 63          # RT
packet_ids: 32              # RT
packet_rules_per_port: 4    # RT

core:
  vector_bits: 256          # AM020
  stack_bytes: 1024         # mlir-aie's default
  program_bytes: 16384      # AM020
  neighbours: west          # TM
  smooth_functions: tables  # API
  instructions:             # shapes and accumulators: API; unrolling: MM, or else 2x2
    - {a: i8, b: i8, accumulator: i32, shape: [4, 8, 8], unroll: [4, 2]}
    - {a: i8, b: i4, accumulator: i32, shape: [4, 16, 8], unroll: [4, 2]}
    - {a: i16, b: i8, accumulator: i32, shape: [4, 4, 8]}
    - {a: i16, b: i8, accumulator: i64, shape: [4, 8, 4]}
    - {a: i16, b: i16, accumulator: i64, shape: [4, 4, 4]}
    - {a: bf16, b: bf16, accumulator: f32, shape: [4, 8, 4], unroll: [4, 4]}

core_tile:
  memory: {bytes: 65536, banks: 4, alignment_bytes: 32}   # AM020, TM, API
  locks: 16                                               # RT
  ports: {north: 6, south: 4, east: 4, west: 4}           # RT
  dma:                                                    # RT
    mm2s_channels: 2
    s2mm_channels: 2
    descriptors: 16
    dimensions: 3
    wrap_bits: 8
    step_bits: 13
    length_bits: 14
    iterations: 64
    task_repeats: 256
    queue_depth: 4
    address_alignment_bytes: 4

mem_tile:
  memory: {bytes: 524288, banks: 16, alignment_bytes: 4}  # AM020
  locks: 64                                               # RT
  ports: {north: 6, south: 4, east: 0, west: 0}           # RT
  dma:                                                    # RT
    mm2s_channels: 6
    s2mm_channels: 6
    descriptors: 48
    dimensions: 4
    wrap_bits: 10
    step_bits: 17
    length_bits: 17
    iterations: 64
    task_repeats: 256
    queue_depth: 4
    address_alignment_bytes: 4
    descriptor_pools: 2                                   # TM
    zero_padding: [63, 31, 15]                            # RT, UG1603
    neighbour_channels: 4                                 # AM020

shim_tile:
  locks: 16                                               # RT
  ports: {north: 6, south: 6, east: 4, west: 4}           # RT
  dma:                                                    # RT
    mm2s_channels: 2
    s2mm_channels: 2
    descriptors: 16
    dimensions: 3
    wrap_bits: 10
    step_bits: 20
    length_bits: 32
    iterations: 64
    task_repeats: 256
    queue_depth: 4
    address_alignment_bytes: 4

energy:                     # docs/energy.md derives the figures that HIP's measurements give
  basis: i8 MACs, DRAM reads and static power were measured on one Phoenix; the rest is assumed
  mac_pj: {i8_i8: 0.741, i8_i4: 0.324}    # HIP
  matrix_cycle_pj: 190      # assumed: as a cycle of 256 i8 MACs
  vector_op_pj: 50          # assumed: about a quarter of that
  l1_byte_pj: 0.5           # assumed
  l2_byte_pj: 1.5           # assumed
  link_byte_pj: 0.3         # assumed
  dram_byte_pj: 126         # HIP, for reads; writes are assumed alike
  core_mw: 57               # HIP gives 1.21 W in all; its split between these two is assumed
  memory_mib_mw: 100

timing:
  stream:
    bytes_per_cycle: 4              # UG1603, SIL
    hop_cycles: 4                   # AM020
    local_port_cycles: 3            # EMU
    switch_words: 8                 # AM020
    packet_words: 8                 # measured on npu2, in mlir-aie's docs/DeadlockModel.md
    cascade_words: 4                # AM020
    cascade_cycles: 2               # assumed: a register at each end
  dma:
    channel_start_cycles: 2         # EMU
    descriptor_setup_cycles: 4      # EMU
    chaining_cycles: 2              # EMU
    lock_cycles: 1                  # EMU
    shim_read_task_cycles: 325      # EMU
    shim_write_task_cycles: 179     # EMU
    bank_conflict_cycles: 0.5       # AM020: the loser of a round robin stalls for a cycle
  dram:
    gb_per_s: 31                    # HIP: 30.8 by eight streams. SIL has 27, and GEMM 15
    line_bytes: 32                  # assumed: as wide as a core's load
    request_bytes: 256              # the longest burst (TM)
    page_bytes: 4096                # the host's page
    request_ns: 7                   # this and the next five: of the order of ryzen-8700g's
    page_switch_ns: 13
    page_open_ns: 5
    turnaround_share: 1
    sibling_share: 0.5
    load_share: 0.25
    partial_line_share: 0           # only ryzen-ai-max-395's rows show any
    duplex_share: 1                 # SIL: a copy moves 28 GB/s each way
    channel_gb_per_s: 16            # npu2's; a stream of npu1 is slower than this
  host:
    dispatch_us: 170                # SIL
    channel_dispatch_us: 0          # SIL's dispatch is no longer for four columns than for one
    reconfiguration_us: 3400        # GEMM, section 5.3.1
    reset_us: 114                   # IRON's 120 for a switch, less npu2's 6 for its words
    configuration_word_ns: 3.3      # assumed equal to npu2's
    xclbin_switch_us: 700           # assumed equal to npu2's
    copy_gb_per_s: 10               # assumed: one thread repacking
    descriptor_write_cycles: 203    # EMU: a block write of 8 words
    task_push_cycles: 100           # EMU: one register write
    await_cycles: 100               # assumed equal to a register write
  core:
    scalar_op_cycles: 1             # one scalar slot (ISA)
    scalar_memory_cycles: 7         # a load's latency (ISA)
    loop_iteration_cycles: 6        # a jump (ISA)
  kernel:
    load_slots: 2                   # AM020
    store_slots: 1                  # AM020
    move_bits: 512                  # a vector register (AM020)
    call_cycles: 24                 # two jumps (ISA), and as much again assumed for set-up
    block_cycles: 6                 # a MAC's latency (ISA); agrees with GEMM, tables 1 and 2
    step_cycles: 0                  # a tuned kernel fills every bundle (GEMM)
    integer_dependence_cycles: 2    # from llvm-aie's schedule
    float_dependence_cycles: 4      # from llvm-aie's schedule
    bfp16_conversion_cycles: 0      # no bfp16
    bank_conflict_cycles: 1         # SIL
    issue:                          # those marked CALLS were chosen to agree with the traces
      simple_cycles: 1              # one bundle
      multiply_i32_cycles: 4        # from 16-bit pieces (API); CALLS
      multiply_f32_cycles: 20       # splitting, and 9 bf16 products (UG1603); CALLS
      smooth_cycles: 1              # no such instruction
      lookup_cycles: 1              # CALLS
      scalar_function_cycles: 4     # assumed
    latency:
      load_cycles: 7                # ISA
      simple_cycles: 2              # CALLS
      scalar_function_cycles: 150   # CALLS
      multiply_cycles: 6            # ISA
    float_load_cycles: 0            # CALLS: an add runs at the rate of its stores
    lanes_share: 1
    unpipelined_share: 0            # a tuned loop
    table_unpipelined_share: 0.4    # CALLS
