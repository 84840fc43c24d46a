#pragma once

#include <filesystem>

#include "io/open_model.h"

namespace kogia {

struct AppliedAdapter {
  std::string digest;
  bool adapts_experts = false;
};

// From here on, the model's weights come with the low-rank terms of the PEFT adapter in `folder`.
AppliedAdapter apply_adapter(const std::filesystem::path& folder, StoredModel& model);

}  // namespace kogia
