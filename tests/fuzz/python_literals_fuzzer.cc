// Any file gives valid UTF-8 or an Error.

#include "fuzz/targets.h"
#include "text/python_literals.h"
#include "text/utf8.h"

namespace kogia::test {
namespace {

void fuzz_python_literals(std::string_view input) {
  std::map<std::string, std::string> literals;
  accepts([&] { literals = python_literals(input, "input"); });
  for (const auto& entry : literals) require_utf8(entry.second);
}

Seeds python_literals_seeds() {
  return {"prompts: dict = " + data_files_named("prompt_strings.json").at(0),
          R"(a = r'\n' u"\x41\101\u00e9\U0001F600"  # why)",
          "a = \"\"\"x\r\n\\\ny\"\"\"\nb = (a +\n 'z')\ndef f():\n  c = f'{b}'\n"};
}

const FuzzTarget python_literals_target("python_literals", fuzz_python_literals,
                                        python_literals_seeds);

}  // namespace
}  // namespace kogia::test
