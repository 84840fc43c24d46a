#include "text/python_literals.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/python_escape.h"
#include "text/utf8.h"

namespace kogia {
namespace {

constexpr int deepest_parentheses = 32;
constexpr std::size_t most_literal_bytes = 16'000'000;  // names that are added up could double it

struct PythonWord {
  enum class Kind : std::uint8_t { name, string, other };

  Kind kind = Kind::other;
  std::string text;  // of a string, its value
};

bool is_name_byte(unsigned char byte) {
  return is_ascii_word_character(static_cast<char>(byte)) || byte > 127;
}

std::optional<std::string> unescape_python(std::string_view body) {
  std::string value;
  for (std::size_t i = 0; i < body.size(); ++i) {
    if (body[i] != '\\') {
      value += body[i];
      continue;
    }
    const std::optional<PythonEscape> escape = read_python_escape(body.substr(i + 1));
    if (!escape) return std::nullopt;
    if (escape->code) append_character(value, *escape->code);
    i += escape->bytes;
  }
  return value;
}

// Cuts a file into logical lines, which go on inside brackets and after a backslash.
class PythonLines {
 public:
  PythonLines(std::string_view source, std::string_view origin) : rest_(source), origin_(origin) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  // Empty for a line that is indented.
  std::vector<PythonWord> next() {
    const bool indented = rest_[0] == ' ' || rest_[0] == '\t';
    std::vector<PythonWord> words;
    for (int depth = 0; !rest_.empty();) {
      const char first = rest_[0];
      const std::string_view name =
          take(std::find_if_not(rest_.begin(), rest_.end(), is_name_byte) - rest_.begin());
      if (name.size() <= 2 && (rest_.starts_with('"') || rest_.starts_with('\''))) {
        words.push_back(string(name));
      } else if (!name.empty()) {
        words.push_back({PythonWord::Kind::name, std::string(name)});
      } else if (first == '#') {
        take(rest_.find('\n'));
      } else if (rest_.starts_with("\\\n")) {
        take(2);
      } else if (take(1) == "\n" && depth <= 0) {
        break;
      } else if (std::isspace(first) == 0) {
        depth += first == '(' || first == '[' || first == '{' ? 1 : 0;
        depth -= first == ')' || first == ']' || first == '}' ? 1 : 0;
        words.push_back({PythonWord::Kind::other, {first}});
      }
    }
    if (indented) words.clear();
    return words;
  }

 private:
  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  PythonWord string(std::string_view prefix) {
    const std::string_view quote = take(rest_.starts_with(std::string(3, rest_[0])) ? 3 : 1);
    std::size_t end = 0;
    while (end < rest_.size() && !rest_.substr(end).starts_with(quote)) {
      end += rest_[end] == '\\' ? 2 : 1;
    }
    if (end >= rest_.size()) fail("{} has a string that never ends; download it again", origin_);
    const std::string_view body = take(end);
    take(quote.size());
    if (prefix == "r" || prefix == "R") return {PythonWord::Kind::string, std::string(body)};
    const bool plain = prefix.empty() || prefix == "u" || prefix == "U";
    const std::optional<std::string> value = plain ? unescape_python(body) : std::nullopt;
    return value ? PythonWord{PythonWord::Kind::string, *value} : PythonWord{};
  }

  std::string_view rest_;
  std::string_view origin_;
};

class PythonAssignments {
 public:
  explicit PythonAssignments(std::string_view origin) : origin_(origin) {}

  void read(std::vector<PythonWord> line) {
    if (line.empty() || line[0].kind != PythonWord::Kind::name) return;
    line_ = std::move(line);
    next_ = 1;
    const std::string& name = line_[0].text;
    std::map<std::string, std::string> found;
    const bool understood = assigns() && values(name, found) && next_ == line_.size();
    literals.erase(name);
    literals.erase(literals.lower_bound(name + '.'), literals.lower_bound(name + '/'));
    if (understood) literals.merge(found);
  }

  std::map<std::string, std::string> literals;

 private:
  [[nodiscard]] bool comes(PythonWord::Kind kind) const {
    return next_ < line_.size() && line_[next_].kind == kind;
  }

  bool skip(std::string_view sign) {
    const bool found = comes(PythonWord::Kind::other) && line_[next_].text == sign;
    next_ += found ? 1 : 0;
    return found;
  }

  bool assigns() {
    if (!skip(":")) return skip("=");
    for (; next_ < line_.size(); ++next_) {  // an annotation
      if (skip("=")) return true;
    }
    return false;
  }

  bool values(const std::string& name, std::map<std::string, std::string>& found) {
    if (!skip("{")) return sum(found[name], 0);
    while (!skip("}")) {
      std::string key;
      std::string value;
      append(key, name + '.');
      if (!sum(key, 0) || !skip(":") || !(digits(value) || sum(value, 0))) return false;
      found[key] = std::move(value);
      if (!skip(",")) return skip("}");
    }
    return true;
  }

  bool digits(std::string& value) {
    const bool found = comes(PythonWord::Kind::name) &&
                       line_[next_].text.find_first_not_of("0123456789") == std::string::npos;
    if (found) append(value, line_[next_++].text);
    return found;
  }

  bool sum(std::string& value, int depth) {
    do {
      if (comes(PythonWord::Kind::string)) {
        while (comes(PythonWord::Kind::string)) append(value, line_[next_++].text);
      } else if (comes(PythonWord::Kind::name) && literals.contains(line_[next_].text)) {
        append(value, literals[line_[next_++].text]);
      } else if (depth == deepest_parentheses || !skip("(") || !sum(value, depth + 1) ||
                 !skip(")")) {
        return false;
      }
    } while (skip("+"));
    return true;
  }

  void append(std::string& value, std::string_view more) {
    bytes_ += more.size();
    if (bytes_ > most_literal_bytes)
      fail("{} has over {} bytes of strings", origin_, most_literal_bytes);
    value += more;
  }

  std::string_view origin_;
  std::vector<PythonWord> line_;
  std::size_t next_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

std::map<std::string, std::string> python_literals(std::string_view source,
                                                   std::string_view origin) {
  try {
    require_utf8(source);
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
  const std::string text = with_plain_newlines(source);  // as Python does, in strings too
  PythonAssignments assignments(origin);
  for (PythonLines lines(text, origin); !lines.done();) assignments.read(lines.next());
  return std::move(assignments.literals);
}

}  // namespace kogia
