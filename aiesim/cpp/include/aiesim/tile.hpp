// aie::tile, and aie::arch, which says what core the code is compiled for.
#pragma once

#include "aiesim/elements.hpp"

namespace aie {

struct arch {
  enum Version : unsigned {
    AIE = 10,
    AIE_ML = 20,
    XDNA_1 = 20,
    XDNA1 = 20,
    XDNA_2 = 21,
    XDNA2 = 21
  };
  enum Generation : unsigned { Gen1 = 1, Gen2 = 2 };
  static constexpr Version version = Version(__AIE_ARCH__);
  static constexpr Generation generation = Gen2;

  template <typename... Options>
  static constexpr bool is(Options... options) {
    return ((unsigned(options) == version || unsigned(options) == generation) || ...);
  }
};

struct tile_id {
  uint16 row, col;
};

class tile {
 public:
  static tile current() { return {}; }
  AIESIM_OP tile_id global_id() const {
    return {uint16(aiesim::core().row), uint16(aiesim::core().column)};
  }
  void set_rounding(rounding_mode mode) { aie::set_rounding(mode); }
  void set_saturation(saturation_mode mode) { aie::set_saturation(mode); }
  rounding_mode get_rounding() const { return aie::get_rounding(); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }
};

}  // namespace aie
