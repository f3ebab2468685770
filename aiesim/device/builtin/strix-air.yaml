# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: strix-air
description: Strix (npu2), taken to be at 1.8 GHz, mlir-air's kernels
timing:
  dram: {gb_per_s: 55.5, duplex_share: 0.269}
  host: {dispatch_us: 81.4}
  kernel:
    issue: {smooth_cycles: 21.1}
    latency: {simple_cycles: 1.59, scalar_function_cycles: 25.6}
    lanes_share: 0.53
    unpipelined_share: 1.0
calibration:
  machine: strix-air
  measurements: 48
  mean_error_percent: 5.094
  fingerprint: sha256-19cbea15936c5211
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
    held_out_error_percent: 6.235
  checksum: sha256-04e75dc69b1cce65
