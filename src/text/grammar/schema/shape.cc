#include "text/grammar/schema/shape.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "text/grammar/schema/conditions.h"
#include "text/grammar/schema/formats.h"
#include "text/grammar/schema/object_shape.h"

namespace kogia::grammar {
namespace {

constexpr int largest_minimum = 1'000'000;
constexpr int numeric = Shape::integer | Shape::fraction;
constexpr const char* malformed = "its value is malformed";

// The types that a keyword limits. None for an annotation.
int types_limited_by(std::string_view keyword) {
  static const std::map<std::string_view, int> table = [] {
    std::map<std::string_view, int> types;
    const auto add = [&](int type, std::initializer_list<const char*> keywords) {
      for (const char* name : keywords) types[name] = type;
    };
    add(Shape::any,
        {"type", "enum", "const", "$dynamicRef", "$recursiveRef", "extends", "disallow"});
    add(numeric, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
                  "divisibleBy"});
    add(Shape::string, {"minLength", "maxLength", "pattern"});
    add(Shape::string | numeric, {"format"});
    add(Shape::array, {"items", "prefixItems", "additionalItems", "minItems", "maxItems",
                       "uniqueItems", "contains", "unevaluatedItems"});
    add(Shape::object,
        {"properties", "required", "additionalProperties", "propertyNames", "patternProperties",
         "minProperties", "maxProperties", "unevaluatedProperties"});
    return types;
  }();
  const auto found = table.find(keyword);
  return found == table.end() ? 0 : found->second;
}

int type_named(const Schema& name) {
  static const std::map<std::string_view, int> table{
      {"null", Shape::null},     {"boolean", Shape::boolean}, {"integer", Shape::integer},
      {"number", numeric},       {"string", Shape::string},   {"array", Shape::array},
      {"object", Shape::object},
  };
  const auto found =
      name.is_string() ? table.find(name.get_ref<const std::string&>()) : table.end();
  return found == table.end() ? 0 : found->second;
}

int type_of(const Schema& value) {
  if (!value.is_number()) return types_named(value.type_name());
  return number_of(value) == std::floor(number_of(value)) ? Shape::integer : Shape::fraction;
}

bool is_true(const Schema* value) {
  return value != nullptr && value->is_boolean() && value->get<bool>();
}

bool has_keyword(const Schema& schema, bool (*wanted)(std::string_view)) {
  for (auto item = schema.begin(); schema.is_object() && item != schema.end(); ++item) {
    if (wanted(item.key())) return true;
  }
  return false;
}

class ShapeReader {
 public:
  explicit ShapeReader(SchemaDocument& document) : document_(document) {}

  Shape read(const Schemas& schemas) && {
    for (const Schema* schema : schemas) read_types(*schema);
    if (shape_.values) {
      int listed = 0;
      for (const Schema* value : *shape_.values) listed |= type_of(*value);
      shape_.types &= listed;
    }
    shape_.numbers.integer = (shape_.types & Shape::fraction) == 0;
    for (const Schema* schema : schemas) {
      if (!schema->is_object()) continue;
      for (auto item = schema->begin(); item != schema->end(); ++item) {
        if ((types_limited_by(item.key()) & shape_.types) == 0 || is_unset(item.key(), *item))
          continue;
        if (const char* reason = read_keyword(*schema, item.key(), *item)) {
          document_.cannot_enforce(*schema, item.key(), reason);
        }
      }
    }
    if (shape_.values) {
      std::erase_if(*shape_.values, [&](const Schema* value) { return !fits(*value); });
      return std::move(shape_);
    }
    // Generators that write a pattern beside a format of their own mean it to define the format.
    if (unknown_format_ != nullptr && !has_pattern_)
      document_.cannot_enforce(*unknown_format_, "format", "it is not a known one");
    if ((shape_.types & numeric) == Shape::fraction)
      document_.cannot_enforce(*type_owner_, "type", negated);
    if ((shape_.types & Shape::array) != 0) gather_items(schemas);
    if ((shape_.types & Shape::object) != 0) gather_properties(document_, schemas, shape_);
    if (shape_.open && shape_.property_count.least > 1 + std::ssize(shape_.properties)) {
      document_.cannot_enforce(*count_owner_, "minProperties",
                               "it needs more than one property that is not listed");
    }
    return std::move(shape_);
  }

 private:
  void read_types(const Schema& schema) {
    document_.spend(std::ssize(schema));
    if (schema.is_boolean() && !is_true(&schema)) shape_.types = 0;
    if (const Schema* type = keyword_of(schema, "type")) {
      document_.spend(std::ssize(*type));
      const int types = types_named(*type);
      if (types != 0 || type->is_binary()) {
        shape_.types &= types;
      } else {
        document_.cannot_enforce(schema, "type", malformed);
      }
      if ((types & numeric) == Shape::fraction) type_owner_ = &schema;
    }
    if (const Schema* value = keyword_of(schema, "const")) keep_values({value});
    if (const Schema* list = keyword_of(schema, "enum")) {
      if (!list->is_array()) return document_.cannot_enforce(schema, "enum", malformed);
      Schemas values;
      for (const Schema& value : *list) values.push_back(&value);
      keep_values(values);
    }
  }

  void keep_values(const Schemas& values) {
    for (const Schema* value : values) document_.spend(1 + value->dump().size() / 8);
    if (!shape_.values) {
      shape_.values = values;
      return;
    }
    std::erase_if(*shape_.values, [&](const Schema* value) {
      document_.spend(std::ssize(values) * (1 + value->dump().size() / 64));
      return std::ranges::none_of(values, [&](const Schema* other) { return *other == *value; });
    });
  }

  // Why the keyword cannot be enforced, or null.
  const char* read_keyword(const Schema& schema, std::string_view name, const Schema& value) {
    if (name == "type" || name == "enum" || name == "const") return nullptr;
    if (name == "minLength" || name == "maxLength") return read_count(shape_.length, name, value);
    if (name.ends_with("imum")) return read_bound(schema, name, value);
    if (name == "multipleOf") return read_step(schema, value);
    if (name == "pattern" || name == "format") {
      if (!value.is_string()) return malformed;
      read_text_keyword(schema, name, value.get_ref<const std::string&>());
      return nullptr;
    }
    if (name == "uniqueItems" && value == false) return nullptr;
    if (shape_.values) return "it stands beside `enum` or `const`";
    if (name == "minItems" || name == "maxItems") return read_count(shape_.item_count, name, value);
    if (name == "minProperties" || name == "maxProperties") {
      if (name == "minProperties") count_owner_ = &schema;
      return read_count(shape_.property_count, name, value);
    }
    if (name == "uniqueItems") {
      shape_.unique_owner = &schema;
      return is_true(&value) ? nullptr : malformed;
    }
    if (name == "required" || name == "prefixItems") return value.is_array() ? nullptr : malformed;
    if (name == "properties" || name == "patternProperties")
      return value.is_object() ? nullptr : malformed;
    if (name == "items")
      return value.is_array() && schema.contains("prefixItems") ? malformed : nullptr;
    if (name == "propertyNames" || name.starts_with("additional")) return nullptr;
    if (name.starts_with("unevaluated")) {
      const bool idle = is_true(&value) || (value.is_object() && value.empty());
      return idle || !applies_others(schema) ? nullptr
                                             : "it stands beside `$ref`, a union or a condition";
    }
    return "it is not supported";
  }

  void read_text_keyword(const Schema& schema, std::string_view name, std::string_view value) {
    if (name == "pattern") {
      has_pattern_ |= !document_.is_derived(schema);
      return shape_.patterns.push_back({&schema, name, value});
    }
    const Format* format = format_named(value);
    if (format == nullptr) {
      if ((shape_.types & Shape::string) != 0) unknown_format_ = &schema;
      return;
    }
    if (!format->pattern.empty()) shape_.patterns.push_back({&schema, name, format->pattern});
    shape_.length.most = std::min(shape_.length.most, format->longest);
    shape_.numbers.raise_low(format->numbers.low);
    shape_.numbers.lower_high(format->numbers.high);
  }

  const char* read_step(const Schema& schema, const Schema& value) {
    shape_.step_owner = &schema;
    if (!value.is_number() || number_of(value) <= 0) return malformed;
    const Decimal step(value.dump());
    if (step.digits.size() > most_step_digits) return "it has over 9 digits";
    std::optional<Decimal>& known = shape_.numbers.step;
    if (!known || step.is_multiple_of(*known)) known = step;
    return known->is_multiple_of(step) ? nullptr : "a different one applies to the same number";
  }

  static const char* read_count(Counts& counts, std::string_view name, const Schema& value) {
    if (type_of(value) != Shape::integer || number_of(value) < 0) return malformed;
    const long double count = number_of(value);
    if (name.starts_with("max")) {
      counts.most = std::min<long double>(counts.most, count);
    } else {
      if (count > largest_minimum) return "it is over a million";
      counts.least = std::max<long double>(counts.least, count);
    }
    return nullptr;
  }

  const char* read_bound(const Schema& schema, std::string_view name, const Schema& value) {
    const bool exclusive = name.starts_with("exclusive");
    const bool low = name.ends_with("inimum");
    // In draft 4, the exclusive keywords are flags beside the others.
    if (!value.is_number()) return exclusive && value.is_boolean() ? nullptr : malformed;
    const Schema* flag = keyword_of(schema, low ? "exclusiveMinimum" : "exclusiveMaximum");
    const NumberRange::Bound bound{number_of(value), exclusive || is_true(flag)};
    low ? shape_.numbers.raise_low(bound) : shape_.numbers.lower_high(bound);
    return nullptr;
  }

  [[nodiscard]] bool fits(const Schema& value) const {
    if ((type_of(value) & shape_.types) == 0) return false;
    if (value.is_string())
      return admits_text(document_, shape_, value.get_ref<const std::string&>());
    if (!value.is_number()) return true;
    const std::optional<Decimal>& step = shape_.numbers.step;
    return shape_.numbers.contains(number_of(value)) &&
           (!step || Decimal(value.dump()).is_multiple_of(*step));
  }

  void add(Schemas& schemas, const Schema* schema) {
    document_.spend(1);
    if (schema != nullptr) schemas.push_back(schema);
  }

  void gather_items(const Schemas& schemas) {
    for (const Schema* schema : schemas) {
      const Schema* prefix = keyword_of(*schema, "prefixItems");
      const Schema* rest = keyword_of(*schema, "items");
      if (rest != nullptr && rest->is_array()) {  // before the draft of 2020
        prefix = std::exchange(rest, keyword_of(*schema, "additionalItems"));
      }
      if (rest == nullptr && !applies_others(*schema))
        rest = keyword_of(*schema, "unevaluatedItems");
      const std::size_t listed = prefix != nullptr && prefix->is_array() ? prefix->size() : 0;
      document_.spend(listed * shape_.items.size());
      if (listed > shape_.prefix_items.size()) shape_.prefix_items.resize(listed, shape_.items);
      for (std::size_t at = 0; at < shape_.prefix_items.size(); ++at) {
        add(shape_.prefix_items[at], at < listed ? &(*prefix)[at] : rest);
      }
      add(shape_.items, rest);
    }
  }

  SchemaDocument& document_;
  Shape shape_;
  bool has_pattern_ = false;
  const Schema* unknown_format_ = nullptr;  // these are the owners of keywords
  const Schema* type_owner_ = nullptr;
  const Schema* count_owner_ = nullptr;
};

}  // namespace

int types_named(const Schema& names) {
  if (names.is_binary()) return names.get_binary().subtype();
  int types = 0;
  for (const Schema& name : names) {  // a string is its own only element
    if (type_named(name) == 0) return 0;
    types |= type_named(name);
  }
  return types;
}

Schema type_keyword(int types) { return Schema::binary({}, types); }

long double number_of(const Schema& value) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  return value.get<double>();
}

bool limits_a_value(std::string_view keyword) { return types_limited_by(keyword) != 0; }

bool is_applicator(std::string_view keyword) {
  static const std::set<std::string_view> keywords{"$ref",
                                                   "allOf",
                                                   "anyOf",
                                                   "oneOf",
                                                   "not",
                                                   "if",
                                                   "dependencies",
                                                   "dependentRequired",
                                                   "dependentSchemas"};
  return keywords.contains(keyword);
}

bool applies_others(const Schema& schema) { return has_keyword(schema, is_applicator); }

bool shapes_a_value(const Schema& schema) {
  return schema == false || has_keyword(schema, limits_a_value);
}

bool admits_text(SchemaDocument& document, const Shape& shape, std::string_view text) {
  const Size length = std::ssize(code_points(text));
  return length >= shape.length.least && length <= shape.length.most &&
         std::ranges::all_of(shape.patterns, [&](const Shape::Pattern& pattern) {
           return document.matches(*pattern.owner, pattern.keyword, pattern.text, text);
         });
}

Shape read_shape(SchemaDocument& document, const Schemas& schemas) {
  return ShapeReader(document).read(schemas);
}

}  // namespace kogia::grammar
