#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "kogia/tokenizer.h"

namespace kogia::chat {

inline constexpr std::string_view think_open = "<think>";
inline constexpr std::string_view think_close = "</think>";

// A prompt that knows which of its parts the format wrote. Only those can become control tokens.
class PromptText {
 public:
  PromptText& markup(std::string_view piece);
  PromptText& text(std::string_view piece);
  PromptText& append(const PromptText& other);

  [[nodiscard]] const std::string& whole() const { return whole_; }
  // White space aside.
  [[nodiscard]] bool ends_with_markup(std::string_view ending) const;
  [[nodiscard]] std::vector<TokenId> ids(const Tokenizer& tokenizer,
                                         Size most = Tokenizer::unlimited) const;

 private:
  std::string whole_;
  std::vector<std::pair<std::size_t, std::size_t>> markup_;  // where each run begins and ends
};

}  // namespace kogia::chat
