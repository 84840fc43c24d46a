#pragma once

#include <span>
#include <vector>

#include "base/integers.h"

namespace kogia::cuda {

// How likely each expert is to be wanted soon, from counts of its routes that decay with each
// token. Experts are numbered through all layers.
class ExpertHeat {
 public:
  void add_experts(Size count);
  // One token's routes in the layer that has those experts, by their numbers in it.
  void add_token(Interval layer, std::span<const int> routes);

  // A few tokens' routes predict the next token's, and a hundred tokens' the topic's.
  [[nodiscard]] float of(Size expert) const { return 4 * recent_[expert] + lasting_[expert]; }

  // Counts over thousands of tokens, for a later start.
  [[nodiscard]] std::span<const float> usual() const { return usual_; }
  void start_from(std::span<const float> usual);

 private:
  std::vector<float> recent_, lasting_, usual_;
};

}  // namespace kogia::cuda
