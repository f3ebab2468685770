// aie::mmul: C += A @ B on row-major blocks, in the shapes that AMD's library has for this core.
#pragma once

#include "aiesim/multiply.hpp"

namespace aiesim {

/// Whether the core has an instruction, or AMD's library an emulation, for M x K x N.
template <typename A, typename B, typename Tag>
constexpr bool has_shape(unsigned m, unsigned k, unsigned n) {
  // A shape is written as its three sizes with two digits each, so 4'08'08 is 4x8x8.
  const auto among = [=](auto... shapes) {
    return ((int(m * 10000 + k * 100 + n) == shapes) || ...);
  };
  constexpr bool xdna2 = __AIE_ARCH__ == 21, narrow = std::is_same_v<Tag, acc32>;
  constexpr unsigned a = bits_of<A>, b = bits_of<B>;
  if (BlockType<B>) return among(8'08'08) || (BlockType<A> && among(8'08'16));
  if (Float<A> != Float<B> || (Float<A> && a != b)) return false;
  if (Float<A> && a == 32) return among(4'08'04, 4'01'04, 4'01'08);
  if (Float<A>)
    return among(4'08'04, 4'08'08, 8'08'04, 8'08'08, 8'01'08) ||
           (!xdna2 && among(4'16'04, 4'16'08));
  if (a == 8 && b == 4)
    return narrow && (xdna2 ? among(4'16'16) : among(4'16'08, 8'16'08, 4'32'08));
  if (a == 8 && b == 8)
    return narrow && (among(2'08'08, 4'08'08, 8'08'08, 4'16'08, 8'16'08) ||
                      (!xdna2 && among(1'16'08, 2'16'08, 4'16'16, 4'16'04, 4'08'04, 8'08'04)));
  if (a == 8 && b == 16) return narrow && among(4'04'08, xdna2 ? 8'02'08 : 4'04'04);
  if (a == 16 && b == 8 && xdna2)
    return among(2'16'08, 4'16'08, 4'08'08) || (narrow && among(4'04'08, 8'04'08));
  if (a == 16 && b == 8)
    return narrow && among(2'16'08, 2'08'08, 4'16'08, 4'04'04, 4'04'08, 4'08'04, 8'04'04, 8'04'08);
  if (a == 16 && b == 16)
    return among(2'04'08, 2'08'08, 4'04'08, 4'08'08) || (!xdna2 && among(2'08'16, 4'04'04)) ||
           (narrow && among(4'02'08, 8'01'08, 8'02'08));
  if (narrow) return false;
  if (a == 16 && b == 32) return xdna2 ? among(4'04'08) : among(2'04'08, 4'04'04);
  if (a == 32 && b == 16)
    return among(2'04'08, 4'01'08, 4'04'08) || (xdna2 ? among(4'02'08) : among(4'02'04, 4'04'04));
  if (a == 32 && b == 32)
    return among(4'01'08, 4'04'04) ||
           (xdna2 ? among(4'02'08, 4'04'08, 8'02'08) : among(4'02'04, 8'02'04));
  return false;
}

/// The shapes of 16-bit integers with a long K have 64-bit sums, whatever a kernel asks for.
template <typename A, typename B, unsigned K, typename Tag>
using SumsTag =
    Either<Integer<A> && bits_of<A> + bits_of<B> >= 24 && K >= (bits_of<B> == 8 ? 8 : 4), acc64,
           Tag>;

/// The host's own vector of N lanes.
template <typename T, unsigned N>
struct HostVector {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

/// Row k of B, in lanes of Product. A block vector is column-major.
template <typename Product, unsigned K, unsigned N, typename B, typename Row>
AIESIM_INLINE void load_row(Row &row, const B &b, unsigned k) {
  using T = decltype(b[0]);
  if constexpr (Packed<T> || !std::is_same_v<B, Lanes<T, K * N>>) {
    for (unsigned n = 0; n < N; ++n) row[n] = Product(b[Packed<T> ? k * N + n : n * K + k]);
  } else {
    typename HostVector<Either<std::is_same_v<T, bfloat16>, uint16, T>, N>::type stored;
    __builtin_memcpy(&stored, &b.values[k * N], sizeof stored);
    using Words = typename HostVector<uint32, N>::type;
    if constexpr (std::is_same_v<T, bfloat16>)
      row = Row(__builtin_convertvector(stored, Words) << 16);
    else row = __builtin_convertvector(stored, Row);
  }
}

/// Products are formed in Product, which is quicker for the host if it is narrower than the sums.
template <unsigned M, unsigned K, unsigned N, typename Product, typename Lane, typename A,
          typename B>
AIESIM_INLINE void add_matrix_product(Lanes<Lane, M * N> &c, const A &a, const B &b) {
  using Sums = typename HostVector<Lane, N>::type;
  typename HostVector<Product, N>::type right[K] = {};
#pragma GCC unroll 16
  for (unsigned k = 0; k < K; ++k) load_row<Product, K, N>(right[k], b, k);
#pragma GCC unroll 4
  for (unsigned m = 0; m < M; ++m) {
    Sums row;
    __builtin_memcpy(&row, &c.values[m * N], sizeof row);
#pragma GCC unroll 16
    for (unsigned k = 0; k < K; ++k)
      row += __builtin_convertvector(Product(a[m * K + k]) * right[k], Sums);
    __builtin_memcpy(&c.values[m * N], &row, sizeof row);
  }
}

template <unsigned M, unsigned K, unsigned N, typename Acc, typename A, typename B>
AIESIM_OP void matrix_mac(Acc &c, const A &a, const B &b) {
  using TypeA = typename A::value_type;
  using TypeB = typename B::value_type;
  constexpr bool fits = Integer<TypeA> && bits_of<TypeA> + bits_of<TypeB> <= 32;
  using Product = Either<fits, IntegerOf<32, is_signed<TypeA> || is_signed<TypeB>>,
                         typename Acc::value_type::lane>;
  count(matrix_class<TypeA, TypeB>, M * K * N);
  add_matrix_product<M, K, N, Product>(c.out(), a.in(), b.in());
}

template <unsigned N>
aie::block_vector<bfp16ebs8, N> to_blocks(const aie::vector<bfloat16, N> &v) {
  return aie::accum<accfloat, N>(v).template to_vector<bfp16ebs8>();
}

AIESIM_OP void count_matrix_result() { count(Op::matrix_result); }

/// The macro is read where <aie_api/aie.hpp> is included, so that a kernel's source can define it.
template <typename>
struct EmulatesWithBfp16;

}  // namespace aiesim

namespace aie {

template <unsigned Rows, unsigned Depth, unsigned Columns, typename TypeA, typename TypeB = TypeA,
          typename AccumTag = accauto>
class mmul {
  using Tag = aiesim::ProductTag<TypeA, TypeB, AccumTag>;
  static_assert(aiesim::has_shape<TypeA, TypeB, Tag>(Rows, Depth, Columns),
                "aie_api has no mmul of this shape for these types on this core");

 public:
  static constexpr unsigned M = Rows, K = Depth, N = Columns;
  static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;
  static constexpr unsigned size() { return size_C; }
  using accum_type = accum<aiesim::SumsTag<TypeA, TypeB, K, Tag>, size_C>;

  mmul() {}
  mmul(const accum_type &acc) : sums_(acc) {}
  template <typename T>
  mmul(const vector<T, size_C> &v, int shift = 0) : sums_(v, shift) {}

  template <typename A, typename B>
    requires(A::size() == size_A && B::size() == size_B &&
             aiesim::bits_of<typename A::value_type> == aiesim::bits_of<TypeA> &&
             aiesim::bits_of<typename B::value_type> == aiesim::bits_of<TypeB>)
  void mac(const A &a, const B &b) {
    constexpr bool from_bfloat16 = std::is_same_v<TypeA, bfloat16>;
    static_assert(aiesim::lenient || (std::is_same_v<typename A::value_type, TypeA> &&
                                      std::is_same_v<typename B::value_type, TypeB>),
                  "aie_api needs operands of just the types that the mmul names");
    if constexpr (from_bfloat16 && aiesim::BlockType<TypeB>)
      aiesim::matrix_mac<M, K, N>(sums_, aiesim::to_blocks(a), b);
    else if constexpr (from_bfloat16 && K == 8 && N == 8 && aiesim::EmulatesWithBfp16<A>::value)
      aiesim::matrix_mac<M, K, N>(sums_, aiesim::to_blocks(a),
                                  aiesim::to_blocks(transpose(b, K, N)));
    else aiesim::matrix_mac<M, K, N>(sums_, a, b);
  }
  template <typename A, typename B>
  void mul(const A &a, const B &b) {
    sums_ = accum_type();
    mac(a, b);
  }

  accum_type to_accum() const { return aiesim::count_matrix_result(), sums_; }
  operator accum_type() const { return to_accum(); }
  template <typename T>
  auto to_vector(int shift = 0) const {
    return aiesim::count_matrix_result(), aie::to_vector<T>(sums_, shift);
  }

 private:
  accum_type sums_;
};

}  // namespace aie
