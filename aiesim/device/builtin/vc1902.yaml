# Sources are as in npu1.yaml, with AM009, UG1079 and XD100 (AMD).
# Nothing here is calibrated: the DMA, DRAM request and host costs are those of npu1.
version: 1
base: npu1
name: vc1902
description: Versal AI Core VC1902 (AIE1 cores, no mem tiles)
mlir_name: xcvc1902
clock_mhz: 1250             # XD100: 1000 to 1300 by speed grade
columns: 50                 # DEV
mem_rows: 0                 # DEV
core_rows: 8                # DEV
shim_dma_columns: [2, 3, 6, 7, 10, 11, 18, 19, 26, 27, 34, 35, 42, 43, 46, 47]   # TM
max_lock_value: 1           # RT

core:
  neighbours: checkerboard  # TM
  instructions:             # API, UG1079; the 48-bit accumulators are modelled as i64
    - {a: i8, b: i8, accumulator: i64, shape: [4, 8, 4]}
    - {a: i16, b: i8, accumulator: i64, shape: [4, 4, 4]}
    - {a: i16, b: i16, accumulator: i64, shape: [4, 4, 4], issues: 2}
    - {a: f32, b: f32, accumulator: f32, shape: [4, 2, 4], issues: 4}

core_tile:
  memory: {bytes: 32768, banks: 4, alignment_bytes: 16}   # AM009, TM, API
  dma:                                                    # RT
    dimensions: 2
    length_bits: 13
    iterations: 1
    task_repeats: 1

mem_tile: null

shim_tile:
  dma:                                                    # RT; the length's 32 bits are assumed
    dimensions: 1
    iterations: 1
    task_repeats: 1
    address_alignment_bytes: 16

energy: null                # no figures were found

timing:
  dram:
    gb_per_s: 25.6          # assumed: one 64-bit memory controller at 3200 MT/s
    duplex_share: 0         # its one bus carries both directions
  kernel:
    float_dependence_cycles: 3      # from llvm-aie's schedule
    issue:
      multiply_f32_cycles: 2        # native, on 8 lanes (UG1079)
