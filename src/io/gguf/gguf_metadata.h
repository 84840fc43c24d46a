#pragma once

// The keys and values of a GGUF file, which gguf_file.h finds.

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "base/json.h"

namespace kogia {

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

// A view of one value, or of a list of them, whose extent has been checked.
struct GgufValue {
  GgufType type = GgufType::u8;  // of a list's items
  bool is_list = false;
  Size count = 1;
  std::string_view bytes;  // the items as they are stored

  // These are empty if the items are of another kind. Strings need not be valid UTF-8.
  [[nodiscard]] std::vector<std::string_view> strings() const;
  [[nodiscard]] std::vector<Size> integers() const;
  // Empty for a list too.
  [[nodiscard]] std::optional<Size> integer() const;
};

using GgufMetadata = std::map<std::string_view, GgufValue>;

// The metadata as one flat object, for ConfigKeys. Lists as long as a vocabulary are only
// described, by a string.
Json gguf_settings(const GgufMetadata& metadata);

// Those of the settings whose keys start with `prefix`, without it.
Json gguf_settings_under(const Json& settings, std::string_view prefix);

}  // namespace kogia
