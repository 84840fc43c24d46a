#include "backend/cuda/moe/expert_products.h"

#include <algorithm>
#include <bit>

namespace kogia::cuda {

ExpertProducts::ExpertProducts(CudaBackend& gpu, const ExpertLayer& layer, const ExpertsJob& job,
                               const std::optional<ProductJob>& shared)
    : gpu_(gpu),
      layer_(layer),
      job_(job),
      shared_(shared),
      routes_(job.x.rows * job.routes.experts.cols) {
  const Rules& rules = gpu.rules();
  const bool all_codes = takes_codes(0) && takes_codes(1) && takes_codes(2);
  const bool is_short = job.x.rows <= rules.gemv_limit;
  // The CPU multiplies floats at a quarter of the speed.
  is_long_ = !gpu.is_exact() && layer.is_uniform && !is_short &&
             routes_ * (all_codes ? 1 : 4) > rules.streaming_tokens * layer.count();
  const bool is_busy = all_codes && !is_short && 2 * routes_ > gemv_tokens * layer.count();
  task_tokens_ = is_long_  ? gemm_tokens
                 : is_busy ? most_expert_tokens
                           : std::min<Size>(job.x.rows, gemv_tokens);

  // BF16 has room for any activations, and halves a long pass's traffic.
  const Format format = is_long_ ? Format::bf16 : Format::f32;
  gates_ = gpu.tensor(routes_, layer.experts[0].gate.rows, format);
  ups_ = gpu.tensor(gates_.rows, gates_.cols, format);
  results_ = gpu.tensor(routes_, job.x.cols, format);
  if (is_long_) return;
  x_records_ = record_rows(job.x.rows, {0, 1});
  hidden_records_ = record_rows(routes_, {2});
  // It may join the router's product, which has the same input.
  const RecordsJob records{view(job.x), x_records_};
  Launch* const launch = open_gemv(gpu);
  if (launch != nullptr &&
      launch->job_as<GemvJob>().route.experts.data == view<std::int32_t>(job.routes.experts).data) {
    launch->job_as<GemvJob>().records = records;
  } else {
    gpu.launch(
        Kernel::records,
        {divide_up(job.x.rows * divide_up(job.x.cols, record_codes), block_warps), full_block},
        records);
  }
}

bool ExpertProducts::takes_codes(int which) const {
  return !gpu_.is_exact() && has_integer_codes(layer_.experts[0].matrices()[which]->format);
}

// Of its input's records.
Size ExpertProducts::row_bytes(int which) const {
  const Size cols = round_up(layer_.experts[0].matrices()[which]->cols, record_codes);
  return cols / (takes_codes(which) ? record_codes : record_floats) * record_bytes;
}

RecordRows ExpertProducts::record_rows(Size rows, std::initializer_list<int> readers) const {
  RecordRows records;
  for (const int which : readers) {
    std::byte*& form = takes_codes(which) ? records.codes : records.floats;
    if (form == nullptr) form = gpu_.array<std::byte>(rows * row_bytes(which));
  }
  return records;
}

ProductInput ExpertProducts::input_of(int which, const RecordRows& records, Size rows) const {
  const Size cols = layer_.experts[0].matrices()[which]->cols;
  return {{takes_codes(which) ? records.codes : records.floats, row_bytes(which) / 4, as_int(rows),
           as_int(cols)}};
}

ProductJob ExpertProducts::product(int which, const ProductInput& input, Tensor out) const {
  return {.matrix = gpu_.weights().matrix_at(*layer_.experts[0].matrices()[which], nullptr),
          .input = input,
          .out = activations(out),
          .tasks = group_.tasks,
          .routes = group_.sorted,
          .offset = layer_.offsets[which],
          .share = as_int(routes_ / input.x.rows),
          .task_count = group_.task_count};
}

const int* ExpertProducts::group(const std::byte* const* places, Size count) {
  const Size tasks = std::min(routes_, count + (routes_ - 1) / task_tokens_);
  const Size arrivals = is_long_ ? 0 : tasks * divide_up(gates_.cols, expert_rows);
  group_ = {view<std::int32_t>(job_.routes.experts).data,
            places,
            layer_.misses() ? gpu_.array<int>(routes_) : nullptr,
            gpu_.array<int>(routes_),
            gpu_.array<ExpertTask>(tasks),
            gpu_.array<int>(arrivals),
            as_int(arrivals),
            as_int(layer_.count()),
            as_int(routes_),
            as_int(task_tokens_),
            as_int(tasks)};
  const Size shared_bytes = 12 * layer_.count() + reduction_bytes;
  Launch* const launch = open_gemv(gpu_);
  if (launch == nullptr || launch->job_as<GemvJob>().route.experts.data != group_.routes) {
    gpu_.launch(Kernel::group, rows_of(1, std::max(routes_, layer_.count()), 1, shared_bytes),
                group_);
  } else {
    launch->job_as<GemvJob>().group = group_;
    need_shared(*launch, shared_bytes);
  }
  return group_.missed;
}

void ExpertProducts::run_shared() {
  if (shared_ && !std::exchange(has_run_shared_, true))
    cuda::multiply(gpu_, {&*shared_, 1}, "matmul");
}

// Gate and up join the launch of the shared expert's down projection, if that is a GEMV like them.
void ExpertProducts::launch_as_host(std::span<const ProductJob> products, const HiddenJob& hidden) {
  const auto timing = timed_products(gpu_, products, "experts");
  const bool is_busy = task_tokens_ > gemv_tokens;
  const Size shared_bytes = expert_header_bytes + expert_stages *
                                                      (is_busy ? most_expert_tokens : gemv_tokens) *
                                                      record_bytes;
  GemvJob job{.products = {},
              .row_bits = std::countr_zero<unsigned>(expert_rows),
              .counters = gpu_.counters()};
  Shape shape{0, full_block, shared_bytes};
  if (Launch* const open = open_gemv(gpu_);
      open != nullptr && shared_ && !is_busy && !gpu_.is_exact()) {
    const GemvJob& dense = open->job_as<GemvJob>();
    if (dense.products.all[0].out.data == shared_->out.data && dense.products.parts == 1 &&
        open->shape.threads == full_block) {
      job = dense;
      shape = {open->shape.blocks, full_block, std::max(shared_bytes, open->shape.shared_bytes)};
      gpu_.queue().drop_newest();
    }
  }
  const Products own = share_out(products, task_tokens_, expert_rows);
  for (int i = 0; i < own.count; ++i) {
    (job.products.all[job.products.count++] = own.all[i]).end_block += as_int(shape.blocks);
  }
  shape.blocks = blocks_of(job.products);
  job.hidden = hidden;
  const bool all_light =
      std::ranges::all_of(std::span(job.products.all, job.products.count), is_light);
  gpu_.launch(gpu_.is_exact() ? Kernel::experts_exact
              : is_busy       ? Kernel::experts_busy
              : all_light     ? Kernel::experts_light
                              : Kernel::experts_heavy,
              shape, job);
}

void ExpertProducts::multiply_as_host() {
  run_shared();
  launch_as_host(std::array{product(0, input_of(0, x_records_, job_.x.rows), gates_),
                            product(1, input_of(1, x_records_, job_.x.rows), ups_)},
                 {hidden_records_, group_.arrivals, swiglu_limit(job_.limit)});
  launch_as_host(std::array{product(2, input_of(2, hidden_records_, routes_), results_)}, {});
}

// x is packed once for all waves, and each wave's hidden rows with it.
void ExpertProducts::multiply_long() {
  run_shared();
  std::array of_x{product(0, {activations(job_.x)}, gates_),
                  product(1, {activations(job_.x)}, ups_)};
  if (!packed_x_) {
    pack_inputs(gpu_, of_x);
    packed_x_ = of_x[0];
  }
  for (ProductJob& one : of_x) {
    one.input = packed_x_->input;
    one.factors = packed_x_->factors;
  }
  const Backend::Scope scope(gpu_);
  cuda::multiply(gpu_, of_x, "experts");
  std::array down{product(2, swiglu_input(gates_, ups_, job_.limit), results_)};
  pack_inputs(gpu_, down, group_.missed);
  cuda::multiply(gpu_, down, "experts");
}

void ExpertProducts::multiply() { is_long_ ? multiply_long() : multiply_as_host(); }

// For a few tokens, the last block of each block of rows combines the down projections.
void ExpertProducts::combine(FloatView from_host) {
  run_shared();
  const CombineJob job{.slots = nullptr,
                       .results = activations(results_),
                       .weights = view(job_.routes.weights),
                       .shared = shared_ ? shared_->out : Activations{},
                       .out = activations(job_.out),
                       .terms = as_int(job_.routes.experts.cols),
                       .missed = from_host.empty() ? nullptr : group_.missed,
                       .from_host = from_host};
  Launch* const launch = job_.x.rows <= gpu_.rules().gemv_limit ? open_experts(gpu_) : nullptr;
  if (launch == nullptr) return run_combine(gpu_, job);
  launch->job_as<GemvJob>().combine = job;
}

}  // namespace kogia::cuda
