// The ops that work row by row.

#include <numeric>

#include "backend/cpu/positions.h"
#include "backend/cuda/row_chains.h"
#include "backend/cuda/stored_rows.h"
#include "backend/cuda/training/train_backend.h"

namespace kogia {
namespace {

cuda::RotateJob::Part rotated_part(Tensor x, const RopeTable& table) {
  const cuda::RopeStage stage = cuda::rope_stage(x, table);
  return {cuda::activations(x), stage.cos_factor, stage.sin_factor};
}

void run_rotate(CudaBackend& gpu, const cuda::RotateJob& job) {
  gpu.launch(
      cuda::Kernel::rotate,
      cuda::cells(job.parts[0].x.rows / job.rope.heads, job.rope.heads * job.rope.cols.count / 2),
      job);
}

Tensor master_of(CudaBackend& gpu, const Weight& table) {
  return gpu.weights().on_gpu(Tensor::of(table.floats()));
}

}  // namespace

void CudaTrainBackend::clear(std::span<const Tensor> tensors) {
  const Scope scope(*this);
  std::vector<cuda::ByteRange> ranges;
  Size longest = 0;
  for (const Tensor& x : tensors) {
    const Size bytes = x.offset_bytes(x.rows * x.cols);
    longest = std::max(longest, bytes);
    if (bytes > 0) ranges.push_back({x.data, x.data + bytes});
  }
  if (ranges.empty()) return;
  launch(cuda::Kernel::clear,
         {std::min<Size>(divide_up(longest, 64 * cuda::full_block), 1024), cuda::full_block},
         cuda::ClearJob{put<cuda::ByteRange>(ranges), std::ssize(ranges)});
}

void CudaTrainBackend::add_squares(Tensor x, double& sum) {
  const Scope scope(*this);
  Tensor squares = tensor(1, 1);
  squares.grad = squares.data;
  clear(std::array{squares});
  const cuda::WarpRows rows(*this, x.rows, {cuda::view(squares)});
  launch(cuda::Kernel::sum_rows, rows.shape,
         cuda::SumRowsJob{cuda::activations(x), rows.sums, true});
  report_sum(squares, 1, sum);
}

void CudaTrainBackend::bias_backward(Tensor x, Tensor bias) {
  const cuda::WarpRows rows(*this, x.rows, {weights().vector(bias)});
  launch(cuda::Kernel::sum_rows, rows.shape,
         cuda::SumRowsJob{cuda::gradient_of(x), rows.sums, false});
}

void CudaTrainBackend::swiglu_backward(Tensor gate, Tensor up, float limit) {
  const cuda::SwigluBackwardJob job{cuda::activations(gate), cuda::activations(up),
                                    cuda::gradient_of(gate), cuda::gradient_of(up),
                                    cuda::gradient_of(up),   swiglu_limit(limit)};
  launch(cuda::Kernel::swiglu_backward, cuda::octets(job.gate), job);
}

void CudaTrainBackend::norm_backward(const NormJob& job) {
  const FloatView weight = weights().vector(job.norm.weight);
  const cuda::WarpRows rows(*this, job.x.rows, {weight, weights().vector(job.norm.bias)});
  const Tensor x = weight.empty() ? job.out : job.x;
  launch(cuda::Kernel::norm_backward, rows.shape,
         cuda::NormBackwardJob{cuda::activations(x), cuda::gradient_of(x),
                               cuda::gradient_of(job.out), weight.data,
                               cuda::view(job.factors).data, rows.sums, !job.norm.bias.empty()});
}

// A token's single row may join the launch of its norm.
void CudaTrainBackend::rotate(Tensor x, const RopeTable& table) {
  if (x.rows <= table.cos.rows) return CudaBackend::rotate(x, table);
  run_rotate(*this, {{rotated_part(x, table)}, cuda::rope_stage(x, table)});
}

void CudaTrainBackend::rotate_backward(Tensor x, const RopeTable& table) {
  run_rotate(*this,
             {{rotated_part(x, table.inverse()), rotated_part(x.gradient(), table.backwards())},
              cuda::rope_stage(x, table)});
}

void CudaTrainBackend::compress_backward(const StepPlan& /*plan*/, const CompressJob& job) {
  std::vector<int> first_rows;
  for (const CacheRows::Pages& own : job.values.pages)
    first_rows.push_back(cuda::as_int(own.first_fresh));
  const FloatView bias = weights().vector(job.position_bias);
  const cuda::WarpRows rows(*this, job.out.rows, {bias});
  launch(cuda::Kernel::compress_backward, rows.shape,
         cuda::CompressBackwardJob{cuda::row_places(job.blocks), put<int>(first_rows),
                                   cuda::view(job.values.fresh), cuda::view(job.gates.fresh), bias,
                                   cuda::gradient_of(job.out), rows.sums});
}

// A frozen table stays with the host.
void CudaTrainBackend::embed(const StepPlan& plan, const Weight& table,
                             const PlanTable<TokenId>& ids, AddedPositions positions, Tensor out) {
  if (weights().copy_of(table.data) == nullptr)
    return CudaBackend::embed(plan, table, ids, positions, out);
  gather(master_of(*this, table), ids.tensor, out);
  if (positions == AddedPositions::none) return;
  const Scope scope(*this);
  const FloatView codes = arena().zeros(out.rows, out.cols);
  for (Size t = 0; t < out.rows; ++t) {
    for (Size first = 0; first < out.cols; first += table.cols)
      add_position(positions, plan.tokens()[t].index, std::span(codes.row(t) + first, table.cols));
  }
  add(out, from_host(Tensor::of(codes)), out);
}

void CudaTrainBackend::look_up(const Weight& table, std::span<const std::int32_t> rows,
                               Tensor out) {
  if (!table.is_trainable()) return CudaBackend::look_up(table, rows, out);
  const Scope scope(*this);
  const auto* const listed = reinterpret_cast<const std::byte*>(put(rows));
  gather(master_of(*this, table),
         tensor_at(const_cast<std::byte*>(listed), out.rows, 1, Format::i32), out);
}

// The host lists each id's tokens, so that one thread sums them in order.
void CudaTrainBackend::embed_backward(const Weight& table, const PlanTable<TokenId>& ids,
                                      Tensor out) {
  std::vector<int> tokens(out.rows);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, {}, [&](int token) { return ids.values[token]; });
  std::vector<int> distinct;
  std::vector<int> ends;
  for (int i = 0; i < out.rows; ++i) {
    const TokenId id = ids.values[tokens[i]];
    if (i + 1 < out.rows && ids.values[tokens[i + 1]] == id) continue;
    distinct.push_back(id);
    ends.push_back(i + 1);
  }
  launch(cuda::Kernel::embed_backward, cuda::cells(std::ssize(distinct), table.cols),
         cuda::EmbedBackwardJob{put<int>(distinct), put<int>(ends), put<int>(tokens),
                                cuda::view(out), cuda::view(master_of(*this, table))});
}

void CudaTrainBackend::add_gated_backward(const GateJob& job) {
  const cuda::AddGatedJob forward = gated_job(job.residual, job);
  const cuda::WarpRows rows(*this, job.out.rows, {forward.query_weight, forward.key_weight});
  launch(cuda::Kernel::gated_backward, rows.shape, cuda::GatedBackwardJob{forward, rows.sums});
}

}  // namespace kogia
