#include "text/tokenizer/added_tokens.h"

#include "text/unicode.h"
#include "text/utf8.h"

namespace kogia {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  return (!before.empty() && is_word_character(last_character(before).code)) ||
         (!after.empty() && is_word_character(first_character(after).code));
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) {
    text.remove_suffix(last_character(text).bytes);
  }
  return text;
}

std::size_t leading_space_bytes(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_white_space(first_character(rest).code)) {
    rest.remove_prefix(first_character(rest).bytes);
  }
  return text.size() - rest.size();
}

}  // namespace

void AddedTokenFinder::add(AddedToken token) {
  first_bytes_[static_cast<unsigned char>(token.content[0])] = true;
  std::uint64_t node = 0;
  for (const unsigned char byte : token.content) {
    node = children_.try_emplace(node * 256 + byte, children_.size() + 1).first->second;
  }
  tokens_.try_emplace(node, std::move(token));
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  std::uint64_t node = 0;
  for (const unsigned char byte : text) {
    const auto child = children_.find(node * 256 + byte);
    if (child == children_.end()) break;
    node = child->second;
    if (const auto token = tokens_.find(node); token != tokens_.end()) longest = &token->second;
  }
  return longest;
}

void AddedTokenFinder::encode(std::string_view text, std::vector<TokenId>& ids,
                              const std::function<void(std::string_view)>& encode_gap) const {
  encode(text, {&text, 1}, ids, encode_gap);
}

void AddedTokenFinder::encode(std::string_view text, std::span<const std::string_view> places,
                              std::vector<TokenId>& ids,
                              const std::function<void(std::string_view)>& encode_gap) const {
  std::size_t encoded = 0;
  for (const std::string_view place : places) {
    std::size_t next = place.data() - text.data();
    for (const std::size_t end = next + place.size(); next < end;) {
      const std::size_t begin = next;
      const AddedToken* token = longest_prefix(text.substr(begin, end - begin));
      next += token != nullptr ? token->content.size() : 1;
      if (token == nullptr) continue;
      if (token->single_word && touches_word(text.substr(0, begin), text.substr(next))) continue;

      // As in `tokenizers`, the search goes on inside the space that `rstrip` takes, so a token
      // made of white space can begin before `encoded`.
      std::string_view gap = encoded < begin ? text.substr(encoded, begin - encoded) : "";
      if (token->lstrip) gap = without_trailing_space(gap);
      if (!gap.empty()) encode_gap(gap);
      ids.push_back(token->id);
      if (!token->rstrip) {
        encoded = next;
      } else if (encoded < next) {
        encoded = next + leading_space_bytes(text.substr(next));
      }
    }
  }
  if (encoded < text.size()) encode_gap(text.substr(encoded));
}

}  // namespace kogia
