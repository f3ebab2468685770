// Written by aiesim, in the syntax of mlir-aie 1.4.1.
module attributes {
  aiesim.version = 1,
  aiesim.tensors = [
    {name = "X", kind = "input", shape = [16, 32], extents = [16, 32], view = {dtype = "i8", axes = [[[16, 32]], [[32, 1]]]}, elements = 512},
    {name = "W1", kind = "input", shape = [32, 32], extents = [32, 32], view = {dtype = "i4", axes = [[[32, 32]], [[32, 1]]]}, elements = 1024},
    {name = "W2", kind = "input", shape = [32, 16], extents = [32, 16], view = {dtype = "i8", axes = [[[32, 16]], [[16, 1]]]}, elements = 512},
    {name = "bias", kind = "input", shape = [16], extents = [16], view = {dtype = "i32", axes = [[[16, 1]]]}, elements = 16},
    {name = "Y", kind = "output", shape = [16, 16], extents = [16, 16], view = {dtype = "i32", axes = [[[16, 16]], [[16, 1]]]}, elements = 256}]
} {
  aie.device(npu1) @H {
    func.func private @zero_H_sum(%out0: memref<1x1x1x1x4x8xi32>) {
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [32], strides: [1] : memref<1x1x1x1x4x8xi32> to memref<32xi32>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0) -> (i0)>],
        iterator_types = ["parallel"]}
        outs(%out0_view : memref<32xi32>) {
      ^bb0(%x0: i32):
        %0 = arith.constant 0 : i32
        linalg.yield %0 : i32
      }
      return
    }

    func.func private @matmul_H_sum(%a: memref<1x1x1x1x4x16xi8>, %b: memref<1x1x1x1x16x8xi4>, %c: memref<1x1x1x1x4x8xi32>) attributes {aiesim.instruction = {a = "i8", b = "i4", accumulator = "i32", shape = [4, 16, 8], issues = 1, unroll = [4, 2], bfp16 = false, b_transposed = false}} {
      %a_view = memref.reinterpret_cast %a to offset: [0], sizes: [4, 16], strides: [16, 1] : memref<1x1x1x1x4x16xi8> to memref<4x16xi8>
      %b_view = memref.reinterpret_cast %b to offset: [0], sizes: [16, 8], strides: [8, 1] : memref<1x1x1x1x16x8xi4> to memref<16x8xi4>
      %c_view = memref.reinterpret_cast %c to offset: [0], sizes: [4, 8], strides: [8, 1] : memref<1x1x1x1x4x8xi32> to memref<4x8xi32>
      linalg.generic {
        indexing_maps = [
          affine_map<(m0, n0, k0) -> (m0, k0)>,
          affine_map<(m0, n0, k0) -> (k0, n0)>,
          affine_map<(m0, n0, k0) -> (m0, n0)>],
        iterator_types = ["parallel", "parallel", "reduction"]}
        ins(%a_view, %b_view : memref<4x16xi8>, memref<16x8xi4>)
        outs(%c_view : memref<4x8xi32>) {
      ^bb0(%x0: i8, %x1: i4, %x2: i32):
        %0 = arith.extsi %x0 : i8 to i32
        %1 = arith.extsi %x1 : i4 to i32
        %2 = arith.muli %0, %1 : i32
        %3 = arith.addi %x2, %2 : i32
        linalg.yield %3 : i32
      }
      return
    }

    func.func private @epilogue_H(%in0: memref<1x1x1x1x4x8xi32>, %out0: memref<1x1x1x1x4x8xi8>) {
      %in0_view = memref.reinterpret_cast %in0 to offset: [0], sizes: [32], strides: [1] : memref<1x1x1x1x4x8xi32> to memref<32xi32>
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [32], strides: [1] : memref<1x1x1x1x4x8xi8> to memref<32xi8>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0) -> (i0)>,
          affine_map<(i0) -> (i0)>],
        iterator_types = ["parallel"]}
        ins(%in0_view : memref<32xi32>)
        outs(%out0_view : memref<32xi8>) {
      ^bb0(%x0: i32, %x1: i8):
        %0 = arith.trunci %x0 : i32 to i8
        linalg.yield %0 : i8
      }
      return
    }

    %tile_0_0 = aie.tile(0, 0)
    %tile_0_1 = aie.tile(0, 1)
    %tile_0_2 = aie.tile(0, 2)

    %X_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "X_local0_0_2", address = 1024 : i32, aiesim.allocation = "X_local"} : memref<1x1x1x1x4x16xi8>
    %X_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "X_local1_0_2", address = 1088 : i32, aiesim.allocation = "X_local"} : memref<1x1x1x1x4x16xi8>
    %W1_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "W1_local0_0_2", address = 16384 : i32, aiesim.allocation = "W1_local"} : memref<1x1x1x1x16x8xi4>
    %W1_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "W1_local1_0_2", address = 16448 : i32, aiesim.allocation = "W1_local"} : memref<1x1x1x1x16x8xi4>
    %H_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "H_local0_0_2", address = 32768 : i32, aiesim.allocation = "H_local"} : memref<1x1x1x1x4x8xi8>
    %H_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "H_local1_0_2", address = 32800 : i32, aiesim.allocation = "H_local"} : memref<1x1x1x1x4x8xi8>
    %H_sum_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "H_sum_local0_0_2", address = 49152 : i32, aiesim.allocation = "H_sum_local"} : memref<1x1x1x1x4x8xi32>
    %X_shared0_ch0_0_1 = aie.buffer(%tile_0_1) {sym_name = "X_shared0_ch0_0_1", address = 0 : i32, aiesim.allocation = "X_shared"} : memref<1x4x16xi8>
    %X_shared1_ch0_0_1 = aie.buffer(%tile_0_1) {sym_name = "X_shared1_ch0_0_1", address = 64 : i32, aiesim.allocation = "X_shared"} : memref<1x4x16xi8>
    %W1_shared0_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "W1_shared0_ch1_0_1", address = 128 : i32, aiesim.allocation = "W1_shared"} : memref<1x16x8xi4>
    %W1_shared1_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "W1_shared1_ch1_0_1", address = 192 : i32, aiesim.allocation = "W1_shared"} : memref<1x16x8xi4>
    %H_resident_0_1 = aie.buffer(%tile_0_1) {sym_name = "H_resident_0_1", address = 523776 : i32, aiesim.allocation = "H_shared"} : memref<512xi8>

    %X_local_free_0_2 = aie.lock(%tile_0_2, 0) {sym_name = "X_local_free_0_2", init = 2 : i32}
    %X_local_full_0_2 = aie.lock(%tile_0_2, 1) {sym_name = "X_local_full_0_2", init = 0 : i32}
    %W1_local_free_0_2 = aie.lock(%tile_0_2, 2) {sym_name = "W1_local_free_0_2", init = 2 : i32}
    %W1_local_full_0_2 = aie.lock(%tile_0_2, 3) {sym_name = "W1_local_full_0_2", init = 0 : i32}
    %H_local_free_0_2 = aie.lock(%tile_0_2, 4) {sym_name = "H_local_free_0_2", init = 2 : i32}
    %H_local_full_0_2 = aie.lock(%tile_0_2, 5) {sym_name = "H_local_full_0_2", init = 0 : i32}
    %X_shared_ch0_free_0_1 = aie.lock(%tile_0_1, 0) {sym_name = "X_shared_ch0_free_0_1", init = 2 : i32}
    %X_shared_ch0_full_0_1 = aie.lock(%tile_0_1, 1) {sym_name = "X_shared_ch0_full_0_1", init = 0 : i32}
    %W1_shared_ch1_free_0_1 = aie.lock(%tile_0_1, 2) {sym_name = "W1_shared_ch1_free_0_1", init = 2 : i32}
    %W1_shared_ch1_full_0_1 = aie.lock(%tile_0_1, 3) {sym_name = "W1_shared_ch1_full_0_1", init = 0 : i32}

    aie.flow(%tile_0_1, DMA : 0, %tile_0_2, DMA : 0) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_1, DMA : 1, %tile_0_2, DMA : 1) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_2, DMA : 0, %tile_0_1, DMA : 2) {aiesim.route = "0,2 > 0,1"}
    aie.flow(%tile_0_0, DMA : 0, %tile_0_1, DMA : 1) {aiesim.route = "0,0 > 0,1"}
    aie.flow(%tile_0_0, DMA : 1, %tile_0_1, DMA : 0) {aiesim.route = "0,0 > 0,1"}

    aie.memtile_dma(%tile_0_1) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 1, ^task0_bd0, ^task1)
    ^task0_bd0:
      aie.use_lock(%X_shared_ch0_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_shared0_ch0_0_1 : memref<1x4x16xi8> offset = 0 len = 64) {bd_id = 24 : i32}
      aie.use_lock(%X_shared_ch0_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%X_shared_ch0_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_shared1_ch0_0_1 : memref<1x4x16xi8> offset = 0 len = 64) {bd_id = 25 : i32}
      aie.use_lock(%X_shared_ch0_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(MM2S, 1, ^task1_bd0, ^task2)
    ^task1_bd0:
      aie.use_lock(%W1_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_shared0_ch1_0_1 : memref<1x16x8xi4> offset = 0 len = 128) {bd_id = 26 : i32}
      aie.use_lock(%W1_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%W1_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_shared1_ch1_0_1 : memref<1x16x8xi4> offset = 0 len = 128) {bd_id = 27 : i32}
      aie.use_lock(%W1_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(MM2S, 0, ^task2_bd0, ^task3)
    ^task2_bd0:
      aie.use_lock(%X_shared_ch0_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_shared0_ch0_0_1 : memref<1x4x16xi8> offset = 0 len = 64) {bd_id = 0 : i32}
      aie.use_lock(%X_shared_ch0_free_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%X_shared_ch0_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_shared1_ch0_0_1 : memref<1x4x16xi8> offset = 0 len = 64) {bd_id = 1 : i32}
      aie.use_lock(%X_shared_ch0_free_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^task3:
      aie.dma_start(S2MM, 0, ^task3_bd0, ^end)
    ^task3_bd0:
      aie.use_lock(%W1_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_shared0_ch1_0_1 : memref<1x16x8xi4> offset = 0 len = 128) {bd_id = 2 : i32}
      aie.use_lock(%W1_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd1
    ^task3_bd1:
      aie.use_lock(%W1_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_shared1_ch1_0_1 : memref<1x16x8xi4> offset = 0 len = 128) {bd_id = 3 : i32}
      aie.use_lock(%W1_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd0
    ^end:
      aie.end
    }
    aie.mem(%tile_0_2) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 0, ^task0_bd0, ^task1)
    ^task0_bd0:
      aie.use_lock(%X_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_local0_0_2 : memref<1x1x1x1x4x16xi8> offset = 0 len = 64) {bd_id = 0 : i32}
      aie.use_lock(%X_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%X_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%X_local1_0_2 : memref<1x1x1x1x4x16xi8> offset = 0 len = 64) {bd_id = 1 : i32}
      aie.use_lock(%X_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(S2MM, 1, ^task1_bd0, ^task2)
    ^task1_bd0:
      aie.use_lock(%W1_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_local0_0_2 : memref<1x1x1x1x16x8xi4> offset = 0 len = 128) {bd_id = 2 : i32}
      aie.use_lock(%W1_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%W1_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W1_local1_0_2 : memref<1x1x1x1x16x8xi4> offset = 0 len = 128) {bd_id = 3 : i32}
      aie.use_lock(%W1_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(MM2S, 0, ^task2_bd0, ^end)
    ^task2_bd0:
      aie.use_lock(%H_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%H_local0_0_2 : memref<1x1x1x1x4x8xi8> offset = 0 len = 32) {bd_id = 4 : i32}
      aie.use_lock(%H_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%H_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%H_local1_0_2 : memref<1x1x1x1x4x8xi8> offset = 0 len = 32) {bd_id = 5 : i32}
      aie.use_lock(%H_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^end:
      aie.end
    }

    aie.core(%tile_0_2) {
      %c0 = arith.constant 0 : index
      %c16 = arith.constant 16 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c1_i32 = arith.constant 1 : i32
      scf.for %block = %c0 to %c16 step %c1 {
        func.call @zero_H_sum(%H_sum_local0_0_2) : (memref<1x1x1x1x4x8xi32>) -> ()
        scf.for %k = %c0 to %c2 step %c1 {
          %first_step = arith.muli %block, %c2 : index
          %step = arith.addi %first_step, %k : index
          aie.use_lock(%X_local_full_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_4 = arith.remui %step, %c2 : index
          %X_3 = scf.index_switch %copy_4 -> memref<1x1x1x1x4x16xi8>
          case 0 {
            scf.yield %X_local0_0_2 : memref<1x1x1x1x4x16xi8>
          }
          default {
            scf.yield %X_local1_0_2 : memref<1x1x1x1x4x16xi8>
          }
          aie.use_lock(%W1_local_full_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_6 = arith.remui %step, %c2 : index
          %W1_5 = scf.index_switch %copy_6 -> memref<1x1x1x1x16x8xi4>
          case 0 {
            scf.yield %W1_local0_0_2 : memref<1x1x1x1x16x8xi4>
          }
          default {
            scf.yield %W1_local1_0_2 : memref<1x1x1x1x16x8xi4>
          }
          func.call @matmul_H_sum(%X_3, %W1_5, %H_sum_local0_0_2) : (memref<1x1x1x1x4x16xi8>, memref<1x1x1x1x16x8xi4>, memref<1x1x1x1x4x8xi32>) -> ()
          aie.use_lock(%X_local_free_0_2, Release, %c1_i32)
          aie.use_lock(%W1_local_free_0_2, Release, %c1_i32)
        }
        aie.use_lock(%H_local_free_0_2, AcquireGreaterEqual, %c1_i32)
        %copy_2 = arith.remui %block, %c2 : index
        %H_1 = scf.index_switch %copy_2 -> memref<1x1x1x1x4x8xi8>
        case 0 {
          scf.yield %H_local0_0_2 : memref<1x1x1x1x4x8xi8>
        }
        default {
          scf.yield %H_local1_0_2 : memref<1x1x1x1x4x8xi8>
        }
        func.call @epilogue_H(%H_sum_local0_0_2, %H_1) : (memref<1x1x1x1x4x8xi32>, memref<1x1x1x1x4x8xi8>) -> ()
        aie.use_lock(%H_local_full_0_2, Release, %c1_i32)
      }
      aie.end
    } {stack_size = 1024 : i32}

    aie.runtime_sequence(%X: memref<512xi8>, %W1: memref<1024xi4>, %W2: memref<512xi8>, %bias: memref<16xi32>, %Y: memref<256xi32>) {
      %task0 = aiex.dma_configure_task(%tile_0_0, MM2S, 0) {
        aie.dma_bd(%X : memref<512xi8> offset = 0 len = 128 sizes = [4, 2, 4, 16] strides = [128, 16, 32, 1]) {bd_id = 0 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%X : memref<512xi8> offset = 0 len = 128 sizes = [4, 2, 4, 16] strides = [128, 16, 32, 1]) {bd_id = 1 : i32}
        aie.next_bd ^bd2
      ^bd2:
        aie.dma_bd(%X : memref<512xi8> offset = 0 len = 128 sizes = [4, 2, 4, 16] strides = [128, 16, 32, 1]) {bd_id = 2 : i32}
        aie.next_bd ^bd3
      ^bd3:
        aie.dma_bd(%X : memref<512xi8> offset = 0 len = 128 sizes = [4, 2, 4, 16] strides = [128, 16, 32, 1]) {bd_id = 3 : i32}
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%task0)
      %task1 = aiex.dma_configure_task(%tile_0_0, MM2S, 1) {
        aie.dma_bd(%W1 : memref<1024xi4> offset = 0 len = 256 sizes = [32, 8] strides = [32, 1]) {bd_id = 8 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%W1 : memref<1024xi4> offset = 8 len = 256 sizes = [32, 8] strides = [32, 1]) {bd_id = 9 : i32}
        aie.next_bd ^bd2
      ^bd2:
        aie.dma_bd(%W1 : memref<1024xi4> offset = 16 len = 256 sizes = [32, 8] strides = [32, 1]) {bd_id = 10 : i32}
        aie.next_bd ^bd3
      ^bd3:
        aie.dma_bd(%W1 : memref<1024xi4> offset = 24 len = 256 sizes = [32, 8] strides = [32, 1]) {bd_id = 11 : i32}
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%task1)
      %task2 = aiex.dma_configure_task(%tile_0_1, S2MM, 2) {
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 0 len = 32 sizes = [4, 1, 1, 32] strides = [32, 0, 0, 1]) {bd_id = 4 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 128 len = 32 sizes = [4, 1, 1, 32] strides = [32, 0, 0, 1]) {bd_id = 5 : i32}
        aie.next_bd ^bd2
      ^bd2:
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 256 len = 32 sizes = [4, 1, 1, 32] strides = [32, 0, 0, 1]) {bd_id = 6 : i32}
        aie.next_bd ^bd3
      ^bd3:
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 384 len = 32 sizes = [4, 1, 1, 32] strides = [32, 0, 0, 1]) {bd_id = 7 : i32}
        aie.end
      } {issue_token = true, repeat_count = 3 : i32}
      aiex.dma_start_task(%task2)
      aiex.dma_await_task(%task2)
    }
  } {
    aiesim.macs = 16384,
    aiesim.roles = {m = "M", d = "K", h = "N"},
    aiesim.schedule = {cores = {rows = 1, cols = 1}, tile = {m = 4, n = 8, k = 16}, buffers = {X = 2, W1 = 2, H = 2}, l2_k = 16, l2_depth = 2, dataflow = "output_stationary", loop_order = "mn", on_chip = true},
    aiesim.tensors = {X = {role = "operand", vector_width = 32, unroll = 1, k_width = 4, dma_run_bytes = 16, home = "L3", packed = false}, W1 = {role = "operand", vector_width = 64, unroll = 1, k_width = 8, dma_run_bytes = 4, home = "L3", packed = false}, H = {role = "output", vector_width = 32, unroll = 1, k_width = none, dma_run_bytes = 32, home = "L2", packed = true}},
    aiesim.allocations = [
      {name = "X_local", level = "L1", shape = [1, 1, 1, 1, 4, 16], dtype = "i8", bytes = 64, depth = 2},
      {name = "W1_local", level = "L1", shape = [1, 1, 1, 1, 16, 8], dtype = "i4", bytes = 64, depth = 2},
      {name = "H_local", level = "L1", shape = [1, 1, 1, 1, 4, 8], dtype = "i8", bytes = 32, depth = 2},
      {name = "H_sum_local", level = "L1", shape = [1, 1, 1, 1, 4, 8], dtype = "i32", bytes = 128, depth = 1},
      {name = "X_shared", level = "L2", shape = [1, 1, 4, 16], dtype = "i8", bytes = 64, depth = 2},
      {name = "W1_shared", level = "L2", shape = [1, 1, 16, 8], dtype = "i4", bytes = 64, depth = 2},
      {name = "H_shared", level = "L2", shape = [1, 512], dtype = "i8", bytes = 512, depth = 1}],
    aiesim.loops = [
      {dim = "m", extent = 4, kind = "time", levels = {X = "L3", W1 = "L3", H = "L2"}},
      {dim = "h", extent = 4, kind = "time", levels = {X = "L3", W1 = "L3", H = "L2"}},
      {dim = "d", extent = 2, kind = "time", levels = {X = "L3", W1 = "L3", H = "L2"}},
      {dim = "m", extent = 4, kind = "kernel", levels = {X = "L1", W1 = "L1", H = "L1"}},
      {dim = "h", extent = 8, kind = "kernel", levels = {X = "L1", W1 = "L1", H = "L1"}},
      {dim = "d", extent = 16, kind = "kernel", levels = {X = "L1", W1 = "L1", H = "L1"}}],
    aiesim.notes = ["H stays in the mem tiles"]
  }
  aie.device(npu1) @Y {
    func.func private @zero_Y(%out0: memref<1x1x1x1x4x8xi32>) {
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [32], strides: [1] : memref<1x1x1x1x4x8xi32> to memref<32xi32>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0) -> (i0)>],
        iterator_types = ["parallel"]}
        outs(%out0_view : memref<32xi32>) {
      ^bb0(%x0: i32):
        %0 = arith.constant 0 : i32
        linalg.yield %0 : i32
      }
      return
    }

    func.func private @matmul_Y(%a: memref<1x1x2x1x4x8xi8>, %b: memref<1x1x1x2x8x8xi8>, %c: memref<1x1x1x1x4x8xi32>) attributes {aiesim.instruction = {a = "i8", b = "i8", accumulator = "i32", shape = [4, 8, 8], issues = 1, unroll = [4, 2], bfp16 = false, b_transposed = false}} {
      %a_view = memref.reinterpret_cast %a to offset: [0], sizes: [2, 4, 8], strides: [32, 8, 1] : memref<1x1x2x1x4x8xi8> to memref<2x4x8xi8>
      %b_view = memref.reinterpret_cast %b to offset: [0], sizes: [2, 8, 8], strides: [64, 8, 1] : memref<1x1x1x2x8x8xi8> to memref<2x8x8xi8>
      %c_view = memref.reinterpret_cast %c to offset: [0], sizes: [4, 8], strides: [8, 1] : memref<1x1x1x1x4x8xi32> to memref<4x8xi32>
      linalg.generic {
        indexing_maps = [
          affine_map<(m0, n0, k0, k1) -> (k0, m0, k1)>,
          affine_map<(m0, n0, k0, k1) -> (k0, k1, n0)>,
          affine_map<(m0, n0, k0, k1) -> (m0, n0)>],
        iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
        ins(%a_view, %b_view : memref<2x4x8xi8>, memref<2x8x8xi8>)
        outs(%c_view : memref<4x8xi32>) {
      ^bb0(%x0: i8, %x1: i8, %x2: i32):
        %0 = arith.extsi %x0 : i8 to i32
        %1 = arith.extsi %x1 : i8 to i32
        %2 = arith.muli %0, %1 : i32
        %3 = arith.addi %x2, %2 : i32
        linalg.yield %3 : i32
      }
      return
    }

    func.func private @epilogue_Y(%in0: memref<1x1x8xi32>, %in1: memref<1x1x1x1x4x8xi32>, %out0: memref<1x1x1x1x4x8xi32>) {
      %in0_view = memref.reinterpret_cast %in0 to offset: [0], sizes: [8], strides: [1] : memref<1x1x8xi32> to memref<8xi32>
      %in1_view = memref.reinterpret_cast %in1 to offset: [0], sizes: [4, 8], strides: [8, 1] : memref<1x1x1x1x4x8xi32> to memref<4x8xi32>
      %out0_view = memref.reinterpret_cast %out0 to offset: [0], sizes: [4, 8], strides: [8, 1] : memref<1x1x1x1x4x8xi32> to memref<4x8xi32>
      linalg.generic {
        indexing_maps = [
          affine_map<(i0, i1) -> (i1)>,
          affine_map<(i0, i1) -> (i0, i1)>,
          affine_map<(i0, i1) -> (i0, i1)>],
        iterator_types = ["parallel", "parallel"]}
        ins(%in0_view, %in1_view : memref<8xi32>, memref<4x8xi32>)
        outs(%out0_view : memref<4x8xi32>) {
      ^bb0(%x0: i32, %x1: i32, %x2: i32):
        %0 = arith.addi %x1, %x0 : i32
        linalg.yield %0 : i32
      }
      return
    }

    %tile_0_0 = aie.tile(0, 0)
    %tile_0_1 = aie.tile(0, 1)
    %tile_0_2 = aie.tile(0, 2)

    %H_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "H_local0_0_2", address = 1024 : i32, aiesim.allocation = "H_local"} : memref<1x1x2x1x4x8xi8>
    %H_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "H_local1_0_2", address = 1088 : i32, aiesim.allocation = "H_local"} : memref<1x1x2x1x4x8xi8>
    %W2_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "W2_local0_0_2", address = 16384 : i32, aiesim.allocation = "W2_local"} : memref<1x1x1x2x8x8xi8>
    %W2_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "W2_local1_0_2", address = 16512 : i32, aiesim.allocation = "W2_local"} : memref<1x1x1x2x8x8xi8>
    %bias_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "bias_local0_0_2", address = 32768 : i32, aiesim.allocation = "bias_local"} : memref<1x1x8xi32>
    %bias_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "bias_local1_0_2", address = 32800 : i32, aiesim.allocation = "bias_local"} : memref<1x1x8xi32>
    %Y_local0_0_2 = aie.buffer(%tile_0_2) {sym_name = "Y_local0_0_2", address = 49152 : i32, aiesim.allocation = "Y_local"} : memref<1x1x1x1x4x8xi32>
    %Y_local1_0_2 = aie.buffer(%tile_0_2) {sym_name = "Y_local1_0_2", address = 49280 : i32, aiesim.allocation = "Y_local"} : memref<1x1x1x1x4x8xi32>
    %W2_shared0_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "W2_shared0_ch1_0_1", address = 0 : i32, aiesim.allocation = "W2_shared"} : memref<1x16x8xi8>
    %W2_shared1_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "W2_shared1_ch1_0_1", address = 128 : i32, aiesim.allocation = "W2_shared"} : memref<1x16x8xi8>
    %bias_shared0_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "bias_shared0_ch1_0_1", address = 256 : i32, aiesim.allocation = "bias_shared"} : memref<1x8xi32>
    %bias_shared1_ch1_0_1 = aie.buffer(%tile_0_1) {sym_name = "bias_shared1_ch1_0_1", address = 288 : i32, aiesim.allocation = "bias_shared"} : memref<1x8xi32>
    %Y_shared0_ch2_0_1 = aie.buffer(%tile_0_1) {sym_name = "Y_shared0_ch2_0_1", address = 320 : i32, aiesim.allocation = "Y_shared"} : memref<1x4x8xi32>
    %Y_shared1_ch2_0_1 = aie.buffer(%tile_0_1) {sym_name = "Y_shared1_ch2_0_1", address = 448 : i32, aiesim.allocation = "Y_shared"} : memref<1x4x8xi32>
    %H_resident_0_1 = aie.buffer(%tile_0_1) {sym_name = "H_resident_0_1", address = 523776 : i32, aiesim.allocation = "H_shared"} : memref<512xi8>

    %H_local_free_0_2 = aie.lock(%tile_0_2, 0) {sym_name = "H_local_free_0_2", init = 2 : i32}
    %H_local_full_0_2 = aie.lock(%tile_0_2, 1) {sym_name = "H_local_full_0_2", init = 0 : i32}
    %W2_local_free_0_2 = aie.lock(%tile_0_2, 2) {sym_name = "W2_local_free_0_2", init = 2 : i32}
    %W2_local_full_0_2 = aie.lock(%tile_0_2, 3) {sym_name = "W2_local_full_0_2", init = 0 : i32}
    %bias_local_free_0_2 = aie.lock(%tile_0_2, 4) {sym_name = "bias_local_free_0_2", init = 2 : i32}
    %bias_local_full_0_2 = aie.lock(%tile_0_2, 5) {sym_name = "bias_local_full_0_2", init = 0 : i32}
    %Y_local_free_0_2 = aie.lock(%tile_0_2, 6) {sym_name = "Y_local_free_0_2", init = 2 : i32}
    %Y_local_full_0_2 = aie.lock(%tile_0_2, 7) {sym_name = "Y_local_full_0_2", init = 0 : i32}
    %W2_shared_ch1_free_0_1 = aie.lock(%tile_0_1, 0) {sym_name = "W2_shared_ch1_free_0_1", init = 2 : i32}
    %W2_shared_ch1_full_0_1 = aie.lock(%tile_0_1, 1) {sym_name = "W2_shared_ch1_full_0_1", init = 0 : i32}
    %bias_shared_ch1_free_0_1 = aie.lock(%tile_0_1, 2) {sym_name = "bias_shared_ch1_free_0_1", init = 2 : i32}
    %bias_shared_ch1_full_0_1 = aie.lock(%tile_0_1, 3) {sym_name = "bias_shared_ch1_full_0_1", init = 0 : i32}
    %Y_shared_ch2_free_0_1 = aie.lock(%tile_0_1, 4) {sym_name = "Y_shared_ch2_free_0_1", init = 2 : i32}
    %Y_shared_ch2_full_0_1 = aie.lock(%tile_0_1, 5) {sym_name = "Y_shared_ch2_full_0_1", init = 0 : i32}

    aie.flow(%tile_0_1, DMA : 0, %tile_0_2, DMA : 0) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_1, DMA : 1, %tile_0_2, DMA : 1) {aiesim.route = "0,1 > 0,2"}
    aie.flow(%tile_0_2, DMA : 0, %tile_0_1, DMA : 2) {aiesim.route = "0,2 > 0,1"}
    aie.flow(%tile_0_0, DMA : 1, %tile_0_1, DMA : 0) {aiesim.route = "0,0 > 0,1"}
    aie.flow(%tile_0_1, DMA : 2, %tile_0_0, DMA : 0) {aiesim.route = "0,1 > 0,0"}

    aie.memtile_dma(%tile_0_1) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 0, ^task0_bd0, ^task1) {aiesim.order = 0}
    ^task0_bd0:
      aie.use_lock(%W2_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared0_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 0 : i32}
      aie.use_lock(%W2_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%W2_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared1_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 1 : i32}
      aie.use_lock(%W2_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd2
    ^task0_bd2:
      aie.use_lock(%bias_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared0_ch1_0_1 : memref<1x8xi32> offset = 0 len = 8) {bd_id = 2 : i32}
      aie.use_lock(%bias_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd3
    ^task0_bd3:
      aie.use_lock(%W2_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared0_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 3 : i32}
      aie.use_lock(%W2_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd4
    ^task0_bd4:
      aie.use_lock(%W2_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared1_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 4 : i32}
      aie.use_lock(%W2_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd5
    ^task0_bd5:
      aie.use_lock(%bias_shared_ch1_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared1_ch1_0_1 : memref<1x8xi32> offset = 0 len = 8) {bd_id = 5 : i32}
      aie.use_lock(%bias_shared_ch1_full_0_1, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(MM2S, 2, ^task1_bd0, ^task2) {aiesim.order = 1}
    ^task1_bd0:
      aie.use_lock(%Y_shared_ch2_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_shared0_ch2_0_1 : memref<1x4x8xi32> offset = 0 len = 32) {bd_id = 6 : i32}
      aie.use_lock(%Y_shared_ch2_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%Y_shared_ch2_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_shared1_ch2_0_1 : memref<1x4x8xi32> offset = 0 len = 32) {bd_id = 7 : i32}
      aie.use_lock(%Y_shared_ch2_free_0_1, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(S2MM, 2, ^task2_bd0, ^task3) {aiesim.order = 2}
    ^task2_bd0:
      aie.use_lock(%Y_shared_ch2_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_shared0_ch2_0_1 : memref<1x4x8xi32> offset = 0 len = 32) {bd_id = 8 : i32}
      aie.use_lock(%Y_shared_ch2_full_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%Y_shared_ch2_free_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_shared1_ch2_0_1 : memref<1x4x8xi32> offset = 0 len = 32) {bd_id = 9 : i32}
      aie.use_lock(%Y_shared_ch2_full_0_1, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^task3:
      aie.dma_start(MM2S, 1, ^task3_bd0, ^end) {aiesim.order = 6}
    ^task3_bd0:
      aie.use_lock(%W2_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared0_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 24 : i32}
      aie.use_lock(%W2_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd1
    ^task3_bd1:
      aie.use_lock(%W2_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared1_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 25 : i32}
      aie.use_lock(%W2_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd2
    ^task3_bd2:
      aie.use_lock(%bias_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared0_ch1_0_1 : memref<1x8xi32> offset = 0 len = 8) {bd_id = 26 : i32}
      aie.use_lock(%bias_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd3
    ^task3_bd3:
      aie.use_lock(%W2_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared0_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 27 : i32}
      aie.use_lock(%W2_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd4
    ^task3_bd4:
      aie.use_lock(%W2_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_shared1_ch1_0_1 : memref<1x16x8xi8> offset = 0 len = 128) {bd_id = 28 : i32}
      aie.use_lock(%W2_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd5
    ^task3_bd5:
      aie.use_lock(%bias_shared_ch1_full_0_1, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_shared1_ch1_0_1 : memref<1x8xi32> offset = 0 len = 8) {bd_id = 29 : i32}
      aie.use_lock(%bias_shared_ch1_free_0_1, Release, %c1_i32)
      aie.next_bd ^task3_bd0
    ^end:
      aie.end
    }
    aie.mem(%tile_0_2) {
      %c1_i32 = arith.constant 1 : i32
      aie.dma_start(S2MM, 0, ^task0_bd0, ^task1) {aiesim.order = 3}
    ^task0_bd0:
      aie.use_lock(%H_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%H_local0_0_2 : memref<1x1x2x1x4x8xi8> offset = 0 len = 64) {bd_id = 0 : i32}
      aie.use_lock(%H_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd1
    ^task0_bd1:
      aie.use_lock(%H_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%H_local1_0_2 : memref<1x1x2x1x4x8xi8> offset = 0 len = 64) {bd_id = 1 : i32}
      aie.use_lock(%H_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task0_bd0
    ^task1:
      aie.dma_start(S2MM, 1, ^task1_bd0, ^task2) {aiesim.order = 4}
    ^task1_bd0:
      aie.use_lock(%W2_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_local0_0_2 : memref<1x1x1x2x8x8xi8> offset = 0 len = 128) {bd_id = 2 : i32}
      aie.use_lock(%W2_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd1
    ^task1_bd1:
      aie.use_lock(%W2_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_local1_0_2 : memref<1x1x1x2x8x8xi8> offset = 0 len = 128) {bd_id = 3 : i32}
      aie.use_lock(%W2_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd2
    ^task1_bd2:
      aie.use_lock(%bias_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_local0_0_2 : memref<1x1x8xi32> offset = 0 len = 8) {bd_id = 4 : i32}
      aie.use_lock(%bias_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd3
    ^task1_bd3:
      aie.use_lock(%W2_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_local0_0_2 : memref<1x1x1x2x8x8xi8> offset = 0 len = 128) {bd_id = 5 : i32}
      aie.use_lock(%W2_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd4
    ^task1_bd4:
      aie.use_lock(%W2_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%W2_local1_0_2 : memref<1x1x1x2x8x8xi8> offset = 0 len = 128) {bd_id = 6 : i32}
      aie.use_lock(%W2_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd5
    ^task1_bd5:
      aie.use_lock(%bias_local_free_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%bias_local1_0_2 : memref<1x1x8xi32> offset = 0 len = 8) {bd_id = 7 : i32}
      aie.use_lock(%bias_local_full_0_2, Release, %c1_i32)
      aie.next_bd ^task1_bd0
    ^task2:
      aie.dma_start(MM2S, 0, ^task2_bd0, ^end) {aiesim.order = 5}
    ^task2_bd0:
      aie.use_lock(%Y_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_local0_0_2 : memref<1x1x1x1x4x8xi32> offset = 0 len = 32) {bd_id = 8 : i32}
      aie.use_lock(%Y_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd1
    ^task2_bd1:
      aie.use_lock(%Y_local_full_0_2, AcquireGreaterEqual, %c1_i32)
      aie.dma_bd(%Y_local1_0_2 : memref<1x1x1x1x4x8xi32> offset = 0 len = 32) {bd_id = 9 : i32}
      aie.use_lock(%Y_local_free_0_2, Release, %c1_i32)
      aie.next_bd ^task2_bd0
    ^end:
      aie.end
    }

    aie.core(%tile_0_2) {
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %c1 = arith.constant 1 : index
      %c1_i32 = arith.constant 1 : i32
      %c2 = arith.constant 2 : index
      scf.for %block = %c0 to %c8 step %c1 {
        aie.use_lock(%Y_local_free_0_2, AcquireGreaterEqual, %c1_i32)
        %copy_2 = arith.remui %block, %c2 : index
        %Y_1 = scf.index_switch %copy_2 -> memref<1x1x1x1x4x8xi32>
        case 0 {
          scf.yield %Y_local0_0_2 : memref<1x1x1x1x4x8xi32>
        }
        default {
          scf.yield %Y_local1_0_2 : memref<1x1x1x1x4x8xi32>
        }
        func.call @zero_Y(%Y_1) : (memref<1x1x1x1x4x8xi32>) -> ()
        scf.for %k = %c0 to %c2 step %c1 {
          %first_step = arith.muli %block, %c2 : index
          %step = arith.addi %first_step, %k : index
          aie.use_lock(%H_local_full_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_4 = arith.remui %step, %c2 : index
          %H_3 = scf.index_switch %copy_4 -> memref<1x1x2x1x4x8xi8>
          case 0 {
            scf.yield %H_local0_0_2 : memref<1x1x2x1x4x8xi8>
          }
          default {
            scf.yield %H_local1_0_2 : memref<1x1x2x1x4x8xi8>
          }
          aie.use_lock(%W2_local_full_0_2, AcquireGreaterEqual, %c1_i32)
          %copy_6 = arith.remui %step, %c2 : index
          %W2_5 = scf.index_switch %copy_6 -> memref<1x1x1x2x8x8xi8>
          case 0 {
            scf.yield %W2_local0_0_2 : memref<1x1x1x2x8x8xi8>
          }
          default {
            scf.yield %W2_local1_0_2 : memref<1x1x1x2x8x8xi8>
          }
          func.call @matmul_Y(%H_3, %W2_5, %Y_1) : (memref<1x1x2x1x4x8xi8>, memref<1x1x1x2x8x8xi8>, memref<1x1x1x1x4x8xi32>) -> ()
          aie.use_lock(%H_local_free_0_2, Release, %c1_i32)
          aie.use_lock(%W2_local_free_0_2, Release, %c1_i32)
        }
        aie.use_lock(%bias_local_full_0_2, AcquireGreaterEqual, %c1_i32)
        %copy_8 = arith.remui %block, %c2 : index
        %bias_7 = scf.index_switch %copy_8 -> memref<1x1x8xi32>
        case 0 {
          scf.yield %bias_local0_0_2 : memref<1x1x8xi32>
        }
        default {
          scf.yield %bias_local1_0_2 : memref<1x1x8xi32>
        }
        func.call @epilogue_Y(%bias_7, %Y_1, %Y_1) : (memref<1x1x8xi32>, memref<1x1x1x1x4x8xi32>, memref<1x1x1x1x4x8xi32>) -> ()
        aie.use_lock(%bias_local_free_0_2, Release, %c1_i32)
        aie.use_lock(%Y_local_full_0_2, Release, %c1_i32)
      }
      aie.end
    } {stack_size = 1024 : i32}

    aie.runtime_sequence(%X: memref<512xi8>, %W1: memref<1024xi4>, %W2: memref<512xi8>, %bias: memref<16xi32>, %Y: memref<256xi32>) {
      %task0 = aiex.dma_configure_task(%tile_0_0, MM2S, 1) {
        aie.dma_bd(%W2 : memref<512xi8> offset = 0 len = 256 sizes = [32, 8] strides = [16, 1]) {bd_id = 0 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%bias : memref<16xi32> offset = 0 len = 8) {bd_id = 1 : i32}
        aie.next_bd ^bd2
      ^bd2:
        aie.dma_bd(%W2 : memref<512xi8> offset = 8 len = 256 sizes = [32, 8] strides = [16, 1]) {bd_id = 2 : i32}
        aie.next_bd ^bd3
      ^bd3:
        aie.dma_bd(%bias : memref<16xi32> offset = 8 len = 8) {bd_id = 3 : i32}
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%task0)
      %task1 = aiex.dma_configure_task(%tile_0_1, MM2S, 0) {
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 0 len = 128 sizes = [4, 1, 4, 32] strides = [32, 0, 128, 1]) {bd_id = 10 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%H_resident_0_1 : memref<512xi8> offset = 0 len = 128 sizes = [4, 1, 4, 32] strides = [32, 0, 128, 1]) {bd_id = 11 : i32}
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%task1)
      %task2 = aiex.dma_configure_task(%tile_0_0, S2MM, 0) {
        aie.dma_bd(%Y : memref<256xi32> offset = 0 len = 32 sizes = [4, 1, 4, 8] strides = [64, 0, 16, 1]) {bd_id = 10 : i32}
        aie.next_bd ^bd1
      ^bd1:
        aie.dma_bd(%Y : memref<256xi32> offset = 8 len = 32 sizes = [4, 1, 4, 8] strides = [64, 0, 16, 1]) {bd_id = 11 : i32}
        aie.end
      } {issue_token = true, repeat_count = 3 : i32}
      aiex.dma_start_task(%task2)
      aiex.dma_await_task(%task2)
    }
  } {
    aiesim.macs = 8192,
    aiesim.roles = {m = "M", d = "K", h = "N"},
    aiesim.schedule = {cores = {rows = 1, cols = 1}, tile = {m = 4, n = 8, k = 16}, buffers = {H = 2, W2 = 2, Y = 2, bias = 2}, l2_k = 16, l2_depth = 2, dataflow = "output_stationary", loop_order = "mn"},
    aiesim.tensors = {H = {role = "operand", vector_width = 32, unroll = 1, k_width = 4, dma_run_bytes = 32, home = "L2", packed = true}, W2 = {role = "operand", vector_width = 32, unroll = 1, k_width = 4, dma_run_bytes = 8, home = "L3", packed = false}, Y = {role = "output", vector_width = 8, unroll = 1, k_width = none, dma_run_bytes = 32, home = "L3", packed = false}, bias = {role = "epilogue input", vector_width = 8, unroll = 1, k_width = none, dma_run_bytes = 32, home = "L3", packed = false}},
    aiesim.allocations = [
      {name = "H_local", level = "L1", shape = [1, 1, 2, 1, 4, 8], dtype = "i8", bytes = 64, depth = 2},
      {name = "W2_local", level = "L1", shape = [1, 1, 1, 2, 8, 8], dtype = "i8", bytes = 128, depth = 2},
      {name = "Y_local", level = "L1", shape = [1, 1, 1, 1, 4, 8], dtype = "i32", bytes = 128, depth = 2},
      {name = "bias_local", level = "L1", shape = [1, 1, 8], dtype = "i32", bytes = 32, depth = 2},
      {name = "H_shared", level = "L2", shape = [1, 512], dtype = "i8", bytes = 512, depth = 1},
      {name = "W2_shared", level = "L2", shape = [1, 1, 16, 8], dtype = "i8", bytes = 128, depth = 2},
      {name = "Y_shared", level = "L2", shape = [1, 1, 4, 8], dtype = "i32", bytes = 128, depth = 2},
      {name = "bias_shared", level = "L2", shape = [1, 8], dtype = "i32", bytes = 32, depth = 2}],
    aiesim.loops = [
      {dim = "m", extent = 4, kind = "time", levels = {H = "L2", W2 = "L3", Y = "L3", bias = "L3"}},
      {dim = "n", extent = 2, kind = "time", levels = {H = "L2", W2 = "L3", Y = "L3", bias = "L3"}},
      {dim = "h", extent = 2, kind = "time", levels = {H = "L2", W2 = "L3", Y = "L2", bias = "L2"}},
      {dim = "m", extent = 4, kind = "kernel", levels = {H = "L1", W2 = "L1", Y = "L1", bias = "L1"}},
      {dim = "n", extent = 8, kind = "kernel", levels = {H = "L1", W2 = "L1", Y = "L1", bias = "L1"}},
      {dim = "h", extent = 16, kind = "kernel", levels = {H = "L1", W2 = "L1", Y = "L1", bias = "L1"}}],
    aiesim.notes = ["the channel of W2 also carries bias, after every 2 k tiles"]
  }
}
