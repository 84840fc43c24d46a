#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "jinja/template.h"
#include "kogia/error.h"

// The input is a template. It may be refused, but must not crash, hang or leak.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto variables = nlohmann::ordered_json::parse(R"({
      "s": " Héllo, 世界 § ", "n": -9223372036854775808, "big": 18446744073709551615, "nil": null,
      "l": [3, 1, 2], "w": ["b", "A", ""], "d": {"§": 1, "a": [1.5, null, true]},
      "m": [{"role": "user", "content": "§", "k": {"z": 2}}, {"role": "assistant"}]})");
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  // Only the variables hold a §, unless the template spells one, so none may come out trusted.
  const bool spells_it = source.find_first_of("\\\xA7") != std::string_view::npos;
  try {
    const kogia::jinja::Template chat(source, "fuzz");
    for (const auto& piece : chat.render({}, variables, {20'000, 2'000'000})) {
      if (piece.trusted && !spells_it && piece.text.find("§") != std::string::npos) std::abort();
    }
  } catch (const kogia::Error&) {
    return 0;
  }
  return 0;
}
