#pragma once

// Times ops on one backend, beside the machine's limits.

#include <fmt/format.h>

#include <deque>

#include "../tests/kernels/random_matrix.h"
#include "backend/cpu/probes.h"
#include "backend/cuda/page_pool.h"
#include "backend/cuda/probes.h"
#include "base/timing.h"
#include "ops/attention/indexer.h"
#include "ops/store.h"
#include "runtime/random_past.h"

namespace kogia {

inline Effort effort_of(Size bytes, Size multiplications = 0,
                        Arithmetic arithmetic = Arithmetic::floats) {
  Effort effort{static_cast<double>(bytes)};
  effort.operations_in(arithmetic) = 2 * static_cast<double>(multiplications);
  return effort;
}

class KernelTimer {
 public:
  static constexpr Size beyond_caches = 512 << 20;  // bytes of weights that a run of calls reads

  // Makes the inputs of one call, and gives that call. Only the call is timed.
  using Prepare = std::function<std::function<void()>(Pass&)>;

  // A time to compare with: some seconds, and those that the rest take at the machine's limits.
  struct Reference {
    double seconds = 0;
    double bytes = 0;
    double operations = 0;
  };

  struct Row {
    std::string name;
    Size tokens = 0;
    Effort effort{};  // of one call; its backward step counts as twice that
    Size calls = 8;   // in a row, each with inputs of its own
    Size depth = 0;
    std::vector<CacheStream> streams{};
    bool has_backward = false;  // which runs without a cache
    Reference reference{};
  };

  KernelTimer(bool on_gpu, std::string filter)
      : gpu_(on_gpu ? std::make_shared<CudaBackend>(cpu_) : nullptr), filter_(std::move(filter)) {
    if (gpu_) {
      gpu_limits_ = {cuda::measure_bandwidth(*gpu_), cuda::measure_arithmetic(*gpu_)};
      fmt::print("limits: {:.0f} GB/s, {:.1f} TFLOP/s in BF16\n", gpu_limits_.bytes / 1e9,
                 gpu_limits_.float_operations / 1e12);
    } else {
      probe_.emplace(cpu_);
    }
    fmt::print("{:<28} {:>6} {:>11} {:>7} {:>6} {:>8} {:>6}{}\n",
               gpu_ ? std::string_view(gpu_->device().facts().name) : cpu_.kernels.name, "tokens",
               "µs", "GB/s", "limit", "GOP/s", "limit", gpu_ ? "  reference µs  ratio" : "");
  }

  [[nodiscard]] bool wants(std::string_view name) const {
    return name.find(filter_) != std::string_view::npos;
  }
  [[nodiscard]] bool on_gpu() const { return gpu_ != nullptr; }
  [[nodiscard]] Arithmetic arithmetic_for(Format format) const {
    return cpu_.kernels.plan_packing(format, limit(), 0, 0).arithmetic;
  }
  [[nodiscard]] Arithmetic attention_arithmetic() const {
    return kogia::attention_arithmetic(cpu_.kernels, limit());
  }

  // One of the pass's tensors, with random values.
  Tensor input(Pass& pass, Size rows, Size cols) {
    const Tensor x = pass.tensor(rows, cols);
    const Backend::Scope scope(backend());
    backend().copy(backend().from_host(noise(rows, cols)), x);
    return x;
  }

  CacheRows stored(Pass& pass, const CacheStream& stream) {
    const Size rows = pass.plan().blocks(stream.stride).tensor.rows;
    return store(pass, stream, input(pass, rows, stream.width));
  }

  // The call that chooses 512 of those keys for each token.
  std::function<Selection()> selection(Pass& pass, const CacheStream& keys, Size heads,
                                       const IndexSharing& sharing = {}) {
    const Size tokens = std::ssize(pass.plan().tokens());
    return [&pass, sharing, rows = stored(pass, keys), weights = input(pass, tokens, heads),
            queries = input(pass, tokens * heads, keys.width)] {
      return select(pass, queries, weights, rows, 512, sharing);
    };
  }

  // These last until forget_weights().
  Tensor vector(Size rows, Size cols) {
    std::vector<float>& values =
        vectors_.emplace_back(test::random_floats(random_, 2 * rows * cols));
    const Tensor result =
        Tensor::of<float>({values.data(), rows, cols, cols, &values[rows * cols]});
    if (gpu_) gpu_->weights().keep_vector(result);
    return result;
  }
  // Copies of one matrix, placed as a loaded model's are.
  std::vector<Weight> matrices(Format format, Size rows, Size cols, Size count,
                               bool are_experts = false) {
    std::vector<Weight> all(count, stored_.emplace_back(random_, format, rows, cols).weight());
    if (format == Format::fp8) {
      // Subnormal codes are slow, and far rarer in weights scaled to FP8's range than in random
      // bytes.
      for (std::byte& code : std::span(const_cast<std::byte*>(all[0].data), rows * cols)) {
        if ((code & std::byte{0x78}) == std::byte{}) code |= std::byte{0x20};
      }
    }
    for (Weight& weight : all) {
      std::byte* const panels = copies_.emplace_back(cpu_.kernels.repacked_bytes(weight)).data();
      cpu_.kernels.repack(weight, panels);
      weight.repacked = &repacked_.emplace_back();
      weight.repacked->slab_rows = round_up(rows, cpu_.kernels.panel_rows);
      weight.repacked->slabs = {panels};
      weight.repacked->ready = true;
      weight.data = panels;  // by which the GPU tells them apart
      if (gpu_ && !are_experts) gpu_->weights().keep_matrix(weight);
    }
    return all;
  }
  std::vector<Expert> fp4_experts(Size width, Size hidden, Size count) {
    const std::vector<Weight> ups = matrices(Format::fp4, hidden, width, 2 * count, true);
    const std::vector<Weight> downs = matrices(Format::fp4, width, hidden, count, true);
    std::vector<Expert> experts(count);
    for (Size e = 0; e < count; ++e) experts[e] = {ups[2 * e], ups[2 * e + 1], downs[e]};
    if (gpu_) gpu_->experts().add_layer(experts, count);
    return experts;
  }
  void forget_weights() {
    if (gpu_) gpu_ = std::make_shared<CudaBackend>(cpu_);
    vectors_.clear();
    stored_.clear();
    copies_.clear();
    repacked_.clear();
  }

  void time(const Row& row, const Prepare& prepare) {
    const std::vector<TokenId> ids(row.tokens);
    std::shared_ptr<PagePool> pages = std::make_shared<HostPagePool>();
    if (gpu_) pages = std::make_shared<CudaPagePool>(gpu_, Size{2} << 30);
    SequenceCache cache(row.streams, pages);
    fill_with_random_past(cache, row.depth, cpu_);
    print(row.name, row, 1, [&] { return forward_seconds({&cache, ids}, row.calls, prepare); });
    if (!row.has_backward || gpu_ || row.tokens == 1) return;
    print(row.name + ", backward", row, 2, [&] {
      return backward_seconds({nullptr, ids}, prepare);
    });
  }

 private:
  [[nodiscard]] Arithmetic limit() const { return gpu_ ? Arithmetic::floats : cpu_.arithmetic; }
  Backend& backend() { return gpu_ ? static_cast<Backend&>(*gpu_) : cpu_; }

  Tensor noise(Size rows, Size cols) {
    if (std::ssize(noise_) < rows * cols) noise_ = test::random_floats(random_, rows * cols);
    return Tensor::of<float>({noise_.data(), rows, cols, cols});
  }

  double forward_seconds(const Segment& segment, Size count, const Prepare& prepare) {
    const StepScope step(backend(), segment.length());
    Pass pass(step, {&segment, 1});
    std::vector<std::function<void()>> calls(count);
    std::ranges::generate(calls, [&] { return prepare(pass); });
    backend().wait();
    const Size started = gpu_ ? gpu_->queue().counts().kernels : 0;
    const double calling = seconds_of([&] {
      for (const std::function<void()>& call : calls) {
        const Pass::Scope scope(pass);
        call();
      }
    });
    // In a model, the host plans while the GPU works. Here it has yet to start its graph.
    const bool only_planned = gpu_ && gpu_->queue().counts().kernels == started;
    const double waiting = seconds_of([&] { backend().wait(); });
    return ((only_planned ? 0 : calling) + waiting) / static_cast<double>(count);
  }

  double backward_seconds(const Segment& segment, const Prepare& prepare) {
    Measurements measurements{.expert_load = {{}},
                              .recall = {},
                              .losses = {},
                              .routes = {},
                              .residual_squares = {},
                              .gradient_squares = {}};
    const TrainContext context{.token_share = 1, .measurements = &measurements};
    Tape tape(cpu_, context);
    const StepScope step(cpu_, segment.length());
    Pass pass(step, {&segment, 1}, {&tape});
    std::chrono::steady_clock::time_point start;
    std::chrono::duration<double> taken{};
    tape.backpropagate([&] {
      const std::function<void()> call = prepare(pass);
      tape.record([&](Backward&) { taken = std::chrono::steady_clock::now() - start; });
      call();
      tape.record([&](Backward&) { start = std::chrono::steady_clock::now(); });
    });
    return taken.count();
  }

  // The median of five runs, between two measurements of the limits.
  void print(std::string_view name, const Row& row, double times,
             const std::function<double()>& run) {
    const double bytes = row.effort.bytes;
    const double operations = row.effort.operations();
    const double in_int8 =
        times > 1 ? 0 : row.effort.as_int8_operations();  // backward is in floats
    Effort limits;
    const auto measure_limits = [&] {
      limits.bytes += (gpu_ ? gpu_limits_.bytes : probe_->measure()) / 2;
      limits.float_operations +=
          (gpu_          ? gpu_limits_.float_operations
           : in_int8 > 0 ? measure_arithmetic(cpu_, true) * operations / in_int8
                         : measure_arithmetic(cpu_, false)) /
          2;
    };
    run();
    measure_limits();
    std::vector<double> seconds(5);
    std::ranges::generate(seconds, run);
    measure_limits();
    const double rate = times / median(seconds);
    fmt::print("{:<28} {:>6} {:>11.1f} {:>7.1f} {:>5.0f}% {:>8.0f} {:>5.0f}%", name, row.tokens,
               1e6 * median(seconds), bytes * rate / 1e9, 100 * bytes * rate / limits.bytes,
               operations * rate / 1e9, 100 * operations * rate / limits.float_operations);
    const double reference = row.reference.seconds + row.reference.bytes / limits.bytes +
                             row.reference.operations / limits.float_operations;
    if (reference > 0)
      fmt::print(" {:>13.1f} {:>6.2f}", 1e6 * reference, median(seconds) / reference);
    fmt::print("\n");
    std::fflush(stdout);
  }

  CpuBackend cpu_{default_kernels(), 0, Precision::fast};
  std::shared_ptr<CudaBackend> gpu_;
  std::string filter_;
  std::optional<BandwidthProbe> probe_;
  Effort gpu_limits_;  // a second; measured once, since no other program shares them
  std::mt19937 random_{1};
  std::vector<float> noise_;
  std::deque<std::vector<float>> vectors_;
  std::deque<test::RandomMatrix> stored_;
  std::deque<Memory> copies_;
  std::deque<Repacked> repacked_;
};

}  // namespace kogia
