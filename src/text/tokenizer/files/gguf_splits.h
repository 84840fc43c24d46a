#pragma once

// GGUF stores no pre-tokenizer, only a name for one: tokenizer.ggml.pre.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/definition.h"

namespace kogia {

struct GgufSplits {
  std::vector<std::string_view> names;     // the first is the one to write
  std::vector<std::string_view> patterns;  // each isolates its matches
  bool ignore_merges = false;
  bool bos = false;         // unless a key says otherwise
  std::string_view mark{};  // an added token that a tokenizer needs, to be written with this name
};

std::span<const GgufSplits> gguf_splits();

// Null for a name that kogia does not know.
const GgufSplits* find_gguf_splits(std::string_view pre);

// The name for a tokenizer's splits and ignore_merges. No name asks for NFC, which does not count.
std::optional<std::string_view> gguf_pre_name(const TokenizerDefinition& definition);

}  // namespace kogia
