#pragma once

// The GGUF container. All is little-endian, and a string is a 64-bit length and its bytes.
//   "GGUF", u32 version, u64 tensors, u64 keys
//   for each key:    string, u32 type, value; a list is u32 item type, u64 count, items
//   for each tensor: string, u32 rank, u64 extents (row length first), u32 type id, u64 offset
//   padding to the alignment, and the data, from whose start the offsets count

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "base/json.h"
#include "tensor/format.h"

namespace kogia {

constexpr std::string_view gguf_magic = "GGUF";
constexpr std::uint32_t gguf_version = 3;  // version 2 is read too, and differs in nothing else
constexpr Size gguf_alignment = 32;        // of each tensor, unless general.alignment is set

// In the order of the format's numbers.
enum class GgufType : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  list,
  u64,
  i64,
  f64,
};

// Empty for a format that GGUF lacks, and for an id that kogia does not read.
std::optional<std::uint32_t> gguf_type_id(Format format);
std::optional<Format> gguf_format(std::uint32_t type_id);

// A key or a tensor's name from a file that may be damaged, cut and cleaned for a message.
std::string printable_name(std::string_view name);

// A view of one value, or of a list of them, whose extent has been checked.
struct GgufValue {
  GgufType type = GgufType::u8;  // of a list's items
  bool is_list = false;
  Size count = 1;
  std::string_view bytes;  // the items as they are stored

  // These are empty if the items are of another kind. Strings need not be valid UTF-8.
  [[nodiscard]] std::vector<std::string_view> strings() const;
  [[nodiscard]] std::vector<Size> integers() const;
};

using GgufMetadata = std::map<std::string_view, GgufValue>;

// The metadata as one flat object, for ConfigKeys. Lists as long as a vocabulary are only
// described, by a string.
Json gguf_settings(const GgufMetadata& metadata);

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
GgufContents parse_gguf(std::span<const std::byte> file, std::string_view origin);
GgufMetadata parse_gguf_metadata(std::span<const std::byte> file, std::string_view origin);

}  // namespace kogia
