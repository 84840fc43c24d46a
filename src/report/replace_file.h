#pragma once

#include <filesystem>
#include <string_view>

#include "base/open_file.h"

namespace kogia {

// A reader, or a run after a crash, finds the old file or the whole new one.
inline void replace_file(const std::filesystem::path& path, std::string_view text) {
  const OpenFile pending(std::filesystem::absolute(path) += ".partial");
  pending.truncate(0);
  pending.write(0, text);
  pending.publish(path);
}

}  // namespace kogia
