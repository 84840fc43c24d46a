#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "text/grammar/rule_set.h"

namespace kogia::grammar {

// A rule, and the same rule divided by the named rules that it begins with.
struct Expression {
  Rule whole = RuleSet::nothing;
  Rule others = RuleSet::nothing;            // its texts that begin with no name
  std::map<std::string_view, Rule> after{};  // what follows each name that it begins with
};

// Rules that refer to each other by name. The recognizer allows no left recursion, so this turns
// `a: a x | y` into `a: y x*`, also where it passes through other rules.
class NamedRules {
 public:
  explicit NamedRules(RuleSet& rules) : rules_(rules) {}

  static Expression plain(Rule rule) { return {rule, rule}; }
  Expression named(std::string_view name);
  Expression followed(Expression first, Rule rest);
  Expression either(const std::vector<Expression>& ways);
  Expression repeated(const Expression& item, int least, int most);

  // An Error if the name has been defined.
  void define(std::string_view name, Expression body);
  // An Error if a name has not.
  void finish();

 private:
  struct Definition {
    enum class Stage : std::uint8_t { missing, given, begun, solved };

    Rule rule{};
    Stage stage = Stage::missing;
    Expression body{};
  };

  Definition& definition(std::string_view name);
  void merge(Expression& into, const Expression& more);
  void solve(std::string_view name, int depth);

  RuleSet& rules_;
  std::map<std::string_view, Definition> definitions_;
};

}  // namespace kogia::grammar
