#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <vector>

#include "io/safetensors/safetensors.h"
#include "io/safetensors/tensor_names.h"

namespace kogia {

// All that comes before the tensors' bytes, which follow in this order without gaps.
std::string safetensors_header(std::span<const TensorInfo> tensors, std::string_view origin);

// Writes the header at once, and then takes the tensors' bytes in the same order, in any pieces.
class SafetensorsWriter {
 public:
  SafetensorsWriter(std::filesystem::path path, std::span<const TensorInfo> tensors);

  void write(std::span<const std::byte> bytes);
  // Leaves zeros, which take no disk space where the file system has sparse files.
  void skip(Size bytes);
  // Fails unless every byte has been written or skipped.
  void finish();

 private:
  void advance(Size bytes);
  void check_stream() const;

  std::filesystem::path path_;
  std::ofstream file_;
  Size position_ = 0;
  Size size_ = 0;
};

// A whole file in one call. A tensor without bytes becomes a hole.
void write_safetensors(const std::filesystem::path& path, std::span<const StoredTensor> tensors);

// The tensor that stores `weight`, and for FP8 and FP4 that of its scales. They have no bytes if
// the weight has no data. A `vector` is stored with one dimension.
std::vector<StoredTensor> stored_tensors(Layout layout, const WeightId& id, const Weight& weight,
                                         bool vector);

}  // namespace kogia
