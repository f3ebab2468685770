version: 1
name: ryzen-8700g
description: Ryzen 7 8700G (npu1) at 1.8 GHz, stock kernels
mlir_name: npu1
clock_mhz: 1800.0
columns: 4
mem_rows: 1
core_rows: 4
shim_dma_columns: null
max_lock_value: 63
packet_ids: 32
packet_rules_per_port: 4
core:
  vector_bits: 256
  stack_bytes: 1024
  program_bytes: 16384
  neighbours: west
  instructions:
  - a: i8
    b: i8
    accumulator: i32
    shape: [4, 8, 8]
    issues: 1
    unroll: [4, 2]
    bfp16: false
    b_transposed: false
  - a: i8
    b: i4
    accumulator: i32
    shape: [4, 16, 8]
    issues: 1
    unroll: [4, 2]
    bfp16: false
    b_transposed: false
  - a: i16
    b: i8
    accumulator: i32
    shape: [4, 4, 8]
    issues: 1
    unroll: [2, 2]
    bfp16: false
    b_transposed: false
  - a: i16
    b: i8
    accumulator: i64
    shape: [4, 8, 4]
    issues: 1
    unroll: [2, 2]
    bfp16: false
    b_transposed: false
  - a: i16
    b: i16
    accumulator: i64
    shape: [4, 4, 4]
    issues: 1
    unroll: [2, 2]
    bfp16: false
    b_transposed: false
  - a: bf16
    b: bf16
    accumulator: f32
    shape: [4, 8, 4]
    issues: 1
    unroll: [4, 4]
    bfp16: false
    b_transposed: false
core_tile:
  dma:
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
    descriptor_pools: 1
    zero_padding: []
    neighbour_channels: 0
  locks: 16
  ports: {north: 6, south: 4, east: 4, west: 4}
  memory: {bytes: 65536, banks: 4, alignment_bytes: 32}
shim_tile:
  dma:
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
    descriptor_pools: 1
    zero_padding: []
    neighbour_channels: 0
  locks: 16
  ports: {north: 6, south: 6, east: 4, west: 4}
  memory: null
timing:
  stream: {bytes_per_cycle: 4, hop_cycles: 4, local_port_cycles: 3}
  dma: {channel_start_cycles: 2, descriptor_setup_cycles: 4, chaining_cycles: 2, lock_cycles: 1,
    shim_read_task_cycles: 325, shim_write_task_cycles: 179}
  dram: {gb_per_s: 27.5, line_bytes: 32, request_bytes: 256, page_bytes: 4096, request_ns: 7.63,
    page_switch_ns: 12.9, page_open_ns: 5.64, turnaround_share: 0.963, sibling_share: 0.489,
    load_share: 0.248}
  host: {dispatch_us: 162.0, reconfiguration_us: 3400.0, copy_gb_per_s: 10.0, descriptor_write_cycles: 203,
    task_push_cycles: 100, await_cycles: 100}
  core: {scalar_op_cycles: 1, scalar_memory_cycles: 7, loop_iteration_cycles: 6}
  kernel:
    load_slots: 2
    store_slots: 1
    move_bits: 512
    call_cycles: 24.0
    block_cycles: 83.7
    step_cycles: 1.0
    integer_dependence_cycles: 2
    float_dependence_cycles: 4
    bfp16_conversion_cycles: 0.0
    bank_conflict_cycles: 1.0
    ops: {simple: 1.0, integer_multiply: 2.0, float_multiply: 4.5, divide: 16.0, smooth: 24.0}
mem_tile:
  dma:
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
    descriptor_pools: 2
    zero_padding: [63, 31, 15]
    neighbour_channels: 4
  locks: 64
  ports: {north: 6, south: 4, east: 0, west: 0}
  memory: {bytes: 524288, banks: 16, alignment_bytes: 4}
calibration:
  machine: ryzen-8700g
  measurements: 36
  mean_error_percent: 3.756
  fingerprint: sha256-87b64705b028d798
  fitted:
  - {key: timing.dram.gb_per_s, start: 27.0}
  - {key: timing.kernel.block_cycles, start: 20.0}
  - {key: timing.host.dispatch_us, start: 170.0}
  - {key: timing.dram.request_ns, start: 10.0}
  - {key: timing.dram.page_switch_ns, start: 5.0}
  - {key: timing.dram.page_open_ns, start: 5.0}
  - {key: timing.dram.sibling_share, start: 0.5}
  - {key: timing.dram.load_share, start: 0.25}
  - {key: timing.dram.turnaround_share, start: 1.0}
