#pragma once

#include <map>
#include <string>

#include "server/api.h"

namespace kogia::server {

// A tool as the client knows it. To the model every tool is a function with one flat name.
struct ClientTool {
  std::string type{};  // as in its calls' items, without "_call"
  std::string name{};
  std::string space{};  // its namespace, or empty

  bool operator==(const ClientTool&) const = default;
};
using ClientTools = std::map<std::string, ClientTool>;

// The name that the model knows a tool by.
std::string flat_name(const std::string& space, const std::string& name);
// An item as the model's call, or as its result. Each is null for an item of any other type.
std::optional<ToolCall> read_call_item(const Field& item, const std::string& type);
std::optional<Message> read_output_item(const Field& item, const std::string& type);
// The members of a call's item, but for its ids and status.
Document call_item(const ClientTool& tool, const std::string& arguments);

// Nothing is stored, so `encrypted_content` is this mark and then the reasoning itself.
constexpr std::string_view reasoning_mark = "kogia:";

// `tools` is keyed by the model's names.
std::unique_ptr<Writer> response_writer(const Request& request, const GenerateOptions& options,
                                        ClientTools tools);
bool is_included(const Request& request, std::string_view name);

}  // namespace kogia::server
