# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu1
name: ryzen-8700g
description: Ryzen 7 8700G (npu1) at 1.8 GHz, stock kernels
clock_mhz: 1800.0
timing:
  dram: {gb_per_s: 27.2, page_bytes: 3072, request_ns: 3.47, page_switch_ns: 17.2, page_open_ns: 5.12,
    sibling_share: 0.453, load_share: 0.26}
  host: {dispatch_us: 163.0}
  kernel: {block_cycles: 2.29, step_cycles: 1.0}
calibration:
  machine: ryzen-8700g
  measurements: 36
  mean_error_percent: 3.738
  fingerprint: sha256-079543bfbb8e02a4
  fitted:
  - {key: timing.dram.gb_per_s, start: 27.0}
  - {key: timing.kernel.block_cycles, start: 20.0}
  - {key: timing.host.dispatch_us, start: 170.0}
  - {key: timing.dram.request_ns, start: 10.0}
  - {key: timing.dram.page_switch_ns, start: 5.0}
  - {key: timing.dram.page_open_ns, start: 5.0}
  - {key: timing.dram.sibling_share, start: 0.5}
  - {key: timing.dram.load_share, start: 0.25}
  - {key: timing.dram.partial_line_share, start: 0.0}
  rules: 2
  coverage:
  - work: matmul
    dtypes: [bf16, i8]
    measurements: 36
    held_out_error_percent: 5.2
  checksum: sha256-8c17a2da7b6eb34c
