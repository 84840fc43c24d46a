// The card holds a layer's first experts, and groups their routes itself. The rest run on the host
// at the same time, or where each has many tokens are sent over in waves.

#include <algorithm>

#include "base/fail.h"
#include "ops/expert_slots.h"
#include "ops/expert_waves.h"
#include "ops/gpu_ops.h"

namespace kogia::on_gpu {
namespace {

using gpu::Kernel;

template <class T>
gpu::Queue::Transfer transfer_of(View<T> from, View<T> to) {
  return {reinterpret_cast<std::byte*>(to.data), reinterpret_cast<const std::byte*>(from.data),
          from.rows * from.cols * Size{sizeof(T)}};
}

class ExpertRun {
 public:
  ExpertRun(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
            float limit)
      : pass_(pass),
        gpu_(*pass.gpu()),
        x_(x),
        routes_(routes),
        experts_(experts),
        limit_(limit),
        held_(gpu_.experts(std::ssize(experts), [&](Size i) -> const Weight& {
          return *experts[i / 3].matrices()[i % 3];
        })) {}

  void run(Tensor out) {
    const Size count = std::ssize(experts_);
    if (held_.count < count && !is_worth_streaming()) return share_with_host(out);
    make_room();
    if (held_.count == count) {
      run_on_card({0, count}, held_.matrices);
    } else {
      stream();
    }
    combine_first(count, out);
  }

 private:
  [[nodiscard]] Size route_count() const { return x_.rows * routes_.experts.cols; }
  [[nodiscard]] gpu::RouteFilter only(Interval some) const {
    return {routes_.experts.data, static_cast<int>(some.begin), static_cast<int>(some.end)};
  }

  [[nodiscard]] bool is_worth_streaming() const {
    const auto suits = [&](const Expert& expert) {
      return std::ranges::equal(
          expert.matrices(), experts_[0].matrices(), [](const Weight* own, const Weight* first) {
            return own->format == first->format && gpu::has_kernels(own->format);
          });
    };
    return route_count() > gpu_.rules().streaming_tokens * std::ssize(experts_) &&
           std::ranges::all_of(experts_, suits);
  }

  void make_room() {
    gates_ = pass_.tensor(route_count(), experts_[0].gate.rows);
    ups_ = pass_.tensor(gates_.rows, gates_.cols);
    results_ = pass_.tensor(route_count(), x_.cols);
  }

  // `matrices` are those experts', on the card.
  void run_on_card(Interval some, const gpu::Matrix* matrices) const {
    const Size count = some.end - some.begin;
    if (count == 0) return;
    const auto scope = pass_.scope();
    const std::array weights = experts_[0].matrices();
    const bool wide = x_.rows > gpu_.rules().narrow_limit &&
                      2 * route_count() > gpu::narrow_tokens * std::ssize(experts_) &&
                      std::ranges::all_of(weights, [&](const Weight* weight) {
                        return uses_tensor_cores(pass_, weight->format);
                      });
    const Size each = wide ? gpu::wide_tokens : gpu::narrow_tokens;
    const Size most_tasks = std::min(route_count(), count + route_count() / each);
    gpu::Task* const tasks = gpu_.stack().matrix<gpu::Task>(3, most_tasks).data;
    launch(
        pass_, Kernel::group, {1, gpu::full_block, 4 * (gpu::block_warps + count)},
        gpu::GroupJob{only(some), matrices, static_cast<int>(route_count()),
                      static_cast<int>(routes_.experts.cols), static_cast<int>(each),
                      static_cast<int>(most_tasks), gpu_.stack().matrix<int>(1, route_count()).data,
                      tasks, x_, gates_, ups_, results_});
    const auto multiply = [&](Size first, Size lists) {
      const Weight& weight = *weights[first];
      const double share = static_cast<double>(lists * count) / std::ssize(experts_);
      const auto timed =
          pass_.timed("experts",
                      {share * weight.bytes() * std::min<Size>(route_count(), std::ssize(experts_)),
                       2 * share * route_count() * weight.rows * weight.cols},
                      format_name(weight.format));
      run_tasks(pass_, {tasks + first * most_tasks, lists * most_tasks, weight.format, weight.rows,
                        weight.cols, wide});
    };
    const bool together = weights[0]->format == weights[1]->format;
    multiply(0, together ? 2 : 1);
    if (!together) multiply(1, 1);
    swiglu(pass_, gates_, ups_, limit_, only(some));
    multiply(2, 1);
  }

  void combine_first(Size count, Tensor out) const {
    launch(pass_, Kernel::combine, gpu::cells(out.rows, out.cols),
           gpu::CombineJob{only({0, count}), results_, routes_.weights, out});
  }

  void stream() const {
    const Indices chosen = pass_.arena().matrix<std::int32_t>(x_.rows, routes_.experts.cols);
    gpu_.download(std::array{transfer_of(routes_.experts, chosen)}, [&] {
      run_on_card({0, held_.count}, held_.matrices);
    });
    std::vector<bool> busy(experts_.size());
    for (const auto expert : std::span(chosen.data, route_count())) busy[expert] = true;
    for (Size first = held_.count, end = first; first < std::ssize(experts_); first = end) {
      const auto scope = pass_.scope();
      std::vector<ExpertShare> wave;
      for (Size bytes = 0; end < std::ssize(experts_) && bytes < gpu_.rules().wave_bytes; ++end) {
        if (!busy[end]) continue;
        wave.push_back({&experts_[end], 0, 0});
        for (const Weight* weight : experts_[end].matrices()) bytes += weight->bytes();
      }
      read_wave_ahead(pass_, wave);
      std::vector<gpu::Matrix> matrices(3 * (end - first));
      for (const ExpertShare& share : wave) {
        std::ranges::transform(share.expert->matrices(),
                               &matrices[3 * (share.expert - &experts_[first])],
                               [&](const Weight* weight) { return send(*weight); });
      }
      run_on_card({first, end}, gpu_.put<gpu::Matrix>(matrices));
    }
  }

  [[nodiscard]] gpu::Matrix send(const Weight& weight) const {
    const auto timed = pass_.timed("send experts");
    std::byte* const place = gpu_.stack().bytes(gpu::matrix_bytes(weight));
    if (!gpu::send_matrix(weight, place, pass_.kernels().panel_rows, pass_.device().pool,
                          gpu_.queue())) {
      pass_.device().refuse_nan(weight);
    }
    return gpu::matrix_at(weight, place);
  }

  void share_with_host(Tensor out) {
    Arena& arena = pass_.arena();
    const Tensor x = arena.matrix(x_.rows, x_.cols);
    const Routes routes{arena.matrix<std::int32_t>(x.rows, routes_.experts.cols),
                        arena.matrix(x.rows, routes_.experts.cols)};
    gpu_.download(std::array{transfer_of(x_, x), transfer_of(routes_.experts, routes.experts),
                             transfer_of(routes_.weights, routes.weights)},
                  [&] {
                    if (held_.count == 0) return;
                    make_room();
                    run_on_card({0, held_.count}, held_.matrices);
                    combine_first(held_.count, out);
                  });

    Pass host = pass_.on_host();
    const Slots slots = assign_slots(arena, routes.experts, std::ssize(experts_));
    const Tensor results = host.tensor(route_count(), x.cols);
    const auto shares = arena.array<ExpertShare>(std::ssize(experts_) - held_.count);
    Size first = held_.count > 0 ? slots.ends[held_.count - 1] : 0;
    std::fill(results.data, results.row(first), 0.0F);
    for (Size e = held_.count; e < std::ssize(experts_); first = slots.ends[e++]) {
      shares[e - held_.count] = {&experts_[e], first, slots.ends[e] - first};
    }
    run_shares(host, shares, x, slots.tokens.data(), limit_, results);
    combine(host, results, slots.of_routes, routes.weights, x);
    if (held_.count == 0) return copy(pass_, put(pass_, x), out);
    add(pass_, out, put(pass_, x));
  }

  Pass& pass_;
  gpu::Gpu& gpu_;
  Tensor x_;
  const Routes& routes_;
  std::span<const Expert> experts_;
  float limit_;
  gpu::Gpu::Experts held_;
  Tensor gates_, ups_, results_;  // with a row for each route
};

}  // namespace

Routes route(Pass& pass, Tensor logits, const RouterConfig& config, Tensor bias,
             const Weight* table) {
  static_assert(static_cast<int>(gpu::Score::sigmoid) == static_cast<int>(RouterScore::sigmoid) &&
                static_cast<int>(gpu::Score::softmax) == static_cast<int>(RouterScore::softmax));
  const Routes routes{pass.gpu()->stack().matrix<std::int32_t>(logits.rows, config.chosen),
                      pass.tensor(logits.rows, config.chosen)};
  const auto scope = pass.scope();
  const auto given = pass.arena().array<int>(table != nullptr ? logits.rows * config.chosen : 0);
  for (Size i = 0; table != nullptr && i < std::ssize(given); ++i) {
    given[i] = hashed_expert(*table, pass.ids()[i / config.chosen], i % config.chosen, config);
  }
  launch(pass, Kernel::route, {logits.rows, gpu::warp_lanes, 16 * config.experts},
         gpu::RouteJob{logits, pass.gpu()->constant(bias).data,
                       table != nullptr ? pass.gpu()->put<int>(given) : nullptr, routes.experts,
                       routes.weights, static_cast<int>(config.groups),
                       static_cast<int>(config.chosen_groups), static_cast<int>(config.group_best),
                       config.scale, static_cast<gpu::Score>(config.score), config.normalised});
  return routes;
}

Tensor run_experts(Pass& pass, Tensor x, const Routes& routes, std::span<const Expert> experts,
                   float limit) {
  assert(x.stride == x.cols);
  const Tensor out = pass.tensor(x.rows, x.cols);
  const auto scope = pass.scope();
  const auto timed = pass.timed("combine");
  if (x.rows > 0) ExpertRun(pass, x, routes, experts, limit).run(out);
  return out;
}

}  // namespace kogia::on_gpu
