#pragma once

#include <string>

#include "text/definition.h"

namespace kogia {

// The text of a tokenizer.json that gives the same ids.
std::string tokenizer_json_text(const TokenizerDefinition& definition);

// As an added token or the vocabulary spells it. Empty for an id that the tokenizer lacks.
std::string spelling_of(const TokenizerDefinition& definition, Size id);

}  // namespace kogia
