#pragma once

// The GGUF container. All is little-endian, and a string is a 64-bit length and its bytes.
//   "GGUF", u32 version, u64 tensors, u64 keys
//   for each key:    string, u32 type, value; a list is u32 item type, u64 count, items
//   for each tensor: string, u32 rank, u64 extents (row length first), u32 type id, u64 offset
//   padding to the alignment, and the data, from whose start the offsets count

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "io/gguf/gguf_metadata.h"
#include "io/gguf/gguf_types.h"
#include "io/header_file.h"

namespace kogia {

constexpr std::string_view gguf_magic = "GGUF";
constexpr std::uint32_t gguf_version = 3;  // version 2 is read too, and differs in nothing else
constexpr Size gguf_alignment = 32;        // of each tensor, unless general.alignment is set

struct GgufTensor {
  std::string_view name;
  Format format = Format::f32;
  std::vector<Size> shape;  // row length last, the reverse of the file's order
  std::span<const std::byte> bytes;
};

struct GgufContents {
  GgufMetadata metadata;
  std::vector<GgufTensor> tensors;
};

// Both read only the header, return views into `file`, and name `origin` in errors. The tensors
// come in the order of their data, lie inside the file, and do not overlap.
GgufContents parse_gguf(std::span<const std::byte> file, std::string_view origin,
                        Need need = Need::values);
GgufMetadata parse_gguf_metadata(std::span<const std::byte> file, std::string_view origin);

}  // namespace kogia
