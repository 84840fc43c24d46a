#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "text/grammar/regex/pattern_positions.h"

namespace kogia::grammar {

using Schema = nlohmann::ordered_json;
// A value must fit them all, so an empty list admits any value.
using Schemas = std::vector<const Schema*>;

// What becomes of a keyword that cannot be enforced. Only a reader of types passes over it.
enum class Faults : std::uint8_t { refused, passed_over };

// A client's schema: its references, its limits, and what to do about its faults.
class SchemaDocument {
 public:
  // `work` is the count for all schemas of one grammar.
  SchemaDocument(const Schema& root, Faults faults, Size& work);

  [[nodiscard]] bool refuses() const { return refuses_; }
  void spend(Size steps);
  // An Error if faults are refused. Otherwise the caller goes on as if the keyword were absent.
  void cannot_enforce(const Schema& owner, std::string_view keyword, std::string_view reason) const;
  // Null unless `reference` is a link, a JSON pointer after "#", or an anchor or $id as it is
  // written.
  const Schema* resolve(const Schema& reference);
  // Whether the `keyword` of `owner`, which gives `pattern`, finds a match in `text`.
  bool matches(const Schema& owner, std::string_view keyword, std::string_view pattern,
               std::string_view text);

  // A schema that says in simpler keywords what `origin` says about `subject`. It is made once, so
  // recursion ends, and its faults are reported at the place of `origin`.
  const Schema& derived(const Schema& origin, std::string_view subject,
                        const std::function<Schema()>& make);
  [[nodiscard]] bool is_derived(const Schema& schema) const { return origins_.contains(&schema); }
  // For derived schemas: stands for `schema`. It holds a binary value, which no client's JSON can.
  Schema link(const Schema& schema);

 private:
  void measure(const Schema& value, int depth, const Schema* resource);
  void adopt(const Schema& value, const Schema& origin);
  const Schema* child(const Schema& parent, const std::string& name);

  const Schema& root_;
  bool refuses_;
  bool draft_4_ = false;  // where `id` is what `$id` became
  Size& work_;
  std::map<const Schema*, std::map<std::string_view, const Schema*>> children_;
  std::map<const Schema*, const Schema*> resources_;  // of the references below an inner $id
  std::map<std::pair<const Schema*, std::string>, const Schema*>
      named_;  // by resource, for anchors
  std::map<std::string_view, PatternPositions> patterns_;
  Size pattern_budget_ = largest_pattern;
  std::map<std::pair<const Schema*, std::string>, Schema> derived_;
  std::map<const Schema*, const Schema*> origins_;
  Schemas links_;
};

// Null if `schema` is no object, or lacks the keyword.
const Schema* keyword_of(const Schema& schema, const char* keyword);
// Go's programs write an empty list or map as null, and PHP's an empty map as [].
bool is_unset(std::string_view keyword, const Schema& value);

}  // namespace kogia::grammar
