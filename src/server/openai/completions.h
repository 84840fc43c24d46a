#pragma once

#include <string>
#include <vector>

#include "server/api.h"

namespace kogia::server {

struct TextPrompt {
  std::vector<TokenId> ids;
  std::string text;
  Size added_tokens = 0;  // at the start, such as BOS, which the text does not spell
};

// `echoes` is empty, or holds the prompts, each of which has `copies` choices.
std::unique_ptr<Writer> completion_writer(const Request& request, std::vector<TextPrompt> echoes,
                                          Size copies, bool with_scores);

}  // namespace kogia::server
