# The tiles are npu1's: both are AIE2 (TM). Sources are as in npu1.yaml, with DS958 (AMD).
# Nothing here is calibrated: the DMA, DRAM request and host costs are those of npu1.
version: 1
base: npu1
name: ve2802
description: Versal AI Edge VE2802 (AIE2 cores)
mlir_name: xcve2802
clock_mhz: 1250             # DS958: 1000 to 1300 by speed grade
columns: 38                 # DEV
mem_rows: 2                 # DEV
core_rows: 8                # DEV
shim_dma_columns: [2, 3, 6, 7, 14, 15, 22, 23, 30, 31, 34, 35]   # TM

energy: null                # no figures were found

timing:
  dram:
    gb_per_s: 25.6          # assumed: one 64-bit memory controller at 3200 MT/s
    duplex_share: 0         # its one bus carries both directions
