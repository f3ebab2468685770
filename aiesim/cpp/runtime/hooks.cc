// Linked into each kernel library, to see what the kernel does outside of vector operations.
//
// Kernels are compiled with -fsanitize=thread and -fsanitize-coverage=trace-pc. Neither sanitizer's
// library is linked: the functions that the compiler calls are these.
#include <cstdarg>
#include <cstdio>

#include "aiesim/core.hpp"

#define EXPORTED __attribute__((visibility("default")))

extern "C" {
aiesim::Core *aiesim_core;
}

namespace aiesim {

void fault(const char *format, ...) {
  char sentence[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(sentence, sizeof sentence, format, arguments);
  va_end(arguments);
  core().stop(sentence);
  __builtin_unreachable();
}

namespace {

__attribute__((cold)) void describe(char (&sentence)[128], Access access, Item item,
                                    std::size_t bytes, const Window *window = nullptr,
                                    std::int64_t first = 0) {
  const char *items[] = {"a value", "a vector", "a table entry"};
  const int length =
      std::snprintf(sentence, sizeof sentence, "%s %s of %zu bytes",
                    access == Access::read ? "reads" : "writes", items[unsigned(item)], bytes);
  if (window)
    std::snprintf(sentence + length, sizeof sentence - length,
                  " at byte %d of argument %u, which has %d bytes", int(first), window->argument,
                  int(window->bytes));
}

}  // namespace

void check_access(const void *pointer, std::size_t bytes, Access access, unsigned alignment,
                  Item item, unsigned transfers) {
  Core &state = core();
  char sentence[128];
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::uintptr_t index = (address - state.arena) / window_bytes;
  if (index >= state.window_count) {
    if (address >= state.library && address < state.library_end &&
        bytes <= state.library_end - address)
      return;
    describe(sentence, access, item, bytes);
    fault("%s %s", sentence,
          address < 4096 ? "through a null pointer" : "outside its arguments, statics and stack");
  }

  Window &window = state.windows[index];
  window.transfers += transfers;
  std::int64_t first = address - window.start, stop = first + bytes;
  if (address & (alignment - 1)) {
    describe(sentence, access, item, bytes, &window, first);
    fault("%s; that address is not aligned to %u bytes", sentence, alignment);
  }
  if (first < 0 || bytes > window_bytes || stop > window.bytes) {
    const bool is_near = first >= -stray_bytes && stop <= window.bytes + stray_bytes;
    if (item != Item::vector || access != Access::read || !is_near) {
      describe(sentence, access, item, bytes, &window, first);
      fault("%s", sentence);
    }
    if (!state.counts[unsigned(Op::stray_load)]++)
      describe(state.first_stray_load, access, item, bytes, &window, first);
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

namespace {

inline void access_scalars(const void *address, std::size_t bytes, Access access) {
  if (on_stack(address) || !bytes) return;
  check_access(address, bytes, access, 1, Item::scalar);
  core().counts[unsigned(access == Access::read ? Op::scalar_load : Op::scalar_store)] +=
      (bytes + 3) / 4;
}

}  // namespace
}  // namespace aiesim

using aiesim::Access, aiesim::access_scalars, aiesim::fault;

extern "C" {

void __sanitizer_cov_trace_pc() {
  if (--aiesim::core().steps_left < 0) fault("does not return: it seems to be in an endless loop");
}

#define ACCESSES(bytes)                                                                    \
  void __tsan_read##bytes(void *at) { access_scalars(at, bytes, Access::read); }           \
  void __tsan_write##bytes(void *at) { access_scalars(at, bytes, Access::write); }         \
  void __tsan_unaligned_read##bytes(void *at) { access_scalars(at, bytes, Access::read); } \
  void __tsan_unaligned_write##bytes(void *at) { access_scalars(at, bytes, Access::write); }
ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

void __tsan_read_range(void *at, std::size_t bytes) { access_scalars(at, bytes, Access::read); }
void __tsan_write_range(void *at, std::size_t bytes) { access_scalars(at, bytes, Access::write); }
void __tsan_init() {}
void __tsan_func_entry(void *) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void *) {}
void __tsan_vptr_update(void *, void *) {}

// The linker sends the kernel's calls of these C functions here, with --wrap.

void *__real_memmove(void *, const void *, std::size_t);
void *__real_memset(void *, int, std::size_t);

void *__wrap_memmove(void *target, const void *source, std::size_t bytes) {
  access_scalars(source, bytes, Access::read), access_scalars(target, bytes, Access::write);
  return __real_memmove(target, source, bytes);
}
void *__wrap_memset(void *target, int value, std::size_t bytes) {
  access_scalars(target, bytes, Access::write);
  return __real_memset(target, value, bytes);
}
void *__wrap_memcpy(void *, const void *, std::size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memcpy(void *, const void *, std::size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *, const void *, std::size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *, int, std::size_t) __attribute__((alias("__wrap_memset")));

void __wrap_abort() { fault("calls abort"); }
void __wrap_exit(int status) { fault("calls exit(%d)", status); }
void __wrap___assert_fail(const char *claim, const char *file, unsigned line, const char *) {
  fault("fails the assertion `%s` at %s:%u", claim, file, line);
}
// A core never exits, so the destructors of its statics never run.
int __wrap___cxa_atexit(void (*)(void *), void *, void *) { return 0; }

// Standard output belongs to the report, which may be JSON.
int __wrap_printf(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  return length;
}
int __wrap_puts(const char *line) { return __wrap_printf("%s\n", line); }
int __wrap_putchar(int character) { return std::fputc(character, stderr); }

// The constructors of statics are user code too, so the loader must not run them. library.ld
// gathers them here, and the runtime runs them as part of the core's first call.
using Constructor = void (*)();
extern Constructor aiesim_constructors[], aiesim_constructors_end[];
extern char __ehdr_start[], aiesim_statics[], _end[];

EXPORTED void aiesim_enter(aiesim::Core *state) {
  const bool is_first = !aiesim_core;
  aiesim_core = state;
  state->library = reinterpret_cast<std::uintptr_t>(__ehdr_start);
  state->statics = reinterpret_cast<std::uintptr_t>(aiesim_statics);
  state->library_end = reinterpret_cast<std::uintptr_t>(_end);
  for (Constructor *each = aiesim_constructors; is_first && each != aiesim_constructors_end; ++each)
    (*each)();
}
}
