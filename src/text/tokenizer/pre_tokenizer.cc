#include "text/tokenizer/pre_tokenizer.h"

#include "base/fail.h"
#include "text/utf8.h"

namespace kogia {
namespace {

using Behavior = SplitRule::Behavior;

constexpr std::size_t most_steps = 64;  // each is a level of recursion

// Calls visit(begin, matched) on matches and gaps that cover `text`. A match may be empty.
template <class Visit>
void for_spans(const Pattern& pattern, std::string_view text, Matcher& matcher,
               const Visit& visit) {
  std::size_t covered = 0;
  bool any = false;
  for (std::size_t from = 0; from < text.size();) {
    const auto match = matcher.find(pattern, text, from);
    if (!match) break;
    if (any && match->end == covered) {  // an empty match that touches the last one is passed over
      from += first_character(text.substr(from)).bytes;
      continue;
    }
    if (covered < match->begin) visit(covered, false);
    visit(match->begin, true);
    covered = from = match->end;
    any = true;
  }
  if (covered < text.size()) visit(covered, false);
}

bool joins(Behavior behavior, bool left_matched, bool right_matched) {
  switch (behavior) {
    case Behavior::merged_with_previous:
      return !left_matched && right_matched;
    case Behavior::merged_with_next:
      return left_matched && !right_matched;
    case Behavior::contiguous:
      return left_matched == right_matched;
    default:
      return false;
  }
}

}  // namespace

PreTokenizer::PreTokenizer(std::span<const SplitRule> rules) {
  if (rules.size() > most_steps) fail("pre_tokenizer has more than {} steps", most_steps);
  for (const SplitRule& rule : rules) steps_.push_back({rule, Pattern(rule.pattern)});
}

void PreTokenizer::split(std::string_view text, Matcher& matcher, const Visit& visit) const {
  apply(steps_, text, matcher, visit);
}

void PreTokenizer::apply(std::span<const Step> steps, std::string_view text, Matcher& matcher,
                         const Visit& visit) {
  if (text.empty()) return;
  if (steps.empty()) return visit(text);
  const SplitRule& rule = steps[0].rule;
  std::string spaced;
  if (rule.prefix_space && text[0] != ' ') text = spaced.append(" ").append(text);

  std::size_t start = 0;  // of the piece that is still growing
  bool last_matched = false;
  const auto finish_piece = [&](std::size_t end) {
    if (!(last_matched && rule.behavior == Behavior::removed)) {
      apply(steps.subspan(1), text.substr(start, end - start), matcher, visit);
    }
    start = end;
  };
  for_spans(steps[0].pattern, text, matcher, [&](std::size_t begin, bool found) {
    const bool matched = found != rule.invert;
    if (!joins(rule.behavior, last_matched, matched)) finish_piece(begin);
    last_matched = matched;
  });
  finish_piece(text.size());
}

}  // namespace kogia
