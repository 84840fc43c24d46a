// Where a pass's experts run. If the GPU lacks some, the CPU computes them for a short pass, they
// are all streamed to the GPU for a long one, and in between the two share them.

#include <algorithm>
#include <numeric>

#include "backend/cuda/moe/expert_products.h"
#include "backend/cuda/row_chains.h"

namespace kogia {
namespace cuda {
namespace {

constexpr Size most_counted = 64;  // tokens of a longer pass, whose routes add to the heat
// For the routing that joins the router's product.
constexpr Size most_route_bytes = 32 << 10;

// Queues the gate and up projections, with `first` before them if it is given. Returns the down
// projection, which has SwiGLU as its prologue.
ProductJob start_mlp(CudaBackend& gpu, Tensor x, const Mlp& mlp, float limit, Tensor out,
                     const Product* first = nullptr) {
  const Tensor gate = gpu.tensor(x.rows, mlp.gate.weight.rows);
  const Tensor up = gpu.tensor(gate.rows, gate.cols);
  const std::array products{first != nullptr ? *first : Product{},
                            Product{&mlp.gate.weight, x, gate}, Product{&mlp.up.weight, x, up}};
  gpu.matmul(std::span(products).last(first != nullptr ? 3 : 2), "matmul");
  return {gpu.weights().matrix(mlp.down.weight), swiglu_input(gate, up, limit), activations(out)};
}

// The last block of the router's product does it, if that is the newest launch's first.
void route_after_product(CudaBackend& gpu, const kogia::RouteJob& wanted) {
  RouteJob job = route_job(gpu, wanted);
  Launch* const launch = job.logits.rows <= gpu.rules().gemv_limit ? open_gemv(gpu) : nullptr;
  job.warps = as_int(
      std::min({job.logits.rows, Size{block_warps}, most_route_bytes / route_shared_bytes(job)}));
  if (launch == nullptr || job.warps == 0) return gpu.route(wanted);
  launch->job_as<GemvJob>().route = job;
  need_shared(*launch, job.warps * route_shared_bytes(job));
}

class ExpertRun {
 public:
  ExpertRun(CudaBackend& gpu, const ExpertsJob& job, const std::optional<ProductJob>& shared)
      : gpu_(gpu),
        cache_(gpu.experts()),
        layer_(cache_.layer_of(job.experts)),
        job_(job),
        routes_(job.x.rows * job.routes.experts.cols),
        products_(gpu, layer_, job, shared) {}

  void run() {
    const Rules& rules = gpu_.rules();
    // With a token or two for each expert, reading it is all the CPU's work, and a copy's too.
    const bool is_short = job_.x.rows <= rules.gemv_limit ||
                          (job_.x.rows <= rules.gemm_limit && routes_ <= 2 * layer_.count());
    if (!layer_.misses()) {
      gpu_.host().experts.routes += routes_;
      gpu_.host().experts.hits += routes_;
      products_.group(layer_.places, layer_.count());
      products_.multiply();
      products_.combine();
    } else if (products_.is_long()) {
      stream_all();
    } else if (is_short && routes_ <= HostExperts::most_routes && host_takes_part()) {
      hand_over();
    } else {
      share();
    }
  }

 private:
  // A CPU without FMA has other bits, so it only computes layers that cannot be streamed.
  [[nodiscard]] bool host_takes_part() const {
    return gpu_.cpu().kernels.has_fma || !layer_.is_uniform;
  }

  // Nothing here waits, so the step stays one graph.
  void hand_over() {
    HostExperts& host = gpu_.host_experts();
    const HostRows rows = host.rows_for(job_);
    const int* const missed = products_.group(layer_.places, layer_.count());
    HostExperts::Mailbox& mailbox = host.expect(layer_, job_, rows);
    gpu_.queue().launch(
        Kernel::ask, rows_of(job_.x.rows, job_.x.cols, 8, 0),
        AskJob{view<std::int32_t>(job_.routes.experts), missed, view(job_.x), mailbox.routes.data(),
               rows.x.data, &mailbox.state, gpu_.counters()});
    products_.multiply();
    const auto timing = gpu_.timed("host's experts");
    gpu_.launch(Kernel::wait, {1}, WaitJob{&mailbox.state, answered});
    products_.combine(rows.results);
  }

  // They are held.
  void run_wave(std::span<const Size> experts) {
    std::vector<const std::byte*> places(layer_.count());
    for (const Size expert : experts) {
      cache_.await(layer_, expert);
      places[expert] = cache_.place_of(layer_, expert);
    }
    products_.group(step_table(gpu_, std::span(places)), std::ssize(experts));
    if (!experts.empty()) products_.multiply();
    gpu_.queue().submit();
  }

  // Sends as many as there are slots for, or half as many if not all, so that the GPU can compute
  // one wave while the next arrives.
  void send_ahead(const ExpertLayer& layer, std::span<const Size> experts, Size most) {
    const auto timing = gpu_.timed("send experts");
    std::vector<Size> missing;
    for (const Size expert : experts) {
      if (!cache_.hold(layer, expert)) missing.push_back(expert);
    }
    const Size slots = cache_.slots_for(layer);
    if (layer.count() - layer.fixed > slots) most = std::min(most, slots / 2);
    missing.resize(std::min<Size>(std::ssize(missing), most));
    constexpr std::size_t read_together = 8;
    for (std::size_t i = 0; i < missing.size(); ++i) {
      std::vector<const Expert*> soon;
      for (std::size_t j = i == 0 ? 0 : i + read_together - 1;
           j < std::min(i + read_together, missing.size()); ++j) {
        soon.push_back(&layer.experts[missing[j]]);
      }
      gpu_.cpu().read_experts_ahead(soon);
      if (!cache_.bring(layer, missing[i])) return;
    }
  }

  // What is on the GPU runs first.
  void run_in_waves(std::vector<Size> left) {
    while (!left.empty()) {
      cache_.begin_wave();
      const auto here = std::stable_partition(left.begin(), left.end(),
                                              [&](Size e) { return !cache_.hold(layer_, e); });
      if (here != left.end()) run_wave({here, left.end()});
      left.erase(here, left.end());
      send_ahead(layer_, left, std::ssize(left));
    }
  }

  static std::vector<Size> all_of(const ExpertLayer& layer) {
    std::vector<Size> experts(layer.count());
    std::iota(experts.begin(), experts.end(), 0);
    return experts;
  }

  // Nearly all have tokens, so the host does not wait to see which.
  void stream_all() {
    const Size chosen = job_.routes.experts.cols;
    const Size tokens = std::min({job_.x.rows, most_counted, HostExperts::most_routes / chosen});
    const IndexView counted = gpu_.host_experts().room_for_routes(layer_, tokens, chosen);
    gpu_.copy(job_.routes.experts.row_range(job_.x.rows - tokens, tokens), pinned(counted));
    // Copies that take the host's time are spread over the step's passes, while the GPU has work.
    const bool spreads = !cache_.is_pinned() && gpu_.passes() > 1;
    if (spreads) gpu_.queue().submit();
    if (spreads) send_next_layer(gpu_.passes());
    run_in_waves(all_of(layer_));
    products_.combine();
    if (!spreads) send_next_layer(1);
  }

  // One of that many parts of it.
  void send_next_layer(Size parts) {
    const ExpertLayer* const next = cache_.layer_after(layer_);
    if (next == nullptr || next->is_last) return;
    // The step's next pass wants this layer again.
    if (layer_.count() - layer_.fixed <= cache_.slots_for(layer_)) {
      for (Size e = 0; e < layer_.count(); ++e) cache_.hold(layer_, e);
    }
    send_ahead(*next, all_of(*next), divide_up(next->count(), parts));
  }

  // As kernels see it.
  template <class T>
  static Tensor pinned(View<T> rows) {
    return Tensor::of(rows, Location::device);
  }

  // The link takes the busiest of the missing experts and the CPU the idlest, until they meet.
  void share() {
    constexpr Size most_in_flight = 8;
    constexpr Size host_wave = 4;
    const HostRows rows = gpu_.host_experts().rows_for(job_);
    gpu_.copy(job_.x, pinned(rows.x));
    const IndexView routes = gpu_.to_host(job_.routes.experts).host<std::int32_t>();
    const Slots slots = assign_slots(gpu_.arena(), routes, layer_.count());
    const auto tokens_of = [&](Size e) { return slots.of(e).end - slots.of(e).begin; };
    const Size counted = std::min(routes.rows, most_counted);
    cache_.add_routes(layer_, routes.row_range(routes.rows - counted, counted));
    cache_.begin_wave();
    std::vector<Size> here;
    std::vector<Size> missing;
    for (Size e = 0; e < layer_.count(); ++e) {
      if (tokens_of(e) > 0) (cache_.hold(layer_, e) ? here : missing).push_back(e);
    }
    gpu_.host().experts.routes += routes_;
    for (const Size e : here) gpu_.host().experts.hits += tokens_of(e);
    if (!host_takes_part()) {
      here.insert(here.end(), missing.begin(), missing.end());
      run_in_waves(here);
      return products_.combine();
    }
    std::ranges::stable_sort(missing, {}, tokens_of);

    // Without pinned memory, a copy costs the CPU as much as some tokens do.
    const Size fewest_sent = cache_.is_pinned() ? 1 : gpu_.rules().streaming_tokens / 4;
    std::span left(missing);
    do {
      bool sends = true;
      while (sends &&
             cache_.copies_in_flight() < std::min<Size>(most_in_flight, std::ssize(left) - 1)) {
        sends = tokens_of(left.back()) >= fewest_sent && cache_.bring(layer_, left.back());
        if (!sends) break;
        here.push_back(left.back());
        left = left.first(left.size() - 1);
      }
      const std::span wave =
          left.first(sends ? std::min<Size>(host_wave, std::ssize(left)) : left.size());
      left = left.subspan(wave.size());
      if (left.empty()) run_wave(here);
      if (!wave.empty()) run_on_host(gpu_.cpu(), job_, slots, wave, rows);
    } while (!left.empty());
    products_.combine(rows.results);
  }

  CudaBackend& gpu_;
  ExpertCache& cache_;
  const ExpertLayer& layer_;
  const ExpertsJob& job_;
  Size routes_;
  ExpertProducts products_;
};

}  // namespace

void run_combine(CudaBackend& gpu, const CombineJob& job) {
  gpu.launch(Kernel::combine, octets(job.out), job);
}

}  // namespace cuda

void CudaBackend::run_experts(const ExpertsJob& job) {
  const Scope scope(*this);
  if (job.x.rows > 0) cuda::ExpertRun(*this, job, std::nullopt).run();
}

void CudaBackend::combine(Tensor results, Tensor slots, Tensor weights, Tensor out) {
  cuda::run_combine(*this, {cuda::view<std::int32_t>(slots).data,
                            cuda::activations(results),
                            cuda::view(weights),
                            {},
                            cuda::activations(out),
                            cuda::as_int(weights.cols)});
}

std::optional<Tensor> CudaBackend::fused_mlp(Tensor x, const Mlp& mlp, float limit) {
  if (!rules_.fuses || !mlp.gate.bias.empty()) return std::nullopt;
  const Tensor out = tensor(x.rows, mlp.down.weight.rows);
  const Scope scope(*this);
  std::array down{cuda::start_mlp(*this, x, mlp, limit, out)};
  cuda::multiply(*this, down, "matmul");
  return out;
}

std::optional<Tensor> CudaBackend::fused_moe(const StepPlan& plan, Tensor x, const Moe& moe) {
  if (!rules_.fuses || (moe.shared && !moe.shared->gate.bias.empty())) return std::nullopt;
  const Tensor out = tensor(x.rows, x.cols);
  const Scope scope(*this);
  const Product logits{&moe.router.linear.weight, x, tensor(x.rows, moe.router.config.experts)};
  std::optional<cuda::ProductJob> shared;
  if (moe.shared)
    shared = cuda::start_mlp(*this, x, *moe.shared, moe.limit, tensor(x.rows, x.cols), &logits);
  if (!moe.shared) matmul({&logits, 1}, "matmul");
  const Size chosen = moe.router.config.chosen;
  const Routes routes{tensor(x.rows, chosen, Format::i32), tensor(x.rows, chosen)};
  {
    const auto timing = timed("route");
    cuda::route_after_product(
        *this,
        {moe.router, plan.ids(), logits.out, routes, {}, plan.given_routes(moe.layer, chosen)});
  }
  const auto timing = timed("combine");
  if (x.rows > 0) cuda::ExpertRun(*this, {x, routes, moe.experts, moe.limit, out}, shared).run();
  return out;
}

}  // namespace kogia
