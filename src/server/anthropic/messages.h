#pragma once

#include "server/api.h"

namespace kogia::server {

std::unique_ptr<Writer> message_writer(const Request& request);

}  // namespace kogia::server
