#include "runtime/forward.h"

#include <algorithm>
#include <deque>

#include "runtime/tail.h"

namespace kogia {

namespace {

// The same tokens, in runs of up to `most`. The last ones of each sequence stay wanted.
std::vector<std::vector<Segment>> cut_into_passes(std::span<const Segment> segments, Size most) {
  std::vector<std::vector<Segment>> passes;
  for (Size room = 0; const Segment& whole : segments) {
    for (Size done = 0, count = 0; done < whole.length(); done += count, room -= count) {
      if (room == 0) passes.emplace_back();
      if (room == 0) room = most;
      count = std::min(room, whole.length() - done);
      passes.back().push_back(whole.part({done, done + count}));
    }
  }
  return passes;
}

Carry borrow_carry(Backend& backend, const Transformer& model, Size tokens) {
  Carry carry = model.carry_shapes(tokens);
  for (Tensor* tensor : carry.tensors())
    *tensor = backend.borrow(tokens, tensor->cols, tensor->format);
  return carry;
}

// All tokens go through a layer before any goes through the next, so weights that are streamed to
// the backend are sent once. The results are those of as many chunks.
Carry run_layer_by_layer(const StepScope& step, const Transformer& model, const TokenBatch& batch,
                         const std::optional<Carry>& given, const PassOptions& options) {
  Backend& backend = step.backend();
  const Size tokens = total(batch.segments, &Segment::length);
  const Size wanted = total(batch.segments, &Segment::wanted);
  const auto last_parts = cut_into_passes(batch.segments, backend.longest_pass());
  auto parts = last_parts;
  std::deque<Pass> passes;
  const Carry all = given ? *given : borrow_carry(backend, model, tokens);
  const auto rows_of_pass = [&](Size i) {
    return all.row_range(i * backend.longest_pass(), total(parts[i], &Segment::length));
  };
  for (std::vector<Segment>& part : parts) {
    for (Segment& segment : part) segment.wanted = segment.length();
    Pass& pass = passes.emplace_back(step, part, options);
    const Pass::Scope scope(pass);
    if (!given) copy_carry(backend, model.embed(pass), rows_of_pass(std::ssize(passes) - 1));
    if (given) model.take_over(pass, rows_of_pass(std::ssize(passes) - 1), batch.layers);
  }
  const Carry result = wanted == tokens ? all
                       : wanted == 0    ? model.carry_shapes(0)
                                        : borrow_carry(backend, model, wanted);
  for (Size layer = batch.layers.begin; layer < batch.layers.end; ++layer) {
    const bool is_last = layer + 1 == batch.layers.end;
    for (Size i = 0, done = 0; i < std::ssize(passes); ++i) {
      const Pass::Scope scope(passes[i]);
      if (is_last) passes[i].replan(last_parts[i]);
      const Carry own = forward_as_needed(passes[i], model, rows_of_pass(i), {layer, layer + 1});
      if (batch.observer != nullptr) batch.observer->left_layer(step, own);
      const Size count = total(is_last ? last_parts[i] : parts[i], &Segment::wanted);
      if (count > 0) copy_carry(backend, own, (is_last ? result : all).row_range(done, count));
      done += count;
    }
  }
  return result;
}

}  // namespace

Carry run_layers(const StepScope& step, const Transformer& model, const TokenBatch& batch,
                 std::optional<Carry> carry, const ExpertParallelGroup* ep_group) {
  Profile* const profile = step.backend().host().profile;
  const Size layers = batch.layers.end - batch.layers.begin;
  const Size passes =
      1 + (total(batch.segments, &Segment::length) - 1) / step.backend().longest_pass();
  const Size all = 2 * layers * passes;
  Size sublayers = 0;
  // Progress comes this often, since one chunk of a large model can take minutes.
  const auto before_sublayer = [&](Pass& pass, Size layer, SublayerKind kind) {
    step.backend().submit();
    if (batch.on_progress) batch.on_progress(static_cast<double>(sublayers++) / all);
    if (profile != nullptr) profile->turn_to_layer(layer);
    if (batch.observer != nullptr && kind == SublayerKind::attention) {
      batch.observer->turn_to_layer(pass.plan(), layer);
    }
  };
  const PassOptions options{nullptr, ep_group, batch.observer, std::cref(before_sublayer)};
  Carry result;
  if ((passes > 1 || batch.observer != nullptr) && layers > 0) {
    result = run_layer_by_layer(step, model, batch, carry, options);
  } else {
    Pass pass(step, batch.segments, options);
    if (!batch.ids.empty()) pass.plan().read_ids_from(batch.ids);
    if (carry) model.take_over(pass, *carry, batch.layers);
    result = forward_as_needed(pass, model, carry ? *carry : model.embed(pass), batch.layers);
  }
  if (profile != nullptr) profile->turn_to_layer(Profile::no_layer);
  return result;
}

}  // namespace kogia
