#pragma once

// The small files that go with a checkpoint's weights.

#include <filesystem>

#include "convert/source.h"

namespace kogia {

void copy_settings_files(const std::filesystem::path& folder, ConversionPlan& plan);

// Makes them from a GGUF model's metadata. `dtype` is the float format for config.json to name.
void make_settings_files(const ConversionSource& source, Format dtype, ConversionPlan& plan);

}  // namespace kogia
