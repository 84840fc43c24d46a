#pragma once

// The safetensors format: a little-endian 64-bit length, that many bytes of JSON, and the data.

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "io/header_file.h"
#include "tensor/format.h"

namespace kogia {

struct TensorInfo {
  std::string name;
  std::string dtype;  // as the format spells it: BF16, F8_E4M3, I8, ...
  std::vector<Size> shape;
};

// For F32, F16 and BF16.
std::optional<Format> float_format(std::string_view dtype);

// An unknown dtype or an absurd shape is an error that names `origin`.
Size tensor_bytes(const TensorInfo& tensor, std::string_view origin);

struct StoredTensor : TensorInfo {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner{};  // of the bytes, where they lie nowhere else
};

// Reads only the header. The tensors come in file order, lie inside the file, do not overlap, and
// are as large as their shapes say.
std::vector<StoredTensor> parse_safetensors(std::span<const std::byte> file,
                                            std::string_view origin, Need need = Need::values);

inline constexpr const char* single_weights_file = "model.safetensors";
inline constexpr const char* shard_index_file = "model.safetensors.index.json";

// The files that such an index names, all below its own folder. They may be links, as a hub
// snapshot's are. Errors name `origin`.
std::set<std::string> read_shard_index(const std::filesystem::path& index, std::string_view origin);

}  // namespace kogia
