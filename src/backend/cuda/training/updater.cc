// Muon's Newton-Schulz steps run on batches of all the matrices that have one shape, in the format
// of the activations.

#include <cmath>
#include <map>

#include "backend/cuda/training/gemm.h"

namespace kogia {
namespace cuda {
namespace {

class CudaUpdater final : public Updater {
 public:
  CudaUpdater(CudaTrainBackend& gpu, std::span<const UpdatedWeight> weights)
      : gpu_(gpu), squares_(gpu.device().allocate_pinned(sizeof(double) * model_parts)) {
    std::vector<UpdateSlot> slots;
    std::vector<int> piece_slots;
    std::vector<Tensor> moments;
    for (const UpdatedWeight& weight : weights) {
      const int index = as_int(std::ssize(slots));
      const FloatView own = view(gpu.weights().on_gpu(Tensor::of(weight.values)));
      const Size count = round_up(weight.moment_count(), alignment / 4);
      const Tensor room = moments.emplace_back(
          gpu.tensor_at(gpu.weights().make_room(weight.moments, 4 * count), 1, count));
      slots.push_back(
          {own.data, own.grad, view(room).data,
           gpu.activation_format() == Format::bf16 ? gpu.product_copy(weight.values.data) : nullptr,
           weight.count(), as_int(std::ssize(piece_slots)), weight.rate_factor, weight.method,
           weight.part, weight.decays});
      piece_slots.resize(piece_slots.size() + divide_up(weight.count(), update_piece), index);
      if (weight.method == OptimizerKind::muon)
        matrices_[{weight.part, own.rows, own.cols}].push_back(index);
    }
    pieces_ = std::ssize(piece_slots);
    job_ = UpdateJob{keep(slots), keep(piece_slots), keep(std::vector<float>(pieces_)),
                     reinterpret_cast<double*>(squares_.get()), gpu.counters()};
    std::fill_n(job_.squares, model_parts, 0);
    const StepScope step(gpu, 0);
    gpu.clear(moments);
  }
  ~CudaUpdater() override { gpu_.queue().abandon(); }

  std::span<double, model_parts> measure_gradients() override {
    // With no piece, no kernel would replace the sums of all ranks.
    if (pieces_ == 0) std::fill_n(job_.squares, model_parts, 0);
    gpu_.launch(Kernel::gradient_squares, shape_of(pieces_), job_);
    return std::span<double, model_parts>(job_.squares, model_parts);
  }

  void update(const UpdateRules& rules) override {
    const StepScope step(gpu_, 0);
    std::ranges::copy(rules.factors, job_.factors);
    std::ranges::copy(rules.moves, job_.moves);
    job_.most_norm = rules.most_norm;
    gpu_.launch(Kernel::update, shape_of(pieces_), job_);
    for (const auto& [kind, slots] : matrices_) {
      const auto [part, rows, cols] = kind;
      const Size each = std::max<Size>(4 * gpu_.rules().most_unpacked / (rows * cols), 1);
      for (Size first = 0; first < std::ssize(slots) && rules.moves[part]; first += each)
        step_muon(std::span(slots).subspan(first, std::min(each, std::ssize(slots) - first)), rows,
                  cols);
    }
  }

 private:
  static Shape shape_of(Size pieces) {
    return {pieces, full_block, Size{sizeof(double)} * model_parts * full_block};
  }

  template <class T>
  T* keep(const std::vector<T>& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    std::byte* const place =
        tables_.emplace_back(gpu_.device().allocate(std::ssize(bytes) + 1)).get();
    gpu_.queue().upload({place, bytes.data(), std::ssize(bytes)});
    return reinterpret_cast<T*>(place);
  }

  // A tall matrix stays as it lies, and is multiplied from the right.
  void step_muon(std::span<const int> members, Size rows, Size cols) {
    const Backend::Scope scope(gpu_);
    const Size batch = std::ssize(members);
    const Size side = std::min(rows, cols);
    const auto stack = [&](Size height, Size width) {
      const Tensor all = gpu_.tensor(batch * height, width, gpu_.activation_format());
      return GemmMatrix{activations(all.row_range(0, height)), height * width};
    };
    GemmMatrix x = stack(rows, cols);
    GemmMatrix next = stack(rows, cols);
    const GemmMatrix gram = stack(side, side);
    const GemmMatrix factor = stack(side, side);
    const MuonJob job{job_, gpu_.put(members),
                      activations(gpu_.tensor_at(x.x.data, batch, rows * cols, x.x.format)),
                      as_int(divide_up(rows * cols, update_piece)),
                      static_cast<float>(muon_update_rms * std::sqrt(std::max(rows, cols)))};
    const auto multiply = [&](const BlasGemm& gemm) {
      run_gemms(gpu_, std::array{TrainGemm{gemm, 4 * side >= gpu_.rules().fewest_blas_rows}});
    };
    static_assert(newton_schulz_steps.size() % 2 == 0, "the result must end where `job` has x");
    gpu_.launch(Kernel::start_muon, shape_of(batch * job.pieces), job);
    for (const auto& [alpha, beta, gamma] : newton_schulz_steps) {
      const bool is_tall = rows > cols;
      const GemmMatrix wide = is_tall ? transposed(x) : x;
      multiply({wide, wide, gram, 0, batch});
      multiply({gram, gram, factor, beta, batch, gamma, gram.x.data});
      multiply({is_tall ? x : factor, is_tall ? factor : transposed(x), next, alpha, batch, 1,
                x.x.data});
      std::swap(x, next);
    }
    gpu_.launch(Kernel::finish_muon, shape_of(batch * job.pieces), job);
  }

  CudaTrainBackend& gpu_;
  Allocation squares_;
  std::vector<Allocation> tables_;
  UpdateJob job_;
  Size pieces_ = 0;
  std::map<std::tuple<ModelPart, Size, Size>, std::vector<int>> matrices_;  // Muon's, by shape
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Updater> CudaTrainBackend::make_updater(std::vector<UpdatedWeight> weights) {
  return std::make_unique<cuda::CudaUpdater>(*this, weights);
}

}  // namespace kogia
