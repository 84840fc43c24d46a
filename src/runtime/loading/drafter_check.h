#pragma once

#include <filesystem>
#include <string>

#include "io/open_model.h"

namespace kogia {

// Both return a notice for the user, or nothing. Configs often count drafters of which the files
// have no trace, and that needs none.

// Takes the drafters out of the config, unless all their weights load.
std::string drop_faulty_drafters(StoredModel& model);

// Leaves only the drafter that generation uses, which in GGUF may lie beside `path`.
std::string keep_first_drafter(const std::filesystem::path& path, StoredModel& model);

}  // namespace kogia
