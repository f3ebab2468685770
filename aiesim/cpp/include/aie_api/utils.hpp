// Printing, which goes to aiesim's standard error, and the helpers that shape loops.
#pragma once

#include "aie_api/aie.hpp"

namespace aie {

template <typename T, unsigned N>
AIESIM_OP void print_lanes(const aiesim::Register<T, N> &v, unsigned columns, const char *prefix) {
  if (prefix) std::printf("%s", prefix);
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (aiesim::Float<T>) std::printf("%f ", float(v.in()[i]));
    else std::printf("%lld ", static_cast<long long>(v.in()[i]));
    if (columns && (i + 1) % columns == 0) std::printf("\n");
  }
}
template <typename T, unsigned N>
void print(const aiesim::Register<T, N> &v, bool newline = false, const char *prefix = nullptr) {
  print_lanes(v, newline ? N : 0, prefix);
}
template <unsigned N>
void print(const mask<N> &m, bool newline = false, const char *prefix = nullptr) {
  if (prefix) std::printf("%s", prefix);
  for (unsigned i = 0; i < N; ++i) std::printf("%d", m.test(i));
  if (newline) std::printf("\n");
}
void print_matrix(const Vector auto &v, unsigned columns, const char *prefix = nullptr) {
  print_lanes(v, columns, prefix);
}

/// Calls the body with each index as a constant, or with nothing if it takes no index.
template <typename T, T Start, T End, T Step = 1, typename Body>
void unroll_for(Body &&body) {
  if constexpr (Step > 0 ? Start < End : Start > End) {
    if constexpr (std::is_invocable_v<Body>) body();
    else body(std::integral_constant<T, Start>());
    unroll_for<T, T(Start + Step), End, Step>(body);
  }
}
template <unsigned Times, typename Body>
void unroll_times(Body &&body) {
  unroll_for<unsigned, 0, Times>(body);
}
template <unsigned Rows, unsigned Columns, typename Body>
void unroll_times_2d(Body &&body) {
  unroll_times<Rows>(
      [&](auto row) { unroll_times<Columns>([&](auto column) { body(row, column); }); });
}

struct LoopOptions {
  unsigned peel_front = 0, peel_back = 0;
  int preamble_offset = 0;
};

template <unsigned MinIterations, LoopOptions = LoopOptions{}, typename Body>
void pipelined_loop(unsigned count, Body &&body) {
  if (count < MinIterations)
    aiesim::fault("runs a pipelined_loop %u times, after promising %u", count, MinIterations);
  for (unsigned i = 0; i < count; ++i) body(i);
}

template <unsigned = 0, auto... Placement, typename T>
T locate_in_register(const T &value) {
  return value;
}

}  // namespace aie
