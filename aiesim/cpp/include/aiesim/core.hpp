// What a kernel's code sees of the simulated core: its modes, its counters and its memory checks.
#pragma once

#include <cstddef>
#include <cstdint>

// The compiler reports each scalar access and each basic block of the user's code to hooks.cc. A
// vector operation accounts for itself, so it is exempt, and so is all that is inlined into it.
#define AIESIM_INLINE __attribute__((always_inline)) inline
#if defined(__clang__)
#define AIESIM_OP __attribute__((noinline, no_sanitize("thread", "coverage"))) inline
#else
#define AIESIM_OP __attribute__((noinline, no_sanitize("thread"), no_sanitize_coverage)) inline
#endif

// The classes of operations that a call is priced by. A matrix class counts multiplications,
// float_bytes counts what vectors of floats load, and every other class counts instructions.
// clang-format off
#define AIESIM_OPERATIONS(X)                                                      \
  X(load) X(store) X(scalar_load) X(scalar_store) X(scalar_function)              \
  X(move) X(alu) X(convert) X(float_add)                                          \
  X(multiply) X(multiply_i32) X(multiply_f32) X(smooth) X(lookup) X(to_bfp16)     \
  X(matrix_8x4) X(matrix_8x8) X(matrix_16x8) X(matrix_16x16) X(matrix_32x16)      \
  X(matrix_32x32) X(matrix_bf16) X(matrix_f32) X(matrix_bfp16) X(matrix_result)   \
  X(cascade_put) X(cascade_get) X(stray_load) X(float_bytes)
// clang-format on

namespace aiesim {

#define AIESIM_ENUMERATOR(name) name,
enum class Op : unsigned { AIESIM_OPERATIONS(AIESIM_ENUMERATOR) end };
#undef AIESIM_ENUMERATOR

enum class Access : unsigned { read, write };
enum class Item { scalar, vector, table_entry };

constexpr unsigned max_arguments = 32;
constexpr std::uintptr_t stack_bytes = 1 << 20;
// Each buffer of a call is copied to the middle of a window of its own. An access that misses one
// buffer can then never hit the next, as it would in the tile's memory.
constexpr std::uintptr_t window_bytes = 1 << 21;
// Tuned kernels load a vector or two beyond a buffer, and do not use it. See `confirm_unused`.
constexpr std::int64_t stray_bytes = 256;
constexpr unsigned cascade_bytes = 64;

/// The bytes from `first` up to `stop`, counted from the start of a buffer.
struct Span {
  std::int64_t first, stop;
};

struct Window {
  std::uintptr_t start;
  std::int64_t bytes;
  Span touched[2];         // by Access
  std::int64_t transfers;  // loads and stores of vectors
  unsigned argument;
};

struct Core {
  std::uintptr_t stack, arena;
  std::int64_t steps_left;
  std::int64_t counts[unsigned(Op::end)];
  unsigned rounding, saturation;
  unsigned column, row;
  std::uintptr_t library, statics, library_end;  // the statics are the end of the library
  unsigned window_count;
  Window windows[max_arguments];
  char first_stray_load[128];
  // The runtime's services. `stop` ends the call for good.
  void (*stop)(const char *sentence);
  void (*put_cascade)(const void *word);
  void (*get_cascade)(void *word);
};

/// Each core loads its own copy of a kernel library, so this is private to it, like any static.
extern "C" __attribute__((visibility("hidden"))) Core *aiesim_core;

AIESIM_INLINE Core &core() { return *aiesim_core; }

/// Ends the call with a printf-style sentence that follows the kernel's name.
[[noreturn]] void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

[[noreturn]] void fault_outside(std::uintptr_t address, std::size_t bytes, Access, Item);
/// Returns only from an aligned load of a vector that is near its buffer.
[[gnu::cold]] void fault_in(const Window &, std::int64_t first, std::size_t bytes, Access,
                            unsigned alignment, Item);

/// Checks an access to anything but the stack, and records which bytes of a buffer it touches.
AIESIM_INLINE void check_access(const void *pointer, std::size_t bytes, Access access,
                                unsigned alignment, Item item, unsigned transfers = 0) {
  Core &state = core();
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::uintptr_t index = (address - state.arena) / window_bytes;
  if (index >= state.window_count) {
    const bool is_static = address >= state.library && address < state.library_end &&
                           bytes <= state.library_end - address;
    if (!is_static) fault_outside(address, bytes, access, item);
    return;
  }

  Window &window = state.windows[index];
  window.transfers += transfers;
  std::int64_t first = address - window.start, stop = first + bytes;
  if (address & (alignment - 1) || first < 0 || bytes > window_bytes || stop > window.bytes) {
    fault_in(window, first, bytes, access, alignment, item);
    first = first < 0 ? 0 : first, stop = stop > window.bytes ? window.bytes : stop;
    if (first >= stop) return;
  }

  // Reading back what this call wrote needs nothing of the buffer.
  const Span &written = window.touched[unsigned(Access::write)];
  if (first >= written.first && stop <= written.stop) return;
  Span &span = window.touched[unsigned(access)];
  if (first < span.first) span.first = first;
  if (stop > span.stop) span.stop = stop;
}

AIESIM_INLINE bool on_stack(const void *address) {
  return reinterpret_cast<std::uintptr_t>(address) - core().stack < stack_bytes;
}

/// A vector operation takes the host about as long as this many basic blocks.
constexpr int steps_per_operation = 8;

AIESIM_INLINE void count(Op op, std::int64_t times = 1) {
  core().counts[unsigned(op)] += times;
  core().steps_left -= steps_per_operation;
}

AIESIM_INLINE constexpr unsigned ceil_div(unsigned a, unsigned b) { return (a + b - 1) / b; }

/// Counts one instruction for each vector register that so many bits fill.
AIESIM_INLINE void count_bits(Op op, unsigned bits) { count(op, ceil_div(bits, 512)); }

AIESIM_INLINE void require_index(unsigned index, unsigned size, const char *what) {
  if (index >= size) fault("uses index %u in %s, which has %u", index, what, size);
}

}  // namespace aiesim
