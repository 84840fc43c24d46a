#pragma once

// Tokens and their log-probabilities, as OpenAI's APIs write them.

#include "server/api.h"

namespace kogia::server {

// Each token with its bytes, its log-probability and its rivals.
Document token_scores(std::span<const Token> tokens, const Service& service);
// Its text if that is whole characters, else as in "bytes:\xe2\x80", or "token_id:7" if it has
// none.
std::string token_name(TokenId id, const Service& service);

}  // namespace kogia::server
