#pragma once

#include <filesystem>

namespace kogia {

// Writes report.html into a training run's folder, and returns its path. It is one self-contained
// page with the model, its curves, and text that the saved model writes.
std::filesystem::path write_report(const std::filesystem::path& folder, int threads = 0);

}  // namespace kogia
