#pragma once

// The ops on a GPU. Each has the meaning of the op of its name, which hands over to it. Their
// tensors are in the GPU's memory, and have their values only later. A model's vectors stay the
// host's, and are looked up.

#include "ops/attend.h"
#include "ops/experts.h"
#include "ops/hyper.h"
#include "ops/norm.h"
#include "ops/rotate.h"

namespace kogia::on_gpu {

// Waits for the kernel only if there is a profile, so that the time goes to the right op.
template <class Job>
void launch(const Pass& pass, gpu::Kernel kernel, const gpu::Shape& shape, const Job& job) {
  pass.gpu()->queue().launch(kernel, shape, job);
  if (pass.device().profile != nullptr) pass.gpu()->queue().finish();
}

// ---- gpu_rows.cc

// A copy that kernels may read, but not write.
Tensor put(const Pass& pass, Tensor on_host);
// Waits for the values.
void download(Pass& pass, Tensor from, Tensor on_host);
// out = work(a pass on the host, a copy of x there).
void through_host(Pass& pass, Tensor x, Tensor out,
                  const std::function<Tensor(Pass&, Tensor)>& work);

// From's columns repeat, if `to` has more.
void copy(const Pass& pass, Tensor from, Tensor to);
Tensor add(const Pass& pass, Tensor x, Tensor y);
Tensor add_bias(const Pass& pass, Tensor x, Tensor bias);
Tensor swiglu(const Pass& pass, Tensor gate, Tensor up, float limit,
              const gpu::RouteFilter& only = {});
Tensor norm(const Pass& pass, Tensor x, const Norm& norm, Tensor out);
void rotate(const Pass& pass, Tensor x, const RopeTable& table);
// Replaces the streams' projection with [pre; post; matrix].
void mixing(const Pass& pass, Tensor streams, const Mixer& mixer, Tensor projected);
Tensor read_streams(const Pass& pass, Tensor streams, Tensor pre, Tensor out);
Tensor write_streams(const Pass& pass, Tensor streams, Tensor y, const Mixing& mixing);

// ---- gpu_products.cc

// Tasks on the card, with matrices of one format and at most that many rows and columns.
struct TaskList {
  const gpu::Task* tasks;
  Size count;
  Format format;
  Size rows;
  Size cols;
  bool wide;
};

// Whether the format is multiplied on tensor cores, where tasks may be wide.
bool uses_tensor_cores(const Pass& pass, Format format);
void run_tasks(const Pass& pass, const TaskList& list);

void multiply(Pass& pass, std::span<const Product> products, std::string_view name);
Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks);
Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up);

// ---- gpu_experts.cc

// With a table, by token id.
Routes route(Pass& pass, Tensor logits, const RouterConfig& config, Tensor bias,
             const Weight* table);
Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit);

// ---- gpu_attention.cc

void store(Pass& pass, Tensor fresh, const Rows& rows, std::span<const Place> places);
void compress(Pass& pass, const Rows& values, const Rows& gates, Tensor position_bias,
              bool overlapped, Tensor out);
// Empty if no token has more rows than it may choose.
Indices select(Pass& pass, Tensor queries, Tensor weights, const Rows& keys, Size top_k);
void attend(Pass& pass, Tensor queries, std::span<const Entries> entries, const Heads& heads,
            Tensor out);

}  // namespace kogia::on_gpu
