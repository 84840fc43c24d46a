#pragma once

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "io/safetensors/safetensors_writer.h"
#include "support/support.h"

namespace kogia::test {

inline std::filesystem::path release_config(const std::string& release) {
  return shared_path("deepseek/configs/DeepSeek-" + release + ".config.json");
}

// Rows are name, dtype, shape and count; {E} in a name stands for each expert.
inline std::vector<StoredTensor> read_listing(const std::string& release) {
  std::ifstream file(shared_path("deepseek/tensors/DeepSeek-" + release + ".tsv"));
  std::vector<StoredTensor> tensors;
  std::string name;
  std::getline(file, name);
  StoredTensor tensor;
  std::string shape;
  for (Size count = 0; file >> name >> tensor.dtype >> shape >> count;) {
    tensor.shape.clear();
    std::istringstream sizes(shape);
    for (Size size = 0; sizes >> size; sizes.ignore()) tensor.shape.push_back(size);
    for (Size expert = 0; expert < count; ++expert) {
      tensor.name = name;
      if (count > 1) tensor.name.replace(name.find("{E}"), 3, std::to_string(expert));
      tensors.push_back(tensor);
    }
  }
  return tensors;
}

// The whole release at its real size, in files that are holes but for their headers.
inline void write_sparse_release(const std::string& release, TemporaryFolder& folder) {
  constexpr std::size_t shard_tensors = 1500;
  std::filesystem::copy(release_config(release), folder.path() / "config.json");
  const std::vector<StoredTensor> tensors = read_listing(release);
  std::string index;
  for (std::size_t first = 0; first < tensors.size(); first += shard_tensors) {
    const std::string shard = fmt::format("model-{:05}.safetensors", first / shard_tensors);
    const auto part =
        std::span(tensors).subspan(first, std::min(shard_tensors, tensors.size() - first));
    write_safetensors(folder.path() / shard, part);
    for (const StoredTensor& tensor : part)
      index += fmt::format(R"("{}":"{}",)", tensor.name, shard);
  }
  index.pop_back();
  folder.write("model.safetensors.index.json", R"({"weight_map":{)" + index + "}}");
}

}  // namespace kogia::test
