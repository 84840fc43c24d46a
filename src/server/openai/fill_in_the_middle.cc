#include "server/openai/fill_in_the_middle.h"

#include <algorithm>
#include <array>

namespace kogia::server {
namespace {

// Before the prefix, the suffix and the middle.
using FimMarks = std::array<std::string_view, 3>;

constexpr std::array<FimMarks, 4> fim_marks{{
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"},     // DeepSeek
    {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"},     // Qwen
    {"<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"},  // GLM
    {"<fim_prefix>", "<fim_suffix>", "<fim_middle>"},           // StarCoder
}};

}  // namespace

std::vector<TokenId> fill_in_the_middle(const Request& request, const Field& prefix) {
  const Field suffix = request.body["suffix"];
  const Tokenizer& tokenizer = request.service.tokenizer();
  const auto is_token = [&](std::string_view mark) { return tokenizer.encode(mark).size() == 1; };
  const auto* const marks = std::ranges::find_if(
      fim_marks, [&](const FimMarks& three) { return std::ranges::all_of(three, is_token); });
  if (marks == fim_marks.end()) {
    suffix.refuse("is not supported, since this model has no fill-in-the-middle tokens");
  }
  std::vector<TokenId> ids(tokenizer.prompt_prefix().begin(), tokenizer.prompt_prefix().end());
  const std::array<std::string_view, 3> texts{prefix.text(), suffix.text(), ""};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    ids.push_back(tokenizer.encode((*marks)[i]).front());
    const std::vector<TokenId> part = tokenizer.encode_marked(texts[i], {}, request.most_tokens);
    ids.insert(ids.end(), part.begin(), part.end());
  }
  return ids;
}

}  // namespace kogia::server
