#pragma once

#include <algorithm>
#include <map>

#include "base/fs/files.h"
#include "io/safetensors/safetensors.h"

namespace kogia::test {

inline std::string bytes_in(const std::filesystem::path& file) { return read_file(file, 1 << 30); }

inline std::map<std::string, std::vector<float>> weights_in(
    const std::filesystem::path& folder, const std::filesystem::path& name = "model.safetensors") {
  const std::string file = bytes_in(folder / name);
  std::map<std::string, std::vector<float>> weights;
  for (const StoredTensor& tensor : parse_safetensors(std::as_bytes(std::span(file)), "model")) {
    if (tensor.dtype != "F32") continue;
    std::vector<float>& values = weights[tensor.name];
    values.resize(tensor.bytes.size() / sizeof(float));
    std::ranges::copy(tensor.bytes, reinterpret_cast<std::byte*>(values.data()));
  }
  return weights;
}

}  // namespace kogia::test
