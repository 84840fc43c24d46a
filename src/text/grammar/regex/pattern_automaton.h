#pragma once

#include <cstdint>
#include <vector>

#include "base/integers.h"
#include "text/grammar/character_sets.h"

namespace kogia::grammar {

enum class Dialect : std::uint8_t {
  schema,  // ECMAScript's, which finds a match anywhere in the text
  whole,   // that of Rust's regex crate, which must match all of the text
  lark,    // the same, but for what would depend on the text around a terminal
};

// A regular expression. It starts in state 1, and state 0 has only an edge that is `matched`.
struct PatternAutomaton {
  struct Edge {
    // Labels that read nothing. The others are indices of sets.
    static constexpr int always = -1;
    static constexpr int at_start = -2;
    static constexpr int at_end = -3;
    static constexpr int if_ahead =
        -4;  // a lookahead, which starts in the state after the edge's own
    static constexpr int unless_ahead = -5;
    static constexpr int matched = -6;  // whatever follows

    int to = 0;
    int label = always;
  };

  std::vector<std::vector<Edge>> states;
  std::vector<CharacterSet> sets;
};

// Takes states and edges from `budget`. An Error once it is overdrawn.
void pay_for_pattern(Size& budget, Size cost);

// An Error says what is malformed or not supported.
PatternAutomaton read_pattern(std::string_view pattern, Dialect dialect, Size& budget);

// In the dialect of schemas.
std::string pattern_for_all(const std::vector<std::string_view>& patterns);
std::string pattern_against(std::string_view pattern);
std::string pattern_for_texts(const std::vector<std::string_view>& texts);

}  // namespace kogia::grammar
