#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <vector>

#include "grammar/grammar.h"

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
  // Null unless `reference` is "#" and a JSON pointer to something.
  const Schema* resolve(const Schema& reference);

 private:
  void measure(const Schema& value, int depth);
  const Schema* child(const Schema& parent, const std::string& name);

  const Schema& root_;
  bool refuses_;
  Size& work_;
  std::map<const Schema*, std::map<std::string_view, const Schema*>> children_;
};

// Null if `schema` is no object, or lacks the keyword.
const Schema* keyword_of(const Schema& schema, const char* keyword);

}  // namespace kogia::grammar
