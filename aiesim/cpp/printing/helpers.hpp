// The definitions that printed kernels share. A file gets a section if it has one of its names.

// Needed by: infinity
constexpr float infinity = __builtin_inff();

// Needed by: not_a_number
constexpr float not_a_number = __builtin_nanf("");

// Needed by: shift_right(
// A shift rounds as the core's mode says, so the bits that it drops are cleared first.
template <unsigned N>
INLINE aie::vector<int32, N> shift_right(const aie::vector<int32, N> &v, int32 places) {
  places = places < 0 ? 0 : places > 31 ? 31 : places;
  return aie::downshift(aie::bit_and(int32(~0u << places), v), places);
}

template <unsigned N>
INLINE auto shift_right(aie::vector<int32, N> v, const aie::vector<int32, N> &places) {
  const auto bounded = aie::min(aie::max(places, 0), 31);
  for (unsigned i = 0; i < N; ++i) v.set(v.get(i) >> bounded.get(i), i);
  return v;
}

// Needed by: Wide wide::
// No vector has lanes of 64 bits, so one holds their low words and another their high words.
template <unsigned N>
struct Wide {
  aie::vector<int32, N> low, high;

  static constexpr unsigned size() { return N; }
  int64_t get(unsigned lane) const { return int64_t(high.get(lane)) << 32 | uint32(low.get(lane)); }
  void set(int64_t x, unsigned lane) { low.set(int32(x), lane), high.set(int32(x >> 32), lane); }
};

namespace wide {

using ::shift_right;

#define WIDE            \
  template <unsigned N> \
  INLINE auto
WIDE broadcast(int64_t x) {
  return Wide<N>{aie::broadcast<int32, N>(int32(x)), aie::broadcast<int32, N>(int32(x >> 32))};
}
WIDE from_words(const aie::vector<int32, N> &words) {
  return Wide<N / 2>{aie::filter_even(words), aie::filter_odd(words)};
}
WIDE words(const Wide<N> &x) { return aie::concat(aie::interleave_zip(x.low, x.high, 1)); }
WIDE minus_one_if(const aie::mask<N> &holds) {
  return aie::select(aie::zeros<int32, N>(), int32(-1), holds);
}
WIDE below(const aie::vector<int32, N> &x, const aie::vector<int32, N> &y) {
  return aie::lt(x.template cast_to<uint32>(), y.template cast_to<uint32>());
}
WIDE extend(const aie::vector<int32, N> &x) { return Wide<N>{x, minus_one_if(aie::lt(x, 0))}; }
WIDE add(const Wide<N> &x, const Wide<N> &y) {
  const auto low = aie::add(x.low, y.low);
  return Wide<N>{low, aie::sub(aie::add(x.high, y.high), minus_one_if(below(low, x.low)))};
}
WIDE sub(const Wide<N> &x, const Wide<N> &y) {
  const auto borrow = minus_one_if(below(x.low, y.low));
  return Wide<N>{aie::sub(x.low, y.low), aie::add(aie::sub(x.high, y.high), borrow)};
}
WIDE neg(const Wide<N> &x) { return sub(broadcast<N>(0), x); }
WIDE select(const Wide<N> &x, const Wide<N> &y, const aie::mask<N> &takes_y) {
  return Wide<N>{aie::select(x.low, y.low, takes_y), aie::select(x.high, y.high, takes_y)};
}
WIDE eq(const Wide<N> &x, const Wide<N> &y) {
  return aie::eq(x.high, y.high) & aie::eq(x.low, y.low);
}
WIDE lt(const Wide<N> &x, const Wide<N> &y) {
  return aie::lt(x.high, y.high) | (aie::eq(x.high, y.high) & below(x.low, y.low));
}
WIDE neq(const Wide<N> &x, const Wide<N> &y) { return ~eq(x, y); }
WIDE gt(const Wide<N> &x, const Wide<N> &y) { return lt(y, x); }
WIDE le(const Wide<N> &x, const Wide<N> &y) { return ~lt(y, x); }
WIDE ge(const Wide<N> &x, const Wide<N> &y) { return ~lt(x, y); }
WIDE min(const Wide<N> &x, const Wide<N> &y) { return select(x, y, lt(y, x)); }
WIDE max(const Wide<N> &x, const Wide<N> &y) { return select(x, y, lt(x, y)); }
WIDE abs(const Wide<N> &x) { return max(x, neg(x)); }
WIDE product(const aie::vector<int32, N> &x, const aie::vector<int32, N> &y) {
  return from_words(aie::mul(x, y).template cast_to<acc32>().template to_vector<int32>());
}
WIDE mul(const Wide<N> &x, const Wide<N> &y) {
  Wide<N> result;
  for (unsigned i = 0; i < N; ++i) result.set(uint64_t(x.get(i)) * uint64_t(y.get(i)), i);
  return result;
}
WIDE shift_right(const Wide<N> &x, const Wide<N> &places) {
  const auto bounded = min(max(places, broadcast<N>(0)), broadcast<N>(63)).low;
  Wide<N> result;
  for (unsigned i = 0; i < N; ++i) result.set(x.get(i) >> bounded.get(i), i);
  return result;
}
WIDE shift_right(const Wide<N> &x, int64_t places) {
  if (places <= 0) return x;
  const auto high = shift_right(x.high, int32(places > 31 ? 31 : places));
  if (places >= 32)
    return Wide<N>{shift_right(x.high, int32(places > 63 ? 31 : places - 32)), high};
  const auto low = aie::bit_and(int32(~0u >> places), shift_right(x.low, int32(places)));
  return Wide<N>{aie::bit_or(low, aie::upshift(x.high, 32 - places)), high};
}
WIDE upshift(const Wide<N> &x, unsigned places) {
  if (places == 32) return Wide<N>{aie::zeros<int32, N>(), x.low};
  const auto carried = aie::bit_and(int32(~(~0u << places)), shift_right(x.low, 32 - places));
  return Wide<N>{aie::upshift(x.low, places), aie::bit_or(aie::upshift(x.high, places), carried)};
}
// Two pieces of 24 bits convert exactly, so only their sum rounds. A larger number keeps a sticky
// bit.
WIDE to_float(const Wide<N> &x) {
  const auto bits = [](int32 mask, const auto &v) { return aie::bit_and(mask, v); };
  const auto upper = aie::bit_or(aie::upshift(x.high, 8), bits(0xff, shift_right(x.low, 24)));
  const auto small =
      aie::add(aie::to_float<float>(upper, -24), aie::to_float<float>(bits(0xffffff, x.low)));
  const auto middle =
      aie::bit_or(aie::upshift(bits(0xff, x.high), 16), bits(0xffff, shift_right(x.low, 16)));
  const auto sticky = aie::bit_or(middle, aie::min(bits(0xffff, x.low), 1));
  const auto large = aie::add(aie::to_float<float>(shift_right(x.high, 8), -40),
                              aie::to_float<float>(sticky, -16));
  return aie::select(large, small, aie::lt(x.high, 1 << 15) & aie::ge(x.high, -(1 << 15)));
}
#undef WIDE

}  // namespace wide

// Needed by: accumulator(
template <typename T, unsigned N>
INLINE auto accumulator(const aie::vector<T, N> &v) {
  constexpr bool is_float = aie::vector<T, N>::is_floating_point();
  aie::accum<std::conditional_t<is_float, accfloat, acc32>, N> sums;
  sums.from_vector(v);
  return sums;
}

// Needed by: convert<
// Through an accumulator. A float is rounded as the core's mode says, and an integer wraps.
template <typename To, typename From, unsigned N>
INLINE aie::vector<To, N> convert(const aie::vector<From, N> &v) {
  return accumulator(v).template to_vector<To>();
}

// Needed by: rounder
// A float that is added to this loses its fraction, and leaves its whole part in the low bits.
constexpr float rounder = 0x1.8p23f;
constexpr int32 rounder_bits = 0x4b400000;

// Needed by: nearest_integer(
// A float beyond 2^22 in magnitude gives some integer that is beyond it too.
template <unsigned N>
INLINE aie::vector<int32, N> nearest_integer(const aie::vector<float, N> &x) {
  const auto bits = aie::add(x, rounder).template cast_to<int32>();
  return aie::sub(aie::max(bits, rounder_bits - (1 << 22)), rounder_bits);
}

// Needed by: times_power_of_two(
// Adds to the exponent's bits, so neither x nor the result may be 0 or subnormal.
template <unsigned N>
INLINE auto times_power_of_two(const aie::vector<float, N> &x, const aie::vector<float, N> &power) {
  const auto places = aie::upshift(aie::add(power, rounder).template cast_to<int32>(), 23);
  return aie::add(x.template cast_to<int32>(), places).template cast_to<float>();
}

// Needed by: exponent(
// The power of two at or below a positive and normal number.
template <unsigned N>
INLINE aie::vector<float, N> exponent(const aie::vector<float, N> &x) {
  const auto biased = aie::add(shift_right(x.template cast_to<int32>(), 23), rounder_bits);
  return aie::sub(biased.template cast_to<float>(), rounder + 127);
}

// Needed by: halves_to_fixed(
template <unsigned N>
INLINE aie::vector<int32, N> halves_to_fixed(const aie::vector<float, N> &v) {
  return aie::concat(aie::to_fixed<int32>(v.template extract<N / 2>(0)),
                     aie::to_fixed<int32>(v.template extract<N / 2>(1)));
}

// Needed by: each_lane(
// On AIE2, the vector forms of inv and invsqrt are approximations that fail at 0 and at infinity.
template <unsigned N, typename Function>
INLINE aie::vector<float, N> each_lane(aie::vector<float, N> v, Function function) {
  for (unsigned lane = 0; lane < N; ++lane) v.set(function(v.get(lane)), lane);
  return v;
}

// Needed by: lane_digit<
// Lane i holds i / run % count, which is put together a bit at a time.
template <unsigned N>
INLINE aie::vector<int32, N> lane_digit(unsigned run, int32 count) {
  auto digit = aie::zeros<int32, N>();
  UNROLLED for (int32 bit = 1; bit < count; bit *= 2, run *= 2) {
    const auto odd_runs = aie::mask<N>::from_uint32(~0u / ((1u << run) + 1) << run);
    digit = aie::select(digit, aie::add(digit, bit), odd_runs);
  }
  return digit;
}

// Needed by: by_lanes<
// A vector that no load or shuffle gives, from a function of the lane's number.
template <typename Vector, typename Function>
INLINE Vector by_lanes(int lanes, Function element) {
  Vector v;
  for (int lane = 0; lane < lanes; ++lane) v.set(element(lane), lane);
  return v;
}

// Needed by: nibble(
// Two 4-bit elements share a byte, the first in its low half.
template <typename Byte>
INLINE Byte nibble(const Byte *bytes, int index) {
  return Byte(bytes[index / 2] << (index % 2 ? 0 : 4)) >> 4;
}

template <typename Byte>
INLINE void set_nibble(Byte *bytes, int index, int value) {
  const int shift = index % 2 * 4;
  bytes[index / 2] = Byte((bytes[index / 2] & ~(15 << shift)) | (value & 15) << shift);
}

// Needed by: read_as< write_as(
// Neighbouring elements move together, as one wider integer.
template <typename Unit>
INLINE Unit read_as(const void *elements) {
  Unit unit;
  __builtin_memcpy(&unit, __builtin_assume_aligned(elements, sizeof unit), sizeof unit);
  return unit;
}

template <typename Unit>
INLINE void write_as(void *elements, Unit unit) {
  __builtin_memcpy(__builtin_assume_aligned(elements, sizeof unit), &unit, sizeof unit);
}

// Needed by: repeat_word<
// The elements of one 32-bit word, over and over.
template <unsigned N, typename T>
INLINE aie::vector<T, N> repeat_word(const T *elements) {
  return aie::broadcast<int32, N * sizeof(T) / 4>(read_as<int32>(elements)).template cast_to<T>();
}

// Needed by: unzip(
// The even chunks of so many lanes, and then the odd ones.
template <typename Vector>
INLINE Vector unzip(const Vector &v, unsigned chunk) {
  return aie::concat(aie::filter_even(v, chunk), aie::filter_odd(v, chunk));
}

// Needed by: rezip(
// Takes chunks from the lower half and from the upper half in turn.
template <typename T, unsigned N>
INLINE aie::vector<T, N> rezip(const aie::vector<T, N> &v, unsigned chunk) {
  return aie::concat(
      aie::interleave_zip(v.template extract<N / 2>(0), v.template extract<N / 2>(1), chunk));
}

// Needed by: halves(
// The even chunks of so many lanes, and the odd ones, each at the start of a whole vector.
template <typename T, unsigned N>
INLINE auto halves(const aie::vector<T, N> &v, unsigned chunk) {
  return std::pair(aie::filter_even(v, chunk).template grow<N>(),
                   aie::filter_odd(v, chunk).template grow<N>());
}

// Needed by: wide_halves(
template <unsigned N>
INLINE auto wide_halves(const Wide<N> &v, unsigned chunk) {
  const auto low = halves(v.low, chunk), high = halves(v.high, chunk);
  return std::pair(Wide<N>{low.first, high.first}, Wide<N>{low.second, high.second});
}

// Needed by: split<
// A float as a sum of bfloat16 pieces, whose products the matrix instruction gives exactly.
template <unsigned Pieces, unsigned N>
INLINE auto split(aie::vector<float, N> rest) {
  std::array<aie::vector<bfloat16, N>, Pieces> pieces;
  UNROLLED for (unsigned piece = 0; piece < Pieces; ++piece) {
    pieces[piece] = convert<bfloat16>(rest);
    if (piece + 1 < Pieces) rest = aie::sub(rest, convert<float>(pieces[piece]));
  }
  return pieces;
}

// Needed by: Halves<
// Integers that are twice as wide as a matrix instruction's operands.
template <typename Half, unsigned N>
struct Halves {
  using Unsigned = std::make_unsigned_t<Half>;
  aie::vector<Unsigned, N> low;
  aie::vector<Half, N> high;

  Halves() = default;
  template <typename Whole>
  INLINE explicit Halves(const aie::vector<Whole, N> &v)
      : low(aie::filter_even(v.template cast_to<Unsigned>())),
        high(aie::filter_odd(v.template cast_to<Half>())) {}
};

// Needed by: from_f16( to_f16(
// The cores have no f16, so it is kept as its bits and converted by integer arithmetic.
template <unsigned N>
INLINE aie::vector<float, N> from_f16(const aie::vector<uint16, N> &half) {
  const auto bits = convert<int32>(half), size = aie::bit_and(0x7fff, bits);
  const auto normal = aie::add(aie::upshift(size, 13), 112 << 23);
  const auto small = aie::sub(aie::add(size, 0x3f000000).template cast_to<float>(), 0.5f);
  auto result = aie::select(normal, small.template cast_to<int32>(), aie::lt(size, 0x400));
  result = aie::select(result, aie::bit_or(0x7f800000, normal), aie::ge(size, 0x7c00));
  return aie::bit_or(result, aie::upshift(aie::bit_and(0x8000, bits), 16))
      .template cast_to<float>();
}

template <unsigned N>
INLINE aie::vector<uint16, N> to_f16(const aie::vector<float, N> &x, bool floor) {
  const auto bits = x.template cast_to<int32>(), size = aie::bit_and(0x7fffffff, bits);
  const auto odd = aie::bit_and(1, shift_right(size, 13));
  const auto normal = shift_right(aie::add(aie::add(size, 0xfff - (112 << 23)), odd), 13);
  const auto small = aie::add(size.template cast_to<float>(), 0.5f).template cast_to<int32>();
  auto half =
      aie::select(aie::min(normal, 0x7c00), aie::bit_and(0xffff, small), aie::lt(size, 113 << 23));
  half = aie::select(half, 0x7e00, aie::gt(size, 0x7f800000));
  half = aie::bit_or(half, aie::bit_and(0x8000, shift_right(bits, 16)));
  if (floor) {
    const auto below = aie::select(aie::sub(half, 1), aie::add(half, 1), aie::lt(bits, 0));
    half = aie::select(half, below, aie::gt(from_f16(convert<uint16>(half)), x));
  }
  return convert<uint16>(half);
}

// Needed by: from_cascade< to_cascade(
// The cascade stream carries words of 512 bits.
template <typename T, unsigned N>
INLINE aie::vector<T, N> from_cascade() {
  aie::vector<int32, aie::vector<T, N>::bits() / 32> words;
  UNROLLED for (unsigned word = 0; word < words.size() / 16; ++word)
      words.insert(word, aie::vector<int32, 16>(get_scd_v16int32()));
  return words.template cast_to<T>();
}

template <typename T, unsigned N>
INLINE void to_cascade(const aie::vector<T, N> &v) {
  const auto words = v.template cast_to<int32>();
  UNROLLED for (unsigned word = 0; word < words.size() / 16; ++word)
      put_mcd(words.template extract<16>(word).to_native());
}
