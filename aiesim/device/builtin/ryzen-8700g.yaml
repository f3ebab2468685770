version: 1
base: npu1
name: ryzen-8700g
description: Ryzen 7 8700G (npu1) at 1.8 GHz, stock kernels
clock_mhz: 1800
timing: {dram: {request_ns: 10, page_switch_ns: 5, page_open_ns: 5, sibling_share: 0.5, load_share: 0.25}, kernel: {step_cycles: 1, block_cycles: 20}}
