// Lane by lane: sums, bits, shifts, comparisons and selection. Then the reductions.
#pragma once

#include "aiesim/operands.hpp"

namespace aiesim {

enum class Binary { add, sub, mul, min, max, maxdiff, bit_and, bit_or, bit_xor, abs, neg };
enum class Relation { lt, le, gt, ge, eq, neq };

template <Binary Which, typename W>
AIESIM_INLINE W apply(W a, W b) {
  using enum Binary;
  if constexpr (Which == add) return a + b;
  else if constexpr (Which == sub) return a - b;
  else if constexpr (Which == mul) return a * b;
  else if constexpr (Which == min) return b < a ? b : a;
  else if constexpr (Which == max) return a < b ? b : a;
  else if constexpr (Which == maxdiff) return a > b ? a - b : 0;
  else if constexpr (Which == bit_and) return a & b;
  else if constexpr (Which == bit_or) return a | b;
  else if constexpr (Which == bit_xor) return a ^ b;
  else if constexpr (Which == abs) return a <= 0 ? W(0) - a : a;
  else return -a;
}

/// The adder of the accumulators takes a load's worth of bfloat16 lanes at a time.
AIESIM_INLINE void count_float_add(unsigned lanes) {
  count(Op::float_add, ceil_div(2 * lanes, access_bytes));
}

template <Binary Which, typename T>
AIESIM_INLINE void count_lanewise(unsigned lanes) {
  constexpr bool sums = Which == Binary::add || Which == Binary::sub;
  if constexpr (Float<T> && sums) {
    count_float_add(lanes);
    if (bits_of<T> == 16) count(Op::convert, ceil_div(2 * lanes, access_bytes));
  } else if constexpr (std::is_same_v<T, float> && (Which == Binary::min || Which == Binary::max)) {
    count_float_add(lanes), count_bits(Op::alu, 2 * 32 * lanes);  // subtract, test and select
  } else {
    count_bits(Op::alu, lanes * bits_of<T>);
  }
}

/// Integers wrap unless `saturate`. Floats are rounded as the core's mode says.
template <Binary Which, typename V, typename T, unsigned N>
AIESIM_OP V lanewise(const Register<T, N> &a, const Register<T, N> &b, bool saturate = false) {
  count_lanewise<Which, T>(N);
  const Narrower<T> narrow(0, saturate);
  V result;
  const auto &x = a.in(), &y = b.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) out.set(i, narrow(apply<Which, Wide<T>>(x[i], y[i])));
  return result;
}

template <Binary Which, typename A, typename B, typename V = VectorOf<A, B>>
AIESIM_INLINE V combine(const A &a, const B &b, bool saturate = false) {
  constexpr bool on_bits =
      Which == Binary::bit_and || Which == Binary::bit_or || Which == Binary::bit_xor;
  static_assert(lenient || !on_bits || aie::Vector<B>,
                "aie_api takes the scalar of a bit operation first");
  return lanewise<Which, V>(spread<V>(a), spread<V>(b), saturate);
}

/// The same on integers whose signedness is chosen at run time.
template <Binary Which, typename A, typename B, typename V = VectorOf<A, B>>
V combine_as(const A &a, const B &b, bool sign) {
  using T = typename V::value_type;
  const auto as = [&]<typename U>(U) {
    const auto x = spread<V>(a).template cast_to<U>(), y = spread<V>(b).template cast_to<U>();
    return combine<Which>(x, y).template cast_to<T>();
  };
  return sign ? as(IntegerOf<bits_of<T>, true>()) : as(IntegerOf<bits_of<T>, false>());
}

/// A vector, a scalar or another accumulator, as an accumulator of type Acc.
template <typename Acc, typename X>
AIESIM_INLINE decltype(auto) widened(const X &x) {
  if constexpr (aie::Accum<X>) return x;
  else return Acc(spread<aie::vector<ElementOf<X>, Acc::size()>>(x));
}

template <Relation Which, typename T, unsigned N>
AIESIM_OP aie::mask<N> compare(const aie::vector<T, N> &a, const aie::vector<T, N> &b) {
  using enum Relation;
  if (std::is_same_v<T, float>) count_float_add(N);
  count_bits(Op::alu, N * bits_of<T>);
  aie::mask<N> result;
  const auto &left = a.in(), &right = b.in();
  for (unsigned i = 0; i < N; ++i) {
    const Wide<T> x = left[i], y = right[i];
    const bool holds[] = {x<y, x <= y, x> y, x >= y, x == y, x != y};
    result.set(i, holds[unsigned(Which)]);
  }
  return result;
}

template <typename T, unsigned N>
AIESIM_OP aie::vector<T, N> blend(const aie::vector<T, N> &a, const aie::vector<T, N> &b,
                                  const aie::mask<N> &take_b) {
  count_bits(Op::alu, N * bits_of<T>);
  aie::vector<T, N> result;
  const auto &x = a.in(), &y = b.in();
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) out.set(i, take_b.test(i) ? y[i] : x[i]);
  return result;
}

/// Folds the upper half onto the lower until one lane is left, as the core does.
template <Binary Which, typename T, unsigned N>
AIESIM_OP T fold(const aie::vector<T, N> &v) {
  const Narrower<T> narrow(0, false);
  Wide<T> lanes[N];
  const auto &in = v.in();
  for (unsigned i = 0; i < N; ++i) lanes[i] = in[i];
  for (unsigned half = N / 2; half > 0; half /= 2) {
    count_lanewise<Which, T>(half), count(Op::move);
    for (unsigned i = 0; i < half; ++i) lanes[i] = apply<Which>(lanes[i], lanes[i + half]);
  }
  return narrow(lanes[0]);
}

/// Shifts go through an accumulator, so they round and saturate.
template <typename T, unsigned N>
aie::vector<T, N> shifted(const aie::vector<T, N> &v, unsigned up, unsigned down) {
  return aie::accum<ProductTag<T, int16>, N>(v, up).template to_vector<T>(down);
}

}  // namespace aiesim

namespace aie {

#define AIESIM_LANEWISE(name, which, saturate)                     \
  template <typename A, typename B>                                \
    requires aiesim::Operands<A, B>                                \
  AIESIM_INLINE auto name(const A &a, const B &b) {                \
    return aiesim::combine<aiesim::Binary::which>(a, b, saturate); \
  }
AIESIM_LANEWISE(add, add, false)
AIESIM_LANEWISE(sub, sub, false)
AIESIM_LANEWISE(saturating_add, add, true)
AIESIM_LANEWISE(saturating_sub, sub, true)
AIESIM_LANEWISE(min, min, false)
AIESIM_LANEWISE(max, max, false)
AIESIM_LANEWISE(maxdiff, maxdiff, false)
AIESIM_LANEWISE(bit_and, bit_and, false)
AIESIM_LANEWISE(bit_or, bit_or, false)
AIESIM_LANEWISE(bit_xor, bit_xor, false)
#undef AIESIM_LANEWISE

#define AIESIM_WITH_SIGN(name)                                   \
  template <typename A, typename B>                              \
    requires aiesim::Operands<A, B>                              \
  auto name(const A &a, const B &b, bool sign) {                 \
    return aiesim::combine_as<aiesim::Binary::name>(a, b, sign); \
  }
AIESIM_WITH_SIGN(min)
AIESIM_WITH_SIGN(max)
AIESIM_WITH_SIGN(maxdiff)
#undef AIESIM_WITH_SIGN

#define AIESIM_RELATION(name, symbol)                                                           \
  template <typename A, typename B, typename V = aiesim::VectorOf<A, B>>                        \
    requires aiesim::Operands<A, B>                                                             \
  AIESIM_INLINE auto name(const A &a, const B &b) {                                             \
    return aiesim::compare<aiesim::Relation::name>(aiesim::spread<V>(a), aiesim::spread<V>(b)); \
  }                                                                                             \
  template <aiesim::Scalar T>                                                                   \
  bool name(T a, T b) {                                                                         \
    return a symbol b;                                                                          \
  }
AIESIM_RELATION(lt, <)
AIESIM_RELATION(le, <=)
AIESIM_RELATION(gt, >)
AIESIM_RELATION(ge, >=)
AIESIM_RELATION(eq, ==)
AIESIM_RELATION(neq, !=)
#undef AIESIM_RELATION

template <Accum Acc, typename X>
Acc add(const Acc &acc, const X &x) {
  return aiesim::lanewise<aiesim::Binary::add, Acc>(acc, aiesim::widened<Acc>(x));
}
template <Accum Acc, typename X>
Acc sub(const Acc &acc, const X &x) {
  return aiesim::lanewise<aiesim::Binary::sub, Acc>(acc, aiesim::widened<Acc>(x));
}

template <typename V>
  requires Vector<V> || Accum<V>
V neg(const V &v) {
  return aiesim::lanewise<aiesim::Binary::neg, V>(v, v);
}
template <Vector V>
V abs(const V &v) {
  return aiesim::lanewise<aiesim::Binary::abs, V>(v, v);
}
template <Vector V>
V bit_not(const V &v) {
  return bit_xor(typename V::value_type(-1), v);
}

template <Elem E>
auto neg(const E &x) {
  return aiesim::ElementOf<E>(-aiesim::ElementOf<E>(x));
}
template <Elem E>
auto abs(const E &x) {
  const aiesim::ElementOf<E> value = x;
  return value < 0 ? neg(value) : value;
}
template <aiesim::Scalar T>
T add(T a, T b) {
  return a + b;
}
template <aiesim::Scalar T>
T sub(T a, T b) {
  return a - b;
}
template <aiesim::Scalar T>
T min(T a, T b) {
  return b < a ? b : a;
}
template <aiesim::Scalar T>
T max(T a, T b) {
  return a < b ? b : a;
}

template <Vector V>
V upshift(const V &v, unsigned shift) {
  return aiesim::shifted(v, shift, 0);
}
template <Vector V>
V downshift(const V &v, unsigned shift) {
  return aiesim::shifted(v, 0, shift);
}
template <typename T, unsigned N>
vector<T, N> logical_downshift(const vector<T, N> &v, unsigned shift) {
  using Unsigned = aiesim::IntegerOf<aiesim::bits_of<T>, false>;
  return downshift(v.template cast_to<Unsigned>(), shift).template cast_to<T>();
}

/// Takes a lane from `b` where the mask is set, and from `a` elsewhere.
template <typename A, typename B, unsigned N>
  requires aiesim::Operands<A, B> || (Elem<A> && Elem<B>)
AIESIM_INLINE auto select(const A &a, const B &b, const mask<N> &m) {
  using V = vector<aiesim::ElementOf<aiesim::Either<Vector<B>, B, A>>, N>;
  return aiesim::blend(aiesim::spread<V>(a), aiesim::spread<V>(b), m);
}

template <Vector V, typename Low, typename High>
V clamp(const V &v, const Low &low, const High &high) {
  return min(max(v, low), high);
}
template <Vector V>
auto max_cmp(const V &a, const V &b) {
  return std::tuple(max(a, b), lt(a, b));
}
template <Vector V>
auto min_cmp(const V &a, const V &b) {
  return std::tuple(min(a, b), ge(a, b));
}
template <typename A, typename B>
  requires aiesim::Operands<A, B>
bool equal(const A &a, const B &b) {
  return eq(a, b).full();
}
template <typename A, typename B>
  requires aiesim::Operands<A, B>
bool not_equal(const A &a, const B &b) {
  return !equal(a, b);
}
template <Elem E, Vector V>
bool contains(E value, const V &v) {
  return !eq(value, v).empty();
}

template <Vector V>
AIESIM_INLINE auto reduce_add(const V &v) {
  return aiesim::reported(aiesim::fold<aiesim::Binary::add>(v));
}
template <Vector V>
AIESIM_INLINE auto reduce_mul(const V &v) {
  return aiesim::reported(aiesim::fold<aiesim::Binary::mul>(v));
}
template <Vector V>
AIESIM_INLINE auto reduce_min(const V &v) {
  return aiesim::reported(aiesim::fold<aiesim::Binary::min>(v));
}
template <Vector V>
AIESIM_INLINE auto reduce_max(const V &v) {
  return aiesim::reported(aiesim::fold<aiesim::Binary::max>(v));
}
/// Lane i of the result is the sum of the i-th vector.
template <Vector V, typename... Rest>
V reduce_add_v(const V &first, const Rest &...rest) {
  return V(reduce_add(first), reduce_add(rest)...);
}

}  // namespace aie
