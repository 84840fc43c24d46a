#include "text/grammar/lark_rules.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "text/grammar/named_rules.h"
#include "text/utf8.h"

namespace kogia::grammar {
namespace {

constexpr std::size_t largest_lark = 256 << 10;
constexpr int deepest_lark = 32;
constexpr int most_repeats = 1'000'000;

std::string common_terminal(std::string_view name) {
  const std::string decimal = R"(([0-9]+\.[0-9]*|\.[0-9]+))";
  const std::string exponent = "([eE][+-]?[0-9]+)";
  const std::string fraction = "([0-9]+" + exponent + "|" + decimal + exponent + "?)";
  const std::string number = "(" + fraction + "|[0-9]+)";
  const std::map<std::string_view, std::string> patterns{
      {"DIGIT", "[0-9]"},
      {"HEXDIGIT", "[0-9a-fA-F]"},
      {"INT", "[0-9]+"},
      {"SIGNED_INT", "[+-]?[0-9]+"},
      {"DECIMAL", decimal},
      {"FLOAT", fraction},
      {"SIGNED_FLOAT", "[+-]?" + fraction},
      {"NUMBER", number},
      {"SIGNED_NUMBER", "[+-]?" + number},
      {"ESCAPED_STRING", R"("([^"\\\n]|\\.)*")"},
      {"LCASE_LETTER", "[a-z]"},
      {"UCASE_LETTER", "[A-Z]"},
      {"LETTER", "[a-zA-Z]"},
      {"WORD", "[a-zA-Z]+"},
      {"CNAME", "[_a-zA-Z][_a-zA-Z0-9]*"},
      {"WS_INLINE", R"([ \t]+)"},
      {"WS", R"([ \t\f\r\n]+)"},
      {"CR", R"(\r)"},
      {"LF", R"(\n)"},
      {"NEWLINE", R"((\r?\n)+)"},
      {"SH_COMMENT", "#.*"},
      {"CPP_COMMENT", "//.*"},
      {"SQL_COMMENT", "--.*"},
      {"C_COMMENT", R"(/\*([^*]|\*+[^*/])*\*+/)"},
  };
  const auto found = patterns.find(name);
  if (found == patterns.end()) fail("`common` has no `{:.100}`", name);
  return found->second;
}

bool is_terminal(std::string_view name) {
  return std::ranges::none_of(name, [](unsigned char c) { return std::islower(c) != 0; });
}

class LarkReader {
 public:
  LarkReader(SharedRules& shared, std::string_view definition, Spelling spelling)
      : shared_(shared),
        rules_(shared.rules),
        spelling_(spelling),
        all_(definition),
        rest_(definition) {}

  Rule read() && {
    take("\uFEFF");
    try {
      for (skip_lines(); !rest_.empty(); skip_lines()) {
        take("%") ? directive() : definition();
        if (!rest_.empty() && !take("\n")) unexpected();
      }
    } catch (const Error& error) {
      fail("line {}: {}", 1 + std::count(all_.data(), rest_.data(), '\n'), error.what());
    }
    const Rule start = names_.named("start").whole;
    names_.finish();
    rules_.define(ignored_, ignores_);
    return rules_.sequence({start, skipped_});
  }

 private:
  // Spaces and comments, as far as the line's end.
  void skip() {
    rest_ = trimmed_start(rest_, " \t\r");
    if (rest_.starts_with("//") || rest_.starts_with('#'))
      rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
  }

  void skip_lines() {
    while (take("\n")) continue;
  }

  bool sees(std::string_view text) {
    skip();
    return rest_.starts_with(text);
  }

  bool take(std::string_view text) {
    if (!sees(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  [[noreturn]] void unexpected() const {
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    if (line.empty()) fail("it ends too soon");
    fail("`{:.40}` is malformed or not supported", line);
  }

  void expect(std::string_view text) {
    if (!take(text)) unexpected();
  }

  // The letters and digits that come next, perhaps none.
  std::string_view word() {
    std::size_t size = 0;
    while (size < rest_.size() &&
           (is_ascii_word_character(rest_[size]) ||
            (size > 0 && rest_[size] == '-' && !rest_.substr(size).starts_with("->"))))
      ++size;
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view name() {
    skip();
    const std::string_view text = word();
    if (text.empty()) unexpected();
    return text;
  }

  int count() {
    skip();
    int value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0 || value > most_repeats) unexpected();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  void directive() {
    const std::string_view kind = name();
    if (kind == "ignore") {
      in_terminal_ = true;
      return ignores_.push_back(alternatives(0).whole);
    }
    if (kind != "import") fail("%{:.40} is not supported", kind);
    if (name() != "common") fail("%import takes only from `common`");
    const bool several = take("(");
    if (!several) expect(".");
    do {
      const std::string_view imported = name();
      names_.define(take("->") ? name() : imported,
                    NamedRules::plain(pattern(common_terminal(imported))));
    } while (several && take(","));
    if (several) expect(")");
    skip();
  }

  // The marks before a rule's name, and its priority, only shape a parse tree.
  void definition() {
    take("!");
    take("?");
    const std::string_view defined = name();
    in_terminal_ = is_terminal(defined);
    if (take(".")) {
      if (in_terminal_) fail("a terminal's priority is not supported");
      take("-");
      count();
    }
    if (sees("{")) fail("templates are not supported");
    expect(":");
    names_.define(defined, alternatives(0));
  }

  Expression alternatives(int depth) {
    if (depth > deepest_lark) fail("groups are nested more than {} deep", deepest_lark);
    std::vector<Expression> ways;
    while (true) {
      ways.push_back(sequence(depth));
      if (take("->")) name();
      skip();
      const std::string_view line_end = rest_;
      skip_lines();
      if (take("|")) continue;
      if (depth == 0) rest_ = line_end;
      return names_.either(ways);
    }
  }

  Expression sequence(int depth) {
    std::optional<Expression> first;
    std::vector<Rule> later;
    while (true) {
      if (depth > 0) skip_lines();
      if (sees("->") || rest_.substr(0, 1).find_first_of("\n|)]") == 0 || rest_.empty()) break;
      Expression part = repeats(atom(depth));
      if (first) later.push_back(part.whole);
      if (!first) first = std::move(part);
    }
    if (!first) return NamedRules::plain(RuleSet::empty);
    return later.empty() ? *first : names_.followed(std::move(*first), rules_.sequence(later));
  }

  Expression repeats(const Expression& item) {
    int least = 0;
    int most = unbounded;
    if (take("?")) {
      most = 1;
    } else if (take("+")) {
      least = 1;
    } else if (take("~")) {
      least = count();
      most = take("..") ? count() : least;
    } else if (take("{")) {
      if (!sees(",")) least = count();
      most = !take(",") ? least : sees("}") ? unbounded : count();
      expect("}");
    } else if (!take("*")) {
      return item;
    }
    if (least > most) fail("a repeat's least count is above its most");
    return names_.repeated(item, least, most);
  }

  Expression atom(int depth) {
    if (sees("(") || sees("[")) {
      const bool optional = take("[");
      if (!optional) take("(");
      const Expression group = alternatives(depth + 1);
      expect(optional ? "]" : ")");
      return optional ? names_.repeated(group, 0, 1) : group;
    }
    if (sees("\"")) return terminal(string());
    if (sees("/")) return terminal(regex());
    const std::string_view used = name();
    if (in_terminal_ && !is_terminal(used)) fail("a terminal cannot use the rule `{:.100}`", used);
    const Expression reference = names_.named(used);
    return is_terminal(used) && !in_terminal_ ? terminal(reference.whole) : reference;
  }

  // What %ignore names may stand between terminals, but not within one.
  Expression terminal(Rule rule) {
    return NamedRules::plain(in_terminal_ ? rule : rules_.sequence({skipped_, rule}));
  }

  // From the delimiter that comes next to its match, with both.
  std::string_view delimited() {
    std::size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0] && rest_[end] != '\n')
      end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size() || rest_[end] == '\n') unexpected();
    return std::exchange(rest_, rest_.substr(end + 1)).substr(0, end + 1);
  }

  // Its escapes are JSON's, and \x.
  std::string quoted() {
    if (!sees("\"")) unexpected();
    const std::string_view written = delimited();
    std::string json;
    for (std::size_t at = 0; at < written.size(); ++at) {
      const std::string_view piece = written.substr(at, written[at] == '\\' ? 2 : 1);
      json += piece == "\\x" ? "\\u00" : piece == "\t" ? "\\t" : piece;
      at += piece.size() - 1;
    }
    const auto text = nlohmann::json::parse(json, nullptr, false);
    if (text.is_discarded()) fail("the string {:.40} has an escape that is not supported", written);
    return text.get<std::string>();
  }

  Rule string() {
    const std::string text = quoted();
    const std::string_view end = rest_;
    if (word() == "i") {
      std::vector<Rule> letters;
      for (const char32_t code : code_points(text))
        letters.push_back(shared_.characters.one_of(in_any_case({{code, code}}), spelling_));
      return rules_.sequence(letters);
    }
    rest_ = end;
    if (!take("..")) return shared_.characters.literal(text, spelling_);
    const std::u32string first = code_points(text);
    const std::u32string last = code_points(quoted());
    if (first.size() != 1 || last.size() != 1 || first > last)
      fail("a range must go from one character up to another");
    return shared_.characters.one_of({{first[0], last[0]}}, spelling_);
  }

  Rule regex() {
    const std::string_view written = delimited();
    const std::string_view end = rest_;
    std::string_view flags = word();
    if (flags.find_first_not_of("imslux") != std::string_view::npos) {  // it is the next name
      flags = {};
      rest_ = end;
    }
    try {
      return pattern(fmt::format("(?{}){}", flags, written.substr(1, written.size() - 2)));
    } catch (const Error& error) {
      fail("{:.100}{:.10}: {}", written, flags, error.what());
    }
  }

  Rule pattern(std::string_view text) {
    return shared_.patterns.text(text, Dialect::lark, spelling_);
  }

  SharedRules& shared_;
  RuleSet& rules_;
  Spelling spelling_;
  std::string_view all_;
  std::string_view rest_;
  NamedRules names_{rules_};
  bool in_terminal_ = false;
  std::vector<Rule> ignores_;
  Rule ignored_ = rules_.declare();
  Rule skipped_ = rules_.repeat(ignored_);
};

}  // namespace

Rule lark_rule(SharedRules& shared, std::string_view definition, Spelling spelling) {
  if (definition.size() > largest_lark) fail("it is longer than {} bytes", largest_lark);
  require_utf8(definition);
  return LarkReader(shared, definition, spelling).read();
}

}  // namespace kogia::grammar
