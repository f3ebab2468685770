// Moving lanes about. Each operation is a rule that says where lane i of its result comes from.
#pragma once

#include "aiesim/operands.hpp"

namespace aiesim {

/// Lane i of the result is lane `source(i)` of a and b laid end to end.
template <unsigned M, typename T, unsigned N, typename Rule>
AIESIM_OP aie::vector<T, M> gather(const aie::vector<T, N> &a, const aie::vector<T, N> &b,
                                   Rule source) {
  count_bits(Op::move, M * bits_of<T>);
  aie::vector<T, M> result;
  const auto &low = a.in(), &high = b.in();
  auto &out = result.out();
  for (unsigned i = 0; i < M; ++i) {
    const unsigned from = source(i) % (2 * N);
    out.set(i, from < N ? low[from] : high[from - N]);
  }
  return result;
}

// A rule is an expression in i. It is inlined so that it is exempt from the hooks, as `gather` is.
#define AIESIM_RULE(...) [=](unsigned i) __attribute__((always_inline)) { return __VA_ARGS__; }

/// Both halves of a rule over two vectors.
template <typename T, unsigned N, typename Rule>
auto gather_pair(const aie::vector<T, N> &a, const aie::vector<T, N> &b, Rule source) {
  return std::pair(gather<N>(a, b, source), gather<N>(a, b, AIESIM_RULE(source(i + N))));
}

}  // namespace aiesim

namespace aie {

template <typename T, unsigned N>
vector<T, N> shuffle_down_fill(const vector<T, N> &v, const vector<T, N> &fill, unsigned n) {
  return aiesim::gather<N>(v, fill, AIESIM_RULE(i + n));
}
template <typename T, unsigned N>
vector<T, N> shuffle_up_fill(const vector<T, N> &v, const vector<T, N> &fill, unsigned n) {
  return shuffle_down_fill(fill, v, N - n);
}
template <Vector V>
V shuffle_down_rotate(const V &v, unsigned n) {
  return shuffle_down_fill(v, v, n);
}
template <Vector V>
V shuffle_up_rotate(const V &v, unsigned n) {
  return shuffle_up_fill(v, v, n);
}
// The lanes that these two vacate are undefined on the chip, and zero here.
template <Vector V>
V shuffle_down(const V &v, unsigned n) {
  return shuffle_down_fill(v, V(), n);
}
template <Vector V>
V shuffle_up(const V &v, unsigned n) {
  return shuffle_up_fill(v, V(), n);
}
template <typename T, unsigned N>
vector<T, N> shuffle_down_replicate(const vector<T, N> &v, unsigned n) {
  return aiesim::gather<N>(v, v, AIESIM_RULE(i + n < N ? i + n : N - 1));
}
template <typename T, unsigned N>
vector<T, N> shuffle_up_replicate(const vector<T, N> &v, unsigned n) {
  return aiesim::gather<N>(v, v, AIESIM_RULE(i < n ? 0 : i - n));
}
template <typename T, unsigned N>
vector<T, N> reverse(const vector<T, N> &v) {
  return aiesim::gather<N>(v, v, AIESIM_RULE(N - 1 - i));
}

/// The transpose of a row-major matrix of `rows` by `columns`.
template <typename T, unsigned N>
vector<T, N> transpose(const vector<T, N> &v, unsigned rows, unsigned columns) {
  static_assert(aiesim::lenient || N * aiesim::bits_of<T> <= 1024,
                "aie_api transposes 1,024 bits at most");
  if (rows * columns != N) aiesim::fault("transposes %u lanes as %u by %u", N, rows, columns);
  const unsigned row_bits = __builtin_ctz(rows);
  return aiesim::gather<N>(v, v, AIESIM_RULE((i & (rows - 1)) * columns + (i >> row_bits)));
}

// A chunk is a power of two of lanes, so `i & (chunk - 1)` is a lane's place in its chunk.

template <typename T, unsigned N>
vector<T, N / 2> filter_even(const vector<T, N> &v, unsigned chunk = 1) {
  return aiesim::gather<N / 2>(v, v, AIESIM_RULE(2 * i - (i & (chunk - 1))));
}
template <typename T, unsigned N>
vector<T, N / 2> filter_odd(const vector<T, N> &v, unsigned chunk = 1) {
  return aiesim::gather<N / 2>(v, v, AIESIM_RULE(2 * i - (i & (chunk - 1)) + chunk));
}

/// Chunks of a and of b in turn.
template <typename T, unsigned N>
auto interleave_zip(const vector<T, N> &a, const vector<T, N> &b, unsigned chunk) {
  return aiesim::gather_pair(
      a, b, AIESIM_RULE((i & chunk ? N : 0) + (i / 2 & ~(chunk - 1)) + (i & (chunk - 1))));
}
/// The even chunks of a and b, and then their odd chunks.
template <typename T, unsigned N>
auto interleave_unzip(const vector<T, N> &a, const vector<T, N> &b, unsigned chunk) {
  return aiesim::gather_pair(a, b,
                             AIESIM_RULE(2 * (i % N) - (i & (chunk - 1)) + (i < N ? 0 : chunk)));
}

template <typename T, unsigned N>
struct filter_mode {
  static filter_mode even(unsigned chunk) { return {chunk, false}; }
  static filter_mode odd(unsigned chunk) { return {chunk, true}; }
  unsigned chunk;
  bool takes_odd;
};
template <typename T, unsigned N>
vector<T, N / 2> filter(const vector<T, N> &v, filter_mode<T, N> mode) {
  return mode.takes_odd ? filter_odd(v, mode.chunk) : filter_even(v, mode.chunk);
}

template <typename T, unsigned N>
struct interleave_zip_mode {
  explicit interleave_zip_mode(unsigned size) : chunk(size) {}
  operator unsigned() const { return chunk; }
  unsigned chunk;
};
template <typename T, unsigned N>
using interleave_unzip_mode = interleave_zip_mode<T, N>;

}  // namespace aie
