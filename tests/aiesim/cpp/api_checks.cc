// Checks of the host's aie_api. Each `check_` function is a test, with values worked out by hand.
#include <aie_api/operators.hpp>
#include <aie_api/utils.hpp>

namespace {

template <typename T, unsigned N>
aie::vector<T, N> counting(int first = 0) {
  aie::vector<T, N> v;
  for (unsigned i = 0; i < N; ++i) v[i] = T(first + int(i));
  return v;
}

/// Whether a vector's first lanes are these.
template <typename V>
bool begins(const V &v, std::initializer_list<double> lanes) {
  unsigned i = 0;
  for (const double lane : lanes)
    if (double(v.get(i++)) != lane) return false;
  return true;
}

alignas(64) int32 table[64];

const int32 *numbered_table() {
  for (int i = 0; i < 64; ++i) table[i] = i;
  return table;
}

}  // namespace

extern "C" {

void check_a_long_k_of_16_bits_has_wide_sums() {
  const auto large = aie::broadcast<int16, 32>(int16(32767));
  aie::mmul<4, 4, 8, int16, int16> product;
  product.mul(large.extract<16>(0), large);
  assert(product.to_vector<int32>(16).get(0) == 65532);
}

void check_parts_of_vectors() {
  const auto v = counting<int16, 32>();
  assert(begins(v.extract<8>(2), {16, 17}));
  assert(v.extract<8>(1).grow<32>(3).get(24) == 8);
  assert(v.extract<8>(1).grow_replicate<32>().get(17) == 9);
  const auto [low, high] = v.split<16>();
  assert(begins(aie::concat(high, low), {16, 17}) && aie::concat(high, low).get(16) == 0);
  assert(begins(v.cast_to<int32>(), {0x10000, 0x30002}));
  assert(begins(counting<int32, 4>().push(9), {9, 0, 1, 2}));
}

void check_packing() {
  const auto v = counting<int8, 32>(-2).pack();
  assert(begins(v.cast_to<uint8>(), {0xfe, 0x10}) && begins(v.unpack(), {-2, -1, 0}));
  assert(begins(v.unpack_sign(false), {14, 15, 0}));
  aie::set_saturation(aie::saturation_mode::saturate);
  assert(begins(counting<int16, 16>(126).pack(), {126, 127, 127}));
}

void check_arithmetic() {
  const auto v = counting<int8, 16>(125), w = counting<int8, 16>(-1);
  assert(begins(aie::add(v, w), {124, 126, -128}));
  assert(begins(aie::saturating_add(v, w), {124, 126, 127}));
  assert(begins(aie::sub(int8(5), w), {6, 5, 4}) && begins(aie::maxdiff(w, int8(0)), {0, 0, 1}));
  assert(begins(aie::max(w, int8(0), false), {-1, 0, 1}) && begins(aie::abs(w), {1, 0, 1}));
  assert(begins(aie::clamp(w, 0, 1), {0, 0, 1, 1}) && begins(aie::bit_not(w), {0, -1, -2}));
  assert(begins(aie::downshift(w, 1), {-1, 0, 0, 1}) &&
         begins(aie::logical_downshift(w, 1), {127}));
  using namespace aie::operators;
  assert(begins(-(w + w) << 1, {4, 0, -4}) && (w > int8(11)).count() == 3);
}

void check_masks() {
  const auto v = counting<int32, 8>();
  const auto m = aie::lt(v, 3) | aie::eq(v, 6);
  assert(m.to_uint32() == 0b01000111 && m.clz() == 1 && (~m).count() == 4);
  assert((m >> 1).to_uint32() == 0b00100011 && m == aie::mask<8>::from_uint32(0b01000111));
  assert(begins(aie::select(v, -1, m), {-1, -1, -1, 3, 4, 5, -1, 7}));
  assert(aie::contains(7, v) && !aie::contains(8, v) && aie::equal(v, v));
}

void check_reductions() {
  const auto v = counting<int32, 8>(-2);
  assert(aie::reduce_add(v) == 12 && aie::reduce_min(v) == -2 && aie::reduce_max(v) == 5);
  assert(aie::reduce_mul(counting<float, 4>(2)) == 120);
  assert(begins(aie::reduce_add_v(v, aie::neg(v)), {12, -12}));
}

void check_shuffles() {
  const auto a = counting<int32, 8>(), b = counting<int32, 8>(10);
  assert(begins(aie::shuffle_up_fill(a, b, 2), {16, 17, 0, 1}));
  assert(begins(aie::shuffle_down_fill(a, b, 6), {6, 7, 10, 11}));
  assert(begins(aie::shuffle_up_rotate(a, 1), {7, 0}) && begins(aie::reverse(a), {7, 6}));
  assert(begins(aie::shuffle_up_replicate(b, 2), {10, 10, 10, 11}));
  assert(begins(aie::transpose(a, 2, 4), {0, 4, 1, 5, 2, 6, 3, 7}));
  assert(begins(aie::filter_even(a, 2), {0, 1, 4, 5}) && begins(aie::filter_odd(a), {1, 3, 5, 7}));
  const auto [low, high] = aie::interleave_zip(a, b, 2);
  assert(begins(low, {0, 1, 10, 11, 2, 3, 12, 13}) && begins(high, {4, 5, 14, 15}));
  const auto [even, odd] = aie::interleave_unzip(low, high, 2);
  assert(aie::equal(even, a) && aie::equal(odd, b));
}

void check_products() {
  const auto v = counting<int16, 16>(-1);
  static_assert(std::is_same_v<decltype(aie::mul(v, v)), aie::accum<acc32, 16>>);
  static_assert(std::is_same_v<decltype(aie::mul(v, 3)), aie::accum<acc64, 16>>);
  assert(begins(aie::msc(aie::mul_square(v), v, int16(3)).to_vector<int32>(), {4, 0, -2, -2, 0}));
  assert(begins(aie::mac(aie::op_zero(aie::mul(v, v), true), v, v[3]).to_vector<int32>(), {-2, 0}));
  const aie::vector<int16, 8> taps(1, 10, 100);
  assert((begins(aie::sliding_mul<8, 3>(taps, 0, v, 14).to_vector<int32>(), {53, 4, 99})));
  assert(begins(aie::accumulate<16>(taps, 1, v, aie::abs(v)).to_vector<int32>(), {90, 0, 110}));
}

void check_matrix_product() {
  aie::mmul<4, 4, 8, int16, int16> c(aie::broadcast<int32, 32>(1), 1);
  c.mac(counting<int16, 16>(), counting<int16, 32>());
  assert(begins(c.to_vector<int32>(), {114, 120}) && c.to_vector<int32>().get(8) == 306);
  c.mul(counting<int16, 16>(), counting<int16, 32>());
  assert(begins(c.to_vector<int32>(1), {56, 59}));
}

void check_fixed_and_float() {
  const auto v = aie::to_float(counting<int16, 16>(-3), 1);
  assert(begins(v, {-1.5, -1, -0.5}) && begins(aie::to_fixed(v), {-1, -1, 0, 0, 0, 1, 1}));
  const aie::vector<bfloat16, 16> narrow = aie::from_vector<accfloat>(v);
  assert(begins(aie::to_fixed(narrow), {-2, -1, -1, 0, 0, 1, 1}));
  assert(aie::invsqrt(4.0f) == 0.5f && begins(aie::inv(counting<float, 4>(1)), {1, 0.5}));
}

void check_scalar_bfloat16() {
  volatile float between = 1 + 3.0f / 512;
  assert(bfloat16(1 + 3.0f / 512) == 1 + 1.0f / 128 && bfloat16(between) == 1);
}

void check_tables() {
  alignas(64) static const int32 twice[] = {5, 6, 7, 8, 5, 6, 7, 8, 1, 2, 3, 4, 1, 2, 3, 4};
  using Table = aie::lut<4, int32>;
  const Table values(8, twice, twice), lines(4, twice, twice);
  const auto keys = counting<int16, 16>(-1);
  assert((begins(aie::parallel_lookup<int16, Table>(values).fetch(keys), {5, 5, 6, 7, 8, 1})));
  const aie::parallel_lookup<int16, Table, aie::lut_oor_policy::truncate> wraps(values, 1);
  assert(begins(wraps.fetch(keys), {4, 5, 5, 6}));
  const aie::linear_approx<int16, Table> line(lines, 4, 0, 1);
  assert(begins(line.compute(counting<int16, 16>(31)).to_vector<int32>(), {7 * 15 + 16, 4, 5}));
}

void check_iterators() {
  auto ring = aie::cbegin_vector_circular<8, 16>(numbered_table());
  assert((*ring++).get(0) == 0 && (*ring++).get(0) == 8 && (*ring).get(0) == 0);
  assert(aie::cbegin_random_circular(table, 5)[-1] == 4);
  auto pattern = aie::begin_pattern<2>(table, 3, -1);
  assert(*pattern++ == 0 && *pattern++ == 3 && *pattern++ == 2 && *pattern == 5);
  assert(begins(*++aie::cbegin_unaligned_vector<4>(table + 1), {5, 6}));
  *++aie::begin_vector<4>(table) = aie::zeros<int32, 4>();
  assert(table[3] == 3 && table[7] == 0 && begins(aie::load_floor_v<8>(table + 13), {8}));
}

void check_streams() {
  using aie::tensor_dim;
  const auto columns = aie::make_tensor_descriptor<int32, 4>(tensor_dim(2, 1), tensor_dim(2, 4));
  auto stream = aie::make_tensor_buffer_stream(numbered_table(), columns);
  for (const int first : {0, 16, 4, 20, 0}) assert(stream.pop().get(0) == first);
  aie::vector<int32, 8> v;
  aie::unaligned_vector_input_buffer_stream<int32, 8>(table + 3) >> v >> v;
  assert(begins(v, {11, 12}));
}

void check_intrinsics() {
  const v16int32 a = counting<int32, 16>(), b = counting<int32, 16>(20);
  assert(begins(shuffle(a, b, T32_2x16_hi), {8, 28, 9}) && begins(shuffle(a, T32_4x4), {0, 4, 8}));
  assert(begins(shuffle(a, b, T64_8x2_hi), {2, 3, 6, 7}) &&
         begins(shift_bytes(a, b, 60), {15, 20}));
  assert(begins(lsrs(lups(upd_elem(a, 0, 7), 2), 1), {14, 2}) && begins(sel(a, b, 2), {0, 21, 2}));
}

void check_unrolling() {
  unsigned sum = 0;
  aie::unroll_for<int, 6, 0, -2>([&](auto i) { sum += std::array<char, i>().size(); });
  assert(sum == 12);
}

void check_block_floats() {
#if __AIE_ARCH__ == 21
  const auto blocks = aie::from_vector<accfloat>(counting<float, 64>(125)).to_vector<bfp16ebs8>();
  assert(blocks.data[0].exponent == 134 && blocks.data[0].mantissas[1] == 63);
  assert((begins(aie::accum<accfloat, 64>(blocks).to_vector<float>(), {124, 126, 126, 128})));
#endif
}

void narrow_integers(const int32 *in, int8 *out, int rounding, int saturation) {
  set_rnd(rounding), set_satmode(saturation);
  aie::store_v(out, aie::from_vector<acc32>(aie::load_v<64>(in)).to_vector<int8>(2));
}

void narrow_floats(const float *in, bfloat16 *out, int rounding) {
  set_rnd(rounding);
  aie::store_v(out, aie::from_vector<accfloat>(aie::load_v<64>(in)).to_vector<bfloat16>());
}
}
