# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: krackan-iron
description: Krackan (npu2), taken to be at 1.8 GHz, IRON's kernels and runtime
timing:
  dram: {gb_per_s: 55.7, duplex_share: 0.269}
  host: {dispatch_us: 162.0, channel_dispatch_us: 1.8}
calibration:
  machine: krackan-iron
  measurements: 5
  mean_error_percent: 3.757
  fingerprint: sha256-bdfdcc59093dbe83
  fitted:
  - {key: timing.dram.gb_per_s, start: 56.0}
  - {key: timing.host.dispatch_us, start: 163.0}
  - {key: timing.dram.duplex_share, start: 0.33}
  rules: 2
  coverage:
  - work: operator
    dtypes: [bf16]
    measurements: 5
    held_out_error_percent: 6.511
  checksum: sha256-42bcae41f70ff055
