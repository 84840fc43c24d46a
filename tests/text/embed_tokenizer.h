#pragma once

#include <fmt/format.h>

#include "support/gguf_draft.h"
#include "text/tokenizer/files/tokenizer_source.h"

namespace kogia::test {

// What a converter writes for a tokenizer.json or a tiktoken.model.
inline GgufDraft embed_tokenizer(const std::filesystem::path& file, const char* pre) {
  const TokenizerDefinition definition = TokenizerSource(file).read();
  std::vector<std::string> tokens = definition.bpe.vocabulary.spellings();
  std::vector<int> types(tokens.size(), 1);
  for (const AddedToken& token : definition.added_tokens) {
    tokens.resize(std::max<Size>(std::ssize(tokens), token.id + 1));
    types.resize(tokens.size());
    tokens[token.id] = token.content;
    types[token.id] = token.special ? 3 : 4;
  }
  tokens.emplace_back("[PAD]");
  types.push_back(5);
  Json merges;
  for (const auto& [left, right] : definition.bpe.merges)
    merges.push_back(fmt::format("{} {}", left, right));
  return {{{"tokenizer.ggml.model", "gpt2"},
           {"tokenizer.ggml.pre", pre},
           {"tokenizer.ggml.tokens", tokens},
           {"tokenizer.ggml.token_type", types},
           {"tokenizer.ggml.merges", merges}},
          {}};
}

}  // namespace kogia::test
