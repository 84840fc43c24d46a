#include "text/grammar/schema/alternatives.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "text/grammar/schema/conditions.h"
#include "text/grammar/schema/shape.h"

namespace kogia::grammar {
namespace {

// One way through the unions.
struct Reading {
  struct Visit {
    const Schema* schema = nullptr;
    int from = -1;  // the visit whose schema led here
    bool opened = false;
  };
  struct Union {
    const Schema* branches = nullptr;
    int owner = 0;  // a visit
    bool exclusive = false;
  };

  std::vector<Visit> visits;
  std::size_t next = 0;
  std::vector<Union> unions;                      // still to be chosen from
  std::map<const Schema*, const Schema*> one_of;  // the branch taken, by its owner

  [[nodiscard]] Schemas shaping() const {
    Schemas schemas;
    for (const Visit& visit : visits) {
      if (visit.opened && shapes_a_value(*visit.schema)) schemas.push_back(visit.schema);
    }
    return schemas;
  }
};

using Owners = std::set<const Schema*>;

class UnionExpander {
 public:
  // A oneOf is read as anyOf, unless its owner is among the `overlapping`.
  explicit UnionExpander(SchemaDocument& document, Owners overlapping = {})
      : document_(document), overlapping_(std::move(overlapping)) {}

  std::vector<Reading> expand(const Schemas& schemas) && {
    std::vector<Reading> done;
    open_.emplace_back();
    for (const Schema* schema : schemas) open_[0].visits.push_back({schema});
    while (!open_.empty()) {
      Reading reading = std::move(open_.back());
      open_.pop_back();
      while (reading.next < reading.visits.size()) visit(reading, reading.next++);
      if (reading.unions.empty()) {
        done.push_back(std::move(reading));
        continue;
      }
      const Reading::Union chosen = reading.unions.back();
      reading.unions.pop_back();
      for (std::size_t at = chosen.branches->size(); at-- > 0;) {
        const Schema* branch = &(*chosen.branches)[at];
        Reading& copy = fork(reading);
        const Schema* owner = reading.visits[chosen.owner].schema;
        if (chosen.exclusive && overlapping_.contains(owner)) {
          branch = &sole_branch(document_, *owner, *branch);
        } else if (chosen.exclusive) {
          copy.one_of[owner] = branch;
        }
        copy.visits.push_back({branch, chosen.owner});
      }
    }
    return done;
  }

 private:
  Reading& fork(const Reading& reading) {
    document_.spend(8 + reading.visits.size() + reading.unions.size() + 2 * reading.one_of.size());
    return open_.emplace_back(reading);
  }

  void visit(Reading& reading, int at) {
    const auto [pointer, from, opened] = reading.visits[at];
    const Schema& schema = *pointer;
    document_.spend(1 + at / 4 + schema.size());
    for (int above = from; above >= 0; above = reading.visits[above].from) {
      if (reading.visits[above].schema != pointer) continue;
      return document_.cannot_enforce(*reading.visits[from].schema, "$ref", "it leads to itself");
    }
    for (int before = 0; before < at; ++before) {
      if (reading.visits[before].opened && reading.visits[before].schema == pointer) return;
    }
    if (!schema.is_object() && !schema.is_boolean()) {
      return document_.cannot_enforce(schema, schema.type_name(), "a schema must be an object");
    }
    if (const Schema* nullable = keyword_of(schema, "nullable"); nullable && *nullable == true) {
      static const Schema only_null = {{"type", "null"}};
      fork(reading).visits[at] = {&only_null, from, true};
    }
    reading.visits[at].opened = true;
    if (const Schema* reference = keyword_of(schema, "$ref")) {
      const Schema* target = document_.resolve(*reference);
      if (target != nullptr) reading.visits.push_back({target, at});
      if (target == nullptr)
        document_.cannot_enforce(schema, "$ref", "this schema has no such part");
    }
    for (const Schema* condition : conditions_of(document_, schema))
      reading.visits.push_back({condition, at});
    for (const std::string_view keyword : {"allOf", "anyOf", "oneOf"}) {
      const Schema* branches = keyword_of(schema, keyword.data());
      if (branches == nullptr) continue;
      if (!branches->is_array() || branches->empty()) {
        document_.cannot_enforce(schema, keyword, "it must be a list of schemas");
      } else if (keyword == "allOf") {
        for (const Schema& branch : *branches) reading.visits.push_back({&branch, at});
      } else {
        reading.unions.push_back({branches, at, keyword == "oneOf"});
      }
    }
  }

  SchemaDocument& document_;
  Owners overlapping_;
  std::vector<Reading> open_;
};

// Values, in a form that is the same for those that are equal. Absent if they are not listed.
using Marks = std::optional<std::set<std::string>>;

void add_marks(const Shape& shape, Marks& marks) {
  if (!shape.values) marks.reset();
  if (!shape.values || !marks) return;
  for (const Schema* value : *shape.values) {
    marks->insert(value->is_structured() ? value->type_name()
                  : value->is_number()   ? std::to_string(value->get<double>() + 0.0)
                                         : value->dump());
  }
}

// What tells one branch of a oneOf from another.
struct Traits {
  Traits(SchemaDocument& document, const Schemas& schemas) : shape(read_shape(document, schemas)) {
    add_marks(shape, values);
    for (const Shape::Property& property : shape.properties) {
      Marks& marks = properties[property.name] = std::set<std::string>();
      for (const Reading& reading : UnionExpander(document).expand(property.schemas)) {
        add_marks(read_shape(document, reading.shaping()), marks);
      }
    }
  }

  Shape shape;
  Marks values = std::set<std::string>();
  std::map<std::string_view, Marks> properties;
};

// Whether no value that is written for `written` fits `other`.
bool excludes(SchemaDocument& document, const Traits& written, const Traits& other) {
  const auto differ = [&](const Marks& some, const Marks& others) {
    if (!some || !others) return false;
    document.spend(std::ssize(*some));
    return std::ranges::none_of(*some, [&](const auto& mark) { return others->contains(mark); });
  };
  const int common = written.shape.types & other.shape.types;
  if (common == 0 || differ(written.values, other.values)) return true;
  if (common != Shape::object || written.shape.values) return false;
  for (const Shape::Property& property : written.shape.properties) {
    document.spend(1);
    if (!property.required) continue;
    const auto theirs = other.properties.find(property.name);
    if (theirs == other.properties.end()) {
      if (other.shape.closed) return true;
    } else if (differ(written.properties.at(property.name), theirs->second)) {
      return true;
    }
  }
  if (written.shape.open) return false;
  document.spend(std::ssize(other.shape.properties));
  return std::ranges::any_of(other.shape.properties, [&](const Shape::Property& property) {
    return property.required && !written.properties.contains(property.name);
  });
}

// Adds the owners of each oneOf whose branches may overlap. False if there is none.
bool find_overlaps(SchemaDocument& document, const std::vector<Reading>& readings, Owners& owners) {
  if (std::ranges::all_of(readings, [](const Reading& one) { return one.one_of.empty(); }))
    return false;
  bool found = false;
  std::vector<Traits> traits;
  traits.reserve(readings.size());
  for (const Reading& reading : readings) traits.emplace_back(document, reading.shaping());
  for (std::size_t first = 0; first < readings.size(); ++first) {
    for (const auto& [owner, branch] : readings[first].one_of) {
      document.spend(std::ssize(readings));
      for (std::size_t second = 0; second < readings.size(); ++second) {
        const auto rival = readings[second].one_of.find(owner);
        if (rival == readings[second].one_of.end() || rival->second == branch) continue;
        if (!excludes(document, traits[first], traits[second]))
          found |= owners.insert(owner).second;
      }
    }
  }
  return found;
}

}  // namespace

std::vector<Schemas> alternatives_of(SchemaDocument& document, const Schemas& schemas) {
  Owners overlapping;
  std::vector<Reading> readings;
  do {
    readings = UnionExpander(document, overlapping).expand(schemas);
  } while (document.refuses() && find_overlaps(document, readings, overlapping));
  std::vector<Schemas> alternatives;
  alternatives.reserve(readings.size());
  for (const Reading& reading : readings) alternatives.push_back(reading.shaping());
  return alternatives;
}

}  // namespace kogia::grammar
