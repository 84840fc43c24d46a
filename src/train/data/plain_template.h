#pragma once

#include "kogia/chat.h"

namespace kogia {

// The Jinja text of a chat format for a base model. Fails if the tokenizer cannot end a reply.
std::string plain_template(const Tokenizer& tokenizer);

// As ChatFormat's constructor, for a template that is in no file.
ChatFormat format_of_template(const std::filesystem::path& model, const Tokenizer& tokenizer,
                              std::string_view text);

}  // namespace kogia
