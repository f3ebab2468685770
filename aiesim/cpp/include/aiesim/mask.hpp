// aie::mask: one bit for each lane.
#pragma once

#include "aiesim/elements.hpp"

namespace aie {

template <unsigned N>
class mask {
 public:
  static constexpr unsigned size() { return N; }

  AIESIM_INLINE constexpr explicit mask(bool initial = false) {
    for (unsigned i = 0; i < N; ++i) lanes_[i] = initial;
  }
  template <typename... Words>
  static constexpr mask from_uint32(Words... words) {
    const uint32 all[] = {uint32(words)...};
    return where(
        [&](unsigned i) { return i / 32 < sizeof...(words) && all[i / 32] >> i % 32 & 1; });
  }
  template <typename... Words>
  static constexpr mask from_uint64(Words... words) {
    const uint64 all[] = {uint64(words)...};
    return where(
        [&](unsigned i) { return i / 64 < sizeof...(words) && all[i / 64] >> i % 64 & 1; });
  }
  template <unsigned... Sizes>
  static constexpr mask from_masks(const mask<Sizes> &...parts) {
    mask result;
    unsigned index = 0;
    (result.insert(index++, parts), ...);
    return result;
  }

  AIESIM_INLINE constexpr bool test(unsigned i) const { return lanes_[i]; }
  AIESIM_INLINE constexpr void set(unsigned i, bool value = true) { lanes_[i] = value; }
  constexpr void clear(unsigned i) { lanes_[i] = false; }

  constexpr bool operator==(const mask &) const = default;
  constexpr mask operator~() const {
    return where([&](unsigned i) { return !test(i); });
  }
  constexpr mask operator&(const mask &other) const {
    return where([&](unsigned i) { return test(i) && other.test(i); });
  }
  constexpr mask operator|(const mask &other) const {
    return where([&](unsigned i) { return test(i) || other.test(i); });
  }
  constexpr mask operator<<(unsigned shift) const {
    return where([&](unsigned i) { return i >= shift && test(i - shift); });
  }
  constexpr mask operator>>(unsigned shift) const {
    return where([&](unsigned i) { return shift < N - i && test(i + shift); });
  }
  constexpr mask &operator&=(const mask &other) { return *this = *this & other; }
  constexpr mask &operator|=(const mask &other) { return *this = *this | other; }
  constexpr mask &operator<<=(unsigned shift) { return *this = *this << shift; }
  constexpr mask &operator>>=(unsigned shift) { return *this = *this >> shift; }

  constexpr unsigned count() const {
    unsigned total = 0;
    for (bool lane : lanes_) total += lane;
    return total;
  }
  constexpr unsigned clz() const {
    unsigned zeros = 0;
    while (zeros < N && !test(N - 1 - zeros)) ++zeros;
    return zeros;
  }
  constexpr bool empty() const { return count() == 0; }
  constexpr bool full() const { return count() == N; }
  constexpr uint32 to_uint32(unsigned index = 0) const { return uint32(word(32 * index)); }
  constexpr uint64 to_uint64(unsigned index = 0) const { return word(64 * index); }

  template <unsigned M>
  constexpr mask<M> extract(unsigned index) const {
    mask<M> part;
    for (unsigned i = 0; i < M; ++i) part.set(i, test(index * M + i));
    return part;
  }
  template <unsigned M>
  constexpr mask<M> get_submask(unsigned index) const {
    return extract<M>(index);
  }
  template <unsigned M>
  constexpr mask &insert(unsigned index, const mask<M> &part) {
    for (unsigned i = 0; i < M; ++i) set(index * M + i, part.test(i));
    return *this;
  }

 private:
  template <typename Predicate>
  static constexpr mask where(Predicate holds) {
    mask result;
    for (unsigned i = 0; i < N; ++i) result.set(i, holds(i));
    return result;
  }
  constexpr uint64 word(unsigned first) const {
    uint64 bits = 0;
    for (unsigned i = 0; i < 64 && first + i < N; ++i) bits |= uint64(test(first + i)) << i;
    return bits;
  }

  bool lanes_[N];
};

}  // namespace aie
