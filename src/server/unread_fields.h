#pragma once

#include <span>
#include <string>

#include "server/api.h"

namespace kogia::server {

// Refuses by name any key, at any depth, that no reader asked for, unless it cannot change the
// answer, is among the `ignored` names, or comes from Claude Code or Codex. Those are logged once.
void refuse_unread_fields(const Request& request, Reads reads,
                          std::span<const std::string> ignored);

}  // namespace kogia::server
