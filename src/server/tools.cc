#include "server/tools.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/ascii.h"

namespace kogia::server {
namespace {

constexpr const char* custom_argument = "input";

}  // namespace

void add_to_description(Tool& tool, std::string_view text) {
  if (!tool.description) tool.description.emplace();
  append_text(*tool.description, text);
}

void read_tool_details(const Field& field, Tool& tool) {
  if (const Field description = field["description"]) add_to_description(tool, description.text());
  for (const Field& example : field["input_examples"].items()) {
    add_to_description(tool, "Example arguments: " + example.required().object_text());
  }
  if (const Field schema = field["output_schema"]) {
    add_to_description(tool, "The schema of its result: " + schema.object_text());
  }
  if (field["strict"].flag_or(false)) tool.strict = true;
  const Field callers = field["allowed_callers"];
  if (callers && std::ranges::count(callers.list(), Document("direct")) == 0) {
    callers.refuse("must include 'direct', since this server runs no code that could call it");
  }
}

Tool read_function(const Field& tool, std::string_view schema_key) {
  Tool read{.name = tool["name"].text(), .parameters = tool[schema_key].object_text()};
  read_tool_details(tool, read);
  return read;
}

Tool read_custom_tool(const Field& tool) {
  const Document schema{{"type", "object"},
                        {"properties", {{custom_argument, {{"type", "string"}}}}},
                        {"required", Document::array({custom_argument})}};
  Tool read{tool["name"].text(), "", to_json(schema)};
  read_tool_details(tool, read);
  const Field format = tool["format"];
  if (!format || format["type"].one_of({"text", "grammar"}) == 0) return read;
  const Field grammar = format["grammar"] ? format["grammar"] : format;
  const Field syntax = grammar["syntax"];
  const std::string& definition = grammar["definition"].text();
  read.input_grammar = {static_cast<TextGrammar::Syntax>(syntax.one_of({"regex", "lark"})),
                        definition};
  add_to_description(read, fmt::format("`{}` follows this {} grammar:\n{}", custom_argument,
                                       syntax.text(), definition));
  return read;
}

std::string custom_arguments(const Field& input) {
  return to_json(JsonObject().add(custom_argument, input.text()));
}

// Also if the model chose another name for the argument. If it wrote several, none is lost.
std::string custom_input(const std::string& arguments) {
  const Document written = parse_arguments(arguments);
  if (written.size() != 1) return written.empty() ? "" : arguments;
  return written.front().is_string() ? written.front().get<std::string>()
                                     : to_json(written.front());
}

bool is_hosted(std::string_view type) {
  constexpr std::array starts{"advisor",
                              "bash_code_execution",
                              "clock",
                              "code_execution",
                              "code_interpreter",
                              "file_search",
                              "image_generation",
                              "mcp",
                              "program",
                              "server_tool_use",
                              "text_editor_code_execution",
                              "tool_search_tool",
                              "web_fetch",
                              "web_search"};
  return std::ranges::any_of(starts, [&](const char* start) { return type.starts_with(start); });
}

void leave_out_hosted_tool(const Request& request, const Field& tool) {
  request.log.note_left_out("hosted tool", tool["type"].text());
  tool.accept_members();
}

std::string definition_of(const Tool& tool) {
  Document definition{{"name", tool.name}};
  if (tool.description) definition["description"] = *tool.description;
  if (!tool.parameters.empty()) definition["parameters"] = parse_body(tool.parameters);
  return "This tool can now be called: " + to_json(definition);
}

}  // namespace kogia::server
