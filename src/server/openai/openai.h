#pragma once

// The roles, choices of tools and errors that OpenAI's APIs have in common.

#include <functional>

#include "server/api.h"

namespace kogia::server {

ChatRole read_role(const Field& role);
// `allowed` holds the mode and the tools of a choice of the type "allowed_tools". `name_of` gives
// the name by which the model knows a tool that the choice points at, or none if it is hosted.
void read_tool_choice(const Request& request, const Field& allowed,
                      const std::function<std::string(const Field&)>& name_of,
                      Conversation& conversation);

}  // namespace kogia::server
