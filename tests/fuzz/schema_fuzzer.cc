// The input is a JSON Schema. It is refused with an Error, or its masks have no dead end and lead
// only to valid JSON.

#include <nlohmann/json.hpp>

#include "../grammar/replies.h"
#include "fuzz/targets.h"

namespace kogia::test {
namespace {

void fuzz_schema(std::string_view input) {
  const auto schema = nlohmann::ordered_json::parse(input, nullptr, false);
  if (schema.is_discarded()) return;
  std::mt19937 random(input.size());
  property_types(schema, "a");
  Grammar grammar(small_index());
  std::unique_ptr<Constraint> constraint;
  if (!accepts([&] { constraint = grammar.constraint(grammar.json(schema)); })) return;
  const std::string refusal = error_of([&] {
    bool stuck = false;
    const auto reply = random_reply(*constraint, random, 60, stuck);
    demand(!stuck && (!reply || nlohmann::ordered_json::accept(*reply)));
    grammar.properties(schema);
  });
  // Any refusal will do, but that of a token which the mask allowed.
  demand(!refusal.starts_with("token "));
}

Seeds schema_seeds() {
  Seeds schemas;
  for (const auto& one : nlohmann::ordered_json::parse(data_files_named("schemas.json").at(0))) {
    schemas.push_back(one.at("schema").dump());
  }
  return schemas;
}

const FuzzTarget schema_target("schema", fuzz_schema, schema_seeds);

}  // namespace
}  // namespace kogia::test
