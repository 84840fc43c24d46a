#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/schema/json_rules.h"
#include "text/grammar/schema/number_rules.h"
#include "text/grammar/schema/schema_document.h"

namespace kogia::grammar {

// What several schemas together ask of one value, leaving aside what alternatives_of multiplies
// out.
struct Shape {
  enum Type : std::uint8_t {
    null = 1,
    boolean = 2,
    integer = 4,
    fraction = 8,
    string = 16,
    array = 32,
    object = 64,
    any = 127,
  };
  struct Property {
    std::string_view name;
    Schemas schemas;
    bool required = false;
  };
  struct Pattern {
    const Schema* owner = nullptr;
    std::string_view keyword;
    std::string_view text;
  };
  // The properties that are not listed, and whose names match the same of the `name_patterns`.
  struct Others {
    std::vector<bool> matched;
    Schemas schemas;
  };

  int types = any;
  std::optional<Schemas> values;  // of enum and const, without those that the rest rules out

  NumberRange numbers;
  const Schema* step_owner = nullptr;

  Counts length;
  std::vector<Pattern> patterns;  // formats too

  Counts item_count;
  std::vector<Schemas> prefix_items;
  Schemas items;
  const Schema* unique_owner = nullptr;  // of uniqueItems

  Counts property_count;
  std::vector<Property> properties;
  bool closed = false;  // other properties are invalid
  bool open = false;    // they are valid, and the schema suggests that they are wanted
  std::vector<Pattern> name_patterns;
  std::vector<Others> others;
  Schemas names;
};

// Of the value of `type`. None if it is malformed.
int types_named(const Schema& names);
// Such a value, for a derived schema.
Schema type_keyword(int types);
long double number_of(const Schema& value);

// Whether read_shape reads the keyword, and whether alternatives_of does. Any other is an
// annotation.
bool limits_a_value(std::string_view keyword);
bool is_applicator(std::string_view keyword);
bool applies_others(const Schema& schema);
// False if read_shape would find nothing in it.
bool shapes_a_value(const Schema& schema);
Shape read_shape(SchemaDocument& document, const Schemas& schemas);
// By its lengths and patterns alone.
bool admits_text(SchemaDocument& document, const Shape& shape, std::string_view text);

}  // namespace kogia::grammar
