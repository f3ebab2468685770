// The cascade stream between neighbouring cores, which carries words of 512 bits.
#pragma once

#include "aiesim/native_types.hpp"

template <typename T, unsigned N>
  requires(N * aiesim::bits_of<T> % 512 == 0)
AIESIM_OP void put_mcd(const aiesim::Register<T, N> &value, int enable = 1) {
  const auto *bytes = reinterpret_cast<const char *>(&value.in());
  for (unsigned at = 0; enable && at < sizeof value; at += aiesim::cascade_bytes) {
    aiesim::count(aiesim::Op::cascade_put);
    aiesim::core().put_cascade(bytes + at);
  }
}

namespace aiesim {

template <typename V>
AIESIM_OP V get_cascade(bool enable) {
  V value;
  auto *bytes = reinterpret_cast<char *>(&value.out());
  for (unsigned at = 0; enable && at < sizeof value; at += cascade_bytes) {
    count(Op::cascade_get);
    core().get_cascade(bytes + at);
  }
  return value;
}

}  // namespace aiesim

#define AIESIM_GET(type)                   \
  template <typename V = type>             \
  V get_scd_##type(int enable = 1) {       \
    return aiesim::get_cascade<V>(enable); \
  }
AIESIM_GET(v64int8)
AIESIM_GET(v64uint8)
AIESIM_GET(v32int16)
AIESIM_GET(v32uint16)
AIESIM_GET(v16int32)
AIESIM_GET(v16uint32)
AIESIM_GET(v32int32)
AIESIM_GET(v32bfloat16)
AIESIM_GET(v16float)
AIESIM_GET(v16acc32)
AIESIM_GET(v32acc32)
AIESIM_GET(v64acc32)
AIESIM_GET(v8acc64)
AIESIM_GET(v16acc64)
AIESIM_GET(v32acc64)
AIESIM_GET(v16accfloat)
AIESIM_GET(v32accfloat)
AIESIM_GET(v64accfloat)
#undef AIESIM_GET
