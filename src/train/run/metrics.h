#pragma once

#include <filesystem>

#include "base/fs/open_file.h"
#include "kogia/train.h"

namespace kogia {

// A run's metrics.jsonl, open for more lines.
class MetricsFile {
 public:
  // Keeps the whole lines within the first `bytes` of the file.
  MetricsFile(const std::filesystem::path& folder, Size bytes);

  // The line is with the operating system when this returns.
  void append(const TrainingStep& step);
  void sync() const { file_.sync(); }
  [[nodiscard]] Size bytes() const { return bytes_; }

 private:
  OpenFile file_;
  Size bytes_ = 0;
};

}  // namespace kogia
