// Any file gives valid UTF-8 or an Error.

#include <cstdint>

#include "kogia/error.h"
#include "text/python_literals.h"
#include "text/utf8.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::map<std::string, std::string> literals;
  try {
    literals = kogia::python_literals({reinterpret_cast<const char*>(data), size}, "input");
  } catch (const kogia::Error&) {
    return 0;
  }
  for (const auto& entry : literals) kogia::require_utf8(entry.second);
  return 0;
}
