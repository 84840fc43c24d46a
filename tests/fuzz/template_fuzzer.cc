// The input is a template. It may be refused, but must not crash, hang or leak.

#include <nlohmann/json.hpp>

#include "fuzz/targets.h"
#include "text/jinja/template.h"

namespace kogia::test {
namespace {

void fuzz_template(std::string_view source) {
  static const auto variables = nlohmann::ordered_json::parse(R"({
      "s": " Héllo, 世界 § ", "n": -9223372036854775808, "big": 18446744073709551615, "nil": null,
      "l": [3, 1, 2], "w": ["b", "A", ""], "d": {"§": 1, "a": [1.5, null, true]},
      "m": [{"role": "user", "content": "§", "k": {"z": 2}}, {"role": "assistant"}]})");
  // Only the variables hold a §, unless the template spells one, so none may come out trusted.
  const bool spells_it = source.find_first_of("\\\xA7") != std::string_view::npos;
  accepts([&] {
    const jinja::Template chat(source, "fuzz");
    for (const auto& piece : chat.render({}, variables, {20'000, 2'000'000})) {
      demand(!piece.trusted || spells_it || piece.text.find("§") == std::string::npos);
    }
  });
}

Seeds template_seeds() {
  const auto recorded = nlohmann::ordered_json::parse(data_files_named("templates.json").at(0));
  Seeds sources;
  for (const auto& one : recorded.at("cases")) sources.push_back(one.at(0));
  return sources;
}

const FuzzTarget template_target("template", fuzz_template, template_seeds);

}  // namespace
}  // namespace kogia::test
