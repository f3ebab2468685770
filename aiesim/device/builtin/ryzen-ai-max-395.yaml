# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu2
name: ryzen-ai-max-395
description: Ryzen AI Max+ 395 (npu2), taken to be at 1.8 GHz, stock kernels
timing:
  dram: {gb_per_s: 58.8, request_ns: 9.41, page_switch_ns: 4.77, page_open_ns: 5.49, turnaround_share: 0.979,
    sibling_share: 0.636, load_share: 0.42}
  host: {dispatch_us: 86.6}
  kernel: {block_cycles: 19.0, step_cycles: 1.0}
calibration:
  machine: ryzen-ai-max-395
  measurements: 33
  mean_error_percent: 4.947
  fingerprint: sha256-6e84d593cbfbc677
  coverage:
  - {work: matmul, dtypes: [bf16, i8], measurements: 33}
  fitted:
  - {key: timing.dram.gb_per_s, start: 56.0}
  - {key: timing.kernel.block_cycles, start: 20.0}
  - {key: timing.host.dispatch_us, start: 89.0}
  - {key: timing.dram.request_ns, start: 10.0}
  - {key: timing.dram.page_switch_ns, start: 5.0}
  - {key: timing.dram.page_open_ns, start: 5.0}
  - {key: timing.dram.sibling_share, start: 0.5}
  - {key: timing.dram.load_share, start: 0.25}
  - {key: timing.dram.turnaround_share, start: 1.0}
