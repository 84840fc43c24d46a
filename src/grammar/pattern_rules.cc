#include "grammar/pattern_rules.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "grammar/pattern_automaton.h"

namespace kogia::grammar {
namespace {

// In states and edges. Together they stay well within the largest grammar.
constexpr Size largest_pattern = 150'000;
constexpr Size all_patterns = 500'000;

// What a state can do before it reads another character.
struct Reach {
  std::vector<PatternAutomaton::Edge> reads;
  bool accepts = false;
};

Reach reach_of(const PatternAutomaton& automaton, int state, Size& budget) {
  Reach reach;
  std::vector<std::pair<int, bool>> open{{state, false}};  // and whether the text has ended
  std::set<std::pair<int, bool>> seen;
  while (!open.empty()) {
    const auto [at, ended] = open.back();
    open.pop_back();
    if (!seen.emplace(at, ended).second) continue;
    --budget;
    reach.accepts |= at + 1 == std::ssize(automaton.states);
    for (const PatternAutomaton::Edge& edge : automaton.states[at]) {
      if (edge.label >= 0) {
        if (!ended) reach.reads.push_back(edge);
      } else if (edge.label != PatternAutomaton::Edge::at_start || state == 0) {
        open.emplace_back(edge.to, ended || edge.label == PatternAutomaton::Edge::at_end);
      }
    }
  }
  return reach;
}

}  // namespace

PatternRules::PatternRules(RuleSet& rules, CharacterRules& characters)
    : rules_(rules), characters_(characters), budget_(all_patterns) {}

std::optional<Rule> PatternRules::text(std::string_view pattern, int least, int most,
                                       Spelling spelling) {
  const auto [entry, added] = known_.try_emplace({std::string(pattern), least, most, spelling});
  if (added) {
    const Size granted = std::min(budget_, largest_pattern);
    Size left = granted;
    entry->second = build(pattern, least, most, spelling, left);
    budget_ -= granted - std::max<Size>(left, 0);
  }
  return entry->second;
}

// One rule for each state of the automaton and each length so far, as far as length matters.
std::optional<Rule> PatternRules::build(std::string_view pattern, int least, int most,
                                        Spelling spelling, Size& budget) {
  const std::optional<PatternAutomaton> automaton = read_pattern(pattern, budget);
  if (!automaton) return std::nullopt;
  std::vector<Rule> sets;
  for (const CharacterSet& set : automaton->sets) sets.push_back(characters_.one_of(set, spelling));

  std::vector<std::optional<Reach>> reaches(automaton->states.size());
  std::unordered_map<Size, Rule> rests;
  std::vector<std::tuple<int, int, Rule>> open;
  const auto rest_from = [&](int state, int length) {
    const auto [entry, added] = rests.try_emplace(Size{state} << 32 | length);
    if (added) open.emplace_back(state, length, entry->second = rules_.declare());
    return entry->second;
  };
  const Rule whole = rest_from(0, 0);
  while (!open.empty()) {
    const auto [state, length, rest] = open.back();
    open.pop_back();
    std::optional<Reach>& reach = reaches[state];
    if (!reach) reach = reach_of(*automaton, state, budget);
    if ((budget -= 1 + std::ssize(reach->reads)) < 0) return std::nullopt;
    std::vector<Rule> alternatives;
    if (reach->accepts && length >= least) alternatives.push_back(RuleSet::empty);
    if (length < most) {
      const int longer = most == unbounded ? std::min(length + 1, least) : length + 1;
      for (const PatternAutomaton::Edge& edge : reach->reads) {
        alternatives.push_back(rules_.sequence({sets[edge.label], rest_from(edge.to, longer)}));
      }
    }
    rules_.define(rest, alternatives);
  }
  return whole;
}

}  // namespace kogia::grammar
