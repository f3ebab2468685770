// Roots, reciprocals, tanh and exp2, and conversions between fixed and floating point.
// The chip approximates the functions. Here they are exact before they are rounded.
#pragma once

#include "aiesim/multiply.hpp"

namespace aiesim {

enum class Function { sqrt, inv, invsqrt, tanh, exp2 };

template <Function Which>
AIESIM_INLINE float evaluate(float x) {
  using enum Function;
  if constexpr (Which == sqrt) return __builtin_sqrtf(x);
  else if constexpr (Which == inv) return 1 / x;
  else if constexpr (Which == invsqrt) return float(1 / __builtin_sqrt(x));
  else if constexpr (Which == tanh) return __builtin_tanhf(x);
  else return __builtin_exp2f(x);
}

template <Function Which>
AIESIM_OP float of_scalar(float x) {
  count(Op::scalar_function);
  return evaluate<Which>(x);
}

/// Only tanh and exp2 have vector instructions. The others are priced a lane at a time.
template <Function Which, typename R, typename T, unsigned N>
AIESIM_OP aie::vector<R, N> of_lanes(const Register<T, N> &v) {
  if (Which == Function::tanh || Which == Function::exp2) count(Op::smooth, ceil_div(N, 16));
  else count(Op::scalar_function, N), count(Op::move, 2 * N);
  const Narrower<R> narrow;
  aie::vector<R, N> result;
  const auto &in = v.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) out.set(i, narrow(evaluate<Which>(in[i])));
  return result;
}

/// x * 2^shift, rounded by `mode` and clamped to R.
template <typename R>
AIESIM_INLINE R fixed(float x, int shift, unsigned mode) {
  const double scaled = x * Block<8>::power_of_two(shift);
  const double whole =
      mode == rnd_floor ? __builtin_floor(scaled)
      : mode == rnd_conv_even
          ? __builtin_nearbyint(scaled)
          : __builtin_copysign(__builtin_ceil(__builtin_fabs(scaled) - 0.5), scaled);
  return R(whole >= largest<R>   ? largest<R>
           : whole > smallest<R> ? int64(whole)
           : whole == whole      ? smallest<R>
                                 : 0);
}

/// One instruction takes bfloat16 to 32 bits, and floors. The rest is emulated, with ties to zero.
template <typename R, typename T, unsigned N>
AIESIM_OP aie::vector<R, N> lanes_to_fixed(const aie::vector<T, N> &v, int shift) {
  constexpr bool native = bits_of<T> == 16 && bits_of<R> >= 16;
  static_assert(lenient || native || N <= 32 || __AIE_ARCH__ == 21,
                "aie_api converts 32 floats at most on this core");
  count(Op::convert, ceil_div(N, 16));
  if (!native) count_float_add(2 * N), count_bits(Op::alu, 2 * 32 * N);
  aie::vector<R, N> result;
  const auto &in = v.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i)
    out.set(i, native ? R(fixed<int32>(in[i], shift, rnd_floor))
                      : fixed<R>(in[i], shift, rnd_sym_zero));
  return result;
}

template <typename R, typename T, unsigned N>
AIESIM_OP aie::vector<R, N> lanes_to_float(const Register<T, N> &v, int shift) {
  count(Op::convert, ceil_div(N, 16)), count_float_add(bits_of<T> > 16 ? 3 * N : N);
  count_bits(Op::alu, 32 * N);
  const Narrower<R> narrow;
  const double scale = Block<8>::power_of_two(-shift);
  aie::vector<R, N> result;
  const auto &in = v.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) out.set(i, narrow(float(int64(in[i]) * scale)));
  return result;
}

}  // namespace aiesim

namespace aie {

#define AIESIM_FUNCTION(name)                                                        \
  template <Elem E>                                                                  \
    requires aiesim::Float<aiesim::ElementOf<E>>                                     \
  aiesim::ElementOf<E> name(E x) {                                                   \
    return aiesim::of_scalar<aiesim::Function::name>(aiesim::ElementOf<E>(x));       \
  }                                                                                  \
  template <aiesim::Float T, unsigned N>                                             \
  vector<T, N> name(const vector<T, N> &v) {                                         \
    return aiesim::of_lanes<aiesim::Function::name, T>(v);                           \
  }                                                                                  \
  template <unsigned N>                                                              \
  accum<accfloat, N> name(const accum<accfloat, N> &acc) {                           \
    return accum<accfloat, N>(aiesim::of_lanes<aiesim::Function::name, float>(acc)); \
  }
AIESIM_FUNCTION(sqrt)
AIESIM_FUNCTION(inv)
AIESIM_FUNCTION(invsqrt)
#undef AIESIM_FUNCTION

#if __AIE_ARCH__ == 21
template <typename R = bfloat16, unsigned N>
  requires std::is_same_v<R, bfloat16>
vector<R, N> tanh(const vector<float, N> &v) {
  return aiesim::of_lanes<aiesim::Function::tanh, R>(v);
}
template <typename R = bfloat16, unsigned N>
  requires std::is_same_v<R, bfloat16>
vector<R, N> exp2(const vector<float, N> &v) {
  return aiesim::of_lanes<aiesim::Function::exp2, R>(v);
}
#endif

inline float div(float a, float b) { return a * inv(b); }
template <Vector V, typename B>
  requires aiesim::Operands<V, B>
auto div(const V &a, const B &b) {
  return mul(a, inv(b));
}

template <typename R = int32>
AIESIM_OP R to_fixed(float x, int shift = 0) {
  aiesim::count(aiesim::Op::scalar_function);
  return aiesim::fixed<R>(x, shift, rnd_conv_even);
}
template <typename R = int32, aiesim::Float T, unsigned N>
vector<R, N> to_fixed(const vector<T, N> &v, int shift = 0) {
  return aiesim::lanes_to_fixed<R>(v, shift);
}
template <typename R = float>
AIESIM_OP R to_float(int x, int shift = 0) {
  aiesim::count(aiesim::Op::scalar_function);
  return aiesim::Narrower<R>()(float(x * aiesim::Block<8>::power_of_two(-shift)));
}
template <typename R = float, aiesim::Integer T, unsigned N>
vector<R, N> to_float(const aiesim::Register<T, N> &v, int shift = 0) {
  return aiesim::lanes_to_float<R>(v, shift);
}

}  // namespace aie
