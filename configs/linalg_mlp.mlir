// A two-layer perceptron in linalg, with a bias and a ReLU between the layers. The weights are
// stored [out, in], as PyTorch keeps them.
#all = affine_map<(m, n) -> (m, n)>
#along_n = affine_map<(m, n) -> (n)>
#lhs = affine_map<(m, n, k) -> (m, k)>
#transposed_rhs = affine_map<(m, n, k) -> (n, k)>
#result = affine_map<(m, n, k) -> (m, n)>

func.func @mlp(%x: tensor<128x256xbf16>, %w1: tensor<512x256xbf16>, %bias: tensor<512xf32>,
               %w2: tensor<64x512xbf16>) -> tensor<128x64xf32> {
  %zero = arith.constant 0.0 : f32
  %zeros1 = arith.constant dense<0.0> : tensor<128x512xf32>
  %sums = linalg.matmul indexing_maps = [#lhs, #transposed_rhs, #result]
      ins(%x, %w1 : tensor<128x256xbf16>, tensor<512x256xbf16>)
      outs(%zeros1 : tensor<128x512xf32>) -> tensor<128x512xf32>

  %empty = tensor.empty() : tensor<128x512xbf16>
  %hidden = linalg.generic
      {indexing_maps = [#all, #along_n, #all], iterator_types = ["parallel", "parallel"]}
      ins(%sums, %bias : tensor<128x512xf32>, tensor<512xf32>)
      outs(%empty : tensor<128x512xbf16>) {
  ^bb0(%sum: f32, %b: f32, %out: bf16):
    %biased = arith.addf %sum, %b : f32
    %positive = arith.cmpf ugt, %biased, %zero : f32
    %relu = arith.select %positive, %biased, %zero : f32
    %narrow = arith.truncf %relu : f32 to bf16
    linalg.yield %narrow : bf16
  } -> tensor<128x512xbf16>

  %zeros2 = arith.constant dense<0.0> : tensor<128x64xf32>
  %y = linalg.matmul indexing_maps = [#lhs, #transposed_rhs, #result]
      ins(%hidden, %w2 : tensor<128x512xbf16>, tensor<64x512xbf16>)
      outs(%zeros2 : tensor<128x64xf32>) -> tensor<128x64xf32>
  return %y : tensor<128x64xf32>
}
