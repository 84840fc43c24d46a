#pragma once

// Tools, in any API's form. To the model each is a function.

#include <optional>
#include <string>
#include <string_view>

#include "server/api.h"

namespace kogia::server {

Tool read_function(const Field& tool, std::string_view schema_key);

// OpenAI's custom tools take free text, which the model writes as the one argument.
Tool read_custom_tool(const Field& tool);
std::string custom_arguments(const Field& input);
std::string custom_input(const std::string& arguments);

// A few bytes of a request give a long definition, so it may have only so many.
constexpr Size most_built_ins = 100;

// A tool that the client runs and its provider defines, whose models know it by its type alone.
// Each is null for any other type.
std::optional<Tool> read_openai_built_in(const Field& tool);
std::optional<Tool> read_anthropic_built_in(const Field& tool);
// Adds what any definition may say of a tool, such as its description and examples.
void read_tool_details(const Field& field, Tool& tool);
void add_to_description(Tool& tool, std::string_view text);

// Whether a tool, or an item or block that one left, has a type that only a provider can run.
bool is_hosted(std::string_view type);
void leave_out_hosted_tool(const Request& request, const Field& tool);

// What a message says of a deferred tool.
std::string definition_of(const Tool& tool);

}  // namespace kogia::server
