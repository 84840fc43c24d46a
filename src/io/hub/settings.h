#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

namespace kogia::hub {

// What huggingface_hub's environment variables say.
struct Settings {
  std::filesystem::path cache;
  std::string endpoint;  // no trailing slash
  std::string token;     // empty for none
  std::string certificates;
  bool offline = false;
  // The longest silences to bear.
  std::chrono::seconds metadata_timeout{};
  std::chrono::seconds download_timeout{};
  // Of one request. Storage refuses to send a huge file whole, and does not say from what size on.
  std::int64_t longest_range = 256 << 20;
};

Settings settings_from_environment();

}  // namespace kogia::hub
