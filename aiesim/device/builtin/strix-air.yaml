# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: strix-air
description: Strix (npu2), taken to be at 1.8 GHz, mlir-air's kernels
timing:
  dram: {gb_per_s: 55.2, duplex_share: 0.304}
  host: {dispatch_us: 82.5}
  kernel:
    issue: {smooth_cycles: 11.8}
    latency: {simple_cycles: 1.53, scalar_function_cycles: 36.5}
    lanes_share: 0.348
    unpipelined_share: 0.588
calibration:
  machine: strix-air
  measurements: 48
  mean_error_percent: 4.702
  fingerprint: sha256-90e5f0f594222f8a
  fitted:
  - {key: timing.dram.gb_per_s, start: 56.0}
  - {key: timing.host.dispatch_us, start: 82.0}
  - {key: timing.dram.duplex_share, start: 0.33}
  - {key: timing.kernel.unpipelined_share, start: 1.0}
  - {key: timing.kernel.lanes_share, start: 0.5}
  - {key: timing.kernel.issue.smooth_cycles, start: 2.0}
  - {key: timing.kernel.latency.simple_cycles, start: 3.0}
  - {key: timing.kernel.latency.scalar_function_cycles, start: 150.0}
  rules: 2
  coverage:
  - work: operator
    dtypes: [bf16]
    measurements: 48
    held_out_error_percent: 6.41
  checksum: sha256-582421167e35b308
