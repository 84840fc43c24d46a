#pragma once

#include <filesystem>
#include <memory>

#include "base/thread_pool.h"
#include "convert/quantize/band_encoder.h"
#include "kogia/progress.h"

namespace kogia {

// Writes planned files a few megabytes at a time, each thread its own piece.
class FileWriter {
 public:
  // Progress counts up to `total` bytes. Pages of `sources` are released once they have been read.
  FileWriter(std::span<const std::unique_ptr<MappedFile>> sources, int threads, Size total,
             ProgressCallback progress);

  // Returns the sums of each of its tensors, once the file is on the disk.
  std::vector<SquaredSums> write(const PlannedFile& file, const std::filesystem::path& folder);

 private:
  std::span<const std::unique_ptr<MappedFile>> sources_;
  const Kernels& kernels_ = default_kernels();
  ThreadPool pool_;
  std::vector<Arena> scratch_;
  Size total_;
  Size done_ = 0;
  ProgressCallback progress_;
};

}  // namespace kogia
