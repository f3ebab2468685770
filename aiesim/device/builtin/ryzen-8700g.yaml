# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
version: 1
base: npu1
name: ryzen-8700g
description: Ryzen 7 8700G (npu1) at 1.8 GHz, stock kernels
clock_mhz: 1800.0
timing:
  dram: {gb_per_s: 27.5, request_ns: 7.63, page_switch_ns: 12.9, page_open_ns: 5.64, turnaround_share: 0.963,
    sibling_share: 0.489, load_share: 0.248}
  host: {dispatch_us: 162.0}
  kernel: {block_cycles: 83.7, step_cycles: 1.0}
calibration:
  machine: ryzen-8700g
  measurements: 36
  mean_error_percent: 3.756
  fingerprint: sha256-87b64705b028d798
  coverage:
  - {work: matmul, dtypes: [bf16, i8], measurements: 36}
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
