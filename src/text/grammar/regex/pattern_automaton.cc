#include "text/grammar/regex/pattern_automaton.h"

#include <algorithm>
#include <cctype>

#include "base/fail.h"
#include "text/grammar/rule_set.h"
#include "text/utf8.h"

namespace kogia::grammar {
namespace {

using Edge = PatternAutomaton::Edge;

constexpr int deepest_group = 32;
constexpr int largest_count = 100'000;

constexpr std::string_view anywhere = R"([\s\S]*)";

void expect(bool condition, const char* fault = "it is malformed") {
  if (!condition) fail("{}", fault);
}

// Thompson's construction. Each function goes on from the last state, and ends in a new last state.
class PatternReader {
 public:
  PatternReader(std::string_view pattern, Dialect dialect, Size& budget)
      : codes_(code_points(pattern)), rest_(codes_), dialect_(dialect), budget_(budget) {}

  PatternAutomaton read() && {
    link(add_state(), 0, Edge::matched);
    add_state();
    if (dialect_ == Dialect::schema) {
      link(last(), last(), label_of(complement({})));
      advance();
    }
    alternatives(0);
    expect(rest_.empty());
    if (dialect_ != Dialect::schema) advance(Edge::at_end);
    link(last(), last(), Edge::matched);
    return std::move(result_);
  }

 private:
  struct Flags {
    bool any_case = false;
    bool dot_all = false;
  };

  [[nodiscard]] bool is_rust() const { return dialect_ != Dialect::schema; }
  [[nodiscard]] int last() const { return std::ssize(result_.states) - 1; }

  int add_state() {
    pay_for_pattern(budget_, 1);
    result_.states.emplace_back();
    return last();
  }

  void link(int from, int to, int label = Edge::always) {
    result_.states[from].push_back({to, label});
  }

  void advance(int label = Edge::always) {
    const int from = last();
    link(from, add_state(), label);
  }

  int label_of(CharacterSet set) {
    pay_for_pattern(budget_, std::ssize(set) / 4);
    result_.sets.push_back(std::move(set));
    return std::ssize(result_.sets) - 1;
  }

  bool take(std::u32string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t next() {
    expect(!rest_.empty());
    const char32_t code = rest_.front();
    rest_.remove_prefix(1);
    return code;
  }

  void alternatives(int depth) {
    expect(depth <= deepest_group, "its groups are nested more than 32 deep");
    const int from = last();
    std::vector<int> ends;
    do {
      link(from, add_state());
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') term(depth);
      ends.push_back(last());
    } while (take(U"|"));
    add_state();
    for (const int end : ends) link(end, last());
  }

  void term(int depth) {
    if (take(U"^") || take(U"\\A")) return advance(Edge::at_start);
    if (take(U"$") || take(U"\\z") || take(U"\\Z")) return advance(Edge::at_end);
    advance();
    const int first = last();
    atom(depth);
    if (take(U"*")) {
      repeat(first, 0, unbounded);
    } else if (take(U"+")) {
      repeat(first, 1, unbounded);
    } else if (take(U"?")) {
      repeat(first, 0, 1);
    } else if (rest_.size() > 1 && rest_[0] == '{' && digit_value(rest_[1], 10) >= 0) {
      next();
      const int least = number();
      const int most = !take(U",") ? least : rest_.starts_with(U"}") ? unbounded : number();
      expect(take(U"}") && least <= most);
      repeat(first, least, most);
    } else {
      return;
    }
    // A lazy repeat matches the same strings, but would end a terminal sooner.
    expect(!take(U"?") || dialect_ != Dialect::lark, "lazy repeats are not supported");
  }

  // Replaces the states from `first` on with copies of them.
  void repeat(int first, int least, int most) {
    const std::vector body(result_.states.begin() + first, result_.states.end());
    result_.states.resize(first + 1);
    result_.states[first].clear();
    std::vector<int> ends;
    for (int copy = 0; copy < (most == unbounded ? std::max(least, 1) : most); ++copy) {
      if (copy >= least) ends.push_back(last());
      const int entry = last() + 1;
      link(last(), entry);
      for (const std::vector<Edge>& edges : body) {
        add_state();
        for (const Edge& edge : edges) link(last(), edge.to + entry - first, edge.label);
      }
      if (most == unbounded && copy + 1 >= least) link(last(), entry);
    }
    advance();
    for (const int end : ends) link(end, last());
  }

  void atom(int depth) {
    if (take(U"(")) {
      group(depth + 1);
    } else if (take(U"[")) {
      advance(label_of(bracketed()));
    } else if (take(U".")) {
      const char* const breaks = is_rust() ? "\n" : "\n\r\u2028\u2029";
      advance(label_of(characters_except(flags_.dot_all ? "" : breaks)));
    } else {
      expect(rest_[0] != '*' && rest_[0] != '+' && rest_[0] != '?' && !rest_.starts_with(U"{,"));
      advance(label_of(cased(single())));
    }
  }

  void group(int depth) {
    const Flags outer = flags_;
    const int from = last();
    int label = Edge::always;
    expect(!take(U"?<=") && !take(U"?<!"), "lookbehind is not supported");
    if (take(U"?<") || take(U"?P<")) {
      while (next() != '>') continue;
    } else if (rest_.starts_with(U"?=") || rest_.starts_with(U"?!")) {
      expect(dialect_ != Dialect::lark, "lookahead is not supported");
      next();
      label = next() == '=' ? Edge::if_ahead : Edge::unless_ahead;
      add_state();
    } else if (take(U"?")) {
      for (bool on = true; !take(U":");) {
        const char32_t flag = next();
        if (flag == ')') return advance();  // they hold to the end of the group around
        expect(flag == 'i' || flag == 's' || flag == '-' || (flag == 'u' && on),
               "of flags, only i, s and u are supported");
        on = on && flag != '-';
        if (flag == 'i') flags_.any_case = on;
        if (flag == 's') flags_.dot_all = on;
      }
    }
    alternatives(depth);
    expect(take(U")"));
    flags_ = outer;
    if (label == Edge::always) return;
    link(last(), last(), Edge::matched);
    link(from, add_state(), label);
  }

  CharacterSet cased(CharacterSet set) {
    if (!flags_.any_case) return merged(std::move(set));
    if (set.size() > 1) pay_for_pattern(budget_, 50);
    return in_any_case(std::move(set));
  }

  CharacterSet bracketed() {
    const bool negated = take(U"^");
    const auto is_one = [](const CharacterSet& set) {
      return set.size() == 1 && set[0].first == set[0].second;
    };
    CharacterSet all;
    if (is_rust() && take(U"]")) all.emplace_back(']', ']');
    while (!take(U"]")) {
      const bool operation = rest_.starts_with(U"[") || rest_.starts_with(U"&&") ||
                             rest_.starts_with(U"--") || rest_.starts_with(U"~~");
      expect(!(is_rust() ? operation : rest_.starts_with(U"[:") && rest_.find(U":]") < 10),
             "classes within a class are not supported");
      CharacterSet set = single();
      if (is_one(set) && !rest_.starts_with(U"-]") && take(U"-")) {
        const CharacterSet end = single();
        expect(is_one(end) && set[0].first <= end[0].first);
        set[0].second = end[0].first;
      }
      all.insert(all.end(), set.begin(), set.end());
    }
    return negated ? complement(cased(all)) : cased(all);
  }

  // A character, or an escape.
  CharacterSet single() {
    char32_t code = next();
    if (code != '\\') return {{code, code}};
    code = next();
    if (const std::size_t at = std::u32string_view(U"dwspDWSP").find(code); at < 8) {
      const CharacterSet set = at % 4 == 3 ? category() : class_set(U"dws"[at % 4], is_rust());
      pay_for_pattern(budget_, std::ssize(set) / 4);
      return at < 4 ? set : complement(cased(set));
    }
    if (const std::size_t at = std::u32string_view(U"tnvfr").find(code); at < 5) {
      code = '\t' + at;
    } else if (code == 'x' || code == 'u') {
      code = hexadecimal(code == 'x' ? 2 : 4);
      expect(code < 0xD800 || code > 0xDFFF, "escaped surrogates are not supported");
    } else if (code == '0' && (rest_.empty() || digit_value(rest_[0], 10) < 0)) {
      code = 0;
    } else if (code < 0x80 &&
               (std::isalnum(code) != 0 || (is_rust() && (code == '<' || code == '>')))) {
      fail("\\{} is not supported", static_cast<char>(code));
    }
    return {{code, code}};
  }

  CharacterSet category() {
    std::string name;
    const bool braced = take(U"{");
    do {
      append_character(name, next());
    } while (braced && !take(U"}"));
    std::optional<CharacterSet> set = category_set(name);
    if (!set) fail("\\p takes only a general category, such as L or Nd, and not {:.40}", name);
    return std::move(*set);
  }

  static int digit_value(char32_t code, int base) {
    const std::size_t at = std::u32string_view(U"0123456789abcdefABCDEF").find(code);
    const int value = at < 16 ? at : at < 22 ? at - 6 : base;
    return value < base ? value : -1;
  }

  // So many digits, or any number between braces.
  char32_t hexadecimal(int digits) {
    const bool braced = take(U"{");
    char32_t value = 0;
    do {
      const int digit = digit_value(next(), 16);
      value = value * 16 + digit;
      expect(digit >= 0 && value <= last_code_point);
    } while (braced ? !take(U"}") : --digits > 0);
    return value;
  }

  int number() {
    int value = 0;
    while (!rest_.empty() && digit_value(rest_[0], 10) >= 0) {
      value = value * 10 + digit_value(next(), 10);
      expect(value <= largest_count, "it is too large");
    }
    return value;
  }

  std::u32string codes_;
  std::u32string_view rest_;
  Dialect dialect_;
  Flags flags_;
  Size& budget_;
  PatternAutomaton result_;
};

}  // namespace

void pay_for_pattern(Size& budget, Size cost) {
  expect((budget -= cost) >= 0, "it is too large, alone or with the other patterns");
}

PatternAutomaton read_pattern(std::string_view pattern, Dialect dialect, Size& budget) {
  pay_for_pattern(budget, std::ssize(pattern));
  return PatternReader(pattern, dialect, budget).read();
}

std::string pattern_for_all(const std::vector<std::string_view>& patterns) {
  if (patterns.size() == 1) return std::string(patterns[0]);
  std::string all = "^";
  for (std::size_t at = 1; at < patterns.size(); ++at)
    all += fmt::format("(?={}({}))", anywhere, patterns[at]);
  return fmt::format("{}{}({})", all, anywhere, patterns.at(0));
}

std::string pattern_against(std::string_view pattern) {
  return fmt::format("^(?!{}({}))", anywhere, pattern);
}

std::string pattern_for_texts(const std::vector<std::string_view>& texts) {
  std::string choices = "[]";
  for (const std::string_view text : texts) {
    choices += '|';
    for (const char byte : text) {
      if (std::ispunct(static_cast<unsigned char>(byte)) != 0) choices += '\\';
      choices += byte;
    }
  }
  return "^(" + choices + ")$";
}

}  // namespace kogia::grammar
