#include "grammar/pattern_automaton.h"

#include <algorithm>
#include <cctype>

namespace kogia::grammar {
namespace {

using Edge = PatternAutomaton::Edge;

constexpr int deepest_group = 32;
constexpr int largest_count = 100'000;

struct UnreadablePattern {};

void expect(bool condition) {
  if (!condition) throw UnreadablePattern();
}

// Thompson's construction. Each function goes on from the last state, and ends in a new last state.
class PatternReader {
 public:
  PatternReader(std::string_view pattern, Size& budget)
      : codes_(code_points(pattern)), rest_(codes_), budget_(budget) {}

  PatternAutomaton read() && {
    add_state();
    skip_any_text();
    alternatives(0);
    expect(rest_.empty());
    skip_any_text();
    return std::move(result_);
  }

 private:
  [[nodiscard]] int last() const { return std::ssize(result_.states) - 1; }

  int add_state() {
    expect(--budget_ >= 0);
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
    result_.sets.push_back(std::move(set));
    return std::ssize(result_.sets) - 1;
  }

  void skip_any_text() {
    advance();
    link(last(), last(), label_of(complement({})));
    advance();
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
    expect(depth <= deepest_group);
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
    if (take(U"^")) return advance(Edge::at_start);
    if (take(U"$")) return advance(Edge::at_end);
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
    take(U"?");  // a lazy repeat matches the same strings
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
      if (take(U"?<") || take(U"?P<")) {
        expect(!take(U"=") && !take(U"!"));
        while (next() != '>') continue;
      } else {
        take(U"?:");
      }
      alternatives(depth + 1);
      expect(take(U")"));
    } else if (take(U"[")) {
      advance(label_of(bracketed()));
    } else if (take(U".")) {
      advance(label_of(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})));
    } else {
      expect(rest_[0] != '*' && rest_[0] != '+' && rest_[0] != '?' && !rest_.starts_with(U"{,"));
      advance(label_of(single()));
    }
  }

  CharacterSet bracketed() {
    const bool negated = take(U"^");
    const auto is_one = [](const CharacterSet& set) {
      return set.size() == 1 && set[0].first == set[0].second;
    };
    CharacterSet all;
    while (!take(U"]")) {
      CharacterSet set = single();
      if (is_one(set) && !rest_.starts_with(U"-]") && take(U"-")) {
        const CharacterSet end = single();
        expect(is_one(end) && set[0].first <= end[0].first);
        set[0].second = end[0].first;
      }
      all.insert(all.end(), set.begin(), set.end());
    }
    return negated ? complement(all) : complement(complement(all));  // merges the ranges
  }

  // A character, or an escape.
  CharacterSet single() {
    char32_t code = next();
    if (code != '\\') return {{code, code}};
    code = next();
    const CharacterSet digits{{'0', '9'}};
    const CharacterSet word{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    const CharacterSet space{{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                             {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                             {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    if (const std::size_t at = std::u32string_view(U"dwsDWS").find(code); at < 6) {
      const CharacterSet& set = at % 3 == 0 ? digits : at % 3 == 1 ? word : space;
      return at < 3 ? set : complement(set);
    }
    if (const std::size_t at = std::u32string_view(U"tnvfr").find(code); at < 5) {
      code = '\t' + at;
    } else if (code == 'x' || code == 'u') {
      code = hexadecimal(code == 'x' ? 2 : 4);
      expect(code < 0xD800 || code > 0xDFFF);
    } else {
      expect(code >= 0x80 || std::isalnum(code) == 0);
    }
    return {{code, code}};
  }

  static int digit_value(char32_t code, int base) {
    const std::size_t at = std::u32string_view(U"0123456789abcdefABCDEF").find(code);
    const int value = at < 16 ? at : at < 22 ? at - 6 : base;
    return value < base ? value : -1;
  }

  int hexadecimal(int digits) {
    int value = 0;
    for (; digits > 0; --digits) {
      const int digit = digit_value(next(), 16);
      expect(digit >= 0);
      value = value * 16 + digit;
    }
    return value;
  }

  int number() {
    int value = 0;
    while (!rest_.empty() && digit_value(rest_[0], 10) >= 0) {
      value = value * 10 + digit_value(next(), 10);
      expect(value <= largest_count);
    }
    return value;
  }

  std::u32string codes_;
  std::u32string_view rest_;
  Size& budget_;
  PatternAutomaton result_;
};

}  // namespace

std::optional<PatternAutomaton> read_pattern(std::string_view pattern, Size& budget) {
  try {
    expect((budget -= std::ssize(pattern)) >= 0);
    return PatternReader(pattern, budget).read();
  } catch (const UnreadablePattern&) {
    return std::nullopt;
  }
}

}  // namespace kogia::grammar
