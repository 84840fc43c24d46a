#include "text/chat/prompt/prompt_text.h"

#include "text/chat/json_text.h"

namespace kogia::chat {

PromptText& PromptText::markup(std::string_view piece) {
  if (markup_.empty() || markup_.back().second != whole_.size()) {
    markup_.emplace_back(whole_.size(), 0);
  }
  whole_ += piece;
  markup_.back().second = whole_.size();
  return *this;
}

PromptText& PromptText::text(std::string_view piece) {
  whole_ += piece;
  return *this;
}

PromptText& PromptText::append(const PromptText& other) {
  const std::string_view all = other.whole_;
  std::size_t done = 0;
  for (const auto& [begin, end] : other.markup_) {
    text(all.substr(done, begin - done)).markup(all.substr(begin, end - begin));
    done = end;
  }
  return text(all.substr(done));
}

bool PromptText::ends_with_markup(std::string_view ending) const {
  if (markup_.empty() || markup_.back().second != whole_.size()) return false;
  const std::string_view last = std::string_view(whole_).substr(markup_.back().first);
  return last.substr(0, last.find_last_not_of(white_space) + 1).ends_with(ending);
}

std::vector<TokenId> PromptText::ids(const Tokenizer& tokenizer, Size most) const {
  std::vector<std::string_view> runs;
  runs.reserve(markup_.size());
  for (const auto& [begin, end] : markup_) runs.emplace_back(whole_.data() + begin, end - begin);
  return tokenizer.encode_marked(whole_, runs, most);
}

}  // namespace kogia::chat
