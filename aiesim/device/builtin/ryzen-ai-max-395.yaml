version: 1
base: npu2
name: ryzen-ai-max-395
description: Ryzen AI Max+ 395 (npu2), taken to be at 1.8 GHz, stock kernels
timing: {dram: {request_ns: 10, page_switch_ns: 5, page_open_ns: 5, sibling_share: 0.5, load_share: 0.25}, kernel: {step_cycles: 1, block_cycles: 20}}
