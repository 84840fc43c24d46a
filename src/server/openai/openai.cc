#include "server/openai/openai.h"

#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "server/reading.h"

namespace kogia::server {

Document openai_error(const Refusal& refusal) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? Document() : Document(text);
  };
  return {{"error",
           {{"message", refusal.what()},
            {"type", refusal.status >= 500 ? "server_error" : "invalid_request_error"},
            {"param", or_null(refusal.field)},
            {"code", or_null(refusal.code)}}}};
}

ChatRole read_role(const Field& role) {
  using enum ChatRole;
  return std::array{system, developer, user, assistant, tool, reminder}[role.one_of(
      {"system", "developer", "user", "assistant", "tool", "latest_reminder"})];
}

void read_tool_choice(const Request& request, const Field& allowed,
                      const std::function<std::string(const Field&)>& name_of,
                      Conversation& conversation) {
  conversation.parallel_calls = request.body["parallel_tool_calls"].flag_or(true);
  const Field choice = request.body["tool_choice"];
  if (!choice) return;
  const auto mode = [](const Field& word) {
    using enum ToolChoice;
    return std::array{automatic, none, required}[word.one_of({"auto", "none", "required"})];
  };
  if (choice.is_text()) {
    conversation.tool_choice = mode(choice);
  } else if (choice["type"].text() == "allowed_tools") {
    conversation.tool_choice = mode(allowed["mode"]);
    std::set<std::string_view> given;
    for (const Tool& tool : conversation.tools) given.insert(tool.name);
    for (const Field& tool : allowed["tools"].items()) {
      std::string name = name_of(tool);
      tool.accept_members();  // it may be a whole definition
      if (name.empty()) continue;
      if (!given.contains(name)) tool.refuse("is not among the tools");
      conversation.allowed_tools.push_back(std::move(name));
    }
    if (!conversation.allowed_tools.empty()) return;
    if (conversation.tool_choice == ToolChoice::required) choice.refuse(unmet_choice);
    conversation.tool_choice = ToolChoice::none;
  } else {
    conversation.tool_choice = ToolChoice::named;
    conversation.named_tool = name_of(choice);
  }
}

}  // namespace kogia::server
