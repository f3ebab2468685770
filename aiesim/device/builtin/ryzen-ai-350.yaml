version: 1
base: npu2
name: ryzen-ai-350
description: Ryzen AI 7 350 (npu2) at 1.8 GHz, tuned kernels
timing: {dram: {gb_per_s: 50}}
