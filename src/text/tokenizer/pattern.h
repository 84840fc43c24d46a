#pragma once

#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;
struct pcre2_real_match_context_8;
struct pcre2_real_match_data_8;

namespace kogia {

// A compiled regular expression. Threads may share one.
class Pattern {
 public:
  explicit Pattern(std::string_view source);  // a tokenizer's, in Oniguruma's syntax
  static Pattern of_pcre2(std::string_view source);

 private:
  friend class Matcher;
  Pattern() = default;

  std::shared_ptr<pcre2_real_code_8> code_;
};

// The memory that searches need, for one thread and any patterns.
class Matcher {
 public:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  Matcher();

  // The first match at or after `from`, a character boundary in the valid UTF-8 of `text`.
  std::optional<Match> find(const Pattern& pattern, std::string_view text, std::size_t from);

 private:
  std::shared_ptr<pcre2_real_match_context_8> limits_;
  std::shared_ptr<pcre2_real_match_data_8> result_;
};

}  // namespace kogia
