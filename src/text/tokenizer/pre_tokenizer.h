#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "text/tokenizer/definition.h"
#include "text/tokenizer/pattern.h"

namespace kogia {

// Cuts text into the pieces that no merge may cross.
class PreTokenizer {
 public:
  using Visit = std::function<void(std::string_view piece)>;

  explicit PreTokenizer(std::span<const SplitRule> rules);

  // Visits the pieces of valid UTF-8 in order. None is empty.
  void split(std::string_view text, Matcher& matcher, const Visit& visit) const;

 private:
  struct Step {
    SplitRule rule;
    Pattern pattern;
  };

  static void apply(std::span<const Step> steps, std::string_view text, Matcher& matcher,
                    const Visit& visit);

  std::vector<Step> steps_;
};

}  // namespace kogia
