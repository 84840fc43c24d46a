#pragma once

#include "server/http/connection.h"

namespace kogia::server {

// True if the request was for one of the chat page's files. They are the same for everyone, so they
// need neither a key nor a model.
bool serve_page(Connection& connection);

}  // namespace kogia::server
