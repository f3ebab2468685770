// Making vectors, moving them to and from memory, and letting a scalar stand in for one.
#pragma once

#include "aiesim/accum.hpp"
#include "aiesim/mask.hpp"

namespace aiesim {

template <typename>
constexpr bool is_vector = false;
template <typename T, unsigned N>
constexpr bool is_vector<aie::vector<T, N>> = true;
template <typename>
constexpr bool is_accum = false;
template <typename Tag, unsigned N>
constexpr bool is_accum<aie::accum<Tag, N>> = true;
template <typename>
constexpr bool is_lane = false;
template <typename T, unsigned N>
constexpr bool is_lane<aie::vector_elem_ref<T, N>> = true;

}  // namespace aiesim

namespace aie {

template <typename T>
concept Vector = aiesim::is_vector<T>;
template <typename T>
concept RealVector = Vector<T>;
template <typename T>
concept Accum = aiesim::is_accum<T>;
template <typename T>
concept Elem = aiesim::Scalar<T> || aiesim::is_lane<T>;
template <typename T>
concept ElemBaseType = aiesim::Element<T>;

}  // namespace aie

namespace aiesim {

/// A vector and a scalar in either order, or two vectors.
template <typename A, typename B>
concept Factors =
    (aie::Vector<A> && (aie::Vector<B> || aie::Elem<B>)) || (aie::Elem<A> && aie::Vector<B>);
/// Likewise, where two vectors must be of one type.
template <typename A, typename B>
concept Operands = Factors<A, B> && (aie::Elem<A> || aie::Elem<B> || std::is_same_v<A, B>);
template <typename A, typename B>
using VectorOf = Either<aie::Vector<A>, A, B>;

template <typename X>
struct ElementOfOperand {
  using type = typename X::value_type;
};
template <Scalar X>
struct ElementOfOperand<X> {
  using type = Either<std::is_same_v<X, double>, float, X>;
};
template <typename X>
using ElementOf = typename ElementOfOperand<X>::type;

template <typename T, unsigned N>
AIESIM_OP aie::vector<T, N> filled(T value) {
  aie::vector<T, N> result;
  auto &out = result.out();
  for (unsigned i = 0; i < N; ++i) out.set(i, value);
  return result;
}

/// The operand as a V. A scalar costs nothing here, as the compiler broadcasts it before the loop.
template <typename V, typename X>
AIESIM_INLINE decltype(auto) spread(const X &x) {
  using T = typename V::value_type;
  static_assert(lenient || std::is_same_v<T, ElementOf<X>>,
                "aie_api needs a scalar of the vector's own element type");
  if constexpr (aie::Elem<X>) return filled<T, V::size()>(T(ElementOf<X>(x)));
  else return x;
}

/// A 16-byte boundary at or below the pointer, or a coarser one.
template <typename T>
T *floor_pointer(T *pointer, std::size_t bytes) {
  return reinterpret_cast<T *>(reinterpret_cast<std::uintptr_t>(pointer) & ~(bytes - 1));
}

AIESIM_OP void count_moves(unsigned bits) { count_bits(Op::move, bits); }

}  // namespace aiesim

namespace aie {

template <aiesim::Element T, unsigned N = native_vector_length_v<T>>
vector<T, N> zeros() {
  return {};
}
template <aiesim::AccumTag Tag, unsigned N>
accum<Tag, N> zeros() {
  return {};
}
template <typename T>
T zero() {
  return T(0);
}

template <Elem E, unsigned N = native_vector_length_v<aiesim::ElementOf<E>>>
AIESIM_INLINE auto broadcast(E value) {
  aiesim::count_moves(512);
  return aiesim::filled<aiesim::ElementOf<E>, N>(value);
}

template <template <typename, unsigned> class Kind, typename Tag, unsigned N, typename... Rest>
Kind<Tag, N * (1 + sizeof...(Rest))> concat(const Kind<Tag, N> &first, const Rest &...rest) {
  Kind<Tag, N * (1 + sizeof...(Rest))> result;
  unsigned index = 0;
  result.insert(index++, first), (result.insert(index++, rest), ...);
  return result;
}
template <typename V>
auto concat(const std::pair<V, V> &halves) {
  return concat(halves.first, halves.second);
}
template <typename... Parts>
auto concat(const std::tuple<Parts...> &parts) {
  return std::apply([](const auto &...each) { return concat(each...); }, parts);
}

template <typename T, typename V>
auto vector_cast(const V &v) {
  return v.template cast_to<T>();
}
template <Vector V>
auto unpack(const V &v) {
  return v.unpack();
}
template <Vector V>
auto pack(const V &v) {
  return v.pack();
}
template <typename T, typename Acc>
auto to_vector(const Acc &acc, int shift = 0) {
  if constexpr (aiesim::BlockType<T>) return acc.template to_vector<T>();
  else return acc.template to_vector<T>(shift);
}
template <typename Tag, Vector V>
accum<Tag, V::size()> from_vector(const V &v, int shift = 0) {
  return accum<Tag, V::size()>(v, shift);
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
AIESIM_OP vector<T, N> load_v(const T *source) {
  vector<T, N> v;
  v.read(source, vector_ldst_align_v<T, N>);
  return v;
}
template <aie_dm_resource = aie_dm_resource::none, typename T>
vector<T> load_v(const T *source) {
  return load_v<native_vector_length_v<T>>(source);
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
vector<T, N> load_unaligned_v(const T *source, unsigned aligned_elems = 1) {
  vector<T, N> v;
  v.load_unaligned(source, aligned_elems);
  return v;
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
vector<T, N> load_floor_bytes_v(const T *source, std::size_t bytes) {
  return load_unaligned_v<N>(aiesim::floor_pointer(source, bytes), bytes * 8 / aiesim::bits_of<T>);
}
template <unsigned N, aie_dm_resource = aie_dm_resource::none, typename T>
vector<T, N> load_floor_v(const T *source, unsigned elems = N) {
  return load_floor_bytes_v<N>(source, elems * aiesim::bits_of<T> / 8);
}

template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
T *store_v(T *target, const vector<T, N> &v) {
  return v.store(target), target;
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
T *store_unaligned_v(T *target, const vector<T, N> &v, unsigned aligned_elems = 1) {
  return v.store_unaligned(target, aligned_elems), target;
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
T *store_floor_bytes_v(T *target, const vector<T, N> &v, std::size_t bytes) {
  v.store_unaligned(aiesim::floor_pointer(target, bytes), bytes * 8 / aiesim::bits_of<T>);
  return target;
}
template <aie_dm_resource = aie_dm_resource::none, typename T, unsigned N>
T *store_floor_v(T *target, const vector<T, N> &v, unsigned elems = N) {
  return store_floor_bytes_v(target, v, elems * aiesim::bits_of<T> / 8);
}

}  // namespace aie
