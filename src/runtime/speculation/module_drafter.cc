#include "runtime/speculation/module_drafter.h"

#include "ops/sample.h"

namespace kogia {

std::unique_ptr<ModuleDrafter> make_module_drafter(const Engine& engine) {
  if (engine.config().drafters.empty()) return nullptr;
  return engine.model().dspark() != nullptr ? make_dspark_drafter(engine)
                                            : make_mtp_drafter(engine);
}

// Each state sends one more token through the last layer, which must not change the others' bits.
Size ModuleDrafter::reach() const {
  constexpr Size longest = 512;
  const Size window = engine_.config().drafters[0].window;
  return std::min({window > 0 ? window : longest, longest, engine_.weights().same_bits_tokens()});
}

void ModuleDrafter::run(std::span<DraftState* const> replies, const Choose& choose) {
  Backend& backend = engine_.backend();
  std::vector<Segment> segments;
  for (DraftState* reply : replies) {
    ModuleContext& context = *reply->context;
    segments.push_back(
        {.cache = &context.cache(), .ids = reply->tokens.last(context.unread().rows), .wanted = 1});
  }
  const Size tokens = total(segments, &Segment::length);
  const StepScope step(backend, tokens);
  Tensor states = replies[0]->context->unread();
  if (replies.size() > 1) {
    states = backend.tensor(tokens, states.cols);
    for (Size first = 0; const DraftState* reply : replies) {
      const Tensor own = reply->context->unread();
      backend.copy(own, states.row_range(first, own.rows));
      first += own.rows;
    }
  }
  Pass pass(step, segments);
  predict(pass, states, choose);
  for (DraftState* reply : replies) reply->context->mark_read();
}

std::vector<float> ModuleDrafter::logits(DraftState& reply) {
  std::vector<float> values;
  run(std::array{&reply}, [&](Pass& pass, const Slot& slot) {
    const FloatView row = pass.backend().to_host(slot.logits).host();
    pass.backend().host().check_files();
    values.assign(row.data, row.data + row.cols);
    return std::span<const TokenId>();
  });
  return values;
}

void ModuleDrafter::guess_together(std::span<DraftState* const> replies,
                                   std::span<Guesses> guesses) {
  constexpr double least_chance = 0.1;  // after which no further guess is worth its logits
  const Size count = std::ssize(replies);
  std::vector<std::vector<TokenId>> drawn(count);
  std::vector<double> survives(count, 1);
  std::vector<TokenId> chosen(count);
  run(replies, [&](Pass& pass, const Slot& slot) {
    Backend& backend = pass.backend();
    const auto draws = pass.arena().array<Draw>(count);
    for (Size r = 0; r < count; ++r) {
      const IndexView before{drawn[r].data(), std::ssize(drawn[r]), 1, 1};
      draws[r] =
          replies[r]->sampler->draw(before.rows > 0 ? backend.table(Tensor::of(before)) : Tensor{});
    }
    const IndexView ids = backend.to_host(sample(pass, slot.logits, draws)).host<TokenId>();
    const FloatView confidence =
        slot.confidence.empty() ? FloatView{} : backend.to_host(slot.confidence).host();
    bool goes_on = false;
    for (Size r = 0; r < count; ++r) {
      // A guess changes no reply, so any will do for logits that are not finite.
      const TokenId id = chosen[r] = drawn[r].emplace_back(std::max(*ids.row(r), 0));
      if (std::ssize(guesses[r]) == replies[r]->most) continue;
      guesses[r].push_back(confidence.empty() ? Guess::by_mtp(id)
                                              : Guess::with_confidence(id, *confidence.row(r)));
      survives[r] *= replies[r]->record.chance(guesses[r].back());
      goes_on |= survives[r] > least_chance && std::ssize(guesses[r]) < replies[r]->most;
    }
    return std::span<const TokenId>(chosen).first(goes_on ? count : 0);
  });
}

// Only replies that have much to catch up on, or hundreds of them, need more than one step.
std::vector<Guesses> ModuleDrafter::guess(std::span<DraftState* const> replies) {
  constexpr Size most_rows = 1024;
  std::vector<Guesses> guesses(replies.size());
  for (std::size_t first = 0, end = 0; first < replies.size(); first = end) {
    for (Size rows = 0; end < replies.size() && rows < most_rows; ++end)
      rows += replies[end]->context->unread().rows + engine_.config().dspark.block;
    guess_together(replies.subspan(first, end - first), std::span(guesses).subspan(first));
  }
  return guesses;
}

}  // namespace kogia
