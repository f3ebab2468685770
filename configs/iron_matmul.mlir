// A 256x128x128 i16 matmul on two cores, in MLIR-AIE as an IRON design would print it.
// The mem tile splits A between the cores, broadcasts B, joins C, and packs all three for the
// 4x4x4 instruction. @zero_i32 and @matmul_i16_i32 are stock kernels of mlir-aie.

!in = memref<32x32xi16>
!out = memref<32x32xi32>

module {
  aie.device(npu1_1col) {
    func.func private @zero_i32(!out) attributes {link_with = "mm.o"}
    func.func private @matmul_i16_i32(!in, !in, !out) attributes {link_with = "mm.o"}

    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %lower = aie.tile(0, 2)
    %upper = aie.tile(0, 3)

    aie.objectfifo @A(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<64x32xi16>>
    aie.objectfifo @A0(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 8, stride = 4>, <size = 4, stride = 32>, <size = 4, stride = 1>], {%lower}, 2 : i32) : !aie.objectfifo<!in>
    aie.objectfifo @A1(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 8, stride = 4>, <size = 4, stride = 32>, <size = 4, stride = 1>], {%upper}, 2 : i32) : !aie.objectfifo<!in>
    aie.objectfifo.link [@A] -> [@A0, @A1]([] [0, 1024])

    aie.objectfifo @B(%shim, {%mem}, 2 : i32) : !aie.objectfifo<!in>
    aie.objectfifo @B01(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 8, stride = 4>, <size = 4, stride = 32>, <size = 4, stride = 1>], {%lower, %upper}, 2 : i32) : !aie.objectfifo<!in>
    aie.objectfifo.link [@B] -> [@B01]([] [])

    aie.objectfifo @C0(%lower, {%mem}, 2 : i32) : !aie.objectfifo<!out>
    aie.objectfifo @C1(%upper, {%mem}, 2 : i32) : !aie.objectfifo<!out>
    aie.objectfifo @C(%mem dimensionsToStream [<size = 8, stride = 128>, <size = 4, stride = 4>, <size = 8, stride = 16>, <size = 4, stride = 1>], {%shim}, 2 : i32) : !aie.objectfifo<memref<64x32xi32>>
    aie.objectfifo.link [@C0, @C1] -> [@C]([0, 1024] [])

    aie.core(%lower) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %k_tiles = arith.constant 4 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %tile = %c0 to %forever step %c1 {
        %cs = aie.objectfifo.acquire @C0(Produce, 1) : !aie.objectfifosubview<!out>
        %c = aie.objectfifo.subview.access %cs[0] : !aie.objectfifosubview<!out> -> !out
        func.call @zero_i32(%c) : (!out) -> ()
        scf.for %k = %c0 to %k_tiles step %c1 {
          %as = aie.objectfifo.acquire @A0(Consume, 1) : !aie.objectfifosubview<!in>
          %a = aie.objectfifo.subview.access %as[0] : !aie.objectfifosubview<!in> -> !in
          %bs = aie.objectfifo.acquire @B01(Consume, 1) : !aie.objectfifosubview<!in>
          %b = aie.objectfifo.subview.access %bs[0] : !aie.objectfifosubview<!in> -> !in
          func.call @matmul_i16_i32(%a, %b, %c) : (!in, !in, !out) -> ()
          aie.objectfifo.release @A0(Consume, 1)
          aie.objectfifo.release @B01(Consume, 1)
        }
        aie.objectfifo.release @C0(Produce, 1)
      }
      aie.end
    }

    aie.core(%upper) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %k_tiles = arith.constant 4 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %tile = %c0 to %forever step %c1 {
        %cs = aie.objectfifo.acquire @C1(Produce, 1) : !aie.objectfifosubview<!out>
        %c = aie.objectfifo.subview.access %cs[0] : !aie.objectfifosubview<!out> -> !out
        func.call @zero_i32(%c) : (!out) -> ()
        scf.for %k = %c0 to %k_tiles step %c1 {
          %as = aie.objectfifo.acquire @A1(Consume, 1) : !aie.objectfifosubview<!in>
          %a = aie.objectfifo.subview.access %as[0] : !aie.objectfifosubview<!in> -> !in
          %bs = aie.objectfifo.acquire @B01(Consume, 1) : !aie.objectfifosubview<!in>
          %b = aie.objectfifo.subview.access %bs[0] : !aie.objectfifosubview<!in> -> !in
          func.call @matmul_i16_i32(%a, %b, %c) : (!in, !in, !out) -> ()
          aie.objectfifo.release @A1(Consume, 1)
          aie.objectfifo.release @B01(Consume, 1)
        }
        aie.objectfifo.release @C1(Produce, 1)
      }
      aie.end
    }

    aie.runtime_sequence(%A: memref<256x128xi16>, %B: memref<128x128xi16>, %C: memref<256x128xi32>) {
      %start = arith.constant 0 : i32
      %end = arith.constant 32768 : i32
      %band = arith.constant 8192 : i32  // 64 rows of A, and of C
      scf.for %offset = %start to %end step %band : i32 {
        %a = aiex.dma_configure_task_for @A {
          aie.dma_bd(%A : memref<256x128xi16> offset = %offset len = 8192 sizes = [4, 64, 32] strides = [32, 128, 1])
          aie.end
        } {repeat_count = 3 : i32}
        %b = aiex.dma_configure_task_for @B {
          aie.dma_bd(%B : memref<128x128xi16> offset = 0 len = 16384 sizes = [4, 128, 32] strides = [32, 128, 1])
          aie.end
        }
        %c = aiex.dma_configure_task_for @C {
          aie.dma_bd(%C : memref<256x128xi32> offset = %offset len = 8192 sizes = [4, 64, 32] strides = [32, 128, 1])
          aie.end
        } {issue_token = true}
        aiex.dma_start_task(%a)
        aiex.dma_start_task(%b)
        aiex.dma_start_task(%c)
        aiex.dma_await_task(%c)
        aiex.dma_free_task(%a)
        aiex.dma_free_task(%b)
      }
    }
  }
}
