# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu1
name: ryzen-7940hs
description: Ryzen 9 7940HS (npu1) at 1.0 GHz, tuned kernels
timing:
  dram: {gb_per_s: 16.6}
  host: {dispatch_us: 165.0}
  kernel: {block_cycles: 3.57}
calibration:
  machine: ryzen-7940hs
  measurements: 5
  mean_error_percent: 2.386
  fingerprint: sha256-190d1ada81da84b5
  fitted:
  - {key: timing.dram.gb_per_s, start: 15.0}
  - {key: timing.kernel.block_cycles, start: 6.0}
  - {key: timing.host.dispatch_us, start: 170.0}
  rules: 2
  coverage:
  - work: matmul
    dtypes: [bf16, i8]
    measurements: 5
    held_out_error_percent: 2.386
  checksum: sha256-edfaaac006085990
