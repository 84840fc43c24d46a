#include "ops/embed.h"

namespace kogia {

Tensor embed(Pass& pass, const Weight& table, const PlanTable<TokenId>& ids, Size copies,
             AddedPositions positions) {
  check_shapes("embed", ids.values.size() == pass.plan().tokens().size());
  const auto timed = pass.backend().timed("embed");
  const Tensor out = pass.tensor(ids.tensor.rows, copies * table.cols, Format::f32);
  pass.backend().embed(pass.plan(), table, ids, positions, out);
  if (table.is_trainable()) {
    pass.record(
        [&table, ids, out](Backward& backward) { backward.embed_backward(table, ids, out); });
  }
  return out;
}

}  // namespace kogia
