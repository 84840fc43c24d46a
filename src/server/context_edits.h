#pragma once

// What a request asks to be left out of its own history.

#include "server/api.h"

namespace kogia::server {

// `context_management` of /v1/messages.
void edit_anthropic_context(const Request& request, Conversation& conversation);
// That of /v1/responses, and `reasoning.context`.
void edit_openai_context(const Request& request, Conversation& conversation);

}  // namespace kogia::server
