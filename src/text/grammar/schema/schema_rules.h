#pragma once

#include <map>
#include <vector>

#include "text/grammar/schema/shape.h"
#include "text/grammar/shared_rules.h"

namespace kogia::grammar {

// Turns one schema into rules.
class SchemaRules {
 public:
  SchemaRules(SharedRules& shared, const Schema& root);

  Rule value();
  Rule object();
  Rule arguments(const ArgumentSyntax& syntax);

 private:
  // Which of a schema's values are wanted, and how they are written.
  enum class Form : std::uint8_t { json, json_string, raw_string, not_string, object };
  using Request = std::pair<Schemas, Form>;

  Rule rule_for(const Schemas& schemas, Form form = Form::json);
  void define_requested();
  std::vector<Rule> values_of(const Shape& shape, Form form);
  Rule constant(const Schema& value);
  Rule number(const Shape& shape);
  Rule text(const Shape& shape, Spelling spelling);
  Rule array(const Shape& shape);
  Rule unique_array(const Shape& shape);
  Members members(const Shape& shape, const ArgumentSyntax* syntax);
  bool admits_name(const Shape& shape, std::string_view name);
  Rule other_name(const Shape& shape, const Shape::Others& others, const ArgumentSyntax* syntax);

  SharedRules& shared_;
  const Schema& root_;
  SchemaDocument document_;
  std::map<Request, Rule> requested_;
  std::vector<const std::pair<const Request, Rule>*> undefined_;  // queued, to spare the stack
};

}  // namespace kogia::grammar
