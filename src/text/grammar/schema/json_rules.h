#pragma once

#include <vector>

#include "text/grammar/characters.h"

namespace kogia::grammar {

struct Counts {
  int least = 0;
  int most = unbounded;
};

// Those that are `listed`, in order and each at most once, and then `extra` any number of times.
struct Members {
  struct Member {
    Rule rule{};
    bool required = false;
  };

  // One or more. Extras may repeat a name, so at most one counts towards the least number.
  [[nodiscard]] Rule joined(RuleSet& rules, Rule separator) const;
  [[nodiscard]] bool may_be_none() const;

  std::vector<Member> listed{};
  Rule extra = RuleSet::nothing;
  Counts count{};
};

// JSON's punctuation and white space, around values that the caller describes.
class JsonRules {
 public:
  JsonRules(RuleSet& rules, CharacterRules& characters);

  Rule quoted(Rule text);
  Rule member(Rule key, Rule value);
  Rule object(const Members& members);
  // The items of `prefix` in order, and then `rest`, with from `least` to `most` items in all.
  Rule array(const std::vector<Rule>& prefix, Rule rest, Counts count);
  // Each of `items` at most once, in any order. The rules double with each item.
  Rule distinct(const std::vector<Rule>& items, Counts count);

  [[nodiscard]] Rule any_value() const { return any_value_; }
  [[nodiscard]] Rule any_object() const { return any_object_; }

 private:
  Rule enclosed(std::string_view brackets, Rule contents, bool may_be_empty);

  RuleSet& rules_;
  Rule space_{};
  Rule comma_{};
  Rule colon_{};
  Rule any_value_{};
  Rule any_object_{};
};

}  // namespace kogia::grammar
