#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/integers.h"

namespace kogia {

struct DataFiles {
  std::vector<std::filesystem::path> files;    // in reading order
  std::vector<std::filesystem::path> skipped;  // entries of folders, for the caller to report
  Size bytes = 0;                              // of `files`
};

// A named file always counts. A folder stands for the .txt, .text, .md, .rst, .jsonl and .ndjson
// files under it that are not hidden, sorted by the bytes of their names.
DataFiles list_data_files(std::span<const std::filesystem::path> paths);

// Whether the file's extension is .jsonl, .ndjson or .json.
bool is_json_lines(const std::filesystem::path& file);

// `files` less those of `validation` that came from a folder, and not by being `named` themselves.
// Validating on all of the data can only be meant, so then none is left out.
std::vector<std::filesystem::path> without_validation(
    std::vector<std::filesystem::path> files, std::span<const std::filesystem::path> named,
    std::span<const std::filesystem::path> validation);

}  // namespace kogia
