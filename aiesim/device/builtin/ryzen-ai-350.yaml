# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: ryzen-ai-350
description: Ryzen AI 7 350 (npu2) at 1.8 GHz, tuned kernels
timing:
  dram: {gb_per_s: 61.7}
  host: {dispatch_us: 88.8}
  kernel: {block_cycles: 5.33}
calibration:
  machine: ryzen-ai-350
  measurements: 5
  mean_error_percent: 1.849
  fingerprint: sha256-ddd9a96b59a8b7c7
  coverage:
  - {work: matmul, dtypes: [bf16, i8], measurements: 5}
  fitted:
  - {key: timing.dram.gb_per_s, start: 50.0}
  - {key: timing.kernel.block_cycles, start: 7.0}
  - {key: timing.host.dispatch_us, start: 89.0}
