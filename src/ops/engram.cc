#include "ops/engram.h"

namespace kogia {
namespace {

std::span<const std::int32_t> listed(IndexView rows) { return {rows.data, rows.row(rows.rows)}; }

}  // namespace

Tensor look_up(Pass& pass, const Weight& table, IndexView rows) {
  check_shapes("look_up", rows.stride == rows.cols);
  const auto timed = pass.backend().timed("look up");
  const Tensor out = pass.tensor(rows.rows, rows.cols * table.cols, Format::f32);
  pass.backend().look_up(table, listed(rows), out.with_cols(table.cols));
  if (table.is_trainable()) {
    pass.record([&table, rows, out](Backward& backward) {
      backward.embed_backward(table, {listed(rows), Tensor::of(rows)}, out.with_cols(table.cols));
    });
  }
  return out;
}

void expect_rows(Pass& pass, const Weight& table, IndexView rows) {
  const auto timed = pass.backend().timed("look up");
  pass.backend().expect_rows(table, listed(rows));
}

Tensor add_gated(Pass& pass, Tensor residual, Tensor keys_and_value, const StreamGate& gate) {
  const Size width = gate.query_weight.cols;
  check_shapes("add_gated", same_shape(gate.query_weight, gate.key_weight) &&
                                residual.cols == gate.query_weight.rows * width &&
                                keys_and_value.cols == residual.cols + width &&
                                keys_and_value.rows == residual.rows);
  const auto timed = pass.backend().timed("mix streams");
  const GateJob job{residual, keys_and_value.first_cols(residual.cols),
                    keys_and_value.last_cols(width), gate, pass.overwrite(residual)};
  pass.backend().add_gated(job);
  pass.record([job](Backward& backward) { backward.add_gated_backward(job); });
  return job.out;
}

}  // namespace kogia
