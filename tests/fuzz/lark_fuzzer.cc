// The input is a Lark grammar, or else a regular expression. It is refused with an Error, or its
// masks have no dead end and lead only to what a JSON string can hold.

#include "fuzz/masks.h"

namespace kogia::test {
namespace {

void fuzz_lark(std::string_view input) {
  for (const auto read : {&Grammar::lark, &Grammar::regex}) {
    demand_json_replies(input.size(), [&](Grammar& grammar) {
      return grammar.json_object("input", (grammar.*read)(input, Spelling::json));
    });
  }
}

Seeds lark_seeds() {
  Seeds seeds = data_files_named("edits.lark");
  seeds.emplace_back(R"(start: start "+" A~1..3 | ["a".."c"] /x/i)"
                     "\nA: \"a\"{2,}\n%ignore \" \"");
  seeds.emplace_back(R"((?i)(?=.*\d)[^\p{Lu}a-c]{2,5}(?!x)\w$)");
  return seeds;
}

const FuzzTarget lark_target("lark", fuzz_lark, lark_seeds);

}  // namespace
}  // namespace kogia::test
