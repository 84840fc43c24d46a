// What a step of the large recipes launches and takes. No kernel has to run for that, so these need
// the emulator, which can pass over them.

#include <cstdlib>

#include "on_gpu.h"
#include "train/optimizers/optimizer.h"

namespace kogia::test {
namespace {

// Their memory is never touched.
class BlankWeights final : public WeightSource {
 public:
  Weight find(const WeightId& id, Size rows, Size cols) override {
    const Size count = std::max<Size>(rows, 1) * cols;
    auto* const values = reinterpret_cast<float*>(memory_.emplace_back(8 * count).data());
    return {Format::f32, std::max<Size>(rows, 1),
            cols,        reinterpret_cast<std::byte*>(values),
            {},          id.role != Role::router_bias ? values + count : nullptr};
  }

 private:
  std::deque<Memory> memory_;
};

class EmulatorTrainingPlan : public testing::Test {
 protected:
  void TearDown() override {
    unsetenv("KOGIA_EMULATED_MEGABYTES");
    unsetenv("KOGIA_EMULATED_SKIPPED");
  }

  void load(const std::string& name, Size memory, const std::vector<std::string>& settings = {}) {
    setenv("KOGIA_EMULATED_MEGABYTES", "80000", 1);
    setenv("KOGIA_EMULATED_SKIPPED", "kogia_", 1);
    recipe = read_recipe(name, settings);
    optimizer.reset();
    gpu.reset();
    model.emplace(recipe_config(recipe, recipe.vocabulary), weights, Precision::exact, true);
    const std::vector<Parameter> parameters = Learner(*model).parameters;
    std::vector<Trainable> trainables;
    Size moments = 0;
    for (const Parameter& one : parameters)
      moments += moment_bytes(trainables.emplace_back(Trainable{one.id, one.value}),
                              recipe.optimizer.kind);
    gpu.emplace(nullptr, cpu, memory, Precision::fast, parameters, moments,
                std::array<const Transformer*, 1>{&*model}, ignore_progress);
    optimizer.emplace(gpu->backend(), trainables, recipe.optimizer);
  }

  void step(std::span<const Excerpt> batch, const Objective& objective) {
    add_gradients(gpu->backend(), *model, batch, objective, nullptr, [&](Size layer) {
      if (layer == before_all_layers) optimizer->start({});
    });
  }

  GpuFit fit() {
    const TrainingRecipe& training = recipe.training;
    return gpu->fit(model->config(), {},
                    {training.sequence_length, training.batch * training.sequence_length}, 0,
                    [&](std::span<const Excerpt> batch, const Objective& objective) {
                      step(batch, objective);
                    });
  }

  Recipe recipe;
  CpuBackend cpu{default_kernels(), 1, Precision::exact};
  BlankWeights weights;
  std::optional<Transformer> model;
  std::optional<TrainingGpu> gpu;
  std::optional<Optimizer> optimizer;
};

TEST_F(EmulatorTrainingPlan, FullSizeV4StepIsSmallAndHasFewLaunchesAndOneWait) {
  load("gpu-v4", 24'000'000'000);
  const GpuFit fitted = fit();
  EXPECT_EQ(fitted.micro_tokens, 16'384);
  EXPECT_EQ(fitted.fitting_layers, 12);
  EXPECT_LT(fitted.bytes, 24'000'000'000);

  const RandomText text(1, 32'768, {2048, 2048, 2048, 2048, 2048, 2048, 2048, 2048});
  const Objective objective{.balance_weight = 1e-4F, .micro_tokens = fitted.micro_tokens};
  const cuda::Queue::Counts& counts = gpu->backend().queue().counts();
  const Size free = gpu->backend().device().free_bytes();
  step(text.batch, objective);
  const cuda::Queue::Counts before = counts;
  step(text.batch, objective);
  optimizer->finish({}, {});
  EXPECT_LT(counts.kernels - before.kernels, 100 * 12);
  EXPECT_EQ(counts.host_waits - before.host_waits, 1);
  EXPECT_LT(free - gpu->backend().device().free_bytes(), 16 << 20);  // the plan has made the room
}

TEST_F(EmulatorTrainingPlan, LessMemoryTakesSmallerMicroBatchesAndThenRecomputes) {
  std::vector<std::pair<Size, bool>> found;
  for (const double memory : {8e9, 3.2e9, 2.2e9, 1.44e9}) {
    load("gpu-dense", static_cast<Size>(memory), {"model.vocabulary=4096", "model.width=384"});
    const GpuFit fitted = fit();
    EXPECT_LE(fitted.bytes, memory);
    found.emplace_back(fitted.micro_tokens, fitted.fitting_layers < 12);
  }
  EXPECT_THAT(found, testing::ElementsAre(std::pair(16'384, false), std::pair(4096, false),
                                          std::pair(4096, true), std::pair(2048, true)));
}

}  // namespace
}  // namespace kogia::test
