#pragma once

#include <filesystem>

namespace kogia {

// Writes report.html into a training run's folder, and returns its path. It is one self-contained
// page with the model, its curves, and text that the saved model writes.
std::filesystem::path write_report(const std::filesystem::path& folder, int threads = 0);

// The same for a run that is under way. It runs no model, and the page reloads itself this often.
inline constexpr int report_refresh_seconds = 15;
void write_interim_report(const std::filesystem::path& folder);

}  // namespace kogia
