#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "base/integers.h"

namespace kogia {

struct DataFile {
  enum class Kind : std::uint8_t { text, json_lines, json, table, parquet };

  std::filesystem::path path;
  Kind kind = Kind::text;
};

struct DataFiles {
  std::vector<DataFile> files;                 // in reading order
  std::vector<std::filesystem::path> skipped;  // entries of folders, for the caller to report
  // What a data set's folder sets apart beside its training split.
  std::vector<std::filesystem::path> validation_splits;
  std::vector<std::filesystem::path> test_splits;
  Size bytes = 0;  // of `files`
};

struct DataListing {
  // Files that a folder holds for another purpose.
  std::function<bool(const std::filesystem::path&)> ignores = [](const auto& /*file*/) {
    return false;
  };
  bool sets_splits_apart = false;
  // As a run of record format 1 chose its files: by their extensions alone.
  bool by_extension = false;
};

// A named file always counts. A folder stands for the files of text and of rows under it, sorted by
// the bytes of their names. Data of any other kind is an Error that names the file.
DataFiles list_data_files(std::span<const std::filesystem::path> paths,
                          const DataListing& listing = {});

}  // namespace kogia
