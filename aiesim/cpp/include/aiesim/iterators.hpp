// Iterators over scalars and vectors: plain, circular, unaligned and by a pattern of steps.
#pragma once

#include <array>

#include "aiesim/operands.hpp"

namespace aiesim {

/// Walks an array of Item. With a period it wraps around after so many.
template <typename Item>
class Iterator {
 public:
  using value_type = std::remove_const_t<Item>;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(Item *base, std::size_t period = 0) : base_(base), period_(period) {}

  Item &operator*() const { return base_[index_]; }
  Item *operator->() const { return base_ + index_; }
  Item &operator[](difference_type offset) const { return *(*this + offset); }
  Iterator &operator+=(difference_type offset) {
    index_ += offset;
    if (period_) index_ = (index_ % period_ + period_) % period_;
    return *this;
  }
  Iterator &operator-=(difference_type offset) { return *this += -offset; }
  Iterator operator+(difference_type offset) const { return Iterator(*this) += offset; }
  Iterator operator-(difference_type offset) const { return Iterator(*this) -= offset; }
  Iterator &operator++() { return *this += 1; }
  Iterator &operator--() { return *this -= 1; }
  Iterator operator++(int) { return std::exchange(*this, *this + 1); }
  Iterator operator--(int) { return std::exchange(*this, *this - 1); }
  bool operator==(const Iterator &other) const { return operator->() == other.operator->(); }

 private:
  Item *base_;
  difference_type period_, index_ = 0;
};

/// A vector of T's, which is const if they are.
template <typename T, unsigned N>
using VectorAt = Either<std::is_const_v<T>, const aie::vector<std::remove_const_t<T>, N>,
                        aie::vector<std::remove_const_t<T>, N>>;

template <unsigned N, typename T>
Iterator<VectorAt<T, N>> over_vectors(T *base, std::size_t elements = 0) {
  return Iterator<VectorAt<T, N>>(reinterpret_cast<VectorAt<T, N> *>(base), elements / N);
}

/// How far a pointer to T moves over so many elements. One to int4 moves by whole bytes.
template <typename T>
constexpr std::ptrdiff_t pointer_steps(std::ptrdiff_t elements) {
  return Packed<std::remove_const_t<T>> ? elements / 2 : elements;
}

}  // namespace aiesim

namespace aie {

constexpr std::size_t dynamic_extent = ~std::size_t(0);

template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using vector_iterator = aiesim::Iterator<vector<T, N>>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using const_vector_iterator = aiesim::Iterator<const vector<T, N>>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using restrict_vector_iterator = vector_iterator<T, N>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using const_restrict_vector_iterator = const_vector_iterator<T, N>;

// Each kind has a `begin_` form, and a `cbegin_` form for which `qualifier` is const.
#define AIESIM_VECTORS(name, qualifier)                                      \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T> \
  auto name(qualifier T *base) {                                             \
    return aiesim::over_vectors<N>(base);                                    \
  }
AIESIM_VECTORS(begin_vector, )
AIESIM_VECTORS(cbegin_vector, const)
AIESIM_VECTORS(begin_restrict_vector, )
AIESIM_VECTORS(cbegin_restrict_vector, const)
#undef AIESIM_VECTORS

#define AIESIM_CIRCULAR(scalars, vectors, qualifier)                                               \
  template <aie_dm_resource = aie_dm_resource::none, typename T>                                   \
  auto scalars(qualifier T *base, std::size_t elements) {                                          \
    return aiesim::Iterator<qualifier T>(base, elements);                                          \
  }                                                                                                \
  template <std::size_t Elements, aie_dm_resource = aie_dm_resource::none, typename T>             \
  auto scalars(qualifier T *base) {                                                                \
    return scalars(base, Elements);                                                                \
  }                                                                                                \
  template <aie_dm_resource = aie_dm_resource::none, typename T, std::size_t Elements>             \
  auto scalars(qualifier T(&base)[Elements]) {                                                     \
    return scalars(+base, Elements);                                                               \
  }                                                                                                \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>                       \
  auto vectors(qualifier T *base, std::size_t elements) {                                          \
    return aiesim::over_vectors<N>(base, elements);                                                \
  }                                                                                                \
  template <unsigned N, std::size_t Elements, aie_dm_resource = aie_dm_resource::none, typename T> \
  auto vectors(qualifier T *base) {                                                                \
    return aiesim::over_vectors<N>(base, Elements);                                                \
  }                                                                                                \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T, std::size_t Elements> \
  auto vectors(qualifier T(&base)[Elements]) {                                                     \
    return aiesim::over_vectors<N>(+base, Elements);                                               \
  }
AIESIM_CIRCULAR(begin_circular, begin_vector_circular, )
AIESIM_CIRCULAR(cbegin_circular, cbegin_vector_circular, const)
AIESIM_CIRCULAR(begin_random_circular, begin_vector_random_circular, )
AIESIM_CIRCULAR(cbegin_random_circular, cbegin_vector_random_circular, const)
#undef AIESIM_CIRCULAR

template <typename T>
T *begin(T *base, std::size_t) {
  return base;
}
template <typename T>
T *end(T *base, std::size_t elements) {
  return base + elements;
}
template <typename T>
const T *cbegin(const T *base, std::size_t) {
  return base;
}
template <typename T>
const T *cend(const T *base, std::size_t elements) {
  return base + elements;
}
template <unsigned N, typename... Types>
auto begin_vectors(Types *...bases) {
  return std::tuple(begin_vector<N>(bases)...);
}
template <unsigned N, typename... Types>
auto cbegin_vectors(const Types *...bases) {
  return std::tuple(cbegin_vector<N>(bases)...);
}

/// Each increment moves by the next of its offsets, in a cycle.
template <typename T, unsigned Steps>
struct pattern_iterator {
  T &operator*() const { return *at; }
  pattern_iterator &operator++() { return at += offsets[step++ % Steps], *this; }
  pattern_iterator operator++(int) { return std::exchange(*this, ++pattern_iterator(*this)); }
  bool operator==(const pattern_iterator &other) const { return at == other.at; }

  T *at;
  std::array<std::ptrdiff_t, Steps> offsets;
  unsigned step = 0;
};
template <unsigned Steps, typename T, typename... Offsets>
pattern_iterator<T, Steps> begin_pattern(T *base, Offsets... offsets) {
  return {base, {std::ptrdiff_t(offsets)...}};
}
template <unsigned Steps, typename T, typename... Offsets>
pattern_iterator<const T, Steps> cbegin_pattern(const T *base, Offsets... offsets) {
  return begin_pattern<Steps>(base, offsets...);
}

template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
class unaligned_vector_iterator {
  using Value = vector<std::remove_const_t<T>, N>;
  struct Reference {
    operator Value() const { return load_unaligned_v<N>(at); }
    void operator=(const Value &v) const { store_unaligned_v(at, v); }
    T *at;
  };

 public:
  explicit unaligned_vector_iterator(T *base) : at_(base) {}
  aiesim::Either<std::is_const_v<T>, Value, Reference> operator*() const { return Reference{at_}; }
  unaligned_vector_iterator &operator++() { return at_ += aiesim::pointer_steps<T>(N), *this; }
  auto operator++(int) { return std::exchange(*this, ++unaligned_vector_iterator(*this)); }
  bool operator==(const unaligned_vector_iterator &) const = default;

 private:
  T *at_;
};
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
auto begin_unaligned_vector(T *base) {
  return unaligned_vector_iterator<T, N>(base);
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
auto cbegin_unaligned_vector(const T *base) {
  return unaligned_vector_iterator<const T, N>(base);
}

}  // namespace aie
