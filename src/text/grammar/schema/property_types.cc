#include <algorithm>

#include "kogia/error.h"
#include "text/grammar/schema/alternatives.h"
#include "text/grammar/schema/shape.h"

namespace kogia {
namespace grammar {
namespace {

int types_of_property(const Schema& schema, std::string_view name) {
  Size work = 0;
  SchemaDocument document(schema, Faults::passed_over, work);
  int types = 0;
  const Schema naming{
      {"required", Schema::array({name})}};  // lists the property, with all that applies to it
  for (const Schemas& alternative : alternatives_of(document, {&schema, &naming})) {
    const Shape shape = read_shape(document, alternative);
    const auto listed = std::ranges::find(shape.properties, name, &Shape::Property::name);
    if (listed == shape.properties.end()) {
      for (const Schema* object : shape.values.value_or(Schemas())) {
        if (object->contains(name)) types |= types_named(object->at(name).type_name());
      }
      continue;
    }
    for (const Schemas& value : alternatives_of(document, listed->schemas))
      types |= read_shape(document, value).types;
  }
  return types;
}

}  // namespace
}  // namespace grammar

JsonTypes property_types(const nlohmann::ordered_json& schema, std::string_view name) {
  using grammar::Shape;
  int types = 0;
  try {
    types = grammar::types_of_property(schema, name);
  } catch (const Error&) {  // the schema is past a limit
    types = Shape::any;
  }
  const auto has = [&](int type) { return (types & type) != 0; };
  return {.string = has(Shape::string),
          .null = has(Shape::null),
          .boolean = has(Shape::boolean),
          .number = has(Shape::integer | Shape::fraction),
          .array = has(Shape::array),
          .object = has(Shape::object)};
}

}  // namespace kogia
