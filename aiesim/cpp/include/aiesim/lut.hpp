// Look-up tables, and linear approximation from a table of slopes and offsets.
#pragma once

#include "aiesim/elementary.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

/// For parallel loads a table repeats each 16 bytes of its entries, and for four it has two copies.
template <unsigned Parallel, typename Offset, typename Slope = Offset>
class lut {
 public:
  using offset_type = Offset;
  using slope_type = Slope;

  lut(unsigned entries, const void *ab, const void *cd)
    requires(Parallel == 4)
      : entries(entries), copies_{ab, cd} {}
  lut(unsigned entries, const void *ab)
    requires(Parallel <= 2)
      : entries(entries), copies_{ab, ab} {}

  /// Lanes take turns at the copies and the repeats, so a table with a wrong copy shows.
  template <typename Entry>
  AIESIM_INLINE Entry entry(unsigned index, unsigned lane) const {
    const unsigned plain = index * sizeof(Entry);
    const unsigned at = Parallel == 1 ? plain : plain / 16 * 32 + lane % 2 * 16 + plain % 16;
    const char *address = static_cast<const char *>(copies_[lane / 2 % 2]) + at;
    if (!aiesim::on_stack(address))
      aiesim::check_access(address, sizeof(Entry), aiesim::Access::read, 1,
                           aiesim::Item::table_entry);
    return *reinterpret_cast<const Entry *>(address);
  }
  AIESIM_INLINE unsigned clamp(int64 index) const {
    return unsigned(index < 0 ? 0 : index < entries ? index : entries - 1);
  }
  AIESIM_INLINE static void count(unsigned lanes) {
    aiesim::count(aiesim::Op::lookup, aiesim::ceil_div(lanes, Parallel));
  }

  unsigned entries;

 private:
  const void *copies_[2];
};

template <typename Key, typename Table, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
  using Value = typename Table::offset_type;
  // A table of bytes keeps each in 16 bits.
  using Stored = aiesim::Either<sizeof(Value) == 1, uint16, Value>;

 public:
  parallel_lookup(const Table &table, unsigned step_bits = 0, unsigned bias = 0)
      : table_(table), step_bits_(step_bits), bias_(bias) {}

  template <unsigned N>
  AIESIM_OP vector<Value, N> fetch(const vector<Key, N> &keys) const {
    Table::count(N);
    vector<Value, N> result;
    const auto &in = keys.in();
    auto &out = result.out();
    for (unsigned i = 0; i < N; ++i) {
      const int64 index = (int64(in[i]) >> step_bits_) + bias_;
      const bool wraps = Policy == lut_oor_policy::truncate;
      const unsigned at = wraps ? index & (table_.entries - 1) : table_.clamp(index);
      out.set(i, Value(table_.template entry<Stored>(at, i)));
    }
    return result;
  }

 private:
  Table table_;
  unsigned step_bits_, bias_;
};

template <typename T, typename Table>
class linear_approx {
  using Offset = typename Table::offset_type;
  using Tag =
      aiesim::Either<aiesim::Float<T>, accfloat, aiesim::Either<sizeof(T) == 1, acc32, acc64>>;
  struct Line {
    Offset slope, offset;
  };

 public:
  linear_approx(const Table &table, unsigned step_bits, int bias = 0, int shift_offset = 0)
      : table_(table), step_bits_(int(step_bits)), bias_(bias), shift_offset_(shift_offset) {}

  template <unsigned N>
  AIESIM_OP accum<Tag, N> compute(const vector<T, N> &inputs) const {
    Table::count(N), aiesim::count_products<T, T>(N);
    accum<Tag, N> result;
    const auto &in = inputs.in();
    auto &out = result.out();
    for (unsigned i = 0; i < N; ++i) {
      if constexpr (aiesim::Float<T>) {
        const Line line = line_at(aiesim::fixed<int32>(in[i], -step_bits_, rnd_floor), i);
        const float slope = bfloat16::from_bits(__builtin_bit_cast(uint32, line.slope) >> 16);
        out.set(i, slope * in[i] + line.offset);
      } else {
        const Line line = line_at(in[i] >> step_bits_, i);
        const int64 within = in[i] & ((1 << step_bits_) - 1);
        out.set(i, line.slope * within + (int64(line.offset) << shift_offset_));
      }
    }
    return result;
  }

 private:
  AIESIM_INLINE Line line_at(int64 step, unsigned lane) const {
    return table_.template entry<Line>(table_.clamp(step + bias_), lane);
  }

  Table table_;
  int step_bits_, bias_, shift_offset_;
};

}  // namespace aie
