#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"

namespace kogia::chat {

// Rules for a format's markup, and for text that must not be taken for it.
class MarkupRules {
 public:
  using Markers = std::vector<std::string_view>;

  // How markup is written, which must agree with the grammar's TokenIndex.
  enum class Tags : std::uint8_t { control_tokens, any_tokens };

  MarkupRules(Grammar& grammar, const Tokenizer& tokenizer, Tags tags)
      : grammar_(grammar), tokenizer_(tokenizer), tags_(tags) {}

  Rule markup(std::string_view text);
  // One item, and then up to `most` more.
  Rule joined(Rule item, std::string_view between, int most);
  // The parser also knows a marker that is spelled in ordinary tokens, so banning its control token
  // is not enough. Each marker has one '<', at its start.
  Rule text_without(Markers markers);

 private:
  // A run of characters, none of them '<', that starts with none of `starts`.
  Rule run_not_starting(const Markers& starts);

  Grammar& grammar_;
  const Tokenizer& tokenizer_;
  Tags tags_;
};

}  // namespace kogia::chat
