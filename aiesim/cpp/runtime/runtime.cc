// Calls kernels for the engine, and survives whatever they do. runtime.py is its Python side.
//
// A call runs on its core's own stack and on copies of its buffers. It can so be abandoned at a
// fault, or left waiting for a cascade word, and the simulator's memory is never in its reach.
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "aiesim/core.hpp"
#include "windows.hpp"

namespace aiesim {
namespace {

constexpr int64_t faulted = -1, starved = -2, returned = 0;
// A real call of this many basic blocks would hold its core for a large part of a second.
constexpr int64_t steps_per_call = 300'000'000;
constexpr uintptr_t guard_bytes = 1 << 20;
constexpr unsigned float_registers = 8;
constexpr int caught_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};

struct CascadeWord {
  char bytes[cascade_bytes];
};

struct Site;

struct Processor {
  Core core{};
  char *mapping = nullptr;
  ucontext_t kernel{}, engine{};
  Site *site = nullptr;
  int64_t outcome = returned;
  int64_t integers[max_arguments]{};
  double floats[float_registers]{};
  const Buffer *buffers[max_arguments]{};  // of each window
  std::vector<unsigned> window_of;         // of each buffer argument
  std::deque<CascadeWord> cascade_in;
  Processor *downstream = nullptr;
  bool has_upstream = false;
  std::string first_statics, first_results;  // kept off the stack, which a fault abandons
};

struct Array {
  std::deque<Processor> processors;
  std::deque<Site> sites;
  const Buffer *buffers = nullptr;
  std::unordered_map<std::string, int64_t> profile_numbers;
  std::vector<const std::string *> profiles;
  char fault[600]{};
};

/// One kernel on one core.
struct Site {
  Array *array;
  Processor *processor;
  void (*enter)(Core *);
  void *function;
  std::string parameters;  // a letter each: buffer, integer, bfloat16 (h) or float
  int64_t calls = 0;
};

constexpr uintptr_t mapping_bytes = 2 * guard_bytes + stack_bytes + max_arguments * window_bytes;

thread_local Processor *running;
struct sigaction earlier_handlers[NSIG];

[[noreturn]] void stop(const char *sentence) {
  Processor &processor = *running;
  std::snprintf(processor.site->array->fault, sizeof Array::fault,
                "in its call %lld on this core %s", static_cast<long long>(processor.site->calls),
                sentence);
  processor.outcome = faulted;
  setcontext(&processor.engine);
  __builtin_unreachable();
}

void on_signal(int number, siginfo_t *info, void *) {
  if (!running) {  // not a kernel's, so it is left to whoever was there before
    sigaction(number, &earlier_handlers[number], nullptr);
    raise(number);
    return;
  }
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  if (number == SIGFPE) stop("divides an integer by zero");
  if (number != SIGSEGV && number != SIGBUS)
    stop("crashes at a trap, which may be the compiler's, for undefined behaviour");
  if (running->core.stack - address <= guard_bytes) stop("overflows its stack");
  stop("crashes with a segmentation fault");
}

void catch_signals() {
  for (const int number : caught_signals) {
    struct sigaction ours{}, before{};
    ours.sa_sigaction = on_signal;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(number, &ours, &before);
    if (before.sa_sigaction != on_signal) earlier_handlers[number] = before;
  }
}

/// The handler of a stack overflow needs a stack of its own, on each thread.
void give_thread_a_signal_stack() {
  thread_local std::vector<char> memory;
  if (!memory.empty()) return;
  memory.resize(1 << 17);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
}

void put_cascade(const void *word) {
  if (!running->downstream) stop("writes to the cascade, but no cascade flow leaves this core");
  running->downstream->cascade_in.push_back(*static_cast<const CascadeWord *>(word));
}

void get_cascade(void *word) {
  Processor &processor = *running;
  if (!processor.has_upstream) stop("reads the cascade, but no cascade flow reaches this core");
  while (processor.cascade_in.empty()) {
    processor.outcome = starved;
    swapcontext(&processor.kernel, &processor.engine);
  }
  *static_cast<CascadeWord *>(word) = processor.cascade_in.front();
  processor.cascade_in.pop_front();
}

template <typename T, std::size_t>
using Each = T;

/// The x86-64 and AArch64 conventions hand out integer and float registers separately, and let a
/// callee ignore what it does not declare. So this one signature serves every kernel.
template <std::size_t... I, std::size_t... F>
void invoke(const Processor &processor, std::index_sequence<I...>, std::index_sequence<F...>) {
  using Function = void (*)(Each<double, F>..., Each<int64_t, I>...);
  reinterpret_cast<Function>(processor.site->function)(processor.floats[F]...,
                                                       processor.integers[I]...);
}

void invoke(const Processor &processor) {
  invoke(processor, std::make_index_sequence<max_arguments>(),
         std::make_index_sequence<float_registers>());
}

/// A load beyond a buffer is harmless on the chip unless its lanes are used. To find out, this
/// makes the call again with every bit beyond its buffers inverted, and requires the same results.
void confirm_unused(Processor &processor, const Core &before) {
  Core &core = processor.core;
  if (core.counts[unsigned(Op::cascade_get)] || core.counts[unsigned(Op::cascade_put)])
    stop(core.first_stray_load);
  processor.first_results = results_of(core);
  const Core after = std::exchange(core, before);
  processor.first_statics.copy(at(core.statics), std::string::npos);
  for (unsigned i = 0; i < core.window_count; ++i)
    fill_window(core.windows[i], *processor.buffers[i], inverted_noise);
  invoke(processor);
  if (results_of(core) != processor.first_results) stop(core.first_stray_load);
  core = after;
}

void run_calls() {
  for (Processor &processor = *running;;) {
    Core &core = processor.core;
    processor.site->enter(&core);
    const Core before = core;
    processor.first_statics.assign(at(core.statics), at(core.library_end));
    invoke(processor);
    // While a call waits for the cascade, a DMA may change the parts of a buffer that it leaves
    // alone.
    for (unsigned i = 0; i < core.window_count && !core.counts[unsigned(Op::cascade_get)]; ++i)
      if (!find_unreported_stores(core.windows[i], *processor.buffers[i]))
        stop("writes just outside one of its buffers");
    if (core.counts[unsigned(Op::stray_load)]) confirm_unused(processor, before);
    processor.outcome = returned;
    swapcontext(&processor.kernel, &processor.engine);
  }
}

void restart(Processor &processor) {
  getcontext(&processor.kernel);
  processor.kernel.uc_stack = {at(processor.core.stack), 0, stack_bytes};
  makecontext(&processor.kernel, run_calls, 0);
}

/// Copies a buffer into a window, at the alignment that it has in the tile. Returns its address.
uintptr_t open_window(Processor &processor, const Buffer &buffer, unsigned argument) {
  Core &core = processor.core;
  unsigned index = 0;
  while (index < core.window_count && processor.buffers[index] != &buffer) ++index;
  processor.window_of.push_back(index);
  if (index < core.window_count) return core.windows[index].start;

  const uintptr_t start =
      core.arena + index * window_bytes + window_bytes / 2 + buffer.tile_address % 4096;
  const Span nothing{buffer.size, 0};
  core.windows[core.window_count++] = {start, buffer.size, {nothing, nothing}, 0, argument};
  processor.buffers[index] = &buffer;
  fill_window(core.windows[index], buffer, first_noise);
  return start;
}

void begin_call(Site &site, const int64_t *arguments) {
  Processor &processor = *site.processor;
  processor.site = &site;
  ++site.calls;
  processor.window_of.clear();
  processor.core.window_count = 0;
  processor.core.steps_left = steps_per_call;
  std::memset(processor.core.counts, 0, sizeof processor.core.counts);
  int64_t *integer = processor.integers;
  double *real = processor.floats;
  for (unsigned i = 0; i < site.parameters.size(); ++i) {
    const std::uint64_t single = std::uint32_t(arguments[i]);
    switch (site.parameters[i]) {
      case 'b': *integer++ = open_window(processor, site.array->buffers[arguments[i]], i); break;
      case 'i': *integer++ = arguments[i]; break;
      case 'h': *integer++ = single >> 16; break;
      case 'f': *real++ = __builtin_bit_cast(double, single); break;
    }
  }
}

/// Copies back what was written, and numbers what the call did: its counts, and then the spans
/// and the transfers of each buffer argument.
int64_t end_call(Processor &processor) {
  Core &core = processor.core;
  for (unsigned index = 0; index < core.window_count; ++index) {
    const Window &window = core.windows[index];
    const auto [first, stop] = window.touched[unsigned(Access::write)];
    char *target = processor.buffers[index]->bytes;
    if (target && first < stop) std::memcpy(target + first, at(window.start + first), stop - first);
  }
  std::string profile(reinterpret_cast<const char *>(core.counts), sizeof core.counts);
  for (const unsigned index : processor.window_of)
    profile.append(reinterpret_cast<const char *>(core.windows[index].touched),
                   sizeof Window::touched + sizeof Window::transfers);
  Array &array = *processor.site->array;
  const auto [entry, is_new] =
      array.profile_numbers.try_emplace(std::move(profile), array.profiles.size());
  if (is_new) array.profiles.push_back(&entry->first);
  return entry->second;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

#define AIESIM_NAME(name) #name " "
const char *aiesim_operation_names() { return AIESIM_OPERATIONS(AIESIM_NAME); }

void *aiesim_open() {
  catch_signals();
  return new Array;
}

void aiesim_close(void *handle) {
  auto *array = static_cast<Array *>(handle);
  for (const Processor &processor : array->processors) munmap(processor.mapping, mapping_bytes);
  delete array;
}

void aiesim_set_buffers(void *array, const void *table) {
  static_cast<Array *>(array)->buffers = static_cast<const Buffer *>(table);
}

/// Returns null if there is no memory for the core.
void *aiesim_add_core(void *array, unsigned column, unsigned row) {
  void *mapping = mmap(nullptr, mapping_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  Processor &processor = static_cast<Array *>(array)->processors.emplace_back();
  processor.mapping = static_cast<char *>(mapping);
  char *stack = processor.mapping + guard_bytes;
  mprotect(processor.mapping, guard_bytes, PROT_NONE);
  mprotect(stack + stack_bytes, guard_bytes, PROT_NONE);

  Core &core = processor.core;
  core.stack = reinterpret_cast<uintptr_t>(stack);
  core.arena = core.stack + stack_bytes + guard_bytes;
  core.column = column, core.row = row;
  core.stop = stop, core.put_cascade = put_cascade, core.get_cascade = get_cascade;
  restart(processor);
  return &processor;
}

void aiesim_add_cascade(void *source, void *target) {
  static_cast<Processor *>(source)->downstream = static_cast<Processor *>(target);
  static_cast<Processor *>(target)->has_upstream = true;
}

void *aiesim_add_site(void *handle, void *processor, void (*enter)(Core *), void *function,
                      const char *parameters) {
  auto *array = static_cast<Array *>(handle);
  return &array->sites.emplace_back(
      Site{array, static_cast<Processor *>(processor), enter, function, parameters});
}

/// Makes a call, or resumes one that was starved. An argument is a buffer's number, an integer, or
/// the bits of a float. Returns the number of the call's profile, `faulted` or `starved`.
int64_t aiesim_call(void *handle, const int64_t *arguments) {
  Site &site = *static_cast<Site *>(handle);
  Processor &processor = *site.processor;
  give_thread_a_signal_stack();
  if (processor.outcome == faulted) restart(processor);
  if (processor.outcome != starved) begin_call(site, arguments);
  running = &processor;
  swapcontext(&processor.engine, &processor.kernel);
  running = nullptr;
  return processor.outcome == returned ? end_call(processor) : processor.outcome;
}

const void *aiesim_profile(void *array, int64_t number) {
  return static_cast<Array *>(array)->profiles[number]->data();
}

const char *aiesim_fault(void *array) { return static_cast<Array *>(array)->fault; }
}
#pragma GCC visibility pop

}  // namespace aiesim
