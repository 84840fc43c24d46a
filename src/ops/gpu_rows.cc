#include <cmath>

#include "ops/elementwise.h"
#include "ops/gpu_ops.h"

namespace kogia::on_gpu {
namespace {

using gpu::Kernel;

constexpr Size warp_sums_bytes = 4 * gpu::most_threads / gpu::warp_lanes;

}  // namespace

Tensor put(const Pass& pass, Tensor on_host) {
  if (on_host.rows == 0) return {nullptr, 0, on_host.cols, on_host.cols};
  const float* const end = on_host.row(on_host.rows - 1) + on_host.cols;
  on_host.data = pass.gpu()->put(std::span<const float>(on_host.data, end));
  return on_host;
}

void download(Pass& pass, Tensor from, Tensor on_host) {
  assert(on_host.stride == on_host.cols);
  const auto scope = pass.scope();
  if (from.stride != from.cols) {
    const Tensor compact = pass.tensor(from.rows, from.cols);
    copy(pass, std::exchange(from, compact), compact);
  }
  const gpu::Queue::Transfer transfer{reinterpret_cast<std::byte*>(on_host.data),
                                      reinterpret_cast<const std::byte*>(from.data),
                                      4 * from.rows * from.cols};
  pass.gpu()->download({&transfer, 1});
}

void through_host(Pass& pass, Tensor x, Tensor out,
                  const std::function<Tensor(Pass&, Tensor)>& work) {
  const auto scope = pass.scope();
  const Tensor on_host = x.empty() ? x : pass.to_host(x);
  Pass host = pass.on_host();
  copy(pass, put(pass, work(host, on_host)), out);
}

void copy(const Pass& pass, Tensor from, Tensor to) {
  launch(pass, Kernel::copy, gpu::cells(to.rows, to.cols), gpu::CopyJob{from, to});
}

Tensor add(const Pass& pass, Tensor x, Tensor y) {
  launch(pass, Kernel::add, gpu::cells(x.rows, x.cols), gpu::AddJob{x, y});
  return x;
}

Tensor add_bias(const Pass& pass, Tensor x, Tensor bias) {
  return add(pass, x, {pass.gpu()->constant(bias).data, x.rows, x.cols, 0});
}

Tensor swiglu(const Pass& pass, Tensor gate, Tensor up, float limit, const gpu::RouteFilter& only) {
  launch(pass, Kernel::swiglu, gpu::cells(gate.rows, gate.cols),
         gpu::SwigluJob{gate, up, only, limit > 0 ? limit : INFINITY});
  return gate;
}

Tensor norm(const Pass& pass, Tensor x, const Norm& norm, Tensor out) {
  const auto timed = pass.timed("norm");
  launch(pass, Kernel::norm, gpu::rows_of(x.rows, x.cols, 4, warp_sums_bytes),
         gpu::NormJob{x, out, pass.gpu()->constant(norm.weight).data,
                      pass.gpu()->constant(norm.bias).data, norm.epsilon});
  return out;
}

void rotate(const Pass& pass, Tensor x, const RopeTable& table) {
  launch(pass, Kernel::rotate, gpu::cells(table.cos.rows, x.rows / table.cos.rows * table.cos.cols),
         gpu::RotateJob{x, table.cos, table.sin, table.direction, table.interleaved});
}

void mixing(const Pass& pass, Tensor streams, const Mixer& mixer, Tensor projected) {
  const HyperConfig& config = mixer.config;
  launch(pass, Kernel::mixing,
         gpu::rows_of(streams.rows, streams.cols, 8, std::max(warp_sums_bytes, 4 * projected.cols)),
         gpu::MixingJob{streams, projected, pass.gpu()->constant(mixer.base).data,
                        pass.gpu()->constant(mixer.scale).data, static_cast<int>(config.streams),
                        static_cast<int>(config.sinkhorn_rounds), config.epsilon,
                        mixer.norm_epsilon, config.constrained});
}

Tensor read_streams(const Pass& pass, Tensor streams, Tensor pre, Tensor out) {
  launch(pass, Kernel::read_streams, gpu::cells(out.rows, out.cols),
         gpu::ReadStreamsJob{streams, pre, out});
  return out;
}

Tensor write_streams(const Pass& pass, Tensor streams, Tensor y, const Mixing& mixing) {
  launch(pass, Kernel::write_streams, gpu::cells(y.rows, y.cols),
         gpu::WriteStreamsJob{streams, y, mixing.post, mixing.matrix});
  return streams;
}

}  // namespace kogia::on_gpu
