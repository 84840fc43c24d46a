#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "grammar/number_rules.h"
#include "grammar/schema_document.h"

namespace kogia::grammar {

// What several schemas together ask of one value, leaving aside $ref, allOf, anyOf and oneOf.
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
  struct Counts {
    int least = 0;
    int most = unbounded;
  };

  int types = any;
  std::optional<Schemas> values;  // of enum and const, without those that the rest rules out

  NumberRange numbers;

  Counts length;
  const Schema* pattern_owner = nullptr;
  const Schema* format_owner = nullptr;

  Counts item_count;
  std::vector<Schemas> prefix_items;
  Schemas items;

  std::vector<Property> properties;
  bool closed = false;  // other properties are invalid
  bool open = false;    // they are valid, and the schema suggests that they are wanted
  Schemas other_properties;
  Schemas other_names;
};

// False if read_shape would find nothing in it.
bool shapes_a_value(const Schema& schema);
Shape read_shape(SchemaDocument& document, const Schemas& schemas);

}  // namespace kogia::grammar
