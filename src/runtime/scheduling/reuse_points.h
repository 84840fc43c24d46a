#pragma once

#include <span>

#include "base/integers.h"
#include "kogia/tokenizer.h"

namespace kogia {

// The places up to which a new prompt may reuse the cache of an earlier request's text.
//
// With a place at every token, a client could read another's prompt by guessing each next token
// and seeing whether more is reused. Fixed blocks would not help where it can pad that prompt, and
// so move a block's end over it. These places move with the text, as in content-defined chunking:
// its end, its prompt's end, both sides of a control token, and after a token whose id is the
// highest of the 16 on either side.
struct ReusePoints {
  [[nodiscard]] bool has(Size length) const;
  [[nodiscard]] Size last_within(Size length) const;
  // The last one that `prompt` shares, or all but its last token, which is always computed.
  [[nodiscard]] Size shared_with(std::span<const TokenId> prompt) const;

  std::span<const TokenId> text;
  Size prompt_length = 0;
  const Tokenizer* tokenizer = nullptr;  // without one, there are no control tokens
};

}  // namespace kogia
