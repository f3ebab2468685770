// The common raw intrinsics, which AMD's compilers declare in every file.
#pragma once

#include "aiesim/elementary.hpp"
#include "aiesim/mmul.hpp"
#include "aiesim/native_types.hpp"

using aie::abs, aie::add, aie::concat, aie::max, aie::min, aie::neg, aie::pack, aie::sub,
    aie::unpack;

// Trace events mark time, and change nothing.
inline void event0() {}
inline void event1() {}

inline void set_rnd(unsigned mode) { aie::set_rounding(aie::rounding_mode(mode)); }
inline unsigned get_rnd() { return unsigned(aie::get_rounding()); }
inline void set_satmode(unsigned mode) { aie::set_saturation(aie::saturation_mode(mode)); }
inline unsigned get_satmode() { return unsigned(aie::get_saturation()); }
inline void set_sat() { aie::set_saturation(aie::saturation_mode::saturate); }
inline void set_symsat() { aie::set_saturation(aie::saturation_mode::symmetric); }
inline void clr_sat() { aie::set_saturation(aie::saturation_mode::none); }

template <typename T>
T *byte_incr(T *pointer, int bytes) {
  return reinterpret_cast<T *>(reinterpret_cast<std::intptr_t>(pointer) + bytes);
}

// Lanes and bits

auto ext_elem(const aie::Vector auto &v, int index) { return v.get(index); }
auto extract_elem(const aie::Vector auto &v, int index) { return v.get(index); }
template <aie::Vector V>
V upd_elem(V v, int index, typename V::value_type value) {
  return v.set(value, index), v;
}
template <typename V, typename Part>
  requires aie::Vector<V> || aie::Accum<V>
V insert(V v, int index, const Part &part) {
  if constexpr (aie::Elem<Part>) return upd_elem(v, index, part);
  else return v.insert(index, part);
}

auto band(const aie::Vector auto &a, const aie::Vector auto &b) { return aie::bit_and(a, b); }
auto bor(const aie::Vector auto &a, const aie::Vector auto &b) { return aie::bit_or(a, b); }
auto bxor(const aie::Vector auto &a, const aie::Vector auto &b) { return aie::bit_xor(a, b); }
auto bneg(const aie::Vector auto &v) { return aie::bit_not(v); }
template <aie::Vector V>
V sel(const V &a, const V &b, uint64 take_b) {
  return aie::select(a, b, aie::mask<V::size()>::from_uint64(take_b));
}

template <typename T = bfloat16>
auto broadcast_bfloat16(std::type_identity_t<T> value) {
  return aie::broadcast<T, 32>(value);
}
template <typename T = bfloat16>
auto broadcast_zero_bfloat16() {
  return aie::zeros<T, 32>();
}
template <typename T = float>
auto broadcast_to_v16accfloat(std::type_identity_t<T> value) {
  return aie::from_vector<accfloat>(aie::broadcast<T, 16>(value));
}

// Shifts and shuffles, of two vectors laid end to end

template <aie::Vector V>
V shift(const V &a, const V &b, unsigned lanes) {
  return aie::shuffle_down_fill(a, b, lanes);
}
template <aie::Vector V>
V shift_bytes(const V &a, const V &b, unsigned bytes) {
  return V(shift(a.template cast_to<uint8>(), b.template cast_to<uint8>(), bytes));
}

namespace aiesim {

/// T16_4x8 transposes 4 rows of 8 elements of 16 bits. Of 1,024 bits, `_lo` or `_hi` is one half.
constexpr unsigned shuffle_mode(unsigned bits, unsigned rows, unsigned columns, bool high) {
  return bits << 17 | rows << 9 | columns << 1 | high;
}

}  // namespace aiesim

#define AIESIM_WHOLE(bits, rows, columns) \
  T##bits##_##rows##x##columns = aiesim::shuffle_mode(bits, rows, columns, false)
#define AIESIM_HALVES(bits, rows, columns)                                              \
  T##bits##_##rows##x##columns##_lo = aiesim::shuffle_mode(bits, rows, columns, false), \
  T##bits##_##rows##x##columns##_hi = aiesim::shuffle_mode(bits, rows, columns, true)
enum : unsigned {
  AIESIM_HALVES(8, 64, 2),
  AIESIM_HALVES(8, 2, 64),
  AIESIM_HALVES(16, 32, 2),
  AIESIM_HALVES(16, 2, 32),
  AIESIM_HALVES(16, 16, 4),
  AIESIM_HALVES(16, 4, 16),
  AIESIM_HALVES(32, 16, 2),
  AIESIM_HALVES(32, 2, 16),
  AIESIM_HALVES(32, 8, 4),
  AIESIM_HALVES(32, 4, 8),
  AIESIM_HALVES(64, 8, 2),
  AIESIM_HALVES(64, 2, 8),
  AIESIM_HALVES(128, 4, 2),
  AIESIM_HALVES(128, 2, 4),
  AIESIM_HALVES(256, 2, 2),
  AIESIM_HALVES(512, 1, 2),
  AIESIM_WHOLE(8, 8, 8),
  AIESIM_WHOLE(8, 16, 4),
  AIESIM_WHOLE(8, 4, 16),
  AIESIM_WHOLE(16, 8, 4),
  AIESIM_WHOLE(16, 4, 8),
  AIESIM_WHOLE(16, 16, 2),
  AIESIM_WHOLE(16, 2, 16),
  AIESIM_WHOLE(32, 4, 4),
};
#undef AIESIM_HALVES
#undef AIESIM_WHOLE

template <aie::Vector V>
  requires(V::bits() == 512)
V shuffle(const V &a, const V &b, unsigned mode) {
  const unsigned bytes = mode >> 20, rows = mode >> 9 & 255, columns = mode >> 1 & 255;
  const unsigned first = mode & 1 ? 64 / (bytes ? bytes : 1) : 0;
  if (!bytes) aiesim::fault("gives shuffle the mode %u; aiesim needs a name such as T16_4x8", mode);
  return V(aiesim::gather<64>(
      a.template cast_to<uint8>(), b.template cast_to<uint8>(),
      AIESIM_RULE(((first + i / bytes) % rows * columns + (first + i / bytes) / rows) * bytes +
                  i % bytes)));
}
template <aie::Vector V>
V shuffle(const V &v, unsigned mode) {
  return shuffle(v, v, mode);
}

// Conversions. The first letter says how long the result's lanes are: s for short and l for long.

auto sups(const aie::Vector auto &v, int shift) { return aie::from_vector<acc32>(v, shift); }
auto lups(const aie::Vector auto &v, int shift) { return aie::from_vector<acc64>(v, shift); }
template <typename Tag, unsigned N>
auto ssrs(const aie::accum<Tag, N> &acc, int shift, int sign = 1) {
  return acc.template to_vector_sign<aiesim::IntegerOf<2 * sizeof(typename Tag::lane), true>>(
      sign, shift);
}
template <typename Tag, unsigned N>
auto lsrs(const aie::accum<Tag, N> &acc, int shift, int sign = 1) {
  return acc.template to_vector_sign<aiesim::IntegerOf<4 * sizeof(typename Tag::lane), true>>(
      sign, shift);
}
template <unsigned N>
auto ups(const aie::vector<bfloat16, N> &v) {
  return aie::from_vector<accfloat>(v);
}
auto ups_to_v16accfloat(const aie::Vector auto &v) { return ups(v); }
auto ups_to_v32accfloat(const aie::Vector auto &v) { return ups(v); }
auto to_v16bfloat16(const aie::Accum auto &acc) { return aie::to_vector<bfloat16>(acc); }
auto to_v32bfloat16(const aie::Accum auto &acc) { return aie::to_vector<bfloat16>(acc); }
auto to_v64bfp16ebs8(const aie::Accum auto &acc) { return aie::to_vector<bfp16ebs8>(acc); }
auto bfloat16_to_int(const aie::Vector auto &v, int shift) {
  return aie::to_fixed<int32>(v, shift);
}

// Products. The accumulator is the last argument here.

#define AIESIM_LANE_PRODUCTS(lanes)                                              \
  auto mul_elem_##lanes(const auto &a, const auto &b) { return aie::mul(a, b); } \
  auto mac_elem_##lanes(const auto &a, const auto &b, const auto &acc) {         \
    return aie::mac(acc, a, b);                                                  \
  }                                                                              \
  auto msc_elem_##lanes(const auto &a, const auto &b, const auto &acc) {         \
    return aie::msc(acc, a, b);                                                  \
  }
AIESIM_LANE_PRODUCTS(16)
AIESIM_LANE_PRODUCTS(32)
AIESIM_LANE_PRODUCTS(64)
#undef AIESIM_LANE_PRODUCTS

/// Each of 16 lanes gains two products: its own, and that of the lane 16 above it.
template <aie::Vector V, aie::Accum Acc>
Acc mac_elem_16_2(const V &a, const V &b, const Acc &acc) {
  const Acc low = aie::mac(acc, a.template extract<16>(0), b.template extract<16>(0));
  return aie::mac(low, a.template extract<16>(1), b.template extract<16>(1));
}
template <typename T>
auto mul_elem_16_2(const aie::vector<T, 32> &a, const aie::vector<T, 32> &b) {
  return mac_elem_16_2(a, b, aie::accum<aiesim::Either<aiesim::Float<T>, accfloat, acc64>, 16>());
}

#define AIESIM_MATRIX_PRODUCT(name, M, K, N)                                        \
  template <typename A, typename B, aie::Accum Acc>                                 \
  Acc mac_##name(const A &a, const B &b, Acc acc) {                                 \
    return aiesim::matrix_mac<M, K, N>(acc, a, b), acc;                             \
  }                                                                                 \
  template <typename A, typename B>                                                 \
  auto mul_##name(const A &a, const B &b) {                                         \
    using Tag = aiesim::ProductTag<typename A::value_type, typename B::value_type>; \
    return mac_##name(a, b, aie::accum<Tag, M * N>());                              \
  }
AIESIM_MATRIX_PRODUCT(4x8_8x4, 4, 8, 4)
AIESIM_MATRIX_PRODUCT(4x8_8x8, 4, 8, 8)
AIESIM_MATRIX_PRODUCT(4x16_16x8, 4, 16, 8)
AIESIM_MATRIX_PRODUCT(8x8_8x8, 8, 8, 8)
AIESIM_MATRIX_PRODUCT(8x8_8x8T, 8, 8, 8)
#undef AIESIM_MATRIX_PRODUCT
