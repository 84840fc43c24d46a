// The input is a JSON Schema. It is refused with an Error, or its masks have no dead end and lead
// only to valid JSON.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "../grammar/replies.h"
#include "kogia/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using kogia::Strictness;
  const auto schema = nlohmann::ordered_json::parse(data, data + size, nullptr, false);
  if (schema.is_discarded()) return -1;
  std::mt19937 random(size);
  for (const Strictness strictness : {Strictness::strict, Strictness::lenient}) {
    try {
      kogia::Grammar grammar(kogia::test::small_index());
      const auto constraint = grammar.constraint(grammar.json(schema, strictness));
      bool stuck = false;
      const auto reply = kogia::test::random_reply(*constraint, random, 60, stuck);
      if (stuck || (reply && !nlohmann::ordered_json::accept(*reply))) std::abort();
      grammar.properties(schema, strictness);
      break;
    } catch (const kogia::Error& error) {
      // Any refusal will do, but that of a token which the mask allowed.
      if (std::string_view(error.what()).starts_with("token ")) std::abort();
    }
  }
  return 0;
}
