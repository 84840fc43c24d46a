#pragma once

#include <cstdint>
#include <filesystem>

#include "io/hub/names.h"
#include "io/hub/settings.h"
#include "kogia/hub.h"

namespace kogia::hub {

enum class Purpose : std::uint8_t {
  complete,  // keep the cached commit, so that files fetched at different times belong together
  confirm,   // the same, where the cache could serve as it is, so a busy hub is not waited out
  update,    // take the revision's current commit, and compare cached files' sizes with the hub's
};

struct SnapshotRequest {
  const ModelName& model;
  Files needed;
  Purpose purpose;
  const ProgressCallback& progress;
  const ModelCheck& check;  // may be empty
};

// Downloads what the snapshot folder lacks, and returns it, or a GGUF model's first part, or the
// header file of that.
std::filesystem::path complete_snapshot(const Settings& settings, const SnapshotRequest& request);

}  // namespace kogia::hub
