// Functions whose results must equal those of IREE's CPU back end. Most shapes are square, so
// that a misread map gives wrong values and not a shape error.
!f = tensor<8x8xf32>
!h = tensor<8x8xbf16>
!i = tensor<8x8xi32>
!b = tensor<8x8xi8>
!v = tensor<8xf32>
#id = affine_map<(i, j) -> (i, j)>
#swap = affine_map<(i, j) -> (j, i)>
#rows = affine_map<(i, j) -> (i)>
#scalar = affine_map<(i, j) -> ()>
#mk = affine_map<(m, n, k) -> (m, k)>
#km = affine_map<(m, n, k) -> (k, m)>
#kn = affine_map<(m, n, k) -> (k, n)>
#nk = affine_map<(m, n, k) -> (n, k)>
#mn = affine_map<(m, n, k) -> (m, n)>
#nm = affine_map<(m, n, k) -> (n, m)>

func.func private @times(%a: !f, %b: !f) -> !f {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : !f
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !f) -> !f
  %c = linalg.matmul ins(%a, %b : !f, !f) outs(%zeros : !f) -> !f
  return %c : !f
}

func.func @accumulate$into(%a$0: tensor<8x8xf16>, %b: !b, %c: !f) -> !f {
  %0 = linalg.matmul ins(%a$0, %b : tensor<8x8xf16>, !b) outs(%c : !f) -> !f
  return %0 : !f
}

util.func public @transposes(%a: !b, %b: !b, %c: !b) -> (!i, !i) {
  %zeros = arith.constant dense<0> : !i
  %0 = linalg.matmul indexing_maps = [#km, #kn, #mn] ins(%a, %b : !b, !b) outs(%zeros : !i) -> !i
  %1 = linalg.contract indexing_maps = [#mk, #nk, #nm] ins(%c, %b : !b, !b) outs(%zeros : !i) -> !i
  util.return %0, %1 : !i, !i
}

func.func @bias_along_m_and_relu(%a: !f, %b: !f, %bias: !v) -> !h {
  %zero = arith.constant 0.0 : f32
  %0 = call @times(%a, %b) : (!f, !f) -> !f
  %1 = linalg.generic {indexing_maps = [#rows, #id], iterator_types = ["parallel", "parallel"]}
      ins(%bias : !v) outs(%0 : !f) {
  ^bb0(%in: f32, %out: f32):
    %sum = arith.addf %in, %out : f32
    %less = arith.cmpf olt, %sum, %zero : f32
    %relu = arith.select %less, %zero, %sum : f32
    linalg.yield %relu : f32
  } -> !f
  %2 = arith.truncf %1 : !f to !h
  return %2 : !h
}

func.func @broadcast_and_transpose(%a: !f, %b: !f, %bias: !v) -> !f {
  %empty = tensor.empty() : !f
  %0 = linalg.broadcast ins(%bias : !v) outs(%empty : !f) dimensions = [0]
  %1 = linalg.transpose ins(%b : !f) outs(%empty : !f) permutation = [1, 0]
  %2 = linalg.matmul ins(%a, %1 : !f, !f) outs(%0 : !f) -> !f
  %3 = linalg.transpose ins(%2 : !f) outs(%empty : !f) permutation = [1, 0]
  return %3 : !f
}

func.func @rotate(%a: tensor<4x4x4xi32>) -> tensor<4x4x4xi32> {
  %0 = linalg.transpose ins(%a : tensor<4x4x4xi32>) outs(%a : tensor<4x4x4xi32>) permutation = [1, 2, 0]
  return %0 : tensor<4x4x4xi32>
}

func.func @packed(%a: tensor<2x3x4x8xi8>, %b: tensor<3x2x8x4xi8>) -> tensor<2x2x4x4xi32> {
  %zeros = arith.constant dense<0> : tensor<2x2x4x4xi32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(M, N, K, m, n, k) -> (M, K, m, k)>,
                       affine_map<(M, N, K, m, n, k) -> (K, N, k, n)>,
                       affine_map<(M, N, K, m, n, k) -> (N, M, m, n)>],
      iterator_types = ["parallel", "parallel", "reduction", "parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<2x3x4x8xi8>, tensor<3x2x8x4xi8>) outs(%zeros : tensor<2x2x4x4xi32>) {
  ^bb0(%x: i8, %y: i8, %out: i32):
    %1 = arith.extui %x : i8 to i32
    %2 = arith.extsi %y : i8 to i32
    %3 = arith.muli %1, %2 : i32
    %4 = arith.addi %3, %out : i32
    linalg.yield %4 : i32
  } -> tensor<2x2x4x4xi32>
  return %0 : tensor<2x2x4x4xi32>
}

func.func @mmt4d(%a: tensor<2x2x4x4xf32>, %b: tensor<2x2x4x4xf32>, %c: tensor<2x2x4x4xf32>) -> tensor<2x2x4x4xf32> {
  %0 = linalg.mmt4d ins(%a, %b : tensor<2x2x4x4xf32>, tensor<2x2x4x4xf32>) outs(%c : tensor<2x2x4x4xf32>) -> tensor<2x2x4x4xf32>
  return %0 : tensor<2x2x4x4xf32>
}

func.func @vectors(%a: !f, %u: !v, %w: !v) -> (!v, tensor<f32>) {
  %zeros = arith.constant dense<0.0> : !v
  %one = arith.constant dense<1.0> : tensor<f32>
  %0 = linalg.matvec ins(%a, %u : !f, !v) outs(%zeros : !v) -> !v
  %1 = linalg.vecmat ins(%w, %a : !v, !f) outs(%zeros : !v) -> !v
  %2 = linalg.dot ins(%1, %u : !v, !v) outs(%one : tensor<f32>) -> tensor<f32>
  return %0, %2 : !v, tensor<f32>
}

func.func @dynamic(%x: tensor<?x?x8xf32>, %w: tensor<8x4xf16>) -> tensor<?x?x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %b = tensor.dim %x, %c0 : tensor<?x?x8xf32>
  %m = tensor.dim %x, %c1 : tensor<?x?x8xf32>
  %0 = tensor.empty(%b) : tensor<?x8x4xf16>
  %1 = linalg.broadcast ins(%w : tensor<8x4xf16>) outs(%0 : tensor<?x8x4xf16>) dimensions = [0]
  %2 = tensor.empty(%b, %m) : tensor<?x?x4xf32>
  %3 = linalg.fill ins(%zero : f32) outs(%2 : tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
  %4 = linalg.batch_matmul ins(%x, %1 : tensor<?x?x8xf32>, tensor<?x8x4xf16>) outs(%3 : tensor<?x?x4xf32>) -> tensor<?x?x4xf32>
  return %4 : tensor<?x?x4xf32>
}

func.func @residual(%x: !f, %w: !f) -> !f {
  %0 = call @times(%x, %w) : (!f, !f) -> !f
  %1 = arith.addf %x, %0 : !f
  return %1 : !f
}

func.func @squared_product(%x: !f, %w: !f) -> !f {
  %0 = call @times(%x, %w) : (!f, !f) -> !f
  %1 = call @times(%0, %0) : (!f, !f) -> !f
  return %1 : !f
}

func.func @gated(%x: !f, %gate: !f, %up: !f, %down: !f) -> !f {
  %one = arith.constant 1.0 : f32
  %0 = call @times(%x, %gate) : (!f, !f) -> !f
  %1 = call @times(%x, %up) : (!f, !f) -> !f
  %2 = linalg.generic {indexing_maps = [#id, #id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%0, %1 : !f, !f) outs(%x : !f) {
  ^bb0(%g: f32, %u: f32, %out: f32):
    %3 = arith.negf %g : f32
    %4 = math.exp %3 : f32
    %5 = arith.addf %4, %one : f32
    %6 = arith.divf %one, %5 : f32
    %7 = arith.mulf %6, %g : f32
    %8 = arith.mulf %7, %u : f32
    linalg.yield %8 : f32
  } -> !f
  %9 = call @times(%2, %down) : (!f, !f) -> !f
  return %9 : !f
}

func.func @activations(%x: !f) -> (!f, !f, !f) {
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root = arith.constant 1.41421354 : f32
  %0:3 = linalg.generic {indexing_maps = [#id, #id, #swap, #id], iterator_types = ["parallel", "parallel"]}
      ins(%x : !f) outs(%x, %x, %x : !f, !f, !f) {
  ^bb0(%in: f32, %o0: f32, %o1: f32, %o2: f32):
    %1 = arith.divf %in, %root : f32
    %2 = math.erf %1 : f32
    %3 = arith.addf %2, %one : f32
    %4 = arith.mulf %3, %half : f32
    %gelu = arith.mulf %in, %4 : f32
    %5 = arith.cmpf ogt, %in, %zero : f32
    %6 = arith.mulf %half, %in : f32
    %leaky = arith.select %5, %in, %6 : f32
    %7 = math.absf %in : f32
    %exp = math.exp %7 : f32
    linalg.yield %gelu, %leaky, %exp : f32, f32, f32
  } -> (!f, !f, !f)
  return %0#0, %0#1, %0#2 : !f, !f, !f
}

func.func @named_elementwise(%a: !f, %b: !f) -> !f {
  %empty = tensor.empty() : !f
  %0 = linalg.elementwise <sub> indexing_maps = [#id, #swap, #id]
      ins(%a, %b : !f, !f) outs(%empty : !f) -> !f
  %1 = linalg.map { arith.mulf } ins(%0, %a : !f, !f) outs(%empty : !f)
  %2 = math.tanh %1 : !f
  return %2 : !f
}

func.func @requantise(%a: !b, %b: !b, %scale: tensor<f32>) -> (!b, !b, !i) {
  %c3 = arith.constant 3 : i32
  %c8 = arith.constant 8 : i32
  %low = arith.constant -128.0 : f32
  %high = arith.constant 127.0 : f32
  %small = arith.constant 0.0078125 : f32
  %zeros = arith.constant dense<0> : !i
  %0 = linalg.quantized_matmul ins(%a, %b, %c3, %c8 : !b, !b, i32, i32) outs(%zeros : !i) -> !i
  %1:3 = linalg.generic {indexing_maps = [#id, #scalar, #id, #id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%0, %scale : !i, tensor<f32>) outs(%a, %a, %0 : !b, !b, !i) {
  ^bb0(%in: i32, %s: f32, %o0: i8, %o1: i8, %o2: i32):
    %2 = arith.shrsi %in, %c3 : i32
    %wrapped = arith.trunci %2 : i32 to i8
    %3 = arith.sitofp %in : i32 to f32
    %4 = arith.mulf %3, %small : f32
    %5 = math.roundeven %4 : f32
    %6 = arith.maximumf %5, %low : f32
    %7 = arith.minimumf %6, %high : f32
    %clipped = arith.fptosi %7 : f32 to i8
    %8 = arith.mulf %3, %s : f32
    %truncated = arith.fptosi %8 : f32 to i32
    linalg.yield %wrapped, %clipped, %truncated : i8, i8, i32
  } -> (!b, !b, !i)
  return %1#0, %1#1, %1#2 : !b, !b, !i
}

func.func @narrow_integers(%a: !b, %b: !b) -> !b {
  %zeros = arith.constant dense<0> : !b
  %0 = linalg.matmul ins(%a, %b : !b, !b) outs(%zeros : !b) -> !b
  %1 = arith.addi %0, %0 : !b
  %2 = arith.maxsi %1, %zeros : !b
  return %2 : !b
}

func.func @unit_axes(%a: !f, %row: tensor<1x8xf32>, %unused: !f) -> tensor<1x8x8xf32> {
  %0 = linalg.generic {indexing_maps = [#id, affine_map<(i, j) -> (0, j)>, #id], iterator_types = ["parallel", "parallel"]}
      ins(%a, %row : !f, tensor<1x8xf32>) outs(%unused : !f) {
  ^bb0(%x: f32, %y: f32, %out: f32):
    %1 = arith.subf %x, %y : f32
    linalg.yield %1 : f32
  } -> !f
  %2 = tensor.expand_shape %0 [[0, 1], [2]] output_shape [1, 8, 8] : !f into tensor<1x8x8xf32>
  return %2 : tensor<1x8x8xf32>
}

func.func @row_sums(%a: !f, %start: !v) -> !v {
  %0 = linalg.reduce { arith.addf } ins(%a : !f) outs(%start : !v) dimensions = [1]
  return %0 : !v
}

func.func @multiplier_and_clip(%a: !b, %b: !b) -> (!b, !b) {
  %multiplier = arith.constant 5000000011 : i64
  %shift = arith.constant 20 : i64
  %half = arith.constant 0.5 : f32
  %low = arith.constant -20.0 : f32
  %high = arith.constant 50.0 : f32
  %r:2 = flow.dispatch.region -> (!b, !b) {
    %0:2 = linalg.generic {indexing_maps = [#id, #id, #id, #id], iterator_types = ["parallel", "parallel"]}
        ins(%a, %b : !b, !b) outs(%a, %b : !b, !b) {
    ^bb0(%x: i8, %y: i8, %o0: i8, %o1: i8):
      %1 = arith.extsi %x : i8 to i64
      %2 = arith.muli %1, %multiplier : i64
      %3 = arith.shrsi %2, %shift : i64
      %scaled = arith.trunci %3 : i64 to i8
      %4 = arith.sitofp %y : i8 to f32
      %5 = arith.mulf %4, %half : f32
      %6 = math.round %5 : f32
      %under = arith.cmpf ult, %6, %low : f32
      %over = arith.cmpf ugt, %6, %high : f32
      %7 = arith.select %under, %low, %6 : f32
      %8 = arith.select %over, %high, %7 : f32
      %clipped = arith.fptosi %8 : f32 to i8
      linalg.yield %scaled, %clipped : i8, i8
    } -> (!b, !b)
    flow.return %0#0, %0#1 : !b, !b
  }
  return %r#0, %r#1 : !b, !b
}

func.func @whole_tensors(%a: !b, %b: !f) -> (!b, !f) {
  %zeros = arith.constant dense<0.0> : !f
  %0 = arith.extsi %a : !b to !i
  %1 = arith.muli %0, %0 overflow<nsw> : !i
  %2 = arith.cmpi slt, %1, %0 : !i
  %3 = arith.select %2, %0, %1 : tensor<8x8xi1>, !i
  %4 = arith.trunci %3 : !i to !b
  %5 = arith.sitofp %a : !b to !f
  %6 = arith.mulf %5, %b fastmath<contract> : !f
  %7 = arith.cmpf ogt, %6, %zeros : !f
  %8 = arith.select %7, %6, %zeros : tensor<8x8xi1>, !f
  return %4, %8 : !b, !f
}

func.func @causal_attention(%q: !f, %k: !f, %v: !f) -> !f {
  %s = call @times(%q, %k) : (!f, !f) -> !f
  %e = tensor.empty() : !f
  %masked = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
      ins(%s : !f) outs(%e : !f) {
  ^bb0(%x: f32, %o: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %seen = arith.cmpi sle, %j, %i : index
    %never = arith.constant 0xFF800000 : f32
    %y = arith.select %seen, %x, %never : f32
    linalg.yield %y : f32
  } -> !f
  %p = linalg.softmax dimension(1) ins(%masked : !f) outs(%e : !f) -> !f
  %r = call @times(%p, %v) : (!f, !f) -> !f
  return %r : !f
}

func.func @extremes_and_norm(%a: !f, %start: !v) -> (!v, !v) {
  %largest = linalg.reduce { arith.maximumf } ins(%a : !f) outs(%start : !v) dimensions = [0]
  %zero = arith.constant dense<0.0> : !v
  %squares = arith.mulf %a, %a : !f
  %sum = linalg.reduce { arith.addf } ins(%squares : !f) outs(%zero : !v) dimensions = [1]
  %scale = math.rsqrt %sum : !v
  return %largest, %scale : !v, !v
}

func.func @functions_and_conditions(%a: !f, %b: !f) -> !f {
  %size = math.absf %a : !f
  %root = math.sqrt %size : !f
  %grown = math.exp %b : !f
  %back = math.log %grown : !f
  %bent = math.erf %back : !f
  %above = arith.cmpf ugt, %a, %b : !f
  %differ = arith.cmpf une, %a, %size : !f
  %both = arith.andi %above, %differ : tensor<8x8xi1>
  %count = arith.uitofp %above : tensor<8x8xi1> to !f
  %chosen = arith.select %both, %root, %bent : tensor<8x8xi1>, !f
  %r = arith.addf %chosen, %count : !f
  return %r : !f
}

func.func @slices_and_weights(%a: !f) -> (!f, tensor<4xf32>) {
  %low = tensor.extract_slice %a[0, 0] [8, 4] [1, 1] : !f to tensor<8x4xf32>
  %high = tensor.extract_slice %a[0, 4] [8, 4] [1, 1] : !f to tensor<8x4xf32>
  %minus = arith.negf %high : tensor<8x4xf32>
  %turned = tensor.concat dim(1) %minus, %low : (tensor<8x4xf32>, tensor<8x4xf32>) -> !f
  %row = tensor.extract_slice %a[3, 1] [1, 4] [1, 2] : !f to tensor<4xf32>
  %w = arith.constant dense<[1.0, -2.0, 0.5, 4.0]> : tensor<4xf32>
  %scaled = arith.mulf %row, %w : tensor<4xf32>
  return %turned, %scaled : !f, tensor<4xf32>
}

func.func private @self_attention(%x: !f, %w: !f) -> !f {
  %e = tensor.empty() : !f
  %p = call @times(%x, %w) : (!f, !f) -> !f
  %keys = linalg.transpose ins(%p : !f) outs(%e : !f) permutation = [1, 0]
  %s = call @times(%p, %keys) : (!f, !f) -> !f
  %weights = linalg.softmax dimension(1) ins(%s : !f) outs(%e : !f) -> !f
  %mixed = call @times(%weights, %p) : (!f, !f) -> !f
  %r = arith.addf %mixed, %x : !f
  return %r : !f
}

func.func @self_attention_twice(%x: !f, %w: !f) -> !f {
  %0 = call @self_attention(%x, %w) : (!f, !f) -> !f
  %1 = call @self_attention(%0, %w) : (!f, !f) -> !f
  return %1 : !f
}

func.func @transposed_and_sliced(%x: !f, %w: !f) -> (!f, tensor<2x8xf32>) {
  %e = tensor.empty() : !f
  %p = call @times(%x, %w) : (!f, !f) -> !f
  %t = linalg.transpose ins(%p : !f) outs(%e : !f) permutation = [1, 0]
  %rows = tensor.extract_slice %p[3, 0] [2, 8] [1, 1] : !f to tensor<2x8xf32>
  return %t, %rows : !f, tensor<2x8xf32>
}
