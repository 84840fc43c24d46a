#include "text/grammar/regex/pattern_rules.h"

#include <algorithm>
#include <unordered_map>

#include "text/grammar/regex/pattern_positions.h"

namespace kogia::grammar {
namespace {

// In states and edges. It stays well within the largest grammar.
constexpr Size all_patterns = 500'000;

// For each position, whether a match can be reached from it.
std::vector<bool> live_positions(PatternPositions& positions) {
  std::multimap<int, int> sources;
  std::vector<int> open;
  for (int at = 0; at < positions.size(); ++at) {
    for (const auto& [to, set] : positions.moves(at).reads) sources.emplace(to, at);
    if (positions.moves(at).accepts) open.push_back(at);
  }
  std::vector<bool> live(positions.size());
  while (!open.empty()) {
    const int at = open.back();
    open.pop_back();
    if (live[at]) continue;
    live[at] = true;
    for (auto [source, end] = sources.equal_range(at); source != end; ++source)
      open.push_back(source->second);
  }
  return live;
}

}  // namespace

PatternRules::PatternRules(RuleSet& rules, CharacterRules& characters)
    : rules_(rules), characters_(characters), budget_(all_patterns) {}

Rule PatternRules::text(std::string_view pattern, Dialect dialect, Spelling spelling, int least,
                        int most) {
  const Request request{pattern, dialect, spelling, least, most};
  if (const auto known = known_.find(request); known != known_.end()) return known->second;
  const Size granted = std::min(budget_, largest_pattern);
  Size left = granted;
  const Rule rule = build(request, left);
  budget_ -= granted - left;
  return known_[request] = rule;
}

// One rule for each position and each length so far, as far as length matters.
Rule PatternRules::build(const Request& request, Size& budget) {
  const auto& [pattern, dialect, spelling, least, most] = request;
  PatternPositions positions(pattern, dialect, budget);
  const std::vector<bool> live = live_positions(positions);
  if (!live[PatternPositions::start]) return RuleSet::nothing;
  // Positions with the same moves, such as those before and within a loop, share their rules.
  std::map<PatternPositions::Moves, int> firsts;
  std::vector<int> alike(live.size());
  for (int at = 0; at < std::ssize(live); ++at)
    alike[at] = firsts.try_emplace(positions.moves(at), at).first->second;
  std::vector<std::vector<std::pair<int, Rule>>> reads(live.size());
  for (int at = 0; at < std::ssize(live); ++at) {
    for (const auto& [to, set] : positions.moves(at).reads) {
      if (live[to]) reads[at].emplace_back(alike[to], characters_.one_of(set, spelling));
    }
  }

  std::unordered_map<Size, Rule> rests;
  std::vector<std::tuple<int, int, Rule>> open;
  const auto rest_from = [&](int position, int length) {
    const auto [entry, added] = rests.try_emplace(Size{position} << 32 | length);
    if (added) open.emplace_back(position, length, entry->second = rules_.declare());
    return entry->second;
  };
  const Rule whole = rest_from(PatternPositions::start, 0);
  while (!open.empty()) {
    const auto [at, length, rest] = open.back();
    open.pop_back();
    pay_for_pattern(budget, 1 + std::ssize(reads[at]));
    std::vector<Rule> alternatives;
    if (positions.moves(at).accepts && length >= least) alternatives.push_back(RuleSet::empty);
    if (length < most) {
      const int longer = most == unbounded ? std::min(length + 1, least) : length + 1;
      for (const auto& [to, character] : reads[at]) {
        alternatives.push_back(rules_.sequence({character, rest_from(to, longer)}));
      }
    }
    rules_.define(rest, alternatives);
  }
  return whole;
}

}  // namespace kogia::grammar
