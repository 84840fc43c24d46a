#include "server/document.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/integers.h"

namespace kogia::server {
namespace {

constexpr Size deepest_body = 100;
constexpr Size most_values = 4'000'000;

// The code of the escape \uXXXX at `at`, or 0.
unsigned escaped_code(std::string_view text, std::size_t at) {
  unsigned code = 0;
  if (at + 6 <= text.size() && text.substr(at, 2) == "\\u") {
    std::from_chars(text.data() + at + 2, text.data() + at + 6, code, 16);
  }
  return code;
}

// JavaScript clients cut tool results in the middle of a character, and would then send that half
// with every turn.
void mend_surrogates(std::string& text) {
  const auto is_first_half = [](unsigned code) { return code >> 10 == 0xD800 >> 10; };
  const auto is_second_half = [](unsigned code) { return code >> 10 == 0xDC00 >> 10; };
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const unsigned code = escaped_code(text, at);
    if (is_first_half(code) && is_second_half(escaped_code(text, at + 6))) {
      at += 6;
    } else if (is_first_half(code) || is_second_half(code)) {
      text.replace(at + 2, 4, "fffd");
    }
  }
}

// The library's own builder searches an ordered object for each key that it adds.
class DocumentBuilder {
 public:
  Document take() { return std::move(levels_.front().values.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  static bool binary(Document::binary_t& /*value*/) { return false; }  // JSON has none
  bool start_object(std::size_t /*size*/) { return descend(); }
  bool start_array(std::size_t /*size*/) { return descend(); }

  bool key(std::string& name) {
    levels_.back().keys.push_back(name);
    return true;
  }

  bool end_array() { return add(ascend().values); }

  bool end_object() {
    Level level = ascend();
    Document::object_t members;
    members.reserve(level.keys.size());
    for (std::size_t i = 0; i < level.keys.size(); ++i) {
      members.emplace_back(std::move(level.keys[i]), std::move(level.values[i]));
    }
    return add(std::move(members));
  }

  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const std::exception& error) {
    const std::string_view reason = error.what();
    fail("the body is not valid JSON: {}", reason.substr(reason.find(' ') + 1, 200));
  }

 private:
  struct Level {
    std::vector<std::string> keys;
    Document::array_t values;
  };

  bool add(Document value) {
    if (++values_ > most_values) fail("the body holds more than {} JSON values", most_values);
    levels_.back().values.push_back(std::move(value));
    return true;
  }

  bool descend() {
    if (std::ssize(levels_) > deepest_body) {
      fail("the body is nested more than {} levels deep", deepest_body);
    }
    levels_.emplace_back();
    return true;
  }

  Level ascend() {
    Level level = std::move(levels_.back());
    levels_.pop_back();
    return level;
  }

  std::vector<Level> levels_ = std::vector<Level>(1);
  Size values_ = 0;
};

}  // namespace

Document parse_body(std::string text) {
  mend_surrogates(text);
  DocumentBuilder builder;
  Document::sax_parse(text, &builder);
  return builder.take();
}

std::string to_text(const Document& document) {
  return document.dump(-1, ' ', false, Document::error_handler_t::replace);
}

}  // namespace kogia::server
