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

void fault_outside(std::uintptr_t address, std::size_t bytes, Access access, Item item) {
  char sentence[128];
  describe(sentence, access, item, bytes);
  fault("%s %s", sentence,
        address < 4096 ? "through a null pointer" : "outside its arguments, statics and stack");
}

void fault_in(const Window &window, std::int64_t first, std::size_t bytes, Access access,
              unsigned alignment, Item item) {
  char sentence[128];
  describe(sentence, access, item, bytes, &window, first);
  if ((window.start + first) & (alignment - 1))
    fault("%s; that address is not aligned to %u bytes", sentence, alignment);
  const bool is_near =
      first >= -stray_bytes && first + std::int64_t(bytes) <= window.bytes + stray_bytes;
  if (item != Item::vector || access != Access::read || !is_near) fault("%s", sentence);
  if (!core().counts[unsigned(Op::stray_load)]++)
    describe(core().first_stray_load, access, item, bytes, &window, first);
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
