// aiesim's implementation of AMD's aie_api for the host, written from its documentation.
#pragma once

// Kernels count on AMD's header to bring these.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "aiesim/compiler.hpp"
#include "aiesim/lut.hpp"
#include "aiesim/streams.hpp"
#include "aiesim/tile.hpp"

template <typename>
struct aiesim::EmulatesWithBfp16 {
#if defined(AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16) && __AIE_ARCH__ == 21
  static constexpr bool value = true;
#else
  static constexpr bool value = false;
#endif
};

template <>
struct std::numeric_limits<bfloat16> : std::numeric_limits<float> {
  static constexpr int digits = 8;
  static constexpr bfloat16 min() { return bfloat16::from_bits(0x0080); }
  static constexpr bfloat16 max() { return bfloat16::from_bits(0x7f7f); }
  static constexpr bfloat16 lowest() { return -max(); }
  static constexpr bfloat16 epsilon() { return bfloat16::from_bits(0x3c00); }
  static constexpr bfloat16 infinity() { return bfloat16::from_bits(0x7f80); }
  static constexpr bfloat16 quiet_NaN() { return bfloat16::from_bits(0x7fc0); }
};
