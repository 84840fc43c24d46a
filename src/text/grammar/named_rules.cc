#include "text/grammar/named_rules.h"

#include <utility>

#include "base/fail.h"

namespace kogia::grammar {
namespace {

constexpr int longest_chain = 200;

}  // namespace

NamedRules::Definition& NamedRules::definition(std::string_view name) {
  const auto [entry, added] = definitions_.try_emplace(name);
  if (added) entry->second.rule = rules_.declare();
  return entry->second;
}

Expression NamedRules::named(std::string_view name) {
  return {.whole = definition(name).rule, .after = {{name, RuleSet::empty}}};
}

Expression NamedRules::followed(Expression first, Rule rest) {
  first.whole = rules_.sequence({first.whole, rest});
  first.others = rules_.sequence({first.others, rest});
  for (auto& [name, after] : first.after) after = rules_.sequence({after, rest});
  return first;
}

// Leaves `whole` aside.
void NamedRules::merge(Expression& into, const Expression& more) {
  into.others = rules_.choice({into.others, more.others});
  for (const auto& [name, rest] : more.after) {
    const auto [entry, added] = into.after.try_emplace(name, rest);
    if (!added) entry->second = rules_.choice({entry->second, rest});
  }
}

Expression NamedRules::either(const std::vector<Expression>& ways) {
  if (ways.size() == 1) return ways[0];
  Expression all;
  std::vector<Rule> wholes;
  for (const Expression& way : ways) {
    wholes.push_back(way.whole);
    merge(all, way);
  }
  all.whole = rules_.choice(wholes);
  return all;
}

Expression NamedRules::repeated(const Expression& item, int least, int most) {
  Expression all;
  if (most > 0)
    all = followed(item, rules_.repeat(item.whole, least - 1, most == unbounded ? most : most - 1));
  if (least == 0) all.others = rules_.optional(all.others);
  all.whole = rules_.repeat(item.whole, least, most);
  return all;
}

void NamedRules::define(std::string_view name, Expression body) {
  Definition& entry = definition(name);
  if (entry.stage != Definition::Stage::missing) fail("`{:.100}` is defined twice", name);
  entry.stage = Definition::Stage::given;
  entry.body = std::move(body);
}

void NamedRules::finish() {
  for (const auto& [name, entry] : definitions_) solve(name, 0);
}

// Leaves in the body's `after` only names that were being solved when this one was met.
void NamedRules::solve(std::string_view name, int depth) {
  using enum Definition::Stage;
  Definition& own = definitions_.at(name);
  if (own.stage == missing) fail("`{:.100}` is not defined", name);
  if (own.stage != given) return;
  if (depth > longest_chain) fail("over {} rules each begin with the next", longest_chain);
  own.stage = begun;
  Expression open = std::exchange(own.body, {});
  const Rule as_written = open.whole;
  Expression body;
  bool recursive = false;
  while (!open.after.empty()) {
    const auto [first, rest] = *open.after.begin();
    open.after.erase(open.after.begin());
    solve(first, depth + 1);
    const Definition& other = definitions_.at(first);
    if (other.stage == begun) {
      merge(body, {.after = {{first, rest}}});
      recursive = true;
    } else {
      merge(open, followed(other.body, rest));
    }
  }
  merge(body, open);
  if (const auto loop = body.after.extract(name))
    body = followed(std::move(body), rules_.repeat(loop.mapped()));
  std::vector<Rule> ways{body.others};
  for (const auto& [first, rest] : body.after)
    ways.push_back(rules_.sequence({definitions_.at(first).rule, rest}));
  rules_.define(own.rule, recursive ? ways : std::vector{as_written});
  own.body = body.after.empty() ? plain(own.rule) : std::move(body);
  own.stage = solved;
}

}  // namespace kogia::grammar
