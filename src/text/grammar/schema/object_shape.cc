#include "text/grammar/schema/object_shape.h"

#include <algorithm>

namespace kogia::grammar {
namespace {

constexpr std::size_t most_name_patterns = 5;  // each set of them gets a rule

class PropertyReader {
 public:
  PropertyReader(SchemaDocument& document, const Schemas& schemas, Shape& shape)
      : document_(document), shape_(shape) {
    for (const Schema* schema : schemas) add_source(*schema);
    for (const Schema* schema : schemas) add_required(*schema);
  }

  void fill() {
    for (Shape::Property& property : shape_.properties) {
      std::vector<bool> matched;
      for (const auto& [owner, keyword, text] : shape_.name_patterns)
        matched.push_back(document_.matches(*owner, keyword, text, property.name));
      property.schemas = schemas_for(property.name, matched);
    }
    bool described = false;
    for (unsigned bits = 0; bits < 1U << shape_.name_patterns.size(); ++bits) {
      Shape::Others others;
      for (std::size_t at = 0; at < shape_.name_patterns.size(); ++at)
        others.matched.push_back((bits >> at & 1) != 0);
      others.schemas = schemas_for(std::nullopt, others.matched);
      if (std::ranges::any_of(others.schemas, [](const Schema* one) { return *one == false; }))
        continue;
      described |= !others.schemas.empty();
      shape_.others.push_back(std::move(others));
    }
    shape_.closed = shape_.others.empty();
    shape_.open = !shape_.closed && (!lists_properties_ || described ||
                                     shape_.property_count.least > std::ssize(shape_.properties));
  }

 private:
  // What one schema says.
  struct Source {
    std::map<std::string_view, const Schema*> listed;
    std::vector<std::pair<std::size_t, const Schema*>> patterned;  // by index in name_patterns
    const Schema* additional = nullptr;
  };

  Shape::Property& property(std::string_view name) {
    document_.spend(1 + name.size() / 8);
    const auto [entry, added] = places_.try_emplace(name, places_.size());
    if (added) shape_.properties.push_back({name, {}});
    return shape_.properties[entry->second];
  }

  void add_source(const Schema& schema) {
    Source& source = sources_.emplace_back();
    source.additional = keyword_of(schema, "additionalProperties");
    if (source.additional == nullptr && !applies_others(schema))
      source.additional = keyword_of(schema, "unevaluatedProperties");
    if (const Schema* names = keyword_of(schema, "propertyNames")) shape_.names.push_back(names);
    if (const Schema* list = keyword_of(schema, "properties"); list && list->is_object()) {
      lists_properties_ |= !list->empty() && !document_.is_derived(schema);
      for (auto item = list->begin(); item != list->end(); ++item)
        source.listed[property(item.key()).name] = &*item;
    }
    const Schema* list = keyword_of(schema, "patternProperties");
    if (list == nullptr || !list->is_object()) return;
    for (auto item = list->begin(); item != list->end(); ++item) {
      if (shape_.name_patterns.size() == most_name_patterns) {
        source.additional = nullptr;
        return document_.cannot_enforce(schema, "patternProperties",
                                        "an object has over 5 patterns");
      }
      document_.matches(schema, "patternProperties", item.key(), "");  // refuses a malformed one
      source.patterned.emplace_back(shape_.name_patterns.size(), &*item);
      shape_.name_patterns.push_back({&schema, "patternProperties", item.key()});
    }
  }

  void add_required(const Schema& schema) {
    const Schema* required = keyword_of(schema, "required");
    if (required == nullptr || !required->is_array()) return;
    for (const Schema& name : *required) {
      document_.spend(1);
      if (name.is_string()) {
        property(name.get_ref<const std::string&>()).required = true;
      } else {
        document_.cannot_enforce(schema, "required", "it must list names");
      }
    }
  }

  Schemas schemas_for(std::optional<std::string_view> name, const std::vector<bool>& matched) {
    document_.spend(std::ssize(sources_));
    Schemas schemas;
    for (const Source& source : sources_) {
      const std::size_t before = schemas.size();
      const auto listed = name ? source.listed.find(*name) : source.listed.end();
      if (listed != source.listed.end()) schemas.push_back(listed->second);
      for (const auto& [pattern, schema] : source.patterned) {
        if (matched[pattern]) schemas.push_back(schema);
      }
      if (schemas.size() == before && source.additional) schemas.push_back(source.additional);
    }
    return schemas;
  }

  SchemaDocument& document_;
  Shape& shape_;
  std::vector<Source> sources_;
  std::map<std::string_view, std::size_t> places_;
  bool lists_properties_ = false;
};

}  // namespace

void gather_properties(SchemaDocument& document, const Schemas& schemas, Shape& shape) {
  PropertyReader(document, schemas, shape).fill();
}

}  // namespace kogia::grammar
