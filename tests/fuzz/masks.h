#pragma once

#include <nlohmann/json.hpp>

#include "../grammar/replies.h"
#include "fuzz/targets.h"

namespace kogia::test {

// make(grammar) gives a rule or an Error. Its masks must have no dead end, and lead only to JSON.
template <class Make>
void demand_json_replies(unsigned seed, const Make& make) {
  const std::string refusal = error_of([&] {
    Grammar grammar(small_index());
    std::mt19937 random(seed);
    bool stuck = false;
    const auto reply = random_reply(*grammar.constraint(make(grammar)), random, 60, stuck);
    demand(!stuck && (!reply || nlohmann::ordered_json::accept(*reply)));
  });
  // Any refusal will do, but that of a token which the mask allowed.
  demand(!refusal.starts_with("token "));
}

}  // namespace kogia::test
