#include "text/grammar/schema/conditions.h"

#include <algorithm>

#include "text/grammar/schema/shape.h"

namespace kogia::grammar {
namespace {

using Branches = std::vector<Schema>;

Schema any_of(Branches branches) {
  return branches.empty() ? Schema(false) : Schema{{"anyOf", std::move(branches)}};
}

Schema all_of(Branches parts) { return {{"allOf", std::move(parts)}}; }

Schema unlike(SchemaDocument& document, const Schema& schema) {
  return {{"not", document.link(schema)}};
}

Schema typed(const char* type, const std::string& keyword, Schema value) {
  return {{"type", type}, {keyword, std::move(value)}};
}

Schema with_property(const std::string& name, Schema value) {
  return {{"properties", {{name, std::move(value)}}}};
}

Schema requiring(const std::string& name) {
  return typed("object", "required", Schema::array({name}));
}

// The ways in which a value can fail to fit a schema, which are its negation.
class Failures {
 public:
  Failures(SchemaDocument& document, const Schema& schema) : document_(document), schema_(schema) {}

  Schema all() && {
    if (schema_.is_boolean()) return !schema_.get<bool>();
    if (!schema_.is_object()) return document_.link(schema_);  // to be refused when it is visited
    for (auto item = schema_.begin(); item != schema_.end(); ++item) {
      if (is_unset(item.key(), *item) || add(item.key(), *item)) continue;
      document_.cannot_enforce(schema_, item.key(), negated);
      return true;
    }
    return any_of(std::move(ways_));
  }

 private:
  // False if the keyword cannot be negated.
  bool add(const std::string& name, const Schema& value) {
    if (name == "type")
      return types_named(value) != 0 &&
             add_way({{"type", type_keyword(Shape::any & ~types_named(value))}});
    if (name == "const") return add_other_values({&value});
    if (name == "not") return add_way(document_.link(value));
    if (name == "$ref") {
      const Schema* target = document_.resolve(value);
      return target != nullptr && add_way(unlike(document_, *target));
    }
    if (name == "pattern" && value.is_string()) {
      const auto& pattern = value.get_ref<const std::string&>();
      document_.matches(schema_, name, pattern, "");  // refuses what is malformed by itself
      return add_way(typed("string", name, pattern_against(pattern)));
    }
    if (name == "properties" && value.is_object()) {
      for (auto item = value.begin(); item != value.end(); ++item) {
        add_way(
            all_of({requiring(item.key()), with_property(item.key(), unlike(document_, *item))}));
      }
      return true;
    }
    if (value.is_array() && !value.empty() &&
        (name == "enum" || name == "allOf" || name == "anyOf")) {
      Schemas listed;
      for (const Schema& one : value) listed.push_back(&one);
      if (name == "enum") return add_other_values(listed);
      Branches opposites;
      for (const Schema* one : listed) opposites.push_back(unlike(document_, *one));
      return add_way(name == "anyOf" ? all_of(opposites) : any_of(opposites));
    }
    if (name == "required" && value.is_array()) {
      return std::all_of(value.begin(), value.end(), [&](const Schema& property) {
        return property.is_string() &&
               add_way(all_of({{{"type", "object"}}, with_property(property, false)}));
      });
    }
    if (value.is_number() && add_opposite_limit(name, value)) return true;
    return !limits_a_value(name) && !is_applicator(name) && !(name == "nullable" && value == true);
  }

  bool add_way(Schema way) {
    ways_.push_back(std::move(way));
    return true;
  }

  bool add_opposite_limit(const std::string& name, const Schema& value) {
    for (const auto& [one, other] :
         {std::pair("minimum", "exclusiveMaximum"), std::pair("maximum", "exclusiveMinimum")}) {
      if (name == one || name == other)
        return add_way(typed("number", name == one ? other : one, value));
    }
    for (const auto& [type, unit] : {std::pair<const char*, std::string>("string", "Length"),
                                     {"array", "Items"},
                                     {"object", "Properties"}}) {
      if (name == "max" + unit) return add_way(typed(type, "min" + unit, value.get<double>() + 1));
      if (name == "min" + unit)
        return value == 0 || add_way(typed(type, "max" + unit, value.get<double>() - 1));
    }
    return false;
  }

  bool add_other_values(const Schemas& values) {
    int listed = 0;
    std::vector<std::string_view> texts;
    Branches numbers;
    for (const Schema* value : values) {
      if (value->is_structured()) return false;
      listed |= types_named(value->type_name());
      if (value->is_string()) texts.push_back(value->get_ref<const std::string&>());
      if (value->is_number()) numbers.push_back(*value);
    }
    add_way({{"type", type_keyword(Shape::any & ~listed)}});
    for (const bool flag : {false, true}) {
      const auto is_flag = [&](const Schema* value) { return *value == flag; };
      if ((listed & Shape::boolean) != 0 && std::ranges::none_of(values, is_flag))
        add_way({{"const", flag}});
    }
    if (!texts.empty())
      add_way(typed("string", "pattern", pattern_against(pattern_for_texts(texts))));
    std::ranges::sort(numbers, {}, number_of);
    for (std::size_t gap = 0; gap <= numbers.size() && !numbers.empty(); ++gap) {
      add_way({{"type", "number"}});
      if (gap > 0) ways_.back()["exclusiveMinimum"] = numbers[gap - 1];
      if (gap < numbers.size()) ways_.back()["exclusiveMaximum"] = numbers[gap];
    }
    return true;
  }

  SchemaDocument& document_;
  const Schema& schema_;
  Branches ways_;
};

const Schema& negation_of(SchemaDocument& document, const Schema& schema) {
  const Schema* reference = keyword_of(schema, "$ref");
  const Schema& target =
      reference && reference->is_binary() ? *document.resolve(*reference) : schema;
  return document.derived(target, "not", [&] { return Failures(document, target).all(); });
}

Schema conditional(SchemaDocument& document, const Schema& schema, const Schema& test) {
  const auto part = [&](const char* keyword) {
    const Schema* given = keyword_of(schema, keyword);
    return given == nullptr ? Schema(true) : document.link(*given);
  };
  if (part("then") == true && part("else") == true) return true;
  return any_of({all_of({document.link(test), part("then")}),
                 all_of({unlike(document, test), part("else")})});
}

// Each property is absent, or there with what it needs.
Schema dependencies(SchemaDocument& document, const Schema& needs) {
  Branches parts(1, true);
  for (auto item = needs.begin(); item != needs.end(); ++item) {
    const Schema need = item->is_array() ? Schema{{"required", *item}} : document.link(*item);
    parts.push_back(
        any_of({with_property(item.key(), false), all_of({requiring(item.key()), need})}));
  }
  return all_of(std::move(parts));
}

}  // namespace

Schemas conditions_of(SchemaDocument& document, const Schema& schema) {
  Schemas conditions;
  const auto add = [&](std::string_view keyword, const std::function<Schema()>& make) {
    conditions.push_back(&document.derived(schema, keyword, make));
  };
  if (const Schema* opposite = keyword_of(schema, "not"))
    conditions.push_back(&negation_of(document, *opposite));
  if (!document.refuses()) return conditions;  // the rest multiply the work, and rule out few types
  if (const Schema* test = keyword_of(schema, "if"))
    add("if", [&] { return conditional(document, schema, *test); });
  for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
    const Schema* needs = keyword_of(schema, keyword);
    if (needs == nullptr) continue;
    if (!needs->is_object()) document.cannot_enforce(schema, keyword, "it must be an object");
    add(keyword, [&] { return dependencies(document, *needs); });
  }
  // OpenAPI requires this property, though generators list it as optional if it has a default.
  if (const Schema* discriminator = keyword_of(schema, "discriminator")) {
    const Schema* name = keyword_of(*discriminator, "propertyName");
    if (name != nullptr && name->is_string())
      add("discriminator", [&] { return Schema{{"required", Schema::array({*name})}}; });
  }
  return conditions;
}

const Schema& sole_branch(SchemaDocument& document, const Schema& owner, const Schema& branch) {
  return document.derived(branch, "oneOf", [&] {
    Branches parts(1, document.link(branch));
    for (const Schema& other : *keyword_of(owner, "oneOf")) {
      if (&other != &branch) parts.push_back(unlike(document, other));
    }
    return all_of(std::move(parts));
  });
}

}  // namespace kogia::grammar
