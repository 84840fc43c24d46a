#pragma once

// Every name that becomes part of a path in the cache passes one of these tests first, or
// stays_inside.

#include <optional>
#include <string>
#include <string_view>

namespace kogia::hub {

struct ModelName {
  std::string repository;  // "owner/name"
  std::string revision;    // a branch, tag or commit
  std::string quant;       // picks a GGUF model; empty for safetensors

  // As a user would type it.
  [[nodiscard]] std::string text() const;
};

// `owner/name[:QUANT][@revision]`, by the hub's rules for names. QUANT may also come last.
std::optional<ModelName> parse_name(std::string_view text);

// A SHA-1 or SHA-256 in lower-case hexadecimal: the name of a commit or a blob.
bool is_hash(std::string_view text);

}  // namespace kogia::hub
