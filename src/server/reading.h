#pragma once

// What the APIs' requests have in common.

#include <optional>
#include <string>

#include "server/api.h"

namespace kogia::server {

constexpr Size most_top_logprobs = 20;
constexpr std::string_view unmet_choice =
    "cannot be met: it asks for a tool that is not given, or that only a provider can run";

// A number of tokens, or none for -1, which other servers take for no limit.
std::optional<Size> read_limit(const Field& field);
// The sampling fields, over the server's defaults. Every API takes all of them.
GenerateOptions read_options(const Request& request,
                             Size default_tokens = GenerateOptions::unlimited);
// The name that the client used, since any is served.
std::string read_model_name(const Request& request);

// An effort switches thinking on, or with "none" off.
void read_effort(const Field& effort, Conversation& conversation);
// Refuses a second one, unless it `replaces` the first.
void read_format(const Field& format, Conversation& conversation, bool replaces = false);

// With the fields that every chat API takes, and no messages yet.
Conversation start_conversation(const Request& request);
ChatPrompt render(const Request& request, const Conversation& conversation);
// Once all is read. Refuses a choice that no tool can meet, and tells the model if none is left.
void settle_tool_choice(const Request& request, Conversation& conversation);
GenerationRequest chat_generation(const Request& request, const Conversation& conversation,
                                  GenerateOptions options);
// Both of those, for an API that has one reply to a request.
void add_chat_generation(const Request& request, Conversation conversation, GenerateOptions options,
                         Work& work);

}  // namespace kogia::server
