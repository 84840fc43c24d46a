// The bits do not depend on the thread count.

#include <cmath>
#include <utility>

#include "backend/cpu/newton_schulz.h"

namespace kogia {
namespace {

float flushed(float moment) { return std::abs(moment) < least_moment ? 0 : moment; }

void sgd(UpdateFactors k, Size count, float* __restrict values, float* __restrict gradients,
         float* __restrict momenta) {
  for (Size i = 0; i < count; ++i) {
    momenta[i] = flushed(k.momentum * momenta[i] + k.clip * gradients[i]);
    values[i] = k.keep * values[i] - k.rate * momenta[i];
    gradients[i] = 0;
  }
}

void adamw(UpdateFactors k, Size count, float* __restrict values, float* __restrict gradients,
           float* __restrict means, float* __restrict variances) {
  for (Size i = 0; i < count; ++i) {
    const float gradient = k.clip * gradients[i];
    const float mean = flushed(k.beta1 * means[i] + k.rest1 * gradient);
    const float variance =
        std::max(k.beta2 * variances[i] + k.rest2 * gradient * gradient, least_variance);
    const float deviation = std::sqrt(variance) * k.unbiased_deviation + k.epsilon;
    values[i] = k.keep * values[i] - k.unbiased_rate * (mean / deviation);
    means[i] = mean;
    variances[i] = variance;
    gradients[i] = 0;
  }
}

// Leaves Nesterov's direction in the gradient's place.
void muon_direction(UpdateFactors k, Size count, float* __restrict gradients,
                    float* __restrict momenta) {
  for (Size i = 0; i < count; ++i) {
    const float gradient = k.clip * gradients[i];
    momenta[i] = flushed(k.momentum * momenta[i] + gradient);
    gradients[i] = k.momentum * momenta[i] + gradient;
  }
}

// Takes the direction from the gradient's place. A tall matrix is worked on as its transpose.
template <class Orthogonalise>
void muon(UpdateFactors k, FloatView weight, const Kernels& kernels, Arena& arena,
          const Orthogonalise& orthogonalise) {
  double squares = 0;
  for (Size i = 0; i < weight.rows; ++i) {
    squares += kernels.dot(weight.grad_row(i), weight.grad_row(i), weight.cols);
  }
  const auto unit = static_cast<float>(squares > least_muon_squares ? 1 / std::sqrt(squares) : 0);

  const Arena::Scope scope(arena);
  const bool tall = weight.rows > weight.cols;
  const FloatView x =
      arena.matrix(std::min(weight.rows, weight.cols), std::max(weight.rows, weight.cols));
  const Size row_step = tall ? 1 : x.stride;
  const Size col_step = tall ? x.stride : 1;
  for (Size i = 0; i < weight.rows; ++i) {
    for (Size j = 0; j < weight.cols; ++j) {
      x.data[i * row_step + j * col_step] = unit * std::exchange(weight.grad_row(i)[j], 0.0F);
    }
  }
  if (unit > 0) orthogonalise(x);
  const auto rate = static_cast<float>(k.rate * muon_update_rms * std::sqrt(x.cols));
  for (Size i = 0; i < weight.rows; ++i) {
    for (Size j = 0; j < weight.cols; ++j) {
      weight.row(i)[j] = k.keep * weight.row(i)[j] - rate * x.data[i * row_step + j * col_step];
    }
  }
}

class CpuUpdater final : public Updater {
 public:
  CpuUpdater(CpuBackend& cpu, std::vector<UpdatedWeight> weights)
      : cpu_(cpu), weights_(std::move(weights)) {
    for (const UpdatedWeight& weight : weights_) {
      for (Size first = 0; first < weight.count(); first += update_piece)
        pieces_.push_back({&weight, first, std::min<Size>(update_piece, weight.count() - first)});
    }
  }

  std::span<double, model_parts> measure_gradients() override {
    cpu_.pool.for_each(std::ssize(pieces_), [&](Size index, int /*thread*/) {
      Piece& piece = pieces_[index];
      const float* const gradients = piece.weight->values.grad + piece.first;
      piece.squares = cpu_.kernels.dot(gradients, gradients, piece.count);
    });
    squares_ = {};
    for (const Piece& piece : pieces_) squares_[piece.weight->part] += piece.squares;
    return squares_;
  }

  void update(const UpdateRules& rules) override {
    if (!std::isfinite(squares_[model_part] + squares_[indexer_part])) return;
    step_elementwise(rules);
    step_muon(rules);
  }

 private:
  struct Piece {
    const UpdatedWeight* weight;
    Size first;
    Size count;
    float squares = 0;  // of its gradients
  };

  [[nodiscard]] UpdateFactors factors_of(const UpdatedWeight& weight,
                                         const UpdateRules& rules) const {
    UpdateFactors k = rules.factors[weight.part];
    if (rules.most_norm > 0)
      k.clip = std::min(1.0, rules.most_norm / (std::sqrt(squares_[weight.part]) + 1e-6));
    if (!weight.decays) k.keep = 1;
    k.rate *= weight.rate_factor;
    k.unbiased_rate *= weight.rate_factor;
    return k;
  }

  void step_elementwise(const UpdateRules& rules) {
    cpu_.pool.for_each(std::ssize(pieces_), [&](Size index, int /*thread*/) {
      const Piece& piece = pieces_[index];
      const UpdatedWeight& weight = *piece.weight;
      const UpdateFactors k = factors_of(weight, rules);
      float* const values = weight.values.data + piece.first;
      float* const gradients = weight.values.grad + piece.first;
      float* const moments = weight.moments + piece.first;
      if (!rules.moves[weight.part]) {
        std::fill_n(gradients, piece.count, 0.0F);
      } else if (weight.method == OptimizerKind::adamw) {
        adamw(k, piece.count, values, gradients, moments, moments + weight.count());
      } else if (weight.method == OptimizerKind::muon) {
        muon_direction(k, piece.count, gradients, moments);
      } else {
        sgd(k, piece.count, values, gradients, moments);
      }
    });
  }

  void step_muon(const UpdateRules& rules) {
    std::vector<const UpdatedWeight*> matrices;
    Size total = 0;
    for (const UpdatedWeight& weight : weights_) {
      if (weight.method != OptimizerKind::muon || !rules.moves[weight.part]) continue;
      matrices.push_back(&weight);
      total += weight.count();
    }
    // A matrix gets one thread unless it would outgrow the cache or keep the others waiting.
    const Size largest = std::clamp<Size>(total / (4 * cpu_.pool.threads()), 1 << 16, 1 << 20);
    const Kernels& kernels = cpu_.kernels;
    cpu_.pool.for_each(std::ssize(matrices), [&](Size index, int thread) {
      const UpdatedWeight& weight = *matrices[index];
      if (weight.count() > largest) return;
      Arena& scratch = cpu_.scratch[thread];
      muon(factors_of(weight, rules), weight.values, kernels, scratch,
           [&](FloatView x) { orthogonalise_on_one_thread(kernels, scratch, x); });
    });
    for (const UpdatedWeight* weight : matrices) {
      if (weight->count() <= largest) continue;
      muon(factors_of(*weight, rules), weight->values, kernels, cpu_.arena(),
           [&](FloatView x) { orthogonalise_on_all_threads(cpu_, x); });
    }
  }

  CpuBackend& cpu_;
  std::vector<UpdatedWeight> weights_;
  std::vector<Piece> pieces_;
  std::array<double, model_parts> squares_{};
};

}  // namespace

std::unique_ptr<Updater> CpuBackend::make_updater(std::vector<UpdatedWeight> weights) {
  return std::make_unique<CpuUpdater>(*this, std::move(weights));
}

}  // namespace kogia
