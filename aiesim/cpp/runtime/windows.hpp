// The copies of its buffers that a call works on.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "aiesim/core.hpp"

namespace aiesim {

using std::int64_t, std::uintptr_t;

struct Buffer {
  char *bytes;  // null in a timing-only run, where a kernel sees zeros
  int64_t size, tile_address;
};

inline char *at(uintptr_t address) { return reinterpret_cast<char *>(address); }

using Margin = std::array<char, stray_bytes>;

constexpr Margin noise(char flip) {
  Margin bytes{};
  for (unsigned i = 0; i < stray_bytes; ++i) bytes[i] = char(i * 167 + 91) ^ flip;
  return bytes;
}
constexpr Margin first_noise = noise(0), inverted_noise = noise(-1);

/// Gives a window its buffer's bytes, between two margins.
inline void fill_window(const Window &window, const Buffer &buffer, const Margin &margin) {
  if (buffer.bytes) std::memcpy(at(window.start), buffer.bytes, buffer.size);
  else std::memset(at(window.start), 0, buffer.size);
  std::memcpy(at(window.start - stray_bytes), margin.data(), stray_bytes);
  std::memcpy(at(window.start + buffer.size), margin.data(), stray_bytes);
}

/// All that a call can leave behind.
inline std::string results_of(const Core &core) {
  std::string bytes(at(core.statics), at(core.library_end));
  for (unsigned i = 0; i < core.window_count; ++i)
    bytes.append(at(core.windows[i].start), core.windows[i].bytes);
  return bytes;
}

/// The compiler does not report every store. This finds any other from the bytes that it changed.
/// Returns false if one was in a margin.
inline bool find_unreported_stores(Window &window, const Buffer &buffer) {
  for (const uintptr_t margin : {window.start - stray_bytes, window.start + window.bytes})
    if (std::memcmp(at(margin), first_noise.data(), stray_bytes)) return false;
  if (!buffer.bytes) return true;
  const char *now = at(window.start);
  Span &span = window.touched[unsigned(Access::write)];
  const auto [first, stop] = span;
  if (!std::memcmp(now, buffer.bytes, first) &&
      (first >= stop || !std::memcmp(now + stop, buffer.bytes + stop, buffer.size - stop)))
    return true;
  for (int64_t i = 0; i < buffer.size; ++i)
    if (now[i] != buffer.bytes[i]) span = {std::min(span.first, i), std::max(span.stop, i + 1)};
  return true;
}

}  // namespace aiesim
