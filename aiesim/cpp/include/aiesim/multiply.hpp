// Products into accumulators: lane by lane, by a coefficient each, and along a sliding window.
#pragma once

#include <array>

#include "aiesim/arithmetic.hpp"
#include "aiesim/shuffle.hpp"

namespace aiesim {

/// Products of 32-bit lanes are built from those of 16-bit pieces.
template <typename A, typename B>
AIESIM_INLINE void count_products(unsigned lanes) {
  if constexpr (OneOf<float, A, B>) count(Op::multiply_f32, ceil_div(lanes, 16));
  else if constexpr (Float<A>) count(Op::multiply, ceil_div(2 * lanes, access_bytes));
  else if constexpr (bits_of<A> >= 32 || bits_of<B> >= 32)
    count(Op::multiply_i32, ceil_div(lanes, 16));
  else count(Op::multiply, ceil_div(lanes, access_bytes));
}

/// The class that counts the multiplications of a matrix instruction on A and B.
template <typename A, typename B>
constexpr Op matrix_class = BlockType<B>                    ? Op::matrix_bfp16
                            : OneOf<float, A, B>            ? Op::matrix_f32
                            : Float<A>                      ? Op::matrix_bf16
                            : bits_of<A> + bits_of<B> <= 12 ? Op::matrix_8x4
                            : bits_of<A> + bits_of<B> <= 16 ? Op::matrix_8x8
                            : bits_of<A> + bits_of<B> <= 24 ? Op::matrix_16x8
                            : bits_of<A> + bits_of<B> <= 32 ? Op::matrix_16x16
                            : bits_of<A> + bits_of<B> <= 48 ? Op::matrix_32x16
                                                            : Op::matrix_32x32;

template <int Sign, typename Tag, typename A, typename B, unsigned N>
AIESIM_OP aie::accum<Tag, N> add_products(const aie::accum<Tag, N> &acc, const aie::vector<A, N> &a,
                                          const aie::vector<B, N> &b) {
  using Lane = typename Tag::lane;
  static_assert(Float<A> == Float<Lane> && Float<B> == Float<Lane>,
                "the factors and the accumulator must be all integer or all float");
  static_assert(
      lenient || (Float<A> ? bits_of<A> == bits_of<B>
                           : bits_of<A> <= 2 * bits_of<B> && bits_of<B> <= 2 * bits_of<A>),
      "aie_api does not multiply these two types");
  count_products<A, B>(N);
  aie::accum<Tag, N> result;
  const auto &sums = acc.in();
  const auto &x = a.in();
  const auto &y = b.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) {
    // The core adds exact partial products, so a float's product is not rounded by itself.
    if constexpr (Float<Lane>) out.set(i, __builtin_fmaf(Sign * Lane(x[i]), y[i], sums[i]));
    else out.set(i, sums[i] + Sign * Lane(x[i]) * Lane(y[i]));
  }
  return result;
}

template <int Sign, typename Acc, typename A, typename B>
AIESIM_INLINE Acc multiply_add(const Acc &acc, const A &a, const B &b) {
  constexpr unsigned N = Acc::size();
  return add_products<Sign>(acc, spread<aie::vector<ElementOf<A>, N>>(a),
                            spread<aie::vector<ElementOf<B>, N>>(b));
}

template <typename Tag, typename A, typename B>
using ProductOf = aie::accum<ProductTag<ElementOf<A>, ElementOf<B>, Tag>, VectorOf<A, B>::size()>;

/// Lane l gains the sum over points p of coeff[start + p * step] * data[start + p * x + l * y].
/// Both vectors are circular.
template <int Sign, typename Tag, unsigned Lanes, typename C, unsigned NC, typename D, unsigned ND>
AIESIM_OP aie::accum<Tag, Lanes> slide(const aie::accum<Tag, Lanes> &acc, unsigned points,
                                       const aie::vector<C, NC> &coeff, unsigned coeff_start,
                                       int coeff_step, const aie::vector<D, ND> &data,
                                       unsigned data_start, int step_x, int step_y) {
  using Lane = typename Tag::lane;
  if (Float<C>) count_products<C, D>(Lanes * points), count(Op::move, points);
  else count(matrix_class<C, D>, Lanes * points);
  aie::accum<Tag, Lanes> result;
  auto &out = result.out() = acc.in();
  const auto &c = coeff.in();
  const auto &d = data.in();
  for (unsigned p = 0; p < points; ++p) {
    const Lane weight = Sign * Lane(c[(coeff_start + p * coeff_step) % NC]);
    for (unsigned l = 0; l < Lanes; ++l)
      out.set(l, out[l] + weight * Lane(d[(data_start + p * step_x + l * step_y) % ND]));
  }
  return result;
}

}  // namespace aiesim

namespace aie {

template <typename Tag = accauto, typename A, typename B>
  requires aiesim::Factors<A, B>
AIESIM_INLINE auto mul(const A &a, const B &b) {
  return aiesim::multiply_add<1>(aiesim::ProductOf<Tag, A, B>(), a, b);
}
template <typename Tag = accauto, typename A, typename B>
  requires aiesim::Factors<A, B>
AIESIM_INLINE auto negmul(const A &a, const B &b) {
  return aiesim::multiply_add<-1>(aiesim::ProductOf<Tag, A, B>(), a, b);
}
template <Accum Acc, typename A, typename B>
  requires aiesim::Factors<A, B>
AIESIM_INLINE Acc mac(const Acc &acc, const A &a, const B &b) {
  return aiesim::multiply_add<1>(acc, a, b);
}
template <Accum Acc, typename A, typename B>
  requires aiesim::Factors<A, B>
AIESIM_INLINE Acc msc(const Acc &acc, const A &a, const B &b) {
  return aiesim::multiply_add<-1>(acc, a, b);
}

template <typename Tag = accauto, Vector V>
auto mul_square(const V &v) {
  return mul<Tag>(v, v);
}
template <Accum Acc, Vector V>
Acc mac_square(const Acc &acc, const V &v) {
  return mac(acc, v, v);
}
template <Accum Acc, Vector V>
Acc msc_square(const Acc &acc, const V &v) {
  return msc(acc, v, v);
}

template <aiesim::Float A, aiesim::Float B>
float mul(A a, B b) {
  return a * b;
}
template <aiesim::Float A, aiesim::Float B>
float mac(float sum, A a, B b) {
  return sum + a * b;
}
template <aiesim::Float A, aiesim::Float B>
float msc(float sum, A a, B b) {
  return sum - a * b;
}

// On the chip these modify an operand inside the instruction that uses it. Here they act at once.
template <typename X>
const X &op_none(const X &x) {
  return x;
}
template <Accum Acc>
const Acc &op_add(const Acc &acc) {
  return acc;
}
template <Accum Acc>
Acc op_sub(const Acc &acc) {
  return neg(acc);
}
template <Accum Acc>
Acc op_zero(const Acc &acc, bool to_zero) {
  return to_zero ? Acc() : acc;
}
template <typename X>
auto op_abs(const X &x) {
  return abs(x);
}
template <Vector V>
V op_min(const V &a, const V &b) {
  return min(a, b);
}
template <Vector V>
V op_max(const V &a, const V &b) {
  return max(a, b);
}

/// Adds each data vector times its own coefficient, from `start` on.
template <unsigned Lanes, typename Tag, Vector Coeff, Vector... Data>
accum<Tag, Lanes> accumulate(const accum<Tag, Lanes> &acc, const Coeff &coeff, unsigned start,
                             const Data &...data) {
  accum<Tag, Lanes> sum = acc;
  ((sum = aiesim::slide<1>(sum, 1, coeff, start++, 0, data, 0, 0, 1)), ...);
  return sum;
}
template <unsigned Lanes, typename Tag = accauto, Vector Coeff, Vector Data, Vector... Rest>
auto accumulate(const Coeff &coeff, unsigned start, const Data &data, const Rest &...rest) {
  using Sum = aiesim::ProductTag<typename Coeff::value_type, typename Data::value_type, Tag>;
  return accumulate<Lanes>(accum<Sum, Lanes>(), coeff, start, data, rest...);
}
template <unsigned Lanes, typename Tag, Vector Coeff, Vector Data, std::size_t Count>
accum<Tag, Lanes> accumulate(const accum<Tag, Lanes> &acc, const Coeff &coeff, unsigned start,
                             const std::array<Data, Count> &data) {
  return std::apply([&](auto &...each) { return accumulate<Lanes>(acc, coeff, start, each...); },
                    data);
}
template <unsigned Lanes, typename Tag = accauto, Vector Coeff, Vector Data, std::size_t Count>
auto accumulate(const Coeff &coeff, unsigned start, const std::array<Data, Count> &data) {
  return std::apply([&](auto &...each) { return accumulate<Lanes, Tag>(coeff, start, each...); },
                    data);
}

template <unsigned Lanes, unsigned Points, int CoeffStep, int DataStepX, int DataStepY,
          typename Coeff, typename Data, typename Tag = accauto>
struct sliding_mul_ops {
  using accum_type = accum<aiesim::ProductTag<Coeff, Data, Tag>, Lanes>;
  using coeff_type = Coeff;
  using data_type = Data;
  static constexpr unsigned lanes = Lanes, points = Points;

  template <int Sign = 1, unsigned NC, unsigned ND>
  static accum_type mac(const accum_type &acc, const vector<Coeff, NC> &coeff, unsigned coeff_start,
                        const vector<Data, ND> &data, unsigned data_start) {
    return aiesim::slide<Sign>(acc, Points, coeff, coeff_start, CoeffStep, data, data_start,
                               DataStepX, DataStepY);
  }
  static accum_type mul(const auto &...operands) { return mac(accum_type(), operands...); }
  static accum_type msc(const auto &...operands) { return mac<-1>(operands...); }
  static accum_type negmul(const auto &...operands) { return msc(accum_type(), operands...); }
};

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_x_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, 1, Coeff, Data, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_y_ops = sliding_mul_ops<Lanes, Points, CoeffStep, 1, Step, Coeff, Data, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, typename Coeff, typename Data,
          typename Tag = accauto>
using sliding_mul_xy_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, Step, Coeff, Data, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Tag = accauto, typename C, unsigned NC, typename D,
          unsigned ND>
auto sliding_mul(const vector<C, NC> &coeff, unsigned coeff_start, const vector<D, ND> &data,
                 unsigned data_start) {
  using Ops = sliding_mul_ops<Lanes, Points, CoeffStep, DataStepX, DataStepY, C, D, Tag>;
  return Ops::mul(coeff, coeff_start, data, data_start);
}
template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, typename Tag, Vector Coeff, Vector Data>
accum<Tag, Lanes> sliding_mac(const accum<Tag, Lanes> &acc, const Coeff &coeff,
                              unsigned coeff_start, const Data &data, unsigned data_start) {
  return aiesim::slide<1>(acc, Points, coeff, coeff_start, CoeffStep, data, data_start, DataStepX,
                          DataStepY);
}

}  // namespace aie
