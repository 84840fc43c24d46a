#pragma once

#include "server/api.h"

namespace kogia::server {

// The body's `text`, GitHub's Markdown, as `html` that runs nothing and fetches nothing: tags in it
// stay text, and a picture becomes a link.
Document render_markdown(const Request& request);

}  // namespace kogia::server
