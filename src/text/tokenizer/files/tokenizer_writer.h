#pragma once

#include <string>

#include "text/tokenizer/definition.h"

namespace kogia {

// The text of a tokenizer.json that gives the same ids.
std::string tokenizer_json_text(const TokenizerDefinition& definition);

}  // namespace kogia
