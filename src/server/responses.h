#pragma once

#include <map>
#include <string>

#include "server/api.h"

namespace kogia::server {

// A tool as the client knows it. To the model every tool is a function with one flat name.
struct ClientTool {
  std::string name{};
  std::string space{};     // its namespace, or empty
  bool is_custom = false;  // takes free text, which the model writes as the one argument
};
using ClientTools = std::map<std::string, ClientTool>;

constexpr const char* custom_argument = "input";
// Nothing is stored, so `encrypted_content` is this mark and then the reasoning itself.
constexpr std::string_view reasoning_mark = "kogia:";

// `tools` is keyed by the model's names.
std::unique_ptr<Writer> response_writer(const Request& request, const GenerateOptions& options,
                                        ClientTools tools);
bool is_included(const Request& request, std::string_view name);

}  // namespace kogia::server
