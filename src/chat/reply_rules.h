#pragma once

#include <memory>

#include "chat/reply_syntax.h"
#include "grammar/grammar.h"

namespace kogia::chat {

// Whether a tidy conversation asks for anything that must be enforced while sampling.
bool needs_constraint(const Conversation& conversation);

// `style` is the format's, even where the reply may hold no call.
std::unique_ptr<Constraint> reply_constraint(const Conversation& conversation,
                                             const ReplySyntax& syntax, const CallStyle* style,
                                             std::shared_ptr<const TokenIndex> index);

}  // namespace kogia::chat
