// Written by aiesim, in the syntax of mlir-aie 1.4.1.
module attributes {
  aiesim.version = 1,
  aiesim.tensors = [
    {name = "A", kind = "input", shape = [16, 32], extents = [16, 32], view = {dtype = "bf16", axes = [[[16, 32]], [[32, 1]]]}, elements = 512, offset = 0},
    {name = "B", kind = "input", shape = [32, 32], extents = [32, 32], view = {dtype = "bf16", axes = [[[32, 32]], [[32, 1]]]}, elements = 1024, offset = 0},
    {name = "bias", kind = "input", shape = [32], extents = [32], view = {dtype = "f32", axes = [[[32, 1]]]}, elements = 32, offset = 0},
    {name = "C", kind = "output", shape = [16, 32], extents = [16, 32], view = {dtype = "f32", axes = [[[16, 32]], [[32, 1]]]}, elements = 512, offset = 0}]
} {
  aie.device(npu1) @C {
    func.func private @zero_C(%out0: memref<1x1x4x4x4x4xf32>) {
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [256], strides: [1] : memref<1x1x4x4x4x4xf32> to memref<256xf32>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0) -> (i0)>],
        iterator_types = ["parallel"]}
        outs(%out0_view : memref<256xf32>) {
      ^bb0(%x0: f32):
        %0 = arith.constant 0 : i32
        %1 = arith.sitofp %0 : i32 to f32
        linalg.yield %1 : f32
      }
      return
    }

    func.func private @matmul_C(%a: memref<1x1x2x4x4x8xbf16>, %b: memref<1x1x4x2x8x4xbf16>, %c: memref<1x1x4x4x4x4xf32>) attributes {aiesim.instruction = {a = "bf16", b = "bf16", accumulator = "f32", shape = [4, 8, 4], issues = 1, unroll = [4, 4], bfp16 = false, b_transposed = false}, aiesim.roles = ["M", "M", "K", "K", "N", "N"]} {
      %a_view = memref.reinterpret_cast %a to offset: [0], sizes: [2, 4, 4, 8], strides: [128, 32, 8, 1] : memref<1x1x2x4x4x8xbf16> to memref<2x4x4x8xbf16>
      %b_view = memref.reinterpret_cast %b to offset: [0], sizes: [4, 2, 8, 4], strides: [64, 32, 4, 1] : memref<1x1x4x2x8x4xbf16> to memref<4x2x8x4xbf16>
      %c_view = memref.reinterpret_cast %c to offset: [0], sizes: [4, 4, 4, 4], strides: [64, 16, 4, 1] : memref<1x1x4x4x4x4xf32> to memref<4x4x4x4xf32>
      linalg.generic {
        indexing_maps = [
          affine_map<(m0, m1, k0, k1, n0, n1) -> (k0, m0, m1, k1)>,
          affine_map<(m0, m1, k0, k1, n0, n1) -> (n0, k0, k1, n1)>,
          affine_map<(m0, m1, k0, k1, n0, n1) -> (n0, m0, m1, n1)>],
        iterator_types = ["parallel", "parallel", "reduction", "reduction", "parallel", "parallel"]}
        ins(%a_view, %b_view : memref<2x4x4x8xbf16>, memref<4x2x8x4xbf16>)
        outs(%c_view : memref<4x4x4x4xf32>) {
      ^bb0(%x0: bf16, %x1: bf16, %x2: f32):
        %0 = arith.extf %x0 : bf16 to f32
        %1 = arith.extf %x1 : bf16 to f32
        %2 = arith.mulf %0, %1 : f32
        %3 = arith.addf %x2, %2 : f32
        linalg.yield %3 : f32
      }
      return
    }

    func.func private @epilogue_C(%in0: memref<1x4x4xf32>, %in1: memref<1x1x4x4x4x4xf32>, %out0: memref<1x1x4x4x4x4xf32>) {
      %in0_view = memref.reinterpret_cast %in0 to offset: [0], sizes: [4, 4], strides: [4, 1] : memref<1x4x4xf32> to memref<4x4xf32>
      %in1_view = memref.reinterpret_cast %in1 to offset: [0], sizes: [4, 16, 4], strides: [64, 4, 1] : memref<1x1x4x4x4x4xf32> to memref<4x16x4xf32>
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [4, 16, 4], strides: [64, 4, 1] : memref<1x1x4x4x4x4xf32> to memref<4x16x4xf32>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0, i1, i2) -> (i0, i2)>,
          affine_map<(i0, i1, i2) -> (i0, i1, i2)>,
          affine_map<(i0, i1, i2) -> (i0, i1, i2)>],
        iterator_types = ["parallel", "parallel", "parallel"]}
        ins(%in0_view, %in1_view : memref<4x4xf32>, memref<4x16x4xf32>)
        outs(%out0_view : memref<4x16x4xf32>) {
      ^bb0(%x0: f32, %x1: f32, %x2: f32):
        %0 = arith.addf %x1, %x0 : f32
        linalg.yield %0 : f32
      }
      return
    }

    %tile_0_0 = aie.tile(0, 0)
    %tile_0_1 = aie.tile(0, 1)
    %tile_0_2 = aie.tile(0, 2)

    %A_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "A_local0_0_2", address = 3328 : i32, aiesim.allocation = "A_local"} : memref<1x1x2x4x4x8xbf16>
    %A_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "A_local1_0_2", address = 3840 : i32, aiesim.allocation = "A_local"} : memref<1x1x2x4x4x8xbf16>
    %B_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "B_local0_0_2", address = 16384 : i32, aiesim.allocation = "B_local"} : memref<1x1x4x2x8x4xbf16>
    %B_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "B_local1_0_2", address = 16896 : i32, aiesim.allocation = "B_local"} : memref<1x1x4x2x8x4xbf16>
    %bias_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "bias_local0_0_2", address = 32768 : i32, aiesim.allocation = "bias_local"} : memref<1x4x4xf32>
    %bias_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "bias_local1_0_2", address = 32832 : i32, aiesim.allocation = "bias_local"} : memref<1x4x4xf32>
    %C_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "C_local0_0_2", address = 49152 : i32, aiesim.allocation = "C_local"} : memref<1x1x4x4x4x4xf32>
    %C_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "C_local1_0_2", address = 50176 : i32, aiesim.allocation = "C_local"} : memref<1x1x4x4x4x4xf32>
    %A_shared0_ch0_0_1 = aie.buffer(%tile_0_1) {sym_name = "A_shared0_ch0_0_1", address = 0 : i32, aiesim.allocation = "A_shared"} : memref<1x16x16xbf16>
    %A_shared1_ch0_0_1 = aie.buffer(%tile_0_1) {sym_name = "A_shared1_ch0_0_1", address = 512 : i32, aiesim.allocation = "A_shared"} : memref<1x16x16xbf16>
    %B_shared0_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "B_shared0_ch1_0_1", address = 1024 : i32, aiesim.allocation = "B_shared"} : memref<1x16x16xbf16>
    %B_shared1_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "B_shared1_ch1_0_1", address = 1536 : i32, aiesim.allocation = "B_shared"} : memref<1x16x16xbf16>
    %bias_shared0_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "bias_shared0_ch1_0_1", address = 2048 : i32, aiesim.allocation = "bias_shared"} : memref<1x16xf32>
    %bias_shared1_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "bias_shared1_ch1_0_1", address = 2112 : i32, aiesim.allocation = "bias_shared"} : memref<1x16xf32>
    %C_shared0_ch2_0_1 = aie.buffer(%tile_0_1) {sym_name = "C_shared0_ch2_0_1", address = 2176 : i32, aiesim.allocation = "C_shared"} : memref<1x16x16xf32>
    %C_shared1_ch2_0_1 = aie.buffer(%tile_0_1) {sym_name = "C_shared1_ch2_0_1", address = 3200 : i32, aiesim.allocation = "C_shared"} : memref<1x16x16xf32>

    %A_local_free_0_2 = aie.lock(%tile_0_2, 0) {sym_name = "A_local_free_0_2", init = 2 : i32}
    %A_local_full_0_2 = aie.lock(%tile_0_2, 1) {sym_name = "A_local_full_0_2", init = 0 : i32}
    %B_local_free_0_2 = aie.lock(%tile_0_2, 2) {sym_name = "B_local_free_0_2", init = 2 : i32}
    %B_local_full_0_2 = aie.lock(%tile_0_2, 3) {sym_name = "B_local_full_0_2", init = 0 : i32}
    %bias_local_free_0_2 = aie.lock(%tile_0_2, 4) {sym_name = "bias_local_free_0_2", init = 2 : i32}
    %bias_local_full_0_2 = aie.lock(%tile_0_2, 5) {sym_name = "bias_local_full_0_2", init = 0 : i32}
    %C_local_free_0_2 = aie.lock(%tile_0_2, 6) {sym_name = "C_local_free_0_2", init = 2 : i32}
    %C_local_full_0_2 = aie.lock(%tile_0_2, 7) {sym_name = "C_local_full_0_2", init = 0 : i32}
    %A_shared_ch0_free_0_1 = aie.lock(%tile_0_1, 0) {sym_name = "A_shared_ch0_free_0_1", init = 2 : i32}
    %A_shared_ch0_full_0_1 = aie.lock(%tile_0_1, 1) {sym_name = "A_shared_ch0_full_0_1", init = 0 : i32}
    %B_shared_ch1_free_0_1 = aie.lock(%tile_0_1, 2) {sym_name = "B_shared_ch1_free_0_1", init = 2 : i32}
    %B_shared_ch1_full_0_1 = aie.lock(%tile_0_1, 3) {sym_name = "B_shared_ch1_full_0_1", init = 0 : i32}
    %bias_shared_ch1_free_0_1 = aie.lock(%tile_0_1, 4) {sym_name = "bias_shared_ch1_free_0_1", init = 2 : i32}
    %bias_shared_ch1_full_0_1 = aie.lock(%tile_0_1, 5) {sym_name = "bias_shared_ch1_full_0_1", init = 0 : i32}
    %C_shared_ch2_free_0_1 = aie.lock(%tile_0_1, 6) {sym_name = "C_shared_ch2_free_0_1", init = 2 : i32}
    %C_shared_ch2_full_0_1 = aie.lock(%tile_0_1, 7) {sym_name = "C_shared_ch2_full_0_1", init = 0 : i32}

    aie.flow(%tile_0_1, DMA : 0, %tile_0_2, DMA : 0) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_1, DMA : 1, %tile_0_2, DMA : 1) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_2, DMA : 0, %tile_0_1, DMA : 2) {aiesim.route = "0,2 > 0,1"}
    aie.flow(%tile_0_0, DMA : 0, %tile_0_1, DMA : 1) {aiesim.route = "0,0 > 0,1"}
    aie.flow(%tile_0_0, DMA : 1, %tile_0_1, DMA : 0) {aiesim.route = "0,0 > 0,1"}
    aie.flow(%tile_0_1, DMA : 2, %tile_0_0, DMA : 0) {aiesim.route = "0,1 > 0,0"}

    aie.memtile_dma(%tile_0_1) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 1, ^task0_bd0, ^task1)
    ^task0_bd0:
      aie.use_lock(%A_shared_ch0_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_shared0_ch0_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 24 : i32}
      aie.use_lock(%A_shared_ch0_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%A_shared_ch0_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_shared1_ch0_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 25 : i32}
      aie.use_lock(%A_shared_ch0_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(MM2S, 1, ^task1_bd0, ^task2)
    ^task1_bd0:
      aie.use_lock(%B_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared0_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 26 : i32}
      aie.use_lock(%B_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%B_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared1_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 27 : i32}
      aie.use_lock(%B_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd2
    ^task1_bd2:
      aie.use_lock(%bias_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared0_ch1_0_1 : memref<1x16xf32> offset = 0 len = 16) {bd_id = 28 : i32}
      aie.use_lock(%bias_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd3
    ^task1_bd3:
      aie.use_lock(%B_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared0_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 29 : i32}
      aie.use_lock(%B_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd4
    ^task1_bd4:
      aie.use_lock(%B_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared1_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 30 : i32}
      aie.use_lock(%B_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd5
    ^task1_bd5:
      aie.use_lock(%bias_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared1_ch1_0_1 : memref<1x16xf32> offset = 0 len = 16) {bd_id = 31 : i32}
      aie.use_lock(%bias_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(MM2S, 0, ^task2_bd0, ^task3)
    ^task2_bd0:
      aie.use_lock(%A_shared_ch0_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_shared0_ch0_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [2, 16, 8] strides = [8, 16, 1]) {bd_id = 0 : i32}
      aie.use_lock(%A_shared_ch0_free_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%A_shared_ch0_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_shared1_ch0_0_1 : memref<1x16x16xbf16> offset = 0 len = 256 sizes = [2, 16, 8] strides = [8, 16, 1]) {bd_id = 1 : i32}
      aie.use_lock(%A_shared_ch0_free_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^task3:
      aie.dma_start(S2MM, 0, ^task3_bd0, ^task4)
    ^task3_bd0:
      aie.use_lock(%B_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared0_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 2 : i32}
      aie.use_lock(%B_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd1
    ^task3_bd1:
      aie.use_lock(%B_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared1_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 3 : i32}
      aie.use_lock(%B_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd2
    ^task3_bd2:
      aie.use_lock(%bias_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared0_ch1_0_1 : memref<1x16xf32> offset = 0 len = 16) {bd_id = 4 : i32}
      aie.use_lock(%bias_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd3
    ^task3_bd3:
      aie.use_lock(%B_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared0_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 5 : i32}
      aie.use_lock(%B_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd4
    ^task3_bd4:
      aie.use_lock(%B_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_shared1_ch1_0_1 : memref<1x16x16xbf16> offset = 0 len = 256) {bd_id = 6 : i32}
      aie.use_lock(%B_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd5
    ^task3_bd5:
      aie.use_lock(%bias_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared1_ch1_0_1 : memref<1x16xf32> offset = 0 len = 16) {bd_id = 7 : i32}
      aie.use_lock(%bias_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd0
    ^task4:
      aie.dma_start(MM2S, 2, ^task4_bd0, ^task5)
    ^task4_bd0:
      aie.use_lock(%C_shared_ch2_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_shared0_ch2_0_1 : memref<1x16x16xf32> offset = 0 len = 256) {bd_id = 8 : i32}
      aie.use_lock(%C_shared_ch2_free_0_1, Release, %c1_i32)
      aie.next_bd ^task4_bd1
    ^task4_bd1:
      aie.use_lock(%C_shared_ch2_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_shared1_ch2_0_1 : memref<1x16x16xf32> offset = 0 len = 256) {bd_id = 9 : i32}
      aie.use_lock(%C_shared_ch2_free_0_1, Release, %c1_i32)
      aie.next_bd ^task4_bd0
    ^task5:
      aie.dma_start(S2MM, 2, ^task5_bd0, ^end)
    ^task5_bd0:
      aie.use_lock(%C_shared_ch2_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_shared0_ch2_0_1 : memref<1x16x16xf32> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 10 : i32}
      aie.use_lock(%C_shared_ch2_full_0_1, Release, %c1_i32)
      aie.next_bd ^task5_bd1
    ^task5_bd1:
      aie.use_lock(%C_shared_ch2_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_shared1_ch2_0_1 : memref<1x16x16xf32> offset = 0 len = 256 sizes = [4, 16, 4] strides = [4, 16, 1]) {bd_id = 11 : i32}
      aie.use_lock(%C_shared_ch2_full_0_1, Release, %c1_i32)
      aie.next_bd ^task5_bd0
    ^end:
      aie.end
    }
    aie.mem(%tile_0_2) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 0, ^task0_bd0, ^task1)
    ^task0_bd0:
      aie.use_lock(%A_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_local0_0_2 : memref<1x1x2x4x4x8xbf16> offset = 0 len = 256) {bd_id = 0 : i32}
      aie.use_lock(%A_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%A_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%A_local1_0_2 : memref<1x1x2x4x4x8xbf16> offset = 0 len = 256) {bd_id = 1 : i32}
      aie.use_lock(%A_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(S2MM, 1, ^task1_bd0, ^task2)
    ^task1_bd0:
      aie.use_lock(%B_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_local0_0_2 : memref<1x1x4x2x8x4xbf16> offset = 0 len = 256) {bd_id = 2 : i32}
      aie.use_lock(%B_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%B_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_local1_0_2 : memref<1x1x4x2x8x4xbf16> offset = 0 len = 256) {bd_id = 3 : i32}
      aie.use_lock(%B_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd2
    ^task1_bd2:
      aie.use_lock(%bias_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_local0_0_2 : memref<1x4x4xf32> offset = 0 len = 16) {bd_id = 4 : i32}
      aie.use_lock(%bias_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd3
    ^task1_bd3:
      aie.use_lock(%B_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_local0_0_2 : memref<1x1x4x2x8x4xbf16> offset = 0 len = 256) {bd_id = 5 : i32}
      aie.use_lock(%B_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd4
    ^task1_bd4:
      aie.use_lock(%B_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%B_local1_0_2 : memref<1x1x4x2x8x4xbf16> offset = 0 len = 256) {bd_id = 6 : i32}
      aie.use_lock(%B_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd5
    ^task1_bd5:
      aie.use_lock(%bias_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_local1_0_2 : memref<1x4x4xf32> offset = 0 len = 16) {bd_id = 7 : i32}
      aie.use_lock(%bias_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(MM2S, 0, ^task2_bd0, ^end)
    ^task2_bd0:
      aie.use_lock(%C_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_local0_0_2 : memref<1x1x4x4x4x4xf32> offset = 0 len = 256) {bd_id = 8 : i32}
      aie.use_lock(%C_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%C_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%C_local1_0_2 : memref<1x1x4x4x4x4xf32> offset = 0 len = 256) {bd_id = 9 : i32}
      aie.use_lock(%C_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^end:
      aie.end
    }

    aie.core(%tile_0_2) {
      %c0 = arith.constant 0 : index
      %c9223372036854775807 = arith.constant 9223372036854775807 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c1_i32 = arith.constant 1 : i32
      scf.for %run = %c0 to %c9223372036854775807 step %c1 {
        scf.for %block = %c0 to %c2 step %c1 {
          aie.use_lock(%C_local_free_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_2 = arith.remui %block, %c2 : index
          %C_1 = scf.index_switch %copy_2 -> memref<1x1x4x4x4x4xf32>
          case 0 {
            scf.yield %C_local0_0_2 : memref<1x1x4x4x4x4xf32>
          }
          default {
            scf.yield %C_local1_0_2 : memref<1x1x4x4x4x4xf32>
          }
          func.call @zero_C(%C_1) : (memref<1x1x4x4x4x4xf32>) -> ()
          scf.for %k = %c0 to %c2 step %c1 {
            %first_step = arith.muli %block, %c2 : index
            %step = arith.addi %first_step, %k : index
            aie.use_lock(%A_local_full_0_2, AcquireGreaterEqual, %c1_i32)
            %copy_4 = arith.remui %step, %c2 : index
            %A_3 = scf.index_switch %copy_4 -> memref<1x1x2x4x4x8xbf16>
            case 0 {
              scf.yield %A_local0_0_2 : memref<1x1x2x4x4x8xbf16>
            }
            default {
              scf.yield %A_local1_0_2 : memref<1x1x2x4x4x8xbf16>
            }
            aie.use_lock(%B_local_full_0_2, AcquireGreaterEqual, %c1_i32)
            %copy_6 = arith.remui %step, %c2 : index
            %B_5 = scf.index_switch %copy_6 -> memref<1x1x4x2x8x4xbf16>
            case 0 {
              scf.yield %B_local0_0_2 : memref<1x1x4x2x8x4xbf16>
            }
            default {
              scf.yield %B_local1_0_2 : memref<1x1x4x2x8x4xbf16>
            }
            func.call @matmul_C(%A_3, %B_5, %C_1) : (memref<1x1x2x4x4x8xbf16>, memref<1x1x4x2x8x4xbf16>, memref<1x1x4x4x4x4xf32>) -> ()
            aie.use_lock(%A_local_free_0_2, Release, %c1_i32)
            aie.use_lock(%B_local_free_0_2, Release, %c1_i32)
          }
          aie.use_lock(%bias_local_full_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_8 = arith.remui %block, %c2 : index
          %bias_7 = scf.index_switch %copy_8 -> memref<1x4x4xf32>
          case 0 {
            scf.yield %bias_local0_0_2 : memref<1x4x4xf32>
          }
          default {
            scf.yield %bias_local1_0_2 : memref<1x4x4xf32>
          }
          func.call @epilogue_C(%bias_7, %C_1, %C_1) : (memref<1x4x4xf32>, memref<1x1x4x4x4x4xf32>, memref<1x1x4x4x4x4xf32>) -> ()
          aie.use_lock(%bias_local_free_0_2, Release, %c1_i32)
          aie.use_lock(%C_local_full_0_2, Release, %c1_i32)
        }
      }
      aie.end
    } {stack_size = 3328 : i32}

    aie.runtime_sequence(%A: memref<512xbf16>, %B: memref<1024xbf16>, %bias: memref<32xf32>, %C: memref<512xf32>) {
      %task0 = aiex.dma_configure_task(%tile_0_0, MM2S, 0) {
        aie.dma_bd(%A : memref<512xbf16> offset = 0 len = 512 sizes = [2, 16, 16] strides = [16, 32, 1]) {bd_id = 0 : i32}
        aie.end
      } {repeat_count = 1 : i32}
      aiex.dma_start_task(%task0)
      %task1 = aiex.dma_configure_task(%tile_0_0, MM2S, 1) {
        aie.dma_bd(%B : memref<1024xbf16> offset = 0 len = 512 sizes = [2, 1, 32, 16] strides = [16, 0, 32, 1]) {bd_id = 4 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%bias : memref<32xf32> offset = 0 len = 16 sizes = [2, 1, 1, 16] strides = [16, 0, 0, 1]) {bd_id = 5 : i32}
        aie.end
      } {repeat_count = 1 : i32}
      aiex.dma_start_task(%task1)
      %task2 = aiex.dma_configure_task(%tile_0_0, S2MM, 0) {
        aie.dma_bd(%C : memref<512xf32> offset = 0 len = 256 sizes = [2, 1, 16, 16] strides = [16, 0, 32, 1]) {bd_id = 11 : i32}
        aie.end
      } {issue_token = true, repeat_count = 1 : i32}
      aiex.dma_start_task(%task2)
      aiex.dma_await_task(%task2)
    }
  } {
    aiesim.macs = 16384,
    aiesim.roles = {m = "M", k = "K", n = "N"},
    aiesim.schedule = {cores = {rows = 1, cols = 1}, tile = {m = 16, n = 16, k = 16}, buffers = {A = 2, B = 2, C = 2, bias = 2}, l2_k = 16, l2_depth = 2, dataflow = "output_stationary", loop_order = "mn"},
    aiesim.tensors = {A = {role = "operand", vector_width = 16, unroll = 1, k_width = 2, dma_run_bytes = 32, home = "L3", packed = false}, B = {role = "operand", vector_width = 16, unroll = 1, k_width = 2, dma_run_bytes = 32, home = "L3", packed = false}, C = {role = "output", vector_width = 8, unroll = 1, k_width = none, dma_run_bytes = 64, home = "L3", packed = false}, bias = {role = "epilogue input", vector_width = 8, unroll = 1, k_width = none, dma_run_bytes = 64, home = "L3", packed = false}},
    aiesim.allocations = [
      {name = "A_local", level = "L1", shape = [1, 1, 2, 4, 4, 8], dtype = "bf16", bytes = 512, depth = 2},
      {name = "B_local", level = "L1", shape = [1, 1, 4, 2, 8, 4], dtype = "bf16", bytes = 512, depth = 2},
      {name = "C_local", level = "L1", shape = [1, 1, 4, 4, 4, 4], dtype = "f32", bytes = 1024, depth = 2},
      {name = "bias_local", level = "L1", shape = [1, 4, 4], dtype = "f32", bytes = 64, depth = 2},
      {name = "A_shared", level = "L2", shape = [1, 1, 16, 16], dtype = "bf16", bytes = 512, depth = 2},
      {name = "B_shared", level = "L2", shape = [1, 1, 16, 16], dtype = "bf16", bytes = 512, depth = 2},
      {name = "C_shared", level = "L2", shape = [1, 1, 16, 16], dtype = "f32", bytes = 1024, depth = 2},
      {name = "bias_shared", level = "L2", shape = [1, 16], dtype = "f32", bytes = 64, depth = 2}],
    aiesim.loops = [
      {dim = "m", extent = 1, kind = "time", levels = {A = "L3", B = "L3", C = "L3", bias = "L3"}},
      {dim = "n", extent = 2, kind = "time", levels = {A = "L3", B = "L3", C = "L3", bias = "L3"}},
      {dim = "k", extent = 2, kind = "time", levels = {A = "L3", B = "L3", C = "L2", bias = "L2"}},
      {dim = "m", extent = 16, kind = "kernel", levels = {A = "L1", B = "L1", C = "L1", bias = "L1"}},
      {dim = "n", extent = 16, kind = "kernel", levels = {A = "L1", B = "L1", C = "L1", bias = "L1"}},
      {dim = "k", extent = 16, kind = "kernel", levels = {A = "L1", B = "L1", C = "L1", bias = "L1"}}],
    aiesim.notes = ["the channel of B also carries bias, after every 2 k tiles"]
  }
}
