// The element types, the rounding and saturation modes, and the conversions that follow them.
#pragma once

#include <type_traits>

#include "aiesim/core.hpp"

using int8 = std::int8_t;
using uint8 = std::uint8_t;
using int16 = std::int16_t;
using uint16 = std::uint16_t;
using int32 = std::int32_t;
using uint32 = std::uint32_t;
using int64 = std::int64_t;
using uint64 = std::uint64_t;

// The values of the core's control registers.
enum : unsigned {
  rnd_floor = 0,
  rnd_ceil = 1,
  rnd_sym_floor = 2,
  rnd_sym_ceil = 3,
  rnd_neg_inf = 8,
  rnd_pos_inf = 9,
  rnd_sym_zero = 10,
  rnd_sym_inf = 11,
  rnd_conv_even = 12,
  rnd_conv_odd = 13,
};

namespace aie {

enum class rounding_mode : unsigned {
  floor = rnd_floor,
  ceil = rnd_ceil,
  symmetric_floor = rnd_sym_floor,
  symmetric_ceil = rnd_sym_ceil,
  negative_inf = rnd_neg_inf,
  positive_inf = rnd_pos_inf,
  symmetric_zero = rnd_sym_zero,
  symmetric_inf = rnd_sym_inf,
  conv_even = rnd_conv_even,
  conv_odd = rnd_conv_odd,
};

enum class saturation_mode : unsigned { none = 0, truncate = 1, saturate = 1, symmetric = 3 };

AIESIM_OP rounding_mode get_rounding() { return rounding_mode(aiesim::core().rounding); }
AIESIM_OP saturation_mode get_saturation() { return saturation_mode(aiesim::core().saturation); }
AIESIM_OP void set_rounding(rounding_mode mode) { aiesim::core().rounding = unsigned(mode); }
AIESIM_OP void set_saturation(saturation_mode mode) { aiesim::core().saturation = unsigned(mode); }

inline rounding_mode swap_rounding(rounding_mode mode) {
  const rounding_mode before = get_rounding();
  set_rounding(mode);
  return before;
}

inline saturation_mode swap_saturation(saturation_mode mode) {
  const saturation_mode before = get_saturation();
  set_saturation(mode);
  return before;
}

}  // namespace aie

namespace aiesim {

/// Drops low bits. Every mode is a bias that is added first, so no lane takes a branch.
class Rounder {
 public:
  AIESIM_INLINE constexpr Rounder(unsigned mode, int shift) : shift_(shift) {
    if (shift <= 0) return;
    const int64 half = int64(1) << (shift - 1);
    dropped_ = 2 * (half - 1) + 1;
    switch (mode) {
      case rnd_ceil: positive_ = negative_ = dropped_; break;
      case rnd_sym_floor: negative_ = dropped_; break;
      case rnd_sym_ceil: positive_ = dropped_; break;
      case rnd_neg_inf: positive_ = negative_ = half - 1; break;
      case rnd_pos_inf: positive_ = negative_ = half; break;
      case rnd_sym_zero: positive_ = half - 1, negative_ = half; break;
      case rnd_sym_inf: positive_ = half, negative_ = half - 1; break;
      case rnd_conv_even: positive_ = negative_ = half - 1, odd_ = 1; break;
      case rnd_conv_odd: positive_ = negative_ = half, odd_ = -1; break;
    }
  }

  AIESIM_INLINE constexpr int64 integer(int64 x) const {
    if (shift_ <= 0) return x << -shift_;
    const int64 kept = x >> shift_;
    return kept +
           (((x & dropped_) + (x < 0 ? negative_ : positive_) + (kept & 1) * odd_) >> shift_);
  }

  /// The upper half of a float. Its magnitude is rounded, so a negative number's bias is mirrored.
  AIESIM_INLINE constexpr uint16 upper_half(float x) const {
    const uint32 bits = __builtin_bit_cast(uint32, x), kept = bits >> 16;
    const uint32 mirrored = uint32(odd_ ? negative_ : dropped_ - negative_);
    const uint32 bias = (bits >> 31 ? mirrored : uint32(positive_)) + (kept & 1) * uint32(odd_);
    return uint16((bits & 0x7fffffff) > 0x7f800000 ? kept | 0x40 : (bits + bias) >> 16);
  }

 private:
  int shift_;
  int64 dropped_ = 0, positive_ = 0, negative_ = 0, odd_ = 0;
};

AIESIM_OP uint16 round_scalar_to_bfloat16(float x) {
  count(Op::convert);
  return Rounder(core().rounding, 16).upper_half(x);
}

/// Half a byte. Vectors pack two to a byte, the first in the low bits.
template <bool Signed>
struct Nibble {
  Nibble() = default;
  AIESIM_INLINE constexpr Nibble(int64 x) : value(Signed ? int8(x << 4) >> 4 : x & 15) {}
  AIESIM_INLINE constexpr operator int() const { return value; }
  int8 value;
};

}  // namespace aiesim

using int4 = aiesim::Nibble<true>;
using uint4 = aiesim::Nibble<false>;
using int4_t = int4;
using uint4_t = uint4;

struct bfloat16 {
  bfloat16() = default;

  /// Peano rounds a constant to nearest even. It converts any other value on the vector unit,
  /// which follows the core's rounding mode.
  template <typename T>
    requires std::is_arithmetic_v<T>
  AIESIM_INLINE constexpr bfloat16(T x)
      : bits(std::is_constant_evaluated() || __builtin_constant_p(x)
                 ? aiesim::Rounder(rnd_conv_even, 16).upper_half(float(x))
                 : aiesim::round_scalar_to_bfloat16(float(x))) {}

  AIESIM_INLINE static constexpr bfloat16 from_bits(uint16 bits) {
    return __builtin_bit_cast(bfloat16, bits);
  }
  AIESIM_INLINE constexpr operator float() const {
    return __builtin_bit_cast(float, uint32(bits) << 16);
  }
  AIESIM_INLINE constexpr bfloat16 operator-() const { return from_bits(bits ^ 0x8000); }
  constexpr bfloat16 &operator+=(float x) { return *this = float(*this) + x; }
  constexpr bfloat16 &operator-=(float x) { return *this = float(*this) - x; }
  constexpr bfloat16 &operator*=(float x) { return *this = float(*this) * x; }
  constexpr bfloat16 &operator/=(float x) { return *this = float(*this) / x; }

  uint16 bits;
};

namespace aiesim {

template <typename T, typename... Options>
concept OneOf = (std::is_same_v<T, Options> || ...);
template <typename T>
concept Float = OneOf<T, float, bfloat16>;
template <typename T>
concept Packed = OneOf<T, int4, uint4>;
template <typename T>
concept Integer = Packed<T> || std::is_integral_v<T>;
template <typename T>
concept Element = Float<T> || Integer<T>;
template <typename T>
concept Scalar = Element<T> || std::is_same_v<T, double>;

/// With -DAIESIM_STRICT, operands that work here and that AMD's library refuses are errors.
#ifdef AIESIM_STRICT
constexpr bool lenient = false;
#else
constexpr bool lenient = true;
#endif

template <typename T>
constexpr unsigned bits_of = Packed<T> ? 4 : 8 * sizeof(T);
template <typename T>
constexpr bool is_signed = Float<T> || std::is_same_v<T, int4> || std::is_signed_v<T>;
template <Integer T>
constexpr int64 largest = int64(~uint64(0) >> (64 - bits_of<T> + is_signed<T>));
template <Integer T>
constexpr int64 smallest = is_signed<T> ? -largest<T> - 1 : 0;

template <bool Signed, typename S, typename U>
using Either = std::conditional_t<Signed, S, U>;

/// The integer type of a width and a signedness.
template <unsigned Bits, bool Signed>
using IntegerOf = Either<
    Bits == 4, Either<Signed, int4, uint4>,
    Either<Bits == 8, Either<Signed, int8, uint8>,
           Either<Bits == 16, Either<Signed, int16, uint16>, Either<Signed, int32, uint32>>>>;

/// What lanes of T are computed in.
template <typename T>
using Wide = Either<Float<T>, float, int64>;

/// GCC does not report the store of a struct that a call returns, so this takes a result apart.
template <Element T>
AIESIM_INLINE T reported(T value) {
  if constexpr (std::is_same_v<T, bfloat16>) return bfloat16::from_bits(value.bits);
  else return value;
}

/// Shifts, rounds and saturates into T, as the core's modes say when it is constructed.
template <Element T>
class Narrower {
 public:
  AIESIM_INLINE explicit Narrower(int shift = 0, unsigned saturation = core().saturation)
      : rounder_(core().rounding, Float<T> ? 16 : shift), saturation_(saturation) {}

  AIESIM_INLINE T operator()(Wide<T> x) const {
    if constexpr (std::is_same_v<T, float>) {
      return x;
    } else if constexpr (Float<T>) {
      return bfloat16::from_bits(rounder_.upper_half(x));
    } else {
      const bool symmetric = saturation_ == unsigned(aie::saturation_mode::symmetric);
      const int64 low = smallest<T> + (symmetric && is_signed<T>), y = rounder_.integer(x);
      return T(!saturation_ ? y : y < low ? low : y > largest<T> ? largest<T> : y);
    }
  }

 private:
  Rounder rounder_;
  unsigned saturation_;
};

}  // namespace aiesim
