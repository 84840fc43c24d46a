#pragma once

#include <vector>

#include "grammar/characters.h"

namespace kogia::grammar {

// JSON's punctuation and white space, around values that the caller describes.
class JsonRules {
 public:
  struct Member {
    Rule rule{};
    bool required = false;
  };

  JsonRules(RuleSet& rules, CharacterRules& characters);

  Rule quoted(Rule text);
  Rule member(Rule key, Rule value);
  // The members in order, each at most once, and then `extra` any number of times.
  Rule object(const std::vector<Member>& members, Rule extra);
  // The items of `prefix` in order, and then `rest`, with from `least` to `most` items in all.
  Rule array(const std::vector<Rule>& prefix, Rule rest, int least, int most);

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
