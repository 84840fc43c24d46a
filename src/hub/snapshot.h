#pragma once

#include <cstdint>
#include <filesystem>

#include "hub/names.h"
#include "hub/settings.h"
#include "kogia/hub.h"

namespace kogia::hub {

enum class Trust : std::uint8_t {
  cache,  // keep the cached commit, so that files fetched at different times belong together
  hub,    // take the revision's current commit, and compare cached files' sizes with the hub's
};

// Downloads what the snapshot folder lacks, and returns it, or a GGUF model's first part in it.
std::filesystem::path complete_snapshot(const Settings& settings, const ModelName& model,
                                        Files needed, Trust trust,
                                        const ProgressCallback& progress);

}  // namespace kogia::hub
