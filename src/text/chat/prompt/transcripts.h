#pragma once

#include <functional>

#include "text/chat/prompt/renderer.h"

namespace kogia::chat {

using RenderIds = std::function<std::vector<TokenId>(const Conversation&)>;

// As ChatFormat::transcripts, for one of its formats.
std::vector<Transcript> transcripts_of(const Conversation& conversation, Size first,
                                       const RenderIds& render, const Renderer& format,
                                       const Tokenizer& tokenizer,
                                       std::span<const TokenId> end_ids);

}  // namespace kogia::chat
