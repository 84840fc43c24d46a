#include "report/predictions.h"

#include <algorithm>

#include "backend/cpu/likeliest.h"
#include "tensor/numbers.h"

namespace kogia {

Predictions::Predictions(Engine& engine, std::span<const TokenId> ids, const Shown& shown)
    : lens(shown.layers.size()),
      engine_(engine),
      ids_(ids),
      positions_(shown.positions),
      drafter_(make_module_drafter(engine)) {
  if (drafter_) text_.context.emplace(engine);
}

Prediction Predictions::from_logits(std::span<const float> logits, Size position,
                                    Size distance) const {
  constexpr Size shown_guesses = 6;
  const Size vocabulary = std::ssize(logits);
  if (!all_finite(logits.data(), vocabulary)) refuse_non_finite(engine_, "logits", position);
  const float log_total = engine_.cpu().kernels.log_sum_exp(logits.data(), vocabulary);
  Prediction prediction{likeliest_tokens(logits, log_total, shown_guesses), std::nullopt};
  if (position + distance < std::ssize(ids_)) {
    const TokenId id = ids_[position + distance];
    prediction.actual = TokenLogprob{id, logits[id] - log_total};
  }
  return prediction;
}

void Predictions::take(Step& step, Size first) {
  const auto end = std::ranges::lower_bound(positions_, first + step.residual().rows);
  const std::span<const Size> own(positions_.begin() + std::ssize(next), end);
  const IndexView rows = engine_.backend().arena().matrix<std::int32_t>(std::ssize(own), 1);
  for (Size i = 0; i < rows.rows; ++i) rows.data[i] = static_cast<std::int32_t>(own[i] - first);
  step.logits_of(rows, [&](FloatView logits, Size before) {
    for (Size i = 0; i < logits.rows; ++i) {
      next.push_back(from_logits(std::span(logits.row(i), logits.cols), own[before + i], 1));
    }
  });
  if (drafter_) draft(step.drafter_states(), first);
}

void Predictions::take_early(const StepScope& step, const Carry& carry, std::span<const Size> rows,
                             Size place) {
  constexpr Size most_rows = 96;  // of logits
  std::vector<Prediction>& own = lens[place];
  Pass pass(step, {});
  for (Size first = 0; first < std::ssize(rows); first += most_rows) {
    const Pass::Scope scope(pass);
    const IndexView some =
        pass.arena().matrix<std::int32_t>(std::min(most_rows, std::ssize(rows) - first), 1);
    for (Size i = 0; i < some.rows; ++i) some.data[i] = static_cast<std::int32_t>(rows[first + i]);
    const FloatView logits =
        engine_.model().logits(pass, gather(pass, {carry.residual, carry.pre}, some)).host();
    for (Size i = 0; i < logits.rows; ++i)
      own.push_back(from_logits(std::span(logits.row(i), logits.cols), positions_[own.size()], 1));
  }
}

// As in generation, the module reads only the tokens that lead up to where it is asked.
void Predictions::draft(Tensor states, Size first) {
  for (Size row = 0; row < states.rows && after_next.size() < positions_.size(); ++row) {
    const Size position = first + row;
    const Size asked = positions_[after_next.size()];
    if (asked - position >= drafter_->reach()) continue;
    text_.context->observe(states.row_range(row, 1), position, drafter_->reach());
    if (position < asked) continue;
    const std::span<const TokenId> read =
        ids_.first(position + 1).last(text_.context->unread().rows);
    std::vector<TokenId> tokens(read.begin(), read.end());
    const Prediction& successor = next[after_next.size()];
    tokens.push_back(successor.actual.value_or(successor.likeliest[0]).id);
    text_.tokens = tokens;
    after_next.push_back(from_logits(drafter_->logits(text_), position, 2));
  }
}

}  // namespace kogia
