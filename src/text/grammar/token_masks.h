#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "kogia/constraint.h"
#include "text/grammar/recognizer.h"

namespace kogia::grammar {

// Finds the tokens that may follow by walking the vocabulary's tries, once for each state.
class TokenMasks final : public Constraint {
 public:
  TokenMasks(std::shared_ptr<const TokenIndex> index, RuleTable rules, Rule whole);

  const std::vector<bool>* allowed() override;
  void accept(std::int32_t id) override;

 private:
  void mark(const TokenTrie& trie, std::vector<bool>& mask);

  std::shared_ptr<const TokenIndex> index_;
  Recognizer recognizer_;
  Recognizer::State state_ = 0;
  std::unordered_map<Recognizer::State, std::vector<bool>> masks_;
};

}  // namespace kogia::grammar
