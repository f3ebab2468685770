// aie::vector, and the registers that vectors and accumulators are made of.
#pragma once

#include <tuple>
#include <utility>

#include "aiesim/elements.hpp"

namespace aiesim {

/// The width of one load or store, which is also the most alignment that an access needs.
constexpr unsigned access_bytes = __AIE_ARCH__ == 20 ? 32 : 64;

AIESIM_INLINE constexpr unsigned alignment_for(unsigned bytes) {
  return bytes >= access_bytes ? access_bytes : bytes >= 32 ? 32 : 16;
}

AIESIM_INLINE void access_vector(const void *address, unsigned bytes, Access access,
                                 unsigned alignment) {
  const unsigned transfers = ceil_div(bytes, access_bytes);
  count(access == Access::read ? Op::load : Op::store, transfers);
  if (!on_stack(address)) check_access(address, bytes, access, alignment, Item::vector, transfers);
}

/// Out of line, for the uses of a vector that are seldom in memory.
AIESIM_OP void access_in_place(const void *address, unsigned bytes, Access access) {
  access_vector(address, bytes, access, alignment_for(bytes));
}

/// A compiler may turn a long copy into a call of memcpy, which would count as scalar accesses.
template <typename T>
AIESIM_INLINE void copy(T &target, const T &source) {
  constexpr unsigned piece = sizeof(T) < 32 ? sizeof(T) : 32;
#pragma GCC unroll 16
  for (unsigned at = 0; at < sizeof(T); at += piece)
    __builtin_memcpy(reinterpret_cast<char *>(&target) + at,
                     reinterpret_cast<const char *>(&source) + at, piece);
}

/// N elements as they lie in memory.
template <typename T, unsigned N>
struct Lanes {
  AIESIM_INLINE T operator[](unsigned i) const { return values[i]; }
  AIESIM_INLINE void set(unsigned i, T value) { values[i] = value; }
  T values[N];
};

template <Packed T, unsigned N>
struct Lanes<T, N> {
  AIESIM_INLINE T operator[](unsigned i) const { return T(pairs[i / 2] >> (i % 2 * 4)); }
  AIESIM_INLINE void set(unsigned i, T value) {
    const unsigned at = i % 2 * 4;
    pairs[i / 2] = uint8((pairs[i / 2] & ~(15 << at)) | (value & 15) << at);
  }
  uint8 pairs[N / 2];
};

/// Lanes that may live anywhere. Kernels cast pointers into buffers to vector types, so a use of
/// one that is not on the stack is a load or a store, and is checked and counted as such.
template <typename T, unsigned N>
class Register {
 public:
  AIESIM_INLINE Register() : lanes_{} {}
  AIESIM_OP Register(const Register &other) { copy(out(), other.in()); }
  AIESIM_OP Register &operator=(const Register &other) {
    const auto &lanes = other.in();
    copy(out(), lanes);
    return *this;
  }

  AIESIM_INLINE const Lanes<T, N> &in() const {
    use(Access::read);
    return lanes_;
  }
  AIESIM_INLINE Lanes<T, N> &out() {
    use(Access::write);
    return lanes_;
  }

 private:
  AIESIM_INLINE void use(Access access) const {
    if (!on_stack(this)) access_in_place(this, sizeof lanes_, access);
  }
  Lanes<T, N> lanes_;
};

// The next three work on vectors and accumulators alike. They only rename registers, so are free.

/// A result whose lanes from `to` on are the source's from `from` on.
template <typename Result, typename T, unsigned N>
AIESIM_OP Result copy_lanes(const Register<T, N> &source, unsigned from, unsigned to) {
  Result result;
  const auto &in = source.in();
  auto &out = result.out();
  require_index(from, N, "a vector"), require_index(to, Result::size(), "a vector");
  constexpr unsigned lanes = N < Result::size() ? N : Result::size();
  for (unsigned i = 0; i < lanes; ++i) out.set(to + i, in[from + i]);
  return result;
}

template <typename T, unsigned N, unsigned M>
AIESIM_OP void insert_lanes(Register<T, N> &whole, unsigned index, const Register<T, M> &part) {
  require_index(index, N / M, "insert");
  const auto &in = part.in();
  auto &out = whole.out();
  for (unsigned i = 0; i < M; ++i) out.set(index * M + i, in[i]);
}

template <typename Result, typename T, unsigned N>
AIESIM_OP Result reinterpret(const Register<T, N> &source) {
  Result result;
  result.out() = __builtin_bit_cast(std::remove_reference_t<decltype(result.out())>, source.in());
  return result;
}

/// The ways to take apart and put together a `Kind<Tag, N>`, which is a vector or an accumulator.
template <template <typename, unsigned> class Kind, typename Tag, typename T, unsigned N>
class Divisible : public Register<T, N> {
 public:
  AIESIM_INLINE Divisible() {}
  AIESIM_INLINE static constexpr unsigned size() { return N; }
  AIESIM_INLINE static constexpr unsigned bits() { return N * bits_of<T>; }
  AIESIM_INLINE static constexpr unsigned bytes() { return bits() / 8; }
  static constexpr bool is_floating_point() { return Float<T>; }
  static constexpr bool is_complex() { return false; }
  static constexpr bool is_real() { return true; }

  template <unsigned M>
  Kind<Tag, M> extract(unsigned index) const {
    static_assert(M <= N, "extract cannot give more lanes than there are");
    return copy_lanes<Kind<Tag, M>>(*this, index * M, 0);
  }
  template <unsigned M>
  Kind<Tag, M> grow(unsigned index = 0) const {
    static_assert(M >= N, "grow cannot give fewer lanes than there are");
    return copy_lanes<Kind<Tag, M>>(*this, 0, index * N);
  }
  template <unsigned M>
  Kind<Tag, M> grow_extract(unsigned index) const {
    return copy_lanes<Kind<Tag, M>>(*this, M < N ? index * M : 0, 0);
  }
  template <unsigned M>
  Kind<Tag, M> grow_replicate() const {
    Kind<Tag, M> result;
    for (unsigned i = 0; i < M / N; ++i) insert_lanes(result, i, *this);
    return result;
  }
  template <unsigned M>
  auto split() const {
    return [this]<unsigned... I>(std::integer_sequence<unsigned, I...>) {
      return std::tuple(this->template extract<M>(I)...);
    }(std::make_integer_sequence<unsigned, N / M>());
  }
  template <unsigned M>
  Kind<Tag, N> &insert(unsigned index, const Register<T, M> &part) {
    insert_lanes(*this, index, part);
    return self();
  }
  template <typename... Parts>
  Kind<Tag, N> &upd_all(const Parts &...parts) {
    unsigned index = 0;
    (insert(index++, parts), ...);
    return self();
  }
  Kind<Tag, N> to_native() const { return static_cast<const Kind<Tag, N> &>(*this); }

 private:
  Kind<Tag, N> &self() { return static_cast<Kind<Tag, N> &>(*this); }
};

}  // namespace aiesim

enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };

namespace aie {

constexpr unsigned vector_decl_align = aiesim::access_bytes;
template <typename T, unsigned N>
constexpr unsigned vector_ldst_align_v = aiesim::alignment_for(N * aiesim::bits_of<T> / 8);
template <typename T>
constexpr unsigned native_vector_length_v = 512 / aiesim::bits_of<T>;

template <typename T, unsigned N = native_vector_length_v<T>>
class vector;
template <typename Tag, unsigned N>
class accum;

/// What `v[i]` gives, so that it can be assigned to.
template <typename T, unsigned N>
class vector_elem_ref {
 public:
  using value_type = T;
  vector_elem_ref(vector<T, N> &parent, unsigned index) : parent_(parent), index_(index) {}
  vector_elem_ref(const vector_elem_ref &) = default;
  T get() const { return parent_.get(index_); }
  operator T() const { return get(); }
  operator float() const
    requires std::is_same_v<T, bfloat16>
  {
    return get();
  }
  vector_elem_ref &operator=(T value) { return parent_.set(value, index_), *this; }
  vector_elem_ref &operator=(const vector_elem_ref &other) { return *this = other.get(); }

 private:
  vector<T, N> &parent_;
  unsigned index_;
};

template <typename T, unsigned N>
class vector : public aiesim::Divisible<vector, T, T, N> {
  static_assert(aiesim::Element<T>, "aiesim has vectors of integers, bfloat16 and float only");
  static constexpr unsigned Bits = aiesim::bits_of<T>;
  static_assert(N * Bits >= 128 && (N & (N - 1)) == 0,
                "a vector needs at least 128 bits, and a power of two of lanes");

 public:
  using value_type = T;
  using native_type = vector;
  using storage_t = vector;
  static constexpr unsigned type_bits() { return Bits; }
  static constexpr bool is_signed() { return aiesim::is_signed<T>; }
  static constexpr bool is_integral() { return aiesim::Integer<T>; }

  AIESIM_INLINE vector() {}

  /// The first lanes, in order.
  template <aiesim::Scalar... Rest>
  explicit vector(T first, Rest... rest) {
    unsigned index = 0;
    set(first, index++), (set(T(rest), index++), ...);
  }

  // A cast between the compiler's own vector types, such as v32int16(x), keeps the bits.
  template <typename U, unsigned M>
    requires(!std::is_same_v<U, T> && M * aiesim::bits_of<U> == N * Bits)
  explicit vector(const vector<U, M> &other) : vector(aiesim::reinterpret<vector>(other)) {}
  template <typename Tag, unsigned M>
    requires(accum<Tag, M>::bits() == N * Bits &&
             !(aiesim::Float<T> && M == N && accum<Tag, M>::is_floating_point()))
  explicit vector(const accum<Tag, M> &other) : vector(aiesim::reinterpret<vector>(other)) {}

  template <typename Tag>
    requires(aiesim::Float<T> && accum<Tag, N>::is_floating_point())
  vector(const accum<Tag, N> &other) : vector(other.template to_vector<T>()) {}

  template <typename U>
  auto cast_to() const {
    return aiesim::reinterpret<vector<U, N * Bits / aiesim::bits_of<U>>>(*this);
  }

  AIESIM_INLINE T get(unsigned index) const { return aiesim::reported(lane(index)); }
  AIESIM_OP void set(T value, unsigned index) {
    aiesim::require_index(index, N, "a vector");
    aiesim::count(aiesim::Op::move);
    this->out().set(index, value);
  }
  T operator[](unsigned index) const { return get(index); }
  T elem_const_ref(unsigned index) const { return get(index); }
  vector_elem_ref<T, N> operator[](unsigned index) { return {*this, index}; }
  vector_elem_ref<T, N> elem_ref(unsigned index) { return {*this, index}; }

  /// Moves every lane up by one, and puts the value in lane 0.
  AIESIM_OP vector &push(T value) {
    aiesim::count_bits(aiesim::Op::move, N * Bits);
    auto &lanes = this->out();
    for (unsigned i = N - 1; i > 0; --i) lanes.set(i, lanes[i - 1]);
    lanes.set(0, value);
    return *this;
  }

  template <typename U = aiesim::IntegerOf<2 * Bits, aiesim::is_signed<T>>>
  vector<U, N> unpack() const {
    return resized<U>();
  }
  template <typename U = aiesim::IntegerOf<Bits / 2, aiesim::is_signed<T>>>
  vector<U, N> pack() const {
    return resized<U>();
  }
  template <typename U = aiesim::IntegerOf<2 * Bits, aiesim::is_signed<T>>>
  vector<U, N> unpack_sign(bool sign) const {
    return sign ? cast_to<aiesim::IntegerOf<Bits, true>>().unpack().template cast_to<U>()
                : cast_to<aiesim::IntegerOf<Bits, false>>().unpack().template cast_to<U>();
  }
  template <typename U = aiesim::IntegerOf<Bits / 2, aiesim::is_signed<T>>>
  vector<U, N> pack_sign(bool sign) const {
    return sign ? cast_to<aiesim::IntegerOf<Bits, true>>().pack().template cast_to<U>()
                : cast_to<aiesim::IntegerOf<Bits, false>>().pack().template cast_to<U>();
  }

  template <aie_dm_resource = aie_dm_resource::none>
  AIESIM_OP void load(const T *source) {
    read(source, vector_ldst_align_v<T, N>);
  }
  template <aie_dm_resource = aie_dm_resource::none>
  AIESIM_OP void store(T *target) const {
    write(target, vector_ldst_align_v<T, N>);
  }
  template <aie_dm_resource = aie_dm_resource::none>
  AIESIM_OP void load_unaligned(const T *source, unsigned aligned_elems = 1) {
    read(source, aiesim::ceil_div(aligned_elems * Bits, 8));
  }
  template <aie_dm_resource = aie_dm_resource::none>
  AIESIM_OP void store_unaligned(T *target, unsigned aligned_elems = 1) const {
    write(target, aiesim::ceil_div(aligned_elems * Bits, 8));
  }

  /// The load itself, for operations to inline.
  AIESIM_INLINE void read(const T *source, unsigned alignment) {
    count_realignment(alignment, false);
    aiesim::access_vector(source, sizeof(aiesim::Lanes<T, N>), aiesim::Access::read, alignment);
    if (aiesim::Float<T>) aiesim::count(aiesim::Op::float_bytes, N * Bits / 8);
    aiesim::copy(this->out(), *reinterpret_cast<const aiesim::Lanes<T, N> *>(source));
  }

 private:
  using Lanes = aiesim::Lanes<T, N>;

  AIESIM_OP T lane(unsigned index) const {
    aiesim::require_index(index, N, "a vector");
    aiesim::count(aiesim::Op::move);
    return this->in()[index];
  }

  template <typename U>
  AIESIM_OP vector<U, N> resized() const {
    constexpr bool widens = aiesim::bits_of<U> > Bits;
    aiesim::count_bits(aiesim::Op::convert, N * (widens ? aiesim::bits_of<U> : Bits));
    const aiesim::Narrower<U> narrow(0, widens ? 0 : aiesim::core().saturation);
    vector<U, N> result;
    const auto &in = this->in();
    auto &out = result.out();
    for (unsigned i = 0; i < N; ++i) out.set(i, narrow(in[i]));
    return result;
  }

  /// The core makes an unaligned access of aligned ones and shifts.
  AIESIM_INLINE static void count_realignment(unsigned alignment, bool stores) {
    if (alignment >= vector_ldst_align_v<T, N>) return;
    aiesim::count(aiesim::Op::load, 1 + stores), aiesim::count(aiesim::Op::store, stores);
    aiesim::count_bits(aiesim::Op::move, N * Bits);
  }
  AIESIM_INLINE void write(T *target, unsigned alignment) const {
    count_realignment(alignment, true);
    aiesim::access_vector(target, sizeof(Lanes), aiesim::Access::write, alignment);
    aiesim::copy(*reinterpret_cast<Lanes *>(target), this->in());
  }
};

}  // namespace aie
