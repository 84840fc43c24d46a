#include "ops/pass/carry.h"

#include <utility>

#include "ops/elementwise.h"
#include "ops/parallel/expert_parallel_group.h"

namespace kogia {

std::vector<Tensor*> Carry::tensors() {
  std::vector all = {&residual, &pre, &chosen, &candidates, &entries, &index_keys, &taps, &context};
  std::erase_if(all, [](const Tensor* tensor) { return tensor->cols == 0; });
  return all;
}

Size Carry::token_bytes() const {
  Size bytes = 0;
  for (Carry own = *this; const Tensor* tensor : own.tensors())
    bytes += tensor->offset_bytes(tensor->cols);
  return bytes;
}

Carry Carry::row_range(Size first, Size count) const {
  Carry part = *this;
  for (Tensor* tensor : part.tensors()) *tensor = tensor->row_range(first, count);
  return part;
}

Carry new_carry(Pass& pass, Carry like, Size tokens) {
  for (Tensor* tensor : like.tensors()) *tensor = pass.tensor(tokens, tensor->cols, tensor->format);
  return like;
}

void copy_carry(Backend& backend, Carry from, Carry to) {
  const std::vector<Tensor*> targets = to.tensors();
  for (auto target = targets.begin(); const Tensor* source : from.tensors()) {
    if (source->data != (*target)->data) backend.copy(*source, **target);
    ++target;
  }
}

Carry gather(Pass& pass, Carry carry, IndexView rows) {
  for (Tensor* tensor : carry.tensors()) *tensor = gather(pass, *tensor, rows);
  return carry;
}

bool keep_wanted(Pass& pass, Carry& carry) {
  const std::span<const Segment> segments = pass.plan().segments();
  const std::span<const TokenId> all_ids = pass.plan().ids().values;
  if (total(segments, &Segment::wanted) < std::ssize(all_ids)) {
    const IndexView rows = last_rows(pass.arena(), segments, &Segment::length, &Segment::wanted);
    carry = gather(pass, carry, rows);
    const auto ids = pass.arena().array<TokenId>(rows.rows);
    for (Size i = 0; i < rows.rows; ++i) ids[i] = all_ids[rows.data[i]];
    const auto wanted = pass.arena().array<Segment>(1);
    wanted[0] = {.ids = ids, .wanted = rows.rows};
    pass.replan(wanted);
  }
  if (pass.tape() != nullptr) return true;  // all are wanted, and other ranks may have some
  const ExpertParallelGroup* const group = pass.ep_group();
  return total(group != nullptr ? group->whole : segments, &Segment::wanted) > 0;
}

Carry recomputed(Pass& pass, Carry carry, const std::function<Carry(Carry)>& layer) {
  Tape& tape = *pass.tape();
  tape.record([&tape, carry, layer](Backward&) { tape.backpropagate([&] { layer(carry); }); });
  for (Tensor* tensor : carry.tensors()) {
    const Tensor kept = std::exchange(*tensor, pass.overwrite(*tensor));
    pass.backend().copy(kept, *tensor);
  }
  tape.run_unrecorded([&] { carry = layer(carry); });
  return carry;
}

Carry recomputed_apart(Pass& pass, Carry carry, const CarryStep& first, const CarryStep& second) {
  carry = recomputed(pass, carry, [&pass, first](Carry own) { return first(pass, own); });
  pass.tape()->backpropagate([&] { second(pass, carry); });
  return carry;
}

}  // namespace kogia
