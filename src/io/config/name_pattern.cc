#include "io/config/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/fail.h"

namespace kogia {

NamePattern::NamePattern(std::string_view source, std::string_view key)
    : source_(source),
      key_(key),
      result_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free) {
  const std::string limited = "(*LIMIT_MATCH=100000)" + source_;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(limited.data()), limited.size(),
                            PCRE2_ANCHORED, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_ || !result_) refuse("is no regular expression");
}

bool NamePattern::matches(std::string_view name) const {
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                 name.size(), 0, 0, result_.get(), nullptr);
  if (status < 0 && status != PCRE2_ERROR_NOMATCH) refuse("takes too long to match");
  return status >= 0;
}

void NamePattern::refuse(std::string_view complaint) const {
  fail("{} names modules by \"{:.100}\", which {}", key_, source_, complaint);
}

}  // namespace kogia
