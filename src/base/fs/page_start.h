#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace kogia {

// The start of the page that holds `data`, as madvise wants it.
inline std::byte* page_start(const std::byte* data) {
  return const_cast<std::byte*>(data) - reinterpret_cast<std::intptr_t>(data) % getpagesize();
}

}  // namespace kogia
