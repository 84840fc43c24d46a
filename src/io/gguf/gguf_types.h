#pragma once

// The numbers by which GGUF names the formats of tensors.

#include <cstdint>
#include <optional>
#include <string>

#include "tensor/format.h"

namespace kogia {

// Empty for a format that GGUF lacks, and for an id that kogia does not read.
std::optional<std::uint32_t> gguf_type_id(Format format);
std::optional<Format> gguf_format(std::uint32_t type_id);

// Words for an id that kogia does not read: "the type TQ1_0", "the unknown type 77".
std::string unread_gguf_type(std::uint32_t type_id);

}  // namespace kogia
