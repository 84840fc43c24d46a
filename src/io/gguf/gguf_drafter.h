#pragma once

#include "io/open_model.h"

namespace kogia {

// In GGUF, V4's MTP module is a file of its own. This looks beside `path`, from which `model` was
// opened, and adds the first `mtp-*.gguf` that has the model's width and depth, if there is one.
// If there are only others, it returns what is wrong with one.
std::string add_gguf_drafter(const std::filesystem::path& path, StoredModel& model);

}  // namespace kogia
