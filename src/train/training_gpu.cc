#include "train/training_gpu.h"

#include <numeric>
#include <set>

#include "backend/cuda/probes.h"
#include "base/fail.h"
#include "base/fs/files.h"
#include "runtime/loading/device_choice.h"
#include "train/validation.h"

namespace kogia {
namespace {

// More than the look-up tables of all quantized formats take.
constexpr Size codebook_bytes = 256 << 10;
// For tables, weights on their way, and the kernels that cuBLASLt loads.
constexpr Size slack_bytes = 384 << 20;
// Passes gain little speed past the first, and below the second lose more than recomputing costs.
constexpr Size most_micro_tokens = 32'768;
constexpr Size fewest_quick_tokens = 4096;

CpuBackend& with_gpu_opened(Ranks* ranks, CpuBackend& cpu) {
  open_own_gpu(ranks);
  return cpu;
}

// A table that tokens only look up stays with the host.
bool is_multiplied(const Transformer& model, const WeightRegistry::Item& item) {
  return model.registry().is_matrix(item.weight) && !model.looks_up(item.id);
}

Size aligned_bytes(Format format, Size values) {
  return round_up(bytes_of(format, values), cuda::alignment);
}

// Batches of other shapes have a few more rows of padding, and other tables.
CudaTrainBackend::ArenaBytes with_margin(CudaTrainBackend::ArenaBytes bytes) {
  for (Size& own : bytes) own += own / 64 + (1 << 20);
  return bytes;
}

Size sum_of(const CudaTrainBackend::ArenaBytes& bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), Size{0});
}

// The highest of 1 to `most` that fits, or 0.
Size highest_fitting(Size most, const std::function<bool(Size)>& fits) {
  if (fits(most)) return most;
  Size best = 0;
  for (Size too_high = most; too_high - best > 1;) {
    const Size middle = (best + too_high) / 2;
    (fits(middle) ? best : too_high) = middle;
  }
  return best;
}

}  // namespace

TrainingGpu::TrainingGpu(Ranks* ranks, CpuBackend& cpu, Size most_bytes, Precision precision,
                         std::span<const Parameter> parameters, Size moment_bytes,
                         std::span<const Transformer* const> models,
                         const ProgressCallback& progress, const cuda::Rules& rules)
    : backend_(with_gpu_opened(ranks, cpu), precision, rules),
      peak_(cuda::measure_arithmetic(backend_)) {
  backend_.reserve({});
  limit_ = own_gpu_memory(ranks, backend_.device(), most_bytes);
  std::set<const void*> multiplied;
  Progress loading{"loading the GPU", Progress::Unit::bytes, 0, 0};
  Size small_bytes = codebook_bytes;
  for (const Transformer* model : models) {
    for (const Tensor& vector : model->registry().vectors)
      small_bytes += vector.offset_bytes(vector.rows * vector.stride) + cuda::alignment;
    for (const WeightRegistry::Item& item : model->registry().weights) {
      if (item.id.role == Role::router_table) small_bytes += item.weight.bytes() + cuda::alignment;
      if (is_multiplied(*model, item) && multiplied.insert(item.weight.data).second &&
          !item.weight.is_trainable())
        loading.total += cuda::matrix_bytes(item.weight);
    }
  }
  held_ = loading.total + small_bytes + moment_bytes;
  for (const Parameter& parameter : parameters) {
    held_ += 2 * aligned_bytes(Format::f32, parameter.count()) + cuda::alignment;
    if (precision == Precision::fast && multiplied.contains(parameter.value.data))
      held_ += aligned_bytes(Format::bf16, parameter.count());
  }
  if (held_ + slack_bytes > limit_) {
    fail(
        "the weights, their gradients and the optimizer's state need {} before any activations, "
        "and {} offers {}: choose a smaller model, "
        "fine-tune a quantized one with --lora, or use --device cpu",
        readable_bytes(held_ + slack_bytes), backend_.device().facts().name,
        readable_bytes(limit_));
  }
  backend_.weights().reserve(held_);
  held_ += slack_bytes;
  const StepScope step(backend_, 0);
  for (const Parameter& parameter : parameters)
    backend_.keep_trainable(parameter.value, multiplied.contains(parameter.value.data));
  for (const Transformer* model : models) {
    keep_frozen(*model, [&](Size bytes) {
      loading.done += bytes;
      progress(loading);
    });
  }
}

void TrainingGpu::keep_frozen(const Transformer& model,
                              const std::function<void(Size bytes)>& sent) {
  cuda::Weights& weights = backend_.weights();
  for (const WeightRegistry::Item& item : model.registry().weights) {
    const Weight& weight = item.weight;
    if (weights.copy_of(weight.data) != nullptr || weights.find(weight) != nullptr) continue;
    if (item.id.role == Role::router_table) weights.keep_table(weight);
    if (!is_multiplied(model, item)) continue;
    weights.keep_matrix(weight);
    sent(cuda::matrix_bytes(weight));
  }
  for (const Tensor& vector : model.registry().vectors) {
    if (weights.copy_of(vector.data) == nullptr) weights.keep_vector(vector);
  }
}

// The memory that a step takes follows from its shapes alone, so a rehearsal finds it.
GpuFit TrainingGpu::fit(const ModelConfig& config, Objective objective, StepSize size,
                        Size wanted_tokens, const Step& step) {
  const Size layers = std::ssize(config.layers);
  const std::vector<TokenId> ids(size.longest + std::ssize(config.drafters) + 1);
  const std::vector<float> ones(size.is_weighted ? size.longest : 0, 1);
  std::vector stages = {objective.indexer};
  if (objective.indexer != IndexerStage::fixed && has_indexer(config))
    stages = {IndexerStage::warm_up, IndexerStage::sparse};
  const auto rehearse = [&](Size longest, Size tokens, Size fitting_layers) {
    std::vector<Excerpt> batch;
    for (Size left = std::max(tokens, longest); left > 0; left -= longest)
      batch.push_back({ids, std::min(left, longest), ones});
    objective.micro_tokens = inputs_of(batch);
    objective.fitting_layers = fitting_layers;
    return with_margin(backend_.rehearse([&] {
      for (const IndexerStage stage : stages) objective.indexer = stage, step(batch, objective);
    }));
  };
  const auto fits = [&](Size longest, Size tokens, Size fitting_layers) {
    return sum_of(rehearse(longest, tokens, fitting_layers)) <= room();
  };
  const auto halved = [&](Size tokens) {
    return divide_up(tokens / size.longest, 2) * size.longest;
  };

  const Size all_layers = std::max<Size>(layers, 3);
  Size tokens = std::max(
      std::min(size.tokens, wanted_tokens > 0 ? wanted_tokens : most_micro_tokens), size.longest);
  while (wanted_tokens == 0 && halved(tokens) >= fewest_quick_tokens && halved(tokens) < tokens &&
         !fits(size.longest, tokens, all_layers))
    tokens = halved(tokens);
  for (;; tokens = halved(tokens)) {
    const Size fitting =
        highest_fitting(all_layers, [&](Size kept) { return fits(size.longest, tokens, kept); });
    if (fitting > 0) {
      const CudaTrainBackend::ArenaBytes bytes = rehearse(size.longest, tokens, fitting);
      backend_.reserve(bytes);
      return {tokens, fitting, std::min(recomputed_layers(objective, layers, fitting), layers),
              held_ + sum_of(bytes)};
    }
    if (tokens == size.longest) break;
  }
  const Size possible =
      highest_fitting(size.longest, [&](Size length) { return fits(length, length, 1); });
  fail(
      "one sequence of {} tokens needs {} even if every layer is recomputed, and {} offers {}: {}, "
      "or use --device cpu",
      size.longest, readable_bytes(held_ + sum_of(rehearse(size.longest, size.longest, 1))),
      backend_.device().facts().name, readable_bytes(limit_),
      possible > 0
          ? fmt::format("sequences of {} would fit, so lower training.sequence_length", possible)
          : "choose a smaller model");
}

}  // namespace kogia
