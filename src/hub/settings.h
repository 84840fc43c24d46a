#pragma once

#include <chrono>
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
};

Settings settings_from_environment();

}  // namespace kogia::hub
