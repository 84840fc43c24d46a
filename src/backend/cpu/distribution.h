#pragma once

#include "backend/sample.h"
#include "tensor/arena.h"

namespace kogia {

// The tokens that a draw may give, in id order, with weights in proportion to their probabilities.
// It uses no arithmetic that differs between platforms, so a seed and logits decide the tokens.
class Distribution {
 public:
  // The logits must be finite. It lasts as long as the arena's scope.
  Distribution(std::span<const float> logits, const Draw& draw, Arena& arena);

  // For tests, which check the filters without drawing.
  [[nodiscard]] std::span<const TokenId> ids() const { return ids_; }
  [[nodiscard]] std::span<const float> weights() const { return weights_; }
  // For a number from 0 to 1.
  [[nodiscard]] TokenId at(double random) const;

 private:
  struct Candidate {
    float weight;
    TokenId id;
  };

  float top_k_floor(std::span<const float> logits, Size k);
  void weigh(std::span<const float> logits, const SamplingOptions& options);
  [[nodiscard]] Candidate top_p_floor(double top_p, Arena& arena) const;
  void keep_down_to(Candidate last);
  void keep_first(Size count);

  std::span<TokenId> ids_;
  std::span<float> weights_;
};

}  // namespace kogia
