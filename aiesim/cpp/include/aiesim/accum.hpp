// aie::accum, and the block floating-point vectors that it converts to and from.
#pragma once

#include "aiesim/vector.hpp"

// An accumulator's tag names the least width that it needs. These cores have two widths.
struct acc32 {
  using lane = int32;
};
struct acc64 {
  using lane = int64;
};
struct accfloat {
  using lane = float;
};
struct accauto {};
using acc16 = acc32;
using acc24 = acc32;
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;

/// Block types are only pointed to, and their pointers count bytes.
struct bfp16ebs8 {
  static constexpr unsigned block = 8;
  uint8 byte;
};
struct bfp16ebs16 {
  static constexpr unsigned block = 16;
  uint8 byte;
};

namespace aiesim {

template <typename T>
concept AccumTag = OneOf<T, acc32, acc64, accfloat>;
template <typename T>
concept BlockType = OneOf<T, bfp16ebs8, bfp16ebs16>;

/// The accumulator that products of A and B go to, unless Tag names one.
template <typename A, typename B, typename Tag = accauto>
using ProductTag = Either<AccumTag<Tag>, Tag,
                          Either<Integer<A> && Integer<B>,
                                 Either<bits_of<A> + bits_of<B> <= 32, acc32, acc64>, accfloat>>;

/// Signed bytes under a shared exponent. A value is its mantissa times 2^(exponent - 133).
template <unsigned Size>
struct Block {
  static constexpr int bias = 133;

  AIESIM_INLINE static double power_of_two(int exponent) {
    return __builtin_bit_cast(double, uint64(exponent + 1023) << 52);
  }
  AIESIM_INLINE float operator[](unsigned i) const {
    return float(mantissas[i] * power_of_two(exponent - bias));
  }
  AIESIM_INLINE void encode(const float *values, unsigned stride) {
    exponent = 0;
    for (unsigned i = 0; i < Size; ++i) {
      const uint8 own = uint8(__builtin_bit_cast(uint32, values[i * stride]) >> 23);
      exponent = own > exponent ? own : exponent;
    }
    // The fraction has more bits than a float, and a value below them still counts as non-zero.
    constexpr int fraction_bits = 40;
    const Rounder rounder(core().rounding, fraction_bits);
    for (unsigned i = 0; i < Size; ++i) {
      const double scaled = values[i * stride] * power_of_two(fraction_bits + bias - exponent);
      const int64 whole = exponent == 255 ? 0 : int64(scaled);
      const int64 rounded = rounder.integer(whole ? whole : (scaled > 0) - (scaled < 0));
      mantissas[i] = int8(rounded > 127 ? 127 : rounded);
    }
  }

  uint8 exponent;
  int8 mantissas[Size];
};

}  // namespace aiesim

namespace aie {

template <typename T, unsigned N>
class block_vector {
  static_assert(aiesim::BlockType<T> && __AIE_ARCH__ == 21, "only XDNA 2 has block vectors");

 public:
  using value_type = T;
  static constexpr unsigned size() { return N; }
  static constexpr unsigned block_size() { return T::block; }
  static constexpr unsigned blocks() { return N / T::block; }
  static constexpr unsigned mantissa_bits() { return 8; }
  static constexpr unsigned exponent_bits() { return 8; }
  static constexpr unsigned bytes() { return N + blocks(); }
  static constexpr unsigned bits() { return 8 * bytes(); }
  static constexpr unsigned memory_bytes() { return bytes(); }
  static constexpr unsigned memory_bits() { return bits(); }

  template <unsigned M>
  block_vector<T, M> extract(unsigned index) const {
    block_vector<T, M> part;
    for (unsigned i = 0; i < part.blocks(); ++i) part.data[i] = data[index * part.blocks() + i];
    return part;
  }
  template <unsigned M>
  block_vector &insert(unsigned index, const block_vector<T, M> &part) {
    for (unsigned i = 0; i < part.blocks(); ++i) data[index * part.blocks() + i] = part.data[i];
    return *this;
  }
  template <unsigned M>
  block_vector<T, M> grow(unsigned index = 0) const {
    return block_vector<T, M>().insert(index, *this);
  }
  AIESIM_INLINE const block_vector &in() const { return *this; }
  AIESIM_INLINE float operator[](unsigned i) const { return data[i / T::block][i % T::block]; }

  aiesim::Block<T::block> data[N / T::block];
};

template <typename Tag, unsigned N>
class accum : public aiesim::Divisible<accum, Tag, typename Tag::lane, N> {
  using Lane = typename Tag::lane;
  static_assert(aiesim::lenient || N * sizeof(Lane) >= (aiesim::Float<Lane> ? 16 : 32),
                "aie_api has no accumulator this small");

 public:
  using value_type = Tag;
  using storage_t = accum;
  static constexpr unsigned accum_bits() { return aiesim::bits_of<Lane>; }
  static constexpr unsigned value_bits() { return accum_bits(); }

  AIESIM_INLINE accum() {}
  template <typename T>
  explicit accum(const vector<T, N> &v, int shift = 0) {
    from_vector(v, shift);
  }
  template <typename T>
  explicit accum(const block_vector<T, N> &v) {
    from_vector(v);
  }
  /// A cast between the compiler's own types keeps the bits.
  template <typename Other, unsigned M>
    requires(!std::is_same_v<Other, Tag> && accum<Other, M>::bits() == N * aiesim::bits_of<Lane>)
  explicit accum(const accum<Other, M> &other) : accum(aiesim::reinterpret<accum>(other)) {}

  template <typename T>
  accum &operator=(const vector<T, N> &v) {
    return from_vector(v), *this;
  }
  template <typename Other>
  auto cast_to() const {
    constexpr unsigned lanes = N * sizeof(Lane) / sizeof(typename Other::lane);
    return aiesim::reinterpret<accum<Other, lanes>>(*this);
  }

  template <typename T = void, typename U>
  AIESIM_OP void from_vector(const vector<U, N> &v, int shift = 0) {
    static_assert(converts<U>, "this vector and this accumulator are not both integer or float");
    count_conversion<U>();
    const auto &in = v.in();
    auto &out = this->out();
    for (unsigned i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<U, float>) out.set(i, __builtin_bit_cast(Lane, in[i]));
      else if constexpr (aiesim::Float<U>) out.set(i, in[i]);
      else out.set(i, Lane(shift < 0 ? int64(in[i]) >> -shift : int64(in[i]) << shift));
    }
  }
  template <typename T>
  AIESIM_OP void from_vector(const block_vector<T, N> &v) {
    aiesim::count(aiesim::Op::multiply, aiesim::ceil_div(N, 64));
    for (unsigned i = 0; i < N; ++i) this->out().set(i, v[i]);
  }
  template <typename T>
  void from_vector_sign(const vector<T, N> &v, bool sign, int shift = 0) {
    if (sign) from_vector(v.template cast_to<aiesim::IntegerOf<aiesim::bits_of<T>, true>>(), shift);
    else from_vector(v.template cast_to<aiesim::IntegerOf<aiesim::bits_of<T>, false>>(), shift);
  }

  template <aiesim::Element T = float>
  AIESIM_OP vector<T, N> to_vector(int shift = 0) const {
    static_assert(converts<T>, "this vector and this accumulator are not both integer or float");
    count_conversion<T>();
    const aiesim::Narrower<T> narrow(shift);
    vector<T, N> result;
    const auto &in = this->in();
    auto &out = result.out();
    for (unsigned i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<T, float>) out.set(i, __builtin_bit_cast(float, in[i]));
      else out.set(i, narrow(in[i]));
    }
    return result;
  }
  template <aiesim::BlockType T>
  AIESIM_OP block_vector<T, N> to_vector() const {
    aiesim::count(aiesim::Op::to_bfp16, aiesim::ceil_div(N, 64));
    block_vector<T, N> result;
    const float *values = this->in().values;
    for (unsigned i = 0; i < N / T::block; ++i) result.data[i].encode(values + i * T::block, 1);
    return result;
  }
  template <typename T>
  vector<T, N> to_vector_sign(bool sign, int shift = 0) const {
    constexpr unsigned bits = aiesim::bits_of<T>;
    return sign ? to_vector<aiesim::IntegerOf<bits, true>>(shift).template cast_to<T>()
                : to_vector<aiesim::IntegerOf<bits, false>>(shift).template cast_to<T>();
  }

 private:
  /// Floats move to and from any 32-bit accumulator unchanged.
  template <typename T>
  static constexpr bool converts =
      std::is_same_v<T, float> ? sizeof(Lane) == 4 : aiesim::Float<T> == aiesim::Float<Lane>;

  template <typename T>
  AIESIM_INLINE static void count_conversion() {
    if (aiesim::bits_of<T> < aiesim::bits_of<Lane>)
      aiesim::count(aiesim::Op::convert,
                    aiesim::ceil_div(N * aiesim::bits_of<T>, 8 * aiesim::access_bytes));
  }
};

}  // namespace aie
