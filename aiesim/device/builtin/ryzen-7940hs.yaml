version: 1
base: npu1
name: ryzen-7940hs
description: Ryzen 9 7940HS (npu1) at 1.0 GHz, tuned kernels
timing: {dram: {gb_per_s: 15}}
