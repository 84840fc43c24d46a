// The GPU sorts the routes by expert, so the host need not know them. The products then read each
// expert's tokens where they lie.

#include "backend/cuda/matmul/products.h"
#include "backend/cuda/stored_rows.h"
#include "backend/cuda/training/gemm.h"

namespace kogia {
namespace cuda {
namespace {

void run_combine_backward(CudaBackend& gpu, CombineBackwardJob job) {
  gpu.launch(Kernel::combine_backward, WarpRows(job.dout.rows).shape, job);
}

class GroupedExperts {
 public:
  GroupedExperts(CudaTrainBackend& gpu, const ExpertsJob& job)
      : gpu_(gpu),
        job_(job),
        count_(std::ssize(job.experts)),
        routes_(job.x.rows * job.routes.experts.cols),
        ends_(gpu.array<int>(count_)),
        tokens_(gpu.array<int>(routes_)),
        slots_(gpu.tensor(job.x.rows, job.routes.experts.cols, Format::i32)),
        gates_(for_slots(job.experts[0].gate.rows)),
        ups_(for_slots(gates_.cols)),
        results_(for_slots(job.x.cols)) {}

  void forward() const {
    const Backend::Scope scope(gpu_);
    gpu_.launch(Kernel::sort_routes, rows_of(count_, routes_, 16, reduction_bytes + 4),
                SortRoutesJob{view<std::int32_t>(job_.routes.experts), ends_,
                              view<std::int32_t>(slots_).data, tokens_});
    for_waves([&](Interval wave) {
      return std::vector{by_rows(sent(), members(&Expert::gate, wave), gates_),
                         by_rows(sent(), members(&Expert::up, wave), ups_)};
    });
    const GemmMatrix hidden = make_hidden();
    for_waves([&](Interval wave) {
      return std::vector{by_rows(hidden, members(&Expert::down, wave), results_)};
    });
    gpu_.combine(results_, slots_, job_.routes.weights, job_.out);
    count_operations(1);
  }

  // The slots' gradients are written, not added to, so none needs clearing.
  void backward() const {
    const Tensor dresults = for_slots(results_.cols);
    const Tensor dgates = for_slots(gates_.cols);
    const Tensor dups = for_slots(gates_.cols);
    const GemmMatrix hidden = make_hidden();
    run_combine_backward(gpu_, {view<std::int32_t>(slots_),
                                view(job_.routes.weights),
                                gradient_of(job_.out),
                                activations(results_),
                                activations(dresults),
                                {}});
    for_waves([&](Interval wave) {
      return std::vector{
          by_depth(dresults, hidden, gradients(&Expert::down, wave)),
          by_rows({activations(dresults)}, transposed(members(&Expert::down, wave)), dgates)};
    });
    const SwigluBackwardJob swiglu{
        activations(gates_),     activations(ups_), activations(dgates), activations(dups), {},
        swiglu_limit(job_.limit)};
    gpu_.launch(Kernel::swiglu_backward, octets(swiglu.gate), swiglu);
    Tensor inputs = dresults;
    inputs.grad = dresults.data;
    for_waves([&](Interval wave) {
      return std::vector{
          by_depth(dgates, sent(), gradients(&Expert::gate, wave)),
          by_depth(dups, sent(), gradients(&Expert::up, wave)),
          by_rows({activations(dgates)}, transposed(members(&Expert::gate, wave)), inputs),
          by_rows({activations(dups)}, transposed(members(&Expert::up, wave)), inputs)};
    });
    gpu_.dispatch_backward(job_.x, slots_, inputs);
    count_operations(job_.experts[0].gate.is_trainable() ? 2 : 1);
  }

 private:
  [[nodiscard]] Tensor for_slots(Size cols) const {
    return gpu_.tensor(routes_, cols, gpu_.activation_format());
  }

  // The backward step makes it again, which saves keeping it.
  [[nodiscard]] GemmMatrix make_hidden() const {
    const Tensor hidden = for_slots(gates_.cols);
    gpu_.swiglu(gates_, ups_, job_.limit, hidden);
    return {activations(hidden)};
  }

  [[nodiscard]] GemmMatrix sent() const {
    Activations x = activations(job_.x);
    x.rows = as_int(routes_);
    return {.x = x, .rows = tokens_};
  }

  // Frozen experts are unpacked, so only some of them at a time.
  template <class MakeGemms>
  void for_waves(const MakeGemms& make) const {
    const Weight& gate = job_.experts[0].gate;
    const Size each =
        gate.is_trainable()
            ? count_
            : std::max<Size>(4 * gpu_.rules().most_unpacked / (gate.rows * gate.cols), 1);
    for (Size first = 0; first < count_; first += each) {
      const Backend::Scope scope(gpu_);
      run_gemms(gpu_, make(Interval{first, std::min(first + each, count_)}));
    }
  }

  template <class Find>
  [[nodiscard]] GemmMatrix table_of(Weight Expert::*which, Interval wave, const Find& find) const {
    GemmMatrix all;
    std::vector<std::byte*> places(count_);
    for (Size e = wave.begin; e < wave.end; ++e) {
      const Activations own = find(gpu_, job_.experts[e].*which);
      if ((places[e] = own.data) != nullptr) all.x = own;
    }
    all.members = gpu_.put<std::byte*>(places);
    return all;
  }
  [[nodiscard]] GemmMatrix members(Weight Expert::*which, Interval wave) const {
    return table_of(which, wave, product_weight);
  }
  [[nodiscard]] GemmMatrix gradients(Weight Expert::*which, Interval wave) const {
    return table_of(which, wave, weight_gradient);
  }

  [[nodiscard]] TrainGemm by_rows(GemmMatrix input, GemmMatrix weights, Tensor out) const {
    return {{input, weights, {activations(out)}, 0, count_}, false, Ragged::rows, ends_};
  }
  [[nodiscard]] TrainGemm by_depth(Tensor dout, GemmMatrix input, GemmMatrix dweights) const {
    return {{transposed({activations(dout)}), transposed(input), dweights, 1, count_},
            false,
            Ragged::depth,
            ends_};
  }

  void count_operations(Size times) const {
    gpu_.operations += 6.0 * times * routes_ * gates_.cols * results_.cols;
  }

  CudaTrainBackend& gpu_;
  ExpertsJob job_;
  Size count_;
  Size routes_;
  int* ends_;
  int* tokens_;  // of the slots
  Tensor slots_, gates_, ups_, results_;
};

}  // namespace
}  // namespace cuda

Backward::FusedStep CudaTrainBackend::fused_experts(const ExpertsJob& job) {
  if (job.x.rows == 0) return [] {};
  const cuda::GroupedExperts experts(*this, job);
  experts.forward();
  return [experts] { experts.backward(); };
}

void CudaTrainBackend::dispatch_backward(Tensor x, Tensor slots, Tensor sent) {
  const cuda::Activations dx = cuda::gradient_of(x);
  cuda::run_combine(*this, {cuda::view<std::int32_t>(slots).data,
                            cuda::gradient_of(sent),
                            {},
                            dx,
                            dx,
                            cuda::as_int(slots.cols)});
}

void CudaTrainBackend::combine_backward(Tensor results, Tensor slots, Tensor weights, Tensor out) {
  cuda::run_combine_backward(
      *this, {cuda::view<std::int32_t>(slots), cuda::view(weights), cuda::gradient_of(out),
              cuda::activations(results), cuda::gradient_of(results), cuda::gradient_of(results)});
}

void CudaTrainBackend::route_backward(const RouteJob& job) {
  launch(cuda::Kernel::route_backward, cuda::WarpRows(job.logits.rows).shape,
         cuda::RouteBackwardJob{cuda::route_job(*this, job), cuda::view(job.scores)});
}

void CudaTrainBackend::balance_loss(const StepPlan& plan, const RouteJob& job,
                                    const TrainContext& context) {
  const Scope scope(*this);
  std::vector<int> lengths;
  for (const Segment& segment : plan.segments()) lengths.push_back(cuda::as_int(segment.length()));
  const Tensor counts = tensor(std::ssize(lengths), job.scores.cols, Format::i32);
  const Tensor losses = tensor(1, job.scores.rows);
  const cuda::BalanceJob own{cuda::view(job.scores),
                             cuda::row_places(plan.positions()),
                             put<int>(lengths),
                             cuda::view<std::int32_t>(counts).data,
                             cuda::view(losses).data,
                             cuda::as_int(job.router.config.chosen),
                             context.token_share * context.balance_weight};
  clear(std::array{counts});
  launch(cuda::Kernel::count_top_scores, {job.scores.rows, cuda::warp_lanes, 4 * job.scores.cols},
         own);
  launch(cuda::Kernel::balance_loss, cuda::WarpRows(job.scores.rows).shape, own);
  report_sum(losses, context.token_share, context.measurements->balance_loss);
}

}  // namespace kogia
