// Gradients and optimizer steps against PyTorch's. tools/make_training_goldens.py makes the goldens
// and describes them.

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "io/config/config_file.h"
#include "model/objective.h"
#include "support/support.h"
#include "train/optimizers/optimizer.h"
#include "train/recipe/parameters.h"

namespace kogia::test {
namespace {

using Tensors = std::map<std::string, std::vector<double>>;  // by transformers' names

// The `index`th number of SplitMix64, from 1.
std::uint64_t sign_bits(std::uint64_t index) {
  std::uint64_t bits = index * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

void expect_match(const Tensors& tensors, const Json& golden) {
  EXPECT_EQ(tensors.size(), golden.size());
  for (const auto& [name, values] : tensors) {
    ASSERT_TRUE(golden.contains(name)) << name;
    const auto summary = golden[name].get<std::vector<double>>();
    const std::span<const double> sums = std::span(summary).subspan(1);
    double error = 0;
    double norm = 0;
    for (std::size_t pattern = 0; pattern < sums.size(); ++pattern) {
      double sum = 0;
      for (std::size_t i = 0; i < values.size(); ++i) {
        sum += (sign_bits(i + 1) >> pattern & 1) != 0 ? -values[i] : values[i];
      }
      error = std::hypot(error, (sum - sums[pattern]) / std::sqrt(sums.size()));
      norm = std::hypot(norm, sums[pattern] / std::sqrt(sums.size()));
    }
    EXPECT_LE(error, summary.front()) << name << ", whose norm is about " << norm;
  }
}

OptimizerRecipe settings_of(const Json& json) {
  using enum OptimizerKind;
  const std::map<std::string, OptimizerKind> methods = {
      {"sgd", sgd}, {"adamw", adamw}, {"muon", muon}};
  return {.kind = methods.at(json.at("kind")),
          .weight_decay = json.at("weight_decay"),
          .momentum = json.at("momentum"),
          .beta1 = json.at("beta1"),
          .beta2 = json.at("beta2"),
          .epsilon = json.at("epsilon"),
          .clip = json.at("clip")};
}

// A golden's model at its first weights. Its drafters and the indexer's loss run too, to show that
// they leave the other gradients alone.
class Student {
 public:
  Student(const std::filesystem::path& folder, const Kernels& kernels)
      : config_(read_config(folder / "config.json")),
        checkpoint_(folder, config_),
        parameters_(config_, 1, &checkpoint_),
        model_(config_, parameters_, Precision::exact, true),
        cpu_(kernels, 2, Precision::exact) {}

  Measurements learn(const Json& batch) {
    const auto texts = batch.get<std::vector<std::vector<TokenId>>>();
    std::vector<Excerpt> excerpts;
    excerpts.reserve(texts.size());
    for (const auto& ids : texts) excerpts.push_back({ids, std::ssize(ids) - 1});
    return add_gradients(cpu_, model_, excerpts, {.micro_tokens = 64});
  }

  Optimizer optimizer(const OptimizerRecipe& settings) {
    std::vector<Trainable> weights;
    for (const Parameter& parameter : parameters_.list()) {
      weights.push_back({parameter.id, parameter.value});
    }
    return {cpu_, weights, settings};
  }

  // The values or the gradients of all that transformers trains.
  [[nodiscard]] Tensors read(float* FloatView::*part) const {
    const Layout layout = config_.hyper.streams > 0 ? Layout::v4_modules : Layout::standard;
    Tensors tensors;
    for (const Parameter& parameter : parameters_.list()) {
      const float* values = parameter.value.*part;
      if (values == nullptr || parameter.id.layer >= std::ssize(config_.layers)) continue;
      const std::string name = tensor_name(layout, parameter.id);
      if (name.find("indexer") != std::string::npos) continue;
      tensors[name].assign(values, values + parameter.value.rows * parameter.value.cols);
    }
    return tensors;
  }

 private:
  ModelConfig config_;
  Checkpoint checkpoint_;
  Parameters parameters_;
  Transformer model_;
  CpuBackend cpu_;
};

class PyTorchReference : public testing::TestWithParam<std::string> {
 protected:
  const std::filesystem::path folder = data_path("training") / GetParam();
  const Json golden = read_json(folder / "golden.json");
};

TEST_P(PyTorchReference, GradientsMatchAutograd) {
  for (const Kernels* kernels : available_kernels()) {
    SCOPED_TRACE(kernels->name);
    Student student(folder, *kernels);
    EXPECT_NEAR(student.learn(golden["batches"][0]).loss, golden["losses"][0].get<double>(), 1e-5);
    expect_match(student.read(&FloatView::grad), golden["gradients"]);
  }
}

TEST_P(PyTorchReference, TenStepsReplay) {
  const Json& settings = golden["optimizer"];
  const OptimizerUpdate update{.learning_rate = settings["learning_rate"],
                               .bias_rate = settings["bias_step"],
                               .moves_indexer = false};
  for (const Kernels* kernels : available_kernels()) {
    SCOPED_TRACE(kernels->name);
    Student student(folder, *kernels);
    Optimizer optimizer = student.optimizer(settings_of(settings));
    const Tensors start = student.read(&FloatView::data);
    for (std::size_t step = 0; step < golden["batches"].size(); ++step) {
      const Measurements measured = student.learn(golden["batches"][step]);
      ASSERT_NEAR(measured.loss, golden["losses"][step].get<double>(), 5e-5) << "step " << step;
      const double norm = golden["norms"][step];
      optimizer.start(update);
      ASSERT_NEAR(optimizer.finish(update, measured).model, norm, 2e-4 * norm) << "step " << step;
    }
    Tensors changes = student.read(&FloatView::data);
    for (auto& [name, values] : changes) {
      std::ranges::transform(values, start.at(name), values.begin(), std::minus());
    }
    expect_match(changes, golden["changes"]);
  }
}

INSTANTIATE_TEST_SUITE_P(BuiltIn, PyTorchReference,
                         testing::Values("mha", "mqa", "gqa", "mla", "v3", "v32", "v4"),
                         [](const auto& recipe) { return recipe.param; });

}  // namespace
}  // namespace kogia::test
