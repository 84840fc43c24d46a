#pragma once

#include <optional>

#include "kogia/generate.h"
#include "kogia/inspect.h"
#include "runtime/speculation/module_drafter.h"
#include "runtime/step.h"

namespace kogia {

using TokenLogprob = Token::Rival;

struct Prediction {
  std::vector<TokenLogprob> likeliest;
  std::optional<TokenLogprob> actual;  // the input's own token, if it goes on so far
};

// What the head, and the drafter if there is one, expect after some positions of one input.
class Predictions {
 public:
  Predictions(Engine& engine, std::span<const TokenId> ids, const Shown& shown);

  // A step that wants all its tokens, which start at position `first`.
  void take(Step& step, Size first);
  // The logit lens: the head reads `rows` of the carry that has left shown layer number `place`.
  void take_early(const StepScope& step, const Carry& carry, std::span<const Size> rows,
                  Size place);

  std::vector<Prediction> next;               // [positions]
  std::vector<std::vector<Prediction>> lens;  // [layers][positions]
  // Of the token after that, given the input's next token or, at its end, the likeliest.
  std::vector<Prediction> after_next;

 private:
  [[nodiscard]] Prediction from_logits(std::span<const float> logits, Size position,
                                       Size distance) const;
  void draft(Tensor states, Size first);

  Engine& engine_;
  std::span<const TokenId> ids_;
  std::span<const Size> positions_;
  std::unique_ptr<ModuleDrafter> drafter_;
  DraftState text_;
};

}  // namespace kogia
