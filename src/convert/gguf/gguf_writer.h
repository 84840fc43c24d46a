#pragma once

// The header of a GGUF file. io/gguf/gguf_file.h has its layout.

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
  void integer(std::string_view key, std::int32_t value);
  void number(std::string_view key, double value);
  void flag(std::string_view key, bool value);
  void texts(std::string_view key, const std::vector<std::string>& values);
  void integers(std::string_view key, const std::vector<std::int32_t>& values);
  void integers(std::string_view key, GgufType type,
                const std::vector<Size>& values);  // of 32 or 64 bits
  void flags(std::string_view key, const std::vector<bool>& values);
  void numbers(std::string_view key, const std::vector<float>& values);

  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  // Those of its keys that start so.
  [[nodiscard]] GgufHeader under(std::string_view start) const;
  void erase_under(std::string_view start) {
    std::erase_if(values_, [&](const auto& entry) { return entry.first.starts_with(start); });
  }

  // Gives the tensors their offsets.
  [[nodiscard]] PlannedFile file(std::string name, std::vector<PlannedTensor> tensors) const;

 private:
  std::map<std::string, std::string> values_;  // as they are stored, type first
};

}  // namespace kogia
