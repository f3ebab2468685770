// The compiler's own vector types, such as v16int32, and the functions that are named after them.
#pragma once

#include "aiesim/operands.hpp"

#define AIESIM_NATIVE(Kind, name, T, N)                    \
  using v##N##name = aie::Kind<T, N>;                      \
  template <int = 0>                                       \
  auto undef_v##N##name() {                                \
    return v##N##name();                                   \
  }                                                        \
  template <int = 0>                                       \
  auto broadcast_zero_to_v##N##name() {                    \
    return v##N##name();                                   \
  }                                                        \
  template <typename Whole>                                \
  auto extract_v##N##name(const Whole &whole, int index) { \
    return whole.template extract<N>(index);               \
  }                                                        \
  template <typename Part>                                 \
  auto set_v##N##name(int index, const Part &part) {       \
    return part.template grow<N>(index);                   \
  }

#define AIESIM_NATIVE_VECTOR(T, N)                               \
  AIESIM_NATIVE(vector, T, T, N)                                 \
  template <typename Value = T>                                  \
  auto broadcast_to_v##N##T(std::type_identity_t<Value> value) { \
    return aie::broadcast<Value, N>(value);                      \
  }                                                              \
  template <typename Value = T>                                  \
  auto broadcast_one_to_v##N##T() {                              \
    return aie::broadcast<Value, N>(1);                          \
  }

#define AIESIM_NATIVE_VECTORS(T, a, b, c, d) \
  AIESIM_NATIVE_VECTOR(T, a)                 \
  AIESIM_NATIVE_VECTOR(T, b)                 \
  AIESIM_NATIVE_VECTOR(T, c)                 \
  AIESIM_NATIVE_VECTOR(T, d)
#define AIESIM_NATIVE_ACCUMS(T, a, b, c, d) \
  AIESIM_NATIVE(accum, T, T, a)             \
  AIESIM_NATIVE(accum, T, T, b)             \
  AIESIM_NATIVE(accum, T, T, c)             \
  AIESIM_NATIVE(accum, T, T, d)

AIESIM_NATIVE_VECTORS(int4, 32, 64, 128, 256)
AIESIM_NATIVE_VECTORS(uint4, 32, 64, 128, 256)
AIESIM_NATIVE_VECTORS(int8, 16, 32, 64, 128)
AIESIM_NATIVE_VECTORS(uint8, 16, 32, 64, 128)
AIESIM_NATIVE_VECTORS(int16, 8, 16, 32, 64)
AIESIM_NATIVE_VECTORS(uint16, 8, 16, 32, 64)
AIESIM_NATIVE_VECTORS(int32, 4, 8, 16, 32)
AIESIM_NATIVE_VECTORS(uint32, 4, 8, 16, 32)
AIESIM_NATIVE_VECTORS(bfloat16, 8, 16, 32, 64)
AIESIM_NATIVE_VECTORS(float, 4, 8, 16, 32)
AIESIM_NATIVE_ACCUMS(acc32, 8, 16, 32, 64)
AIESIM_NATIVE_ACCUMS(acc64, 4, 8, 16, 32)
AIESIM_NATIVE_ACCUMS(accfloat, 8, 16, 32, 64)

#undef AIESIM_NATIVE_ACCUMS
#undef AIESIM_NATIVE_VECTORS
#undef AIESIM_NATIVE_VECTOR
#undef AIESIM_NATIVE

using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v64bfp16ebs16 = aie::block_vector<bfp16ebs16, 64>;
