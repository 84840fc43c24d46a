#pragma once

// Vocabularies write each byte as one visible character, as GPT-2's did: a space is "Ġ".

#include <string>
#include <string_view>

#include "text/tokenizer/vocabulary.h"

namespace kogia {

std::string spell(std::string_view bytes);

// A spelling with a character from outside the alphabet stands for its own UTF-8.
std::string unspell(std::string_view spelling);

bool spells_every_byte(const Vocabulary& vocabulary);

}  // namespace kogia
