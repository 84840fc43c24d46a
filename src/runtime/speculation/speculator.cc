#include "runtime/speculation/speculator.h"

#include <utility>

#include "base/timing.h"

namespace kogia {

Speculator::Speculator(const Engine& engine)
    : engine_(engine), lookup_(make_lookup_drafter()), module_(make_module_drafter(engine)) {}

DraftState Speculator::new_reply() const {
  DraftState reply;
  reply.record = policy_.record().for_new_reply();
  if (module_) reply.context.emplace(engine_);
  return reply;
}

Size Speculator::states_wanted() const {
  constexpr Size idle_reach = 16;  // enough to judge it by, and quick to catch up on
  if (!module_) return 0;
  return policy_.module_pays() ? module_->reach() : std::min(module_->reach(), idle_reach);
}

// More tokens in a model's tail layers would change their bits, on some backends.
Size Speculator::lead() const {
  const bool is_free = engine_.weights().same_bits_tokens() == LoadedModel::any_length;
  return module_ && is_free ? module_->reach() : 0;
}

void Speculator::ask_module(Batch batch) {
  std::vector<DraftState*> asking;
  bool catches_up = false;  // which is no measure of a usual step
  for (DraftState* reply : batch) {
    if (!reply->may_ask_module) continue;
    asking.push_back(reply);
    catches_up |= reply->context->unread().rows > 1 + engine_.most_drafts();
  }
  try {
    std::vector<Guesses> guesses;
    const double seconds = seconds_of([&] { guesses = module_->guess(asking); });
    if (!catches_up) policy_.count_module(seconds);
    for (std::size_t i = 0; i < asking.size(); ++i) asking[i]->by_module = std::move(guesses[i]);
  } catch (const Error&) {
    // Its cache may be full, say. That must not end a reply, which can do without it.
    for (DraftState* reply : asking) reply->context.reset();
  }
}

void Speculator::propose(Batch batch, bool is_queued) {
  const std::vector<Prospects*> prospects(batch.begin(), batch.end());
  const Size room = std::max<Size>(engine_.weights().same_bits_tokens() - std::ssize(batch), 0);
  policy_.begin(std::ssize(batch), room);
  std::vector<Guesses> looked_up = lookup_->guess(batch);
  bool has_context = false;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    DraftState& reply = *batch[i];
    reply.by_lookup = std::move(looked_up[i]);
    reply.by_module.clear();
    reply.truth = {};
    has_context |= reply.context.has_value();
    reply.may_ask_module = !is_queued && reply.most > 0 && reply.context &&
                           reply.context->end() + 1 == std::ssize(reply.tokens) &&
                           reply.context->unread().rows > 0;
  }
  if (policy_.asks_module(prospects)) ask_module(batch);
  drafts_ = policy_.admit(prospects);
  needs_host_ = drafts_ > 0 || (has_context && room > 0 && policy_.may_ask_soon());
  experts_at_start_ = engine_.backend().host().experts;
  // A step that is queued began when the one before it ended.
  if (!is_queued) step_start_ = Clock::now();
  if (!is_queued) return;
  drafts_ = 0;
  for (DraftState* reply : batch) reply->drafts = {};
}

void Speculator::learn(Batch batch) {
  const Clock::time_point start = std::exchange(step_start_, Clock::now());
  const ExpertCounts& experts = engine_.backend().host().experts;
  const double on_host = experts.host_seconds - experts_at_start_.host_seconds;
  const Size missed = experts.missed_experts - experts_at_start_.missed_experts;
  const Size by_first = experts.first_tokens_missed - experts_at_start_.first_tokens_missed;
  // Only the first token's misses are counted apart, so the other tokens share the rest evenly.
  double of_drafts = 0;
  if (missed > 0 && drafts_ > 0) {
    of_drafts = on_host * static_cast<double>((missed - by_first) * drafts_) /
                static_cast<double>(missed * (std::ssize(batch) - 1 + drafts_));
  }
  policy_.count_step(drafts_, std::chrono::duration<double>(step_start_ - start).count(),
                     {on_host - of_drafts, of_drafts});
  policy_.count_guesses(std::vector<Prospects*>(batch.begin(), batch.end()));
}

}  // namespace kogia
