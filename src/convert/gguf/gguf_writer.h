#pragma once

// The header of a GGUF file. io/gguf_file.h has its layout.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "convert/plan.h"
#include "io/gguf/gguf_file.h"

namespace kogia {

// Metadata to be written, with the types that llama.cpp insists on. A key keeps its last value.
class GgufHeader {
 public:
  void set(std::string_view key, const GgufValue& value);
  void text(std::string_view key, std::string_view value);
  void count(std::string_view key, Size value);  // u32
  void number(std::string_view key, double value);
  void flag(std::string_view key, bool value);
  void texts(std::string_view key, const std::vector<std::string>& values);
  void integers(std::string_view key, const std::vector<std::int32_t>& values);
  void numbers(std::string_view key, const std::vector<float>& values);

  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }

  // Gives the tensors their offsets.
  [[nodiscard]] PlannedFile file(std::vector<PlannedTensor> tensors) const;

 private:
  std::map<std::string, std::string> values_;  // as they are stored, type first
};

}  // namespace kogia
