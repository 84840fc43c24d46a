#include "ops/rope.h"

#include "ops/norm.h"

namespace kogia {

RopeTable rope_table(Pass& pass, const Rope& rope, Size stride) {
  return pass.plan().rope_table(rope, stride);
}

Tensor rotate_first(Pass& pass, Tensor x, const RopeTable& table) {
  if (x.rows == 0 || table.width() == 0) return x;
  check_shapes("rotate", table.width() <= x.cols && x.rows % table.cos.rows == 0);
  Backend& backend = pass.backend();
  const auto timed = backend.timed("rotate");
  const Tensor rotated = x.first_cols(table.width());
  backend.rotate(rotated, table);
  pass.record([=](Backward& backward) { backward.rotate_backward(rotated, table); });
  return x;
}

Tensor rotate_last(Pass& pass, Tensor x, const RopeTable& table) {
  check_shapes("rotate", table.width() <= x.cols);
  rotate_first(pass, x.last_cols(table.width()), table);
  return x;
}

Tensor rms_and_rotate(Pass& pass, Tensor x, float epsilon, const RopeTable& table) {
  if (pass.may_fuse()) {
    if (const auto fused = pass.backend().fused_rms_and_rotate(x, epsilon, table)) return *fused;
  }
  return rotate_last(pass, rms(pass, x, epsilon), table);
}

}  // namespace kogia
