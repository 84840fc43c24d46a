#include "on_gpu.h"
#include "train/optimizers/optimizer.h"

namespace kogia::test {
namespace {

// Wide and tall matrices in batches, one of several pieces, odd shapes, a vector and an indexer's.
struct OptimizedWeights {
  OptimizedWeights(OptimizerKind kind, std::optional<Precision> precision) {
    for (const auto& [role, rows, cols] : {std::tuple{Role::query, 16, 24},
                                           {Role::key, 16, 24},
                                           {Role::value, 24, 16},
                                           {Role::output, 24, 16},
                                           {Role::dense_up, 8, 2100},
                                           {Role::dense_down, 7, 3},
                                           {Role::final_norm, 1, 13},
                                           {Role::engram_table, 5, 5},
                                           {Role::indexer_key, 3, 9}}) {
      std::vector<float>& own = memory.emplace_back(2 * rows * cols);
      list.push_back({{role}, {own.data(), rows, cols, cols, &own[rows * cols]}});
      draw(list.back().values.data, rows * cols);
    }
    if (precision) {
      gpu.emplace(cpu, *precision, cuda::Rules{.fewest_blas_rows = 64});
      for (const Trainable& weight : list) gpu->keep_trainable(weight.values, true);
      gpu->send(ranges(&FloatView::data));
    }
    optimizer.emplace(gpu ? static_cast<Backend&>(*gpu) : cpu, list, OptimizerRecipe{.kind = kind});
  }

  void draw(float* values, Size count) {
    std::generate_n(values, count, [&] { return std::normal_distribution<float>()(random); });
  }

  std::vector<std::span<std::byte>> ranges(float* FloatView::*part) {
    std::vector<std::span<std::byte>> all;
    for (const Trainable& one : list)
      all.push_back(
          std::as_writable_bytes(std::span(one.values.*part, one.values.rows * one.values.cols)));
    return all;
  }

  // Gives each weight's change, and then what is left of its gradient.
  Gradients step(const OptimizerUpdate& update, float first_gradient = 1) {
    for (const Trainable& one : list) draw(one.values.grad, one.values.rows * one.values.cols);
    list[0].values.grad[0] = first_gradient;
    const Gradients before(memory.begin(), memory.end());
    if (gpu) gpu->send(ranges(&FloatView::grad));
    optimizer->start(update);
    norms = optimizer->finish(update, {});
    if (gpu) gpu->fetch(ranges(&FloatView::data)), gpu->fetch(ranges(&FloatView::grad));
    Gradients changes(memory.begin(), memory.end());
    for (std::size_t i = 0; i < changes.size(); ++i) {
      for (std::size_t j = 0; j < changes[i].size() / 2; ++j) changes[i][j] -= before[i][j];
    }
    return changes;
  }

  std::mt19937 random{1};
  std::deque<std::vector<float>> memory;
  std::vector<Trainable> list;
  CpuBackend cpu{default_kernels(), 1, Precision::exact};
  std::optional<CudaTrainBackend> gpu;
  std::optional<Optimizer> optimizer;
  GradientNorms norms;
};

TEST(GpuOptimizer, MovesWeightsAsTheCpuDoes) {
  using enum OptimizerKind;
  for (const auto& [kind, precision] : {std::pair{sgd, Precision::fast},
                                        {adamw, Precision::fast},
                                        {muon, Precision::exact},
                                        {muon, Precision::fast}}) {
    OptimizedWeights cpu(kind, {});
    OptimizedWeights gpu(kind, precision);
    for (const bool moves_indexer : {false, true}) {
      const OptimizerUpdate update{
          .learning_rate = 0.5, .indexer_learning_rate = 0.2, .moves_indexer = moves_indexer};
      const Gradients expected = cpu.step(update);
      const Gradients actual = gpu.step(update);
      EXPECT_NEAR(gpu.norms.model, cpu.norms.model, 1e-3);
      EXPECT_NEAR(gpu.norms.indexer, cpu.norms.indexer, 1e-5);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const auto [error, size] = squares_of(actual[i], expected[i]);
        const bool in_bf16 = precision == Precision::fast && method_for(cpu.list[i], kind) == muon;
        EXPECT_LE(std::sqrt(error), (in_bf16 ? 0.05 : 1e-4) * std::sqrt(size))
            << static_cast<int>(kind) << ", weight " << i;
      }
    }
  }
}

TEST(GpuOptimizer, ChangesNothingIfAGradientIsNotFinite) {
  OptimizedWeights cpu(OptimizerKind::muon, {});
  OptimizedWeights gpu(OptimizerKind::muon, Precision::fast);
  const Gradients expected = cpu.step({.learning_rate = 0.5}, INFINITY);
  EXPECT_TRUE(gpu.step({.learning_rate = 0.5}, INFINITY) == expected);
  EXPECT_FALSE(gpu.norms.finite());
}

}  // namespace
}  // namespace kogia::test
