#pragma once

// A message's content as text, in any API's form.

#include <string>
#include <string_view>

#include "server/field.h"

namespace kogia::server {

// Text, or a list of parts. An image, a sound or a file that is not text becomes a placeholder.
std::string read_content(const Field& content, std::string_view separator = "\n\n");
// One such part.
std::string read_content_part(const Field& part);
// An item or a block as JSON, such as what a hosted tool found, without what no model could read.
std::string read_record(const Field& record);
// Codex puts plain text in `encrypted_content` too. What really is encrypted is refused.
std::string read_unencrypted(const Field& field);

}  // namespace kogia::server
