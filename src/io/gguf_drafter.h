#pragma once

#include "io/open_model.h"

namespace kogia {

// In GGUF, V4's MTP module is a file of its own. Gives `model`, which was opened from `path`, that
// of the first `mtp-*.gguf` beside it that has its sizes, if there is one.
void add_gguf_drafter(const std::filesystem::path& path, StoredModel& model);

}  // namespace kogia
