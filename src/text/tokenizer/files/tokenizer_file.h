#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"

namespace kogia {

// A parsed tokenizer.json. As a JSON object the vocabulary would take longer to build and free
// than all the rest of loading, so its entries are listed apart.
struct TokenizerFile {
  Json settings = Json::object();                   // where model.vocab is left empty
  std::vector<std::pair<std::string, Json>> vocab;  // spellings and ids, not yet checked
};

TokenizerFile parse_tokenizer_file(const std::string& file);

}  // namespace kogia
