#include "text/tokenizer/vocabulary.h"

#include <bit>

namespace kogia {

Vocabulary::Vocabulary(std::vector<std::string> spellings)
    : spellings_(std::move(spellings)), slots_(std::bit_ceil(2 * spellings_.size() + 1), empty) {
  for (TokenId id = 0; id < std::ssize(spellings_); ++id) {
    if (has(id)) slots_[slot_of(spellings_[id])] = id;
  }
}

bool Vocabulary::has(Size id) const {
  return id >= 0 && id < std::ssize(spellings_) && !spellings_[id].empty();
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId id = slots_[slot_of(spelling)];
  return id != empty ? std::optional(id) : std::nullopt;
}

std::size_t Vocabulary::slot_of(std::string_view spelling) const {
  for (std::size_t probe = std::hash<std::string_view>()(spelling);; ++probe) {
    const std::size_t index = probe & (slots_.size() - 1);
    if (slots_[index] == empty || spellings_[slots_[index]] == spelling) return index;
  }
}

}  // namespace kogia
