#include "generation/step.h"

#include <algorithm>

namespace kogia {
namespace {

using Batch = std::span<Continuation* const>;

Size ids_of(const Reading& reading) { return std::ssize(reading.ids); }

template <class Count>
Size total(Batch batch, Count count) {
  Size sum = 0;
  for (const Continuation* one : batch) sum += std::invoke(count, one->reading());
  return sum;
}

// The last `kept` of each one's ids.
template <class Kept>
std::span<const TokenId> last_ids(Arena& arena, Batch batch, Kept kept) {
  const auto ids = arena.array<TokenId>(total(batch, kept));
  auto next = ids.begin();
  for (const Continuation* one : batch) {
    next = std::ranges::copy(one->reading().ids.last(std::invoke(kept, one->reading())), next).out;
  }
  return ids;
}

// Of each one's `held` rows, the last `kept`.
template <class Held>
Tensor last_rows(Arena& arena, Batch batch, Tensor rows, Held held, Size Reading::*kept) {
  if (total(batch, kept) == rows.rows) return rows;
  const Tensor result = arena.matrix(total(batch, kept), rows.cols);
  Size from = 0;
  Size to = 0;
  for (const Continuation* one : batch) {
    from += std::invoke(held, one->reading());
    for (Size row = from - one->reading().*kept; row < from; ++row) {
      std::copy_n(rows.row(row), rows.cols, result.row(to++));
    }
  }
  return result;
}

void hand_out_logits(Pass& pass, const Transformer& model, Batch batch, Tensor states) {
  auto owner = batch.begin();
  Size given = 0;  // to the owner
  for (Size first = 0; first < states.rows; first += Engine::most_logit_rows) {
    const auto scope = pass.scope();
    const Tensor logits = model.logits(
        pass, states.row_range(first, std::min(Engine::most_logit_rows, states.rows - first)));
    for (Size row = 0; row < logits.rows; ++row, ++given) {
      for (; given == (*owner)->reading().logits; ++owner) given = 0;
      (*owner)->take({logits.row(row), logits.row(row) + logits.cols});
    }
  }
}

}  // namespace

void run_step(Engine& engine, Batch batch, const Engine::Pulse& pulse) {
  Arena& arena = engine.device().activations;
  const Arena::Scope scope(arena);
  const Size layers = std::ssize(engine.config().layers);
  const auto segments = arena.array<Segment>(std::ssize(batch));
  std::ranges::transform(batch, segments.begin(), [](const Continuation* one) {
    return Segment{&one->history().cache(), ids_of(one->reading()), one->reading().drafts};
  });
  Pass pass(engine.device(), segments, last_ids(arena, batch, ids_of));
  Tensor states = engine.forward(pass, 2 * layers - 1, pulse);

  states = last_rows(arena, batch, states, ids_of, &Reading::states);
  const Segment wanted{nullptr, states.rows};
  Pass rest(engine.device(), {&wanted, 1}, last_ids(arena, batch, &Reading::states));
  if (states.rows > 0) states = engine.model().feed_forward(rest, states, layers - 1);
  try {
    hand_out_logits(rest, engine.model(), batch,
                    last_rows(arena, batch, states, &Reading::states, &Reading::logits));
    Size first = 0;
    for (Continuation* one : batch) {
      one->commit(states.row_range(first, one->reading().states));
      first += one->reading().states;
    }
  } catch (const std::exception&) {
    // Some have drawn their tokens already, so the step cannot be tried again.
    for (Continuation* one : batch) one->abandon(std::current_exception());
  }
}

}  // namespace kogia
