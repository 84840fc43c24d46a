// Calls and their results in /v1/responses, where each type of tool has items of its own.

#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "server/content.h"
#include "server/openai/responses.h"
#include "server/tools.h"

namespace kogia::server {
namespace {

// Without what a client has filled in, so that it reads as the model wrote it.
Document arguments_in(const Field& object) {
  Document arguments = Document::object();
  auto& members = arguments.get_ref<Document::object_t&>();
  for (const auto& [name, value] : object.required().members()) {
    if (!value.is_null() && !(name == "env" && value.empty())) members.emplace_back(name, value);
  }
  return arguments;
}

std::optional<Document> built_in_arguments(const Field& item, const std::string& tool) {
  if (tool == "shell") return arguments_in(item["action"]);
  if (tool == "local_shell") {
    Document arguments = arguments_in(item["action"]);
    arguments.erase("type");
    return arguments;
  }
  if (tool == "apply_patch") {
    Document arguments = arguments_in(item["operation"]);
    arguments.emplace("diff", "");
    return arguments;
  }
  if (tool == "tool_search") return arguments_in(item["arguments"]);
  if (tool != "computer") return std::nullopt;
  Document arguments = Document::object();
  for (const char* name : {"action", "actions"}) {
    if (const Field given = item[name]) arguments[name] = given.value();
  }
  return arguments;
}

std::string read_shell_output(const Field& list) {
  std::string text;
  for (const Field& command : list.items()) {
    const Field outcome = command["outcome"];
    std::string result = command["stdout"].text_or("");
    if (const std::string errors = command["stderr"].text_or(""); !errors.empty()) {
      append_text(result, "[stderr]\n" + errors, "\n");
    }
    append_text(result,
                outcome["type"].one_of({"exit", "timeout"}) == 0
                    ? fmt::format("[exit code {}]", to_json(outcome["exit_code"].value()))
                    : "[timed out]",
                "\n");
    append_text(text, result);
  }
  return text;
}

}  // namespace

std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

std::optional<ToolCall> read_call_item(const Field& item, const std::string& type) {
  if (!type.ends_with("_call")) return std::nullopt;
  ToolCall call{item["call_id"].text_or(""), type.substr(0, type.rfind('_'))};
  if (call.name == "function" || call.name == "custom_tool") {
    call.arguments =
        call.name == "function" ? item["arguments"].text() : custom_arguments(item["input"]);
    call.name = flat_name(item["namespace"].text_or(""), item["name"].text());
    return call;
  }
  const std::optional<Document> arguments = built_in_arguments(item, call.name);
  if (!arguments) return std::nullopt;
  call.arguments = to_json(*arguments);
  return call;
}

std::optional<Message> read_output_item(const Field& item, const std::string& type) {
  const Field output = item["output"];
  Message result{.role = ChatRole::tool, .tool_call_id = item["call_id"].text_or("")};
  if (type == "function_call_output" || type == "custom_tool_call_output") {
    result.content = read_content(output);
    // Its call says which tool it is from, if it has one.
    const std::string tool = flat_name(item["namespace"].text_or(""), item["name"].text_or(""));
    if (result.tool_call_id.empty() && !tool.empty()) result.content.insert(0, tool + ": ");
  } else if (type == "local_shell_call_output") {
    result.content = read_content(output);
    if (result.tool_call_id.empty()) result.tool_call_id = item["id"].text_or("");
  } else if (type == "shell_call_output") {
    result.content = read_shell_output(output);
  } else if (type == "apply_patch_call_output") {
    result.content = fmt::format("[{}]", item["status"].text_or("completed"));
    append_text(result.content, read_content(output), " ");
  } else if (type == "computer_call_output") {
    result.content = read_content_part(output.required());
  } else {
    return std::nullopt;
  }
  return result;
}

Document call_item(const ClientTool& tool, const std::string& arguments) {
  Document item{{"type", tool.type + "_call"}};
  if (tool.type == "function" || tool.type == "custom_tool") {
    item["name"] = tool.name;
    if (!tool.space.empty()) item["namespace"] = tool.space;
    if (tool.type == "function") item["arguments"] = arguments;
    if (tool.type == "custom_tool") item["input"] = custom_input(arguments);
    return item;
  }
  Document written = parse_arguments(arguments);
  if (tool.type == "shell") {
    item["action"] = written;
  } else if (tool.type == "local_shell") {
    item["action"] = {{"type", "exec"}, {"env", Document::object()}};
    item["action"].update(written);
  } else if (tool.type == "apply_patch") {
    if (written["type"] == "delete_file") written.erase("diff");
    item["operation"] = written;
  } else if (tool.type == "tool_search") {
    item.update({{"execution", "client"}, {"arguments", written}});
  } else {
    item.update(written);
    item["pending_safety_checks"] = Document::array();
  }
  return item;
}

}  // namespace kogia::server
