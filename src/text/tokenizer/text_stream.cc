#include <utility>

#include "kogia/tokenizer.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr std::string_view replacement = "\xEF\xBF\xBD";  // U+FFFD

}  // namespace

TextStream::TextStream(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

std::string TextStream::push(std::int32_t id) {
  unfinished_ += tokenizer_.bytes(id);
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Character character = first_character(rest);
    if (character.state == Character::State::unfinished) break;
    const bool whole = character.state == Character::State::whole;
    text += whole ? rest.substr(0, character.bytes) : replacement;
    rest.remove_prefix(character.bytes);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string TextStream::finish() {
  return std::string(std::exchange(unfinished_, {}).empty() ? "" : replacement);
}

}  // namespace kogia
