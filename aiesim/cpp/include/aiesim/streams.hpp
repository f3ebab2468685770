// Buffer streams, which pop and push whole vectors: in order, unaligned, or by a tensor's dims.
#pragma once

#include "aiesim/iterators.hpp"

namespace aiesim {

/// Gives `>>` and `<<` to a stream that has `pop` and `push`.
template <typename Stream>
struct StreamOperators {
  Stream &operator>>(auto &value) { return value = self().pop(), self(); }
  Stream &operator<<(const auto &value) { return self().push(value), self(); }
  Stream &self() { return static_cast<Stream &>(*this); }
};

template <typename T, unsigned N, unsigned AlignedElements>
class VectorStream : public StreamOperators<VectorStream<T, N, AlignedElements>> {
 public:
  using vector_type = aie::vector<std::remove_const_t<T>, N>;
  explicit VectorStream(T *base) : at_(base) {}
  vector_type pop() { return aie::load_unaligned_v<N>(next(), AlignedElements); }
  void push(const vector_type &v) { aie::store_unaligned_v(next(), v, AlignedElements); }

 private:
  T *next() { return std::exchange(at_, at_ + pointer_steps<T>(N)); }
  T *at_;
};

template <typename T, unsigned N>
constexpr unsigned aligned_elements = aie::vector_ldst_align_v<T, N> * 8 / bits_of<T>;

/// Block vectors have odd sizes, so they pass through the core's FIFO and need no alignment.
template <typename T, unsigned N>
class BlockStream : public StreamOperators<BlockStream<T, N>> {
 public:
  using vector_type = aie::block_vector<std::remove_const_t<T>, N>;
  explicit BlockStream(T *base) : at_(base) {}

  AIESIM_OP vector_type pop() { return *reinterpret_cast<const vector_type *>(next(Access::read)); }
  AIESIM_OP void push(const vector_type &v) {
    *reinterpret_cast<vector_type *>(next(Access::write)) = v;
  }
  /// Skips so many vectors.
  void seek(int vectors) { at_ += vectors * int(sizeof(vector_type)); }
  vector_type pop_seek(int vectors) {
    const vector_type v = pop();
    return seek(vectors), v;
  }

 private:
  AIESIM_INLINE T *next(Access access) {
    count(access == Access::read ? Op::load : Op::store, ceil_div(N, access_bytes));
    if (!on_stack(at_)) check_access(at_, sizeof(vector_type), access, 1, Item::vector);
    return (at_ += sizeof(vector_type)) - sizeof(vector_type);
  }
  T *at_;
};

}  // namespace aiesim

namespace aie {

template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using vector_input_buffer_stream = aiesim::VectorStream<const T, N, aiesim::aligned_elements<T, N>>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using vector_output_buffer_stream = aiesim::VectorStream<T, N, aiesim::aligned_elements<T, N>>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using unaligned_vector_input_buffer_stream = aiesim::VectorStream<const T, N, 1>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using unaligned_vector_output_buffer_stream = aiesim::VectorStream<T, N, 1>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using block_vector_input_buffer_stream = aiesim::BlockStream<const T, N>;
template <typename T, unsigned N, aie_dm_resource = aie_dm_resource::none>
using block_vector_output_buffer_stream = aiesim::BlockStream<T, N>;

/// A size, and a step in vectors.
struct tensor_dim {
  constexpr tensor_dim(unsigned size = 1, int step = 0) : num(size), step(step) {}
  unsigned num;
  int step;
};

/// The dims are outermost first, and their steps are in bytes here.
template <std::size_t Rank, typename T, unsigned N>
struct tensor_descriptor {
  std::array<tensor_dim, Rank> dims;
};

template <typename T, unsigned N, typename... Dims>
constexpr tensor_descriptor<sizeof...(Dims), T, N> make_tensor_descriptor_bytes(Dims... dims) {
  return {{dims...}};
}
template <typename T, unsigned N, typename... Dims>
constexpr auto make_tensor_descriptor(Dims... dims) {
  constexpr int bytes = vector<T, N>::bytes();
  return make_tensor_descriptor_bytes<T, N>(tensor_dim(dims.num, dims.step * bytes)...);
}

/// One stream walks three dims at most. With more, it pops streams over the remaining ones.
template <typename T, unsigned N, std::size_t Rank>
class tensor_buffer_stream : public aiesim::StreamOperators<tensor_buffer_stream<T, N, Rank>> {
  static constexpr std::size_t own = Rank < 3 ? Rank : 3;

 public:
  tensor_buffer_stream(T *base, const tensor_dim *dims) : base_(base) {
    for (std::size_t i = 0; i < Rank; ++i) dims_[i] = dims[i];
  }
  auto pop() {
    if constexpr (Rank > own) return tensor_buffer_stream<T, N, Rank - own>(next(), dims_ + own);
    else return load_v<N>(next());
  }
  void push(const vector<std::remove_const_t<T>, N> &v) { store_v(next(), v); }

 private:
  T *next() {
    std::ptrdiff_t bytes = 0;
    for (unsigned i = own, rest = position_++; i-- > 0; rest /= dims_[i].num)
      bytes += std::ptrdiff_t(rest % dims_[i].num) * dims_[i].step;
    return base_ + bytes / std::ptrdiff_t(sizeof(T));
  }

  T *base_;
  tensor_dim dims_[Rank];
  unsigned position_ = 0;
};

template <aie_dm_resource = aie_dm_resource::none, typename T, typename U, unsigned N,
          std::size_t Rank>
auto make_tensor_buffer_stream(T *base, const tensor_descriptor<Rank, U, N> &descriptor) {
  return tensor_buffer_stream<T, N, Rank>(base, descriptor.dims.data());
}
template <aie_dm_resource = aie_dm_resource::none, typename T, typename Descriptor>
auto make_restrict_tensor_buffer_stream(T *base, const Descriptor &descriptor) {
  return make_tensor_buffer_stream(base, descriptor);
}

}  // namespace aie
