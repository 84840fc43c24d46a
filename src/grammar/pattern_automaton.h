#pragma once

#include <optional>
#include <vector>

#include "grammar/characters.h"

namespace kogia::grammar {

// Reads the strings in which a regular expression finds a match. It starts in state 0, to which no
// edge leads, and accepts in its last state.
struct PatternAutomaton {
  struct Edge {
    // Labels that read nothing. The others are indices of sets.
    static constexpr int always = -1;
    static constexpr int at_start = -2;
    static constexpr int at_end = -3;

    int to = 0;
    int label = always;
  };

  std::vector<std::vector<Edge>> states;
  std::vector<CharacterSet> sets;
};

// ECMAScript's syntax, without lookaround, back references, \b and \p. Nothing for a pattern that
// uses those, is malformed, or overdraws `budget`, which pays for each state.
std::optional<PatternAutomaton> read_pattern(std::string_view pattern, Size& budget);

}  // namespace kogia::grammar
