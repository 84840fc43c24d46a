#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;

namespace kogia {

// A regular expression by which a file for Python names modules. For one thread.
class NamePattern {
 public:
  // Errors name `key`.
  NamePattern(std::string_view source, std::string_view key);

  // From its start, as re.match does.
  [[nodiscard]] bool matches(std::string_view name) const;

 private:
  [[noreturn]] void refuse(std::string_view complaint) const;

  std::string source_, key_;
  std::shared_ptr<pcre2_real_code_8> code_;
  std::shared_ptr<pcre2_real_match_data_8> result_;
};

}  // namespace kogia
