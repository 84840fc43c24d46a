#pragma once

#include <memory>
#include <optional>

#include "text/chat/reply/reply_syntax.h"

namespace kogia::chat {

// Adds to `whole`, which may be null, what depends on the course of the reply:
// - a thought is closed when it has had `thinking_budget` tokens;
// - without `whole`, a call that the model opens keeps to the syntax's CallGrammar, though the
//   model may always end its turn.
std::shared_ptr<Constraint> reply_constraint(const ReplySyntax& syntax,
                                             std::unique_ptr<Constraint> whole,
                                             std::optional<Size> thinking_budget);

}  // namespace kogia::chat
