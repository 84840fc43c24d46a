#pragma once

// The tiny models with a tokenizer and a chat format, and what PEFT made of them.
// tools/make_finetuning_goldens.py makes the goldens and describes them.

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "support/support.h"

namespace kogia::test {

inline std::filesystem::path tuning_data(const std::string& name) {
  return data_path("finetuning/" + name);
}

inline Json tuning_golden(const std::string& name) {
  return read_json(tuning_data(name) / "golden.json");
}

inline std::filesystem::path tiny_chat_model(const TemporaryFolder& folder,
                                             const std::string& name = "gqa") {
  std::filesystem::path model = folder.path() / name;
  std::filesystem::copy(data_path("models/" + name), model);
  std::filesystem::copy(tuning_data("tokenizer"), model);
  return model;
}

// Rows that suit every method.
inline std::string tiny_sums(int rows) {
  std::string text;
  for (int i = 0; i < rows; ++i) {
    const std::string sum = std::to_string(i + 2);
    const Json row = {{"prompt", std::to_string(i) + "+2?"},
                      {"completion", sum},
                      {"chosen", sum},
                      {"rejected", "No"},
                      {"answer", sum}};
    text += row.dump() + '\n';
  }
  return text;
}

}  // namespace kogia::test
