#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace kogia {

struct Progress {
  enum class Unit : std::uint8_t { bytes, tokens, seconds };  // seconds are those of a wait

  std::string_view task;  // "loading", "model.safetensors", ...
  Unit unit = Unit::bytes;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

// Called often during long work, on the thread that started it, and last with done == total.
// Throw from it to stop the work: the exception reaches the caller, and nothing stored is damaged.
using ProgressCallback = std::function<void(const Progress&)>;

inline void ignore_progress(const Progress& /*progress*/) {}

}  // namespace kogia
