#include "ops/mhc.h"

#include "ops/elementwise.h"
#include "ops/matmul/matmul.h"
#include "ops/norm.h"
#include "ops/pass/observer.h"

namespace kogia {
namespace {

MixingJob project_residual(Pass& pass, Tensor residual, const Mixer& mixer) {
  const Tensor projected = matmul(pass, residual, mixer.project);
  return {mixer, residual, projected, pass.overwrite(projected),
          pass.is_recording() ? pass.backend().tensor(residual.rows, 1) : Tensor{}};
}

}  // namespace

Mixing mixing(Pass& pass, Tensor residual, const Mixer& mixer) {
  Backend& backend = pass.backend();
  const auto timed = backend.timed("mix streams");
  const MixingJob job = project_residual(pass, residual, mixer);
  backend.mixing(job);
  pass.record([job](Backward& backward) { backward.mixing_backward(job); });
  const Mixing result = Mixing::split(job.out, mixer.config.streams);
  if (pass.observer() != nullptr && !result.post.empty()) {
    const Mixing seen = Mixing::split(backend.to_host(job.out), mixer.config.streams);
    pass.observer()->mixed(seen.pre.host(), seen.post.host(), seen.matrix.host());
  }
  return result;
}

Tensor read_residual(Pass& pass, Tensor residual, Tensor pre) {
  check_shapes("read_residual", pre.rows == residual.rows && residual.cols % pre.cols == 0);
  const auto timed = pass.backend().timed("mix streams");
  const Tensor out = pass.tensor(residual.rows, residual.cols / pre.cols);
  pass.backend().read_residual(residual, pre, out);
  pass.record([=](Backward& backward) { backward.read_residual_backward(residual, pre, out); });
  return out;
}

SublayerInput read_and_norm(Pass& pass, Tensor residual, const Mixer& mixer, const Norm& weights,
                            Tensor* pending) {
  check_shapes("read_and_norm", residual.cols == mixer.config.streams * weights.weight.cols);
  if (pass.may_fuse()) {
    const auto fused = pass.backend().fused_read_and_norm(residual, mixer, weights,
                                                          pending != nullptr ? *pending : Tensor{});
    if (fused) return *fused;
  }
  if (Backward* const fusions = pass.training_fusions(); fusions != nullptr && pending == nullptr) {
    const MixingJob job = project_residual(pass, residual, mixer);
    const Tensor x = pass.tensor(residual.rows, weights.weight.cols);
    pass.record([step = fusions->fused_read(job, weights, x)](Backward&) { step(); });
    return {x, Mixing::split(job.out, mixer.config.streams)};
  }
  const Mixing mix = mixing(pass, residual, mixer);
  const Tensor read = read_residual(pass, residual, pending != nullptr ? *pending : mix.pre);
  if (pending != nullptr) *pending = assign(pass, *pending, mix.pre);
  return {norm(pass, read, weights), mix};
}

Tensor write_residual(Pass& pass, Tensor residual, Tensor y, const Mixing& mixing) {
  check_shapes("write_residual",
               y.rows == residual.rows && residual.cols == mixing.post.cols * y.cols);
  const auto timed = pass.backend().timed("mix streams");
  const Tensor out = pass.overwrite(residual);
  pass.backend().write_residual(residual, y, mixing, out);
  pass.record([=](Backward& backward) { backward.write_residual_backward(residual, y, mixing); });
  return out;
}

}  // namespace kogia
