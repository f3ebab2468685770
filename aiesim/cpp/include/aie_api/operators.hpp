// Operators for vectors and accumulators, which `using namespace aie::operators` turns on.
#pragma once

#include "aie_api/aie.hpp"

namespace aie::operators {

#define AIESIM_OPERATOR(symbol, name)            \
  template <typename A, typename B>              \
    requires aiesim::Operands<A, B> || Accum<A>  \
  auto operator symbol(const A &a, const B &b) { \
    return aie::name(a, b);                      \
  }
AIESIM_OPERATOR(+, add)
AIESIM_OPERATOR(-, sub)
AIESIM_OPERATOR(<, lt)
AIESIM_OPERATOR(<=, le)
AIESIM_OPERATOR(>, gt)
AIESIM_OPERATOR(>=, ge)
AIESIM_OPERATOR(==, eq)
AIESIM_OPERATOR(!=, neq)
AIESIM_OPERATOR(&, bit_and)
AIESIM_OPERATOR(|, bit_or)
AIESIM_OPERATOR(^, bit_xor)
#undef AIESIM_OPERATOR

template <typename V>
concept Lanes = Vector<V> || Accum<V>;

auto operator-(const Lanes auto &v) { return aie::neg(v); }
auto operator~(const Vector auto &v) { return aie::bit_not(v); }
auto operator<<(const Vector auto &v, unsigned shift) { return aie::upshift(v, shift); }
auto operator>>(const Vector auto &v, unsigned shift) { return aie::downshift(v, shift); }
auto &operator+=(Lanes auto &v, const auto &other) { return v = v + other; }
auto &operator-=(Lanes auto &v, const auto &other) { return v = v - other; }

}  // namespace aie::operators
