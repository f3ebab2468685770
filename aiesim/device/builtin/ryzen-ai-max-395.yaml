# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: ryzen-ai-max-395
description: Ryzen AI Max+ 395 (npu2), taken to be at 1.8 GHz, stock kernels
timing:
  dram: {gb_per_s: 53.7, page_bytes: 3072, page_switch_ns: 3.43, page_open_ns: 3.95, partial_line_share: 0.159,
    sibling_share: 0.684, load_share: 0.372}
  host: {dispatch_us: 90.6}
  kernel: {block_cycles: 6.17, step_cycles: 1.0}
calibration:
  machine: ryzen-ai-max-395
  measurements: 33
  mean_error_percent: 3.378
  fingerprint: sha256-86c785a6b3ce537a
  fitted:
  - {key: timing.dram.gb_per_s, start: 56.0}
  - {key: timing.kernel.block_cycles, start: 20.0}
  - {key: timing.host.dispatch_us, start: 89.0}
  - {key: timing.dram.request_ns, start: 10.0}
  - {key: timing.dram.page_switch_ns, start: 5.0}
  - {key: timing.dram.page_open_ns, start: 5.0}
  - {key: timing.dram.sibling_share, start: 0.5}
  - {key: timing.dram.load_share, start: 0.25}
  - {key: timing.dram.partial_line_share, start: 0.0}
  rules: 2
  coverage:
  - work: matmul
    dtypes: [i8]
    measurements: 33
    held_out_error_percent: 3.731
  checksum: sha256-3262ba0ecc67c33d
