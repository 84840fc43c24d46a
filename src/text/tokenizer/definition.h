#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "text/tokenizer/vocabulary.h"

namespace kogia {

// One step of the pre-tokenizer. It cuts each piece of the step before into matches and gaps.
struct SplitRule {
  enum class Behavior : std::uint8_t {
    isolated,
    removed,
    merged_with_previous,
    merged_with_next,
    contiguous,
  };

  std::string pattern;                     // in Oniguruma's syntax, as in tokenizer.json
  Behavior behavior = Behavior::isolated;  // what becomes of a match
  bool invert = false;                     // gaps count as matches, and matches as gaps
  bool prefix_space = false;               // a piece first gets a leading space if it has none
};

// A text that is cut out before the pre-tokenizer runs, and becomes one token.
struct AddedToken {
  std::string content;  // not empty
  TokenId id = 0;
  bool special = false;
  bool single_word = false;  // not next to a word character
  bool lstrip = false;       // takes the white space before it
  bool rstrip = false;       // and after it
  bool normalized = false;   // looked for after normalization, between the other added tokens
};

struct BpeDefinition {
  Vocabulary vocabulary;
  std::vector<std::pair<std::string, std::string>> merges;  // of spellings, the earliest first
  std::optional<TokenId> unknown;                           // for a byte that has no token
  bool fuse_unknown = false;                                // one for a run of such bytes
  bool ignore_merges = false;  // a piece that is itself a token is taken whole
};

// All that defines a tokenizer, free of any file format. Strings are valid UTF-8, and every id
// is that of a spelling or an added token.
struct TokenizerDefinition {
  std::vector<AddedToken> added_tokens;
  bool nfc = false;
  std::vector<SplitRule> splits;
  BpeDefinition bpe;
  std::vector<TokenId> prompt_prefix;
  std::vector<TokenId> prompt_suffix;
  std::optional<TokenId> end_of_text;
};

}  // namespace kogia
