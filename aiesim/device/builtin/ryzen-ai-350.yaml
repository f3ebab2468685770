# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: ryzen-ai-350
description: Ryzen AI 7 350 (npu2) at 1.8 GHz, tuned kernels
timing:
  dram: {gb_per_s: 61.6}
  host: {dispatch_us: 88.8}
  kernel: {block_cycles: 5.47}
calibration:
  machine: ryzen-ai-350
  measurements: 5
  mean_error_percent: 1.555
  fingerprint: sha256-a84fac40f5682ab5
  fitted:
  - {key: timing.dram.gb_per_s, start: 50.0}
  - {key: timing.kernel.block_cycles, start: 7.0}
  - {key: timing.host.dispatch_us, start: 89.0}
  rules: 2
  coverage:
  - work: matmul
    dtypes: [bfp16, i8]
    measurements: 5
    held_out_error_percent: 2.403
  checksum: sha256-3f24aad46d040845
