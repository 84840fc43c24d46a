#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "grammar/json_rules.h"
#include "grammar/pattern_rules.h"
#include "grammar/shape.h"

namespace kogia::grammar {

// What all schemas of one grammar share.
struct SharedRules {
  SharedRules(const ByteSet& usable, bool stray_backslashes)
      : rules(usable), characters(rules, stray_backslashes) {}

  RuleSet rules;
  CharacterRules characters;
  JsonRules json{rules, characters};
  PatternRules patterns{rules, characters};
  std::map<std::tuple<long double, bool, long double, bool, bool>, Rule> numbers;
  Size schema_work = 0;
};

// Turns one schema into rules.
class SchemaRules {
 public:
  SchemaRules(SharedRules& shared, const Schema& root);

  Rule value();
  std::vector<std::vector<PropertyRules>> properties();

 private:
  // Which of a schema's values are wanted, and how they are written.
  enum class Form : std::uint8_t { json, json_string, raw_string, not_string };
  using Request = std::pair<Schemas, Form>;

  Rule rule_for(const Schemas& schemas, Form form = Form::json);
  void define_requested();
  std::vector<Rule> values_of(const Shape& shape, Form form);
  Rule constant(const Schema& value);
  Rule number(const NumberRange& range);
  Rule text(const Shape& shape, Spelling spelling);
  Rule array(const Shape& shape);
  Rule object(const Shape& shape);

  SharedRules& shared_;
  const Schema& root_;
  SchemaDocument document_;
  std::map<Request, Rule> requested_;
  std::vector<const std::pair<const Request, Rule>*> undefined_;  // queued, to spare the stack
};

}  // namespace kogia::grammar
