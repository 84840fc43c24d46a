#include "runtime/scheduling/step.h"

#include <algorithm>

namespace kogia {
namespace {

using Continuations = std::span<Continuation* const>;

// Of each one's states, the last that need logits.
Tensor states_for_logits(Arena& arena, Continuations batch, Tensor states) {
  Size count = 0;
  for (const Continuation* one : batch) count += one->reading().logits;
  if (count == states.rows) return states;
  const Tensor result = arena.matrix(count, states.cols);
  for (Size end = 0, filled = 0; const Continuation* one : batch) {
    end += one->reading().states;
    for (Size row = end - one->reading().logits; row < end; ++row) {
      std::copy_n(states.row(row), states.cols, result.row(filled++));
    }
  }
  return result;
}

void hand_out_logits(Engine& engine, Continuations batch, Tensor states) {
  auto owner = batch.begin();
  Size given = 0;  // to the owner
  const auto hand_out = [&](Pass& /*pass*/, Tensor logits, Size /*first*/) {
    for (Size row = 0; row < logits.rows; ++row, ++given) {
      for (; given == (*owner)->reading().logits; ++owner) given = 0;
      (*owner)->take({logits.row(row), logits.row(row) + logits.cols});
    }
  };
  engine.logits(states_for_logits(engine.device().activations, batch, states), std::cref(hand_out));
}

}  // namespace

void run_step(Engine& engine, Continuations batch, const ProgressFn& on_progress) {
  Arena& arena = engine.device().activations;
  const Arena::Scope scope(arena);
  const auto turns = arena.array<Turn>(std::ssize(batch));
  std::ranges::transform(batch, turns.begin(), [](const Continuation* one) {
    const Reading& reading = one->reading();
    return Turn{&one->history(), reading.ids, reading.drafts, reading.states, reading.upcoming};
  });
  const Tensor states = engine.forward(turns, engine.layers(), on_progress);
  try {
    hand_out_logits(engine, batch, states);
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
