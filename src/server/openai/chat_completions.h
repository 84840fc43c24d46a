#pragma once

#include <set>
#include <string>

#include "server/api.h"

namespace kogia::server {

std::unique_ptr<Writer> chat_completion_writer(const Request& request, bool with_scores,
                                               std::set<std::string> custom_tools);

}  // namespace kogia::server
