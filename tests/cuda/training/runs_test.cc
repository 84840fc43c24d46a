// Whole runs on the GPU.

#include <fmt/format.h>

#include <cstdlib>

#include "kogia/compare.h"
#include "kogia/convert.h"
#include "on_gpu.h"
#include "train/run_files.h"
#include "train/tiny_chat_model.h"
#include "train/tiny_run.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class GpuRun : public testing::Test {
 protected:
  GpuRun() {
    callbacks.notice = [this](std::string_view message) { notices += std::string(message) + '\n'; };
  }

  TrainOptions pretraining(const std::string& recipe, const std::string& device,
                           const std::string& out, Size steps) {
    TrainOptions run;
    run.recipe =
        folder.write(recipe + ".toml", tiny_recipe(recipe) + "optimizer.epsilon = 1e-4\n").string();
    run.data = {folder.write("text.txt", tiny_text(300))};
    run.valid = {folder.write("valid.txt", tiny_text(4, 2))};
    run.out = folder.path() / out;
    run.steps = steps;
    run.device = device;
    run.threads = 1;
    run.overwrite = true;
    return run;
  }

  TrainOptions finetuning(Method method, bool with_lora, const std::string& device,
                          const std::string& out) {
    TrainOptions run;
    run.init = model;
    run.method = method;
    run.data = {folder.write("sums.jsonl", tiny_sums(8))};
    run.valid = {folder.write("other.jsonl", tiny_sums(9).substr(tiny_sums(8).size()))};
    run.out = folder.path() / out;
    run.steps = 2;
    run.device = device;
    run.threads = 1;
    run.overwrite = true;
    run.overrides = {"training.batch=2", "optimizer.learning_rate=0.01", "optimizer.epsilon=1e-4"};
    if (with_lora) run.lora_rank = 4;
    if (method == Method::grpo) run.rewards = {"pattern=^[a-z]"};
    if (method == Method::distill) run.teacher = data_path("models/mha");
    if (method == Method::grpo || method == Method::distill)
      run.overrides.insert(run.overrides.end(), {"rollout.max_tokens=2", "rollout.answers=4"});
    return run;
  }

  void stop_and_resume(const TrainOptions& run, Size last, const std::string& device = "") {
    TrainCallbacks stops;
    stops.step = [&](const TrainingStep& done, Size /*steps*/) { return done.step < last; };
    ASSERT_EQ(train(run, stops).step, last);
    TrainOptions again;
    again.out = run.out;
    again.resume = true;
    again.device = device;
    again.precision = device == "cuda" ? std::optional(Precision::exact) : std::nullopt;
    train(again, callbacks);
  }

  static std::vector<double> curve_of(const TrainOptions& run) {
    std::vector<double> losses;
    for (const TrainingStep& step : read_metrics(run.out)) {
      losses.push_back(step.loss);
      if (step.validation) losses.push_back(step.validation->loss);
    }
    return losses;
  }

  static auto follows(const TrainOptions& run, double within) {
    return testing::Pointwise(testing::DoubleNear(within), curve_of(run));
  }

  TemporaryFolder folder;
  std::filesystem::path model = tiny_chat_model(folder);
  TrainCallbacks callbacks;
  std::string notices;
};

// scripts/check-gpu asks for 200 steps. Runs drift apart once a choice differs, so this compares
// means over five steps. Longer runs get a lower rate: in 200 steps at the recipe's, the CPU's own
// curve moves by over 5% when the rate changes by 0.1%.
TEST_F(GpuRun, LossCurveFollowsTheCpus) {
  const char* const wanted = std::getenv("KOGIA_GPU_STEPS");
  const Size steps = wanted != nullptr ? std::stol(wanted) : 20;
  std::vector<std::vector<double>> means;
  for (const char* device : {"cpu", "cuda"}) {
    TrainOptions run = pretraining("v4", device, device, steps);
    run.overrides = {"model.layers=2", "attention.kind=['csa', 'hca']",
                     fmt::format("optimizer.learning_rate={}", 0.4 / static_cast<double>(steps))};
    train(run);
    means.emplace_back(steps / 5);
    for (const TrainingStep& step : read_metrics(run.out)) {
      means.back()[(step.step - 1) / 5] += step.loss / 5;
      EXPECT_EQ(step.arithmetic_share.value_or(0) > 0, run.device == "cuda");
    }
  }
  EXPECT_LT(means[0].back(), 0.7 * means[0].front());
  for (std::size_t i = 0; i < means[0].size(); ++i)
    EXPECT_NEAR(means[1][i], means[0][i], 0.02 * means[0][i]) << i;
}

TEST_F(GpuRun, ResumesToTheSameBits) {
  const TrainOptions whole = pretraining("v41", "cuda", "whole", 4);
  const TrainOptions broken = pretraining("v41", "cuda", "broken", 4);
  train(whole);
  stop_and_resume(broken, 2);
  EXPECT_TRUE(bytes_in(broken.out / "model.safetensors") ==
              bytes_in(whole.out / "model.safetensors"));
  EXPECT_THAT(notices, testing::AllOf(HasSubstr("micro-batches of 24 tokens"),
                                      testing::Not(HasSubstr("differ"))));
}

TEST_F(GpuRun, MovesBetweenDevices) {
  const TrainOptions whole = pretraining("v3", "cpu", "whole", 4);
  train(whole);
  for (const auto& [first, second] : {std::pair{"cpu", "cuda"}, {"cuda", "cpu"}}) {
    TrainOptions moved = pretraining("v3", first, "moved", 4);
    moved.precision = Precision::exact;
    notices.clear();
    stop_and_resume(moved, 2, second);
    EXPECT_THAT(curve_of(moved), follows(whole, 1e-4));
    EXPECT_THAT(notices, HasSubstr("cuda-f32"));
  }
}

TEST_F(GpuRun, SftAndDpoFollowTheCpu) {
  for (const auto& [method, with_lora] :
       {std::pair{Method::sft, false}, {Method::dpo, true}, {Method::dpo, false}}) {
    TrainOptions cpu = finetuning(method, with_lora, "cpu", "cpu");
    TrainOptions gpu = finetuning(method, with_lora, "cuda", "gpu");
    cpu.precision = gpu.precision = Precision::exact;
    EXPECT_EQ(finetune(gpu).validation.value().answers.at(0).answer,
              finetune(cpu).validation.value().answers.at(0).answer);
    EXPECT_THAT(curve_of(gpu), follows(cpu, 1e-4));
  }
}

TEST_F(GpuRun, LoraOnPackedWeightsFollowsTheCpu) {
  model = folder.path() / "q8.gguf";
  convert(data_path("chat"), model, {.quantize = Quantization::q8_0});
  for (const auto& base : {model, tiny_chat_model(folder, "v4")}) {
    model = base;
    TrainOptions cpu = finetuning(Method::sft, true, "cpu", "cpu");
    const TrainOptions gpu = finetuning(Method::sft, true, "cuda", "gpu");
    cpu.precision = Precision::exact;
    finetune(cpu);
    finetune(gpu);
    for (std::size_t i = 0; i < curve_of(cpu).size(); ++i)
      EXPECT_NEAR(curve_of(gpu)[i], curve_of(cpu)[i], 0.03 * curve_of(cpu)[i]) << base;
  }
}

// At `exact`, greedy answers are the CPU's for the same weights, so the sampler has the newest.
TEST_F(GpuRun, RolloutsUseTheNewestWeightsAndResumeToTheSameBits) {
  model = tiny_chat_model(folder, "v3");
  for (const bool with_lora : {true, false}) {
    TrainOptions whole = finetuning(Method::grpo, with_lora, "cuda", "whole");
    whole.precision = Precision::exact;
    whole.overrides.emplace_back("optimizer.learning_rate=0.2");
    TrainOptions broken = whole;
    broken.out = folder.path() / "broken";
    const TrainResult result = finetune(whole);
    stop_and_resume(broken, 1);
    const char* const file = with_lora ? "adapter_model.safetensors" : "model.safetensors";
    EXPECT_TRUE(bytes_in(broken.out / file) == bytes_in(whole.out / file));

    TrainOptions next = finetuning(Method::grpo, false, "cpu", "next");
    next.precision = Precision::exact;
    (with_lora ? next.adapter : next.init) = whole.out;
    const std::string answer = result.validation.value().answers.at(0).answer;
    EXPECT_NE(answer, result.initial_validation.value().answers.at(0).answer);
    EXPECT_EQ(answer, finetune(next).initial_validation.value().answers.at(0).answer);
  }
}

TEST_F(GpuRun, DistillationNearsTheTeacher) {
  const TrainResult result = finetune(finetuning(Method::distill, false, "cuda", "run"));
  EXPECT_LT(result.validation.value().loss, result.initial_validation.value().loss);
}

// Its routers report their loads after its pass has ended.
TEST_F(GpuRun, TeacherMayHaveExperts) {
  TrainOptions run = finetuning(Method::distill, true, "cuda", "run");
  run.teacher = data_path("models/v3");
  run.steps = 1;
  EXPECT_GT(finetune(run).validation.value().loss, 0);
}

TEST_F(GpuRun, ComparesRecipes) {
  const TrainOptions run = pretraining("mha", "cuda", "compared", 1);
  const Comparison compared = compare({.recipes = {run.recipe},
                                       .overrides = {},
                                       .data = run.data,
                                       .valid = run.valid,
                                       .out = run.out,
                                       .seeds = 1,
                                       .steps = 1,
                                       .device = "cuda",
                                       .precision = Precision::fast});
  EXPECT_THAT(bytes_in(compared.recipes.at(0).runs.at(0) / "report.html"), HasSubstr("arithmetic"));
}

TEST_F(GpuRun, DivergenceIsTold) {
  TrainOptions run = pretraining("mha", "cuda", "run", 20);
  run.overrides.insert(run.overrides.end(),
                       {"optimizer.kind=sgd", "optimizer.learning_rate=1e6", "optimizer.clip=0"});
  EXPECT_THAT(error_of([&] { train(run); }), HasSubstr("is not finite at step"));
}

TEST_F(GpuRun, WhatDoesNotFitIsRefusedAtTheStart) {
  TrainOptions run = pretraining("mha", "cuda", "run", 1);
  run.gpu_memory = 100'000'000;
  EXPECT_THAT(error_of([&] { train(run); }), HasSubstr("before any activations"));
  run.gpu_memory = 440'000'000;
  run.overrides.insert(run.overrides.end(), {"training.sequence_length=1000", "training.batch=1",
                                             "feed_forward.width=8192"});
  EXPECT_THAT(error_of([&] { train(run); }),
              testing::ContainsRegex("sequences of [0-9]+ would fit"));
  EXPECT_FALSE(std::filesystem::exists(run.out));
}

}  // namespace
}  // namespace kogia::test
