// The input is a JSON Schema. It is refused with an Error, or its masks have no dead end and lead
// only to valid JSON.

#include "fuzz/masks.h"

namespace kogia::test {
namespace {

void fuzz_schema(std::string_view input) {
  const auto schema = nlohmann::ordered_json::parse(input, nullptr, false);
  if (schema.is_discarded()) return;
  property_types(schema, "a");
  demand_json_replies(input.size(), [&](Grammar& grammar) { return grammar.json(schema); });
  demand_json_replies(input.size(), [&](Grammar& grammar) {
    const auto number = [&](Rule, Rule, Rule) { return grammar.literal("1"); };
    const Rule list = grammar.arguments(schema, {"<", grammar.literal(","), number});
    return grammar.sequence({grammar.literal("["), list, grammar.literal("]")});
  });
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
