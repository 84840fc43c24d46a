#include "chat/markup_rules.h"

#include <map>

#include "text/utf8.h"

namespace kogia::chat {

Rule MarkupRules::markup(std::string_view text) {
  std::vector<Rule> parts;
  for (const TokenId id : tokenizer_.encode(text)) {
    const bool strictly = tags_ == Tags::control_tokens && tokenizer_.is_control(id);
    std::vector<Rule> ways;
    if (!strictly) ways.push_back(grammar_.literal(tokenizer_.bytes(id)));
    if (strictly || tokenizer_.is_special(id)) ways.push_back(grammar_.token(id));
    parts.push_back(ways.size() == 1 ? ways[0] : grammar_.choice(ways));
  }
  return grammar_.sequence(parts);
}

Rule MarkupRules::joined(Rule item, std::string_view between, int most) {
  return grammar_.sequence(
      {item, grammar_.repeat(grammar_.sequence({markup(between), item}), 0, most)});
}

Rule MarkupRules::run_not_starting(const Markers& starts) {
  std::map<std::string_view, Markers> rests;
  for (const std::string_view start : starts) {
    if (start.empty()) return grammar_.choice({});
    const std::size_t first = first_character(start).bytes;
    rests[start.substr(0, first)].push_back(start.substr(first));
  }
  std::vector<Rule> ways;
  std::string firsts;
  for (const auto& [first, rest] : rests) {
    firsts += first;
    ways.push_back(grammar_.sequence({grammar_.literal(first), run_not_starting(rest)}));
  }
  const Rule others = grammar_.repeat(grammar_.character_except("<"));
  ways.push_back(grammar_.sequence({grammar_.character_except('<' + firsts), others}));
  return grammar_.optional(grammar_.choice(ways));
}

Rule MarkupRules::text_without(Markers markers) {
  for (std::string_view& marker : markers) marker.remove_prefix(1);
  const Rule from_bracket = grammar_.sequence({grammar_.literal("<"), run_not_starting(markers)});
  return grammar_.sequence(
      {grammar_.repeat(grammar_.character_except("<")), grammar_.repeat(from_bracket)});
}

}  // namespace kogia::chat
