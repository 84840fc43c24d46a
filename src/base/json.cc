#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/fs/files.h"

namespace kogia {
namespace {

constexpr int deepest_nesting = 128;

// The library copies and prints values recursively. Its own depth callback costs quadratic time
// in an object's size, which a 70,000-tensor header cannot afford.
void check_nesting(std::string_view text, std::string_view origin) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      i += c == '\\' ? 1 : 0;
      quoted = c != '"';
    } else if (c == '"') {
      quoted = true;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > deepest_nesting) {
      fail("{} is nested more than {} levels deep", origin, deepest_nesting);
    }
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view origin) {
  check_nesting(text, origin);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    refuse_json(origin, error);
  }
}

Json read_json(const std::filesystem::path& path, Size limit) {
  return parse_json(read_file(path, limit), path.string());
}

void refuse_json(std::string_view origin, const std::exception& error) {
  const std::string_view reason = error.what();  // "[json.exception.kind.id] reason"
  fail("{} is not valid JSON: {:.200}", origin, reason.substr(reason.find(' ') + 1));
}

Json as_python_number(const Json& value) {
  return value.is_boolean() ? Json(value.get<bool>() ? 1 : 0) : value;
}

Json as_python_flag(const Json& value) { return value.is_number() ? Json(value != 0) : value; }

}  // namespace kogia
