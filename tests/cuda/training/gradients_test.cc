// The GPU's backward kernels against the CPU's, which are checked against finite differences and
// PyTorch.

#include <numeric>

#include "comm/ranks.h"
#include "model/small_models.h"
#include "on_gpu.h"

namespace kogia::test {
namespace {

constexpr Objective all_losses{
    .drafter_weight = 0.7F, .balance_weight = 0.5F, .gives_losses = true, .gives_squares = true};

// Each weight's gradient is within 1e-4 of its own norm. One that cancels to nothing, such as that
// of a bias on all keys, is held to float32's rounding of the whole gradient.
void expect_same_gradients(Learner& cpu, Learner& gpu, std::span<const Excerpt> batch,
                           const Objective& objective) {
  const Gradients expected = cpu.gradients(batch, objective);
  const Gradients actual = gpu.gradients(batch, objective);
  double all = 0;
  for (const std::vector<float>& values : expected) all += squares_of(values, values).second;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto [error, size] = squares_of(actual[i], expected[i]);
    const WeightId& id = cpu.parameters[i].id;
    EXPECT_LE(std::sqrt(error), 1e-4 * std::sqrt(size) + 1e-7 * std::sqrt(all))
        << "role " << static_cast<int>(id.role) << " of layer " << id.layer << ", whose norm is "
        << std::sqrt(size);
  }
  const auto figures = [](const Measurements& of) {
    std::vector<double> list = {of.loss, of.drafter_loss, of.balance_loss, of.indexer_loss};
    list.insert(list.end(), of.losses.begin(), of.losses.end());
    for (const auto* squares : {&of.residual_squares, &of.gradient_squares})
      for (const double sum : *squares) list.push_back(std::log(sum));
    return list;
  };
  EXPECT_THAT(figures(gpu.measured),
              testing::Pointwise(testing::DoubleNear(1e-4), figures(cpu.measured)));
  EXPECT_EQ(gpu.measured.expert_load, cpu.measured.expert_load);
}

// Without mHC's constraints, a second layer magnifies float32's rounding to about 1e-4.
ModelConfig well_conditioned(ModelConfig config) {
  if (config.hyper.streams > 0 && !config.hyper.constrained) config.layers.resize(1);
  return config;
}

class GpuGradients : public testing::TestWithParam<std::string> {
 protected:
  SmallModel small{well_conditioned(small_config(GetParam()))};
  Learner cpu{small.model};
  RandomText text{1, 23, {70, 1, 9}};
};

TEST_P(GpuGradients, AreTheCpus) {
  Learner gpu(small.model, Precision::exact, small_training_rules());
  expect_same_gradients(cpu, gpu, text.batch, all_losses);
}

TEST_P(GpuGradients, AreTheCpusUnfusedAndBesideFrozenWeights) {
  const SmallModel half(small.model.config(), static_cast<int>(GetParam().size() % 2));
  Learner reference(half.model);
  Learner gpu(half.model, Precision::exact, {.fuses = false});
  Objective dense = all_losses;
  dense.indexer = IndexerStage::warm_up;
  dense.micro_tokens = 10;
  expect_same_gradients(reference, gpu, RandomText(2, 23, {21, 3}).batch, dense);
}

// The emulator runs blocks, warps and lanes in another order each time.
TEST_P(GpuGradients, InBf16DoNotDependOnTheScheduleOrOnRecomputation) {
  const RandomText short_text(3, 23, {19, 4});
  Learner gpu(small.model, Precision::fast, small_training_rules());
  const Gradients first = gpu.gradients(short_text.batch, all_losses);
  Objective again = all_losses;
  again.fitting_layers = 1;
  EXPECT_TRUE(gpu.gradients(short_text.batch, again) == first);
  cpu.gradients(short_text.batch, all_losses);
  EXPECT_NEAR(gpu.measured.loss, cpu.measured.loss, 0.05);
}

// The second of two ranks. Whatever it sends comes back as the first one's.
class EchoTransport final : public Transport {
 public:
  [[nodiscard]] int rank() const override { return 1; }
  [[nodiscard]] int ranks() const override { return 2; }
  void send(int /*to*/, int tag, RankMessage message) override {
    sent_.emplace_back(tag, std::move(message));
  }
  void advance(const Deliver& deliver) override {
    for (; !sent_.empty(); sent_.pop_front())
      deliver(0, sent_.front().first, std::move(sent_.front().second));
  }
  [[nodiscard]] bool is_sending() const override { return false; }
  [[nodiscard]] bool is_receiving() const override { return false; }
  void finish() override {}

 private:
  std::deque<std::pair<int, RankMessage>> sent_;
};

// The only excerpt goes to the first rank, so the second runs a micro-batch without tokens.
TEST_P(GpuGradients, OfARankWithAnEmptyMicroBatchAreZero) {
  Ranks ranks(
      std::make_unique<EchoTransport>(), [](const std::string& /*reason*/) {}, 600);
  Learner gpu(small.model, Precision::fast, small_training_rules());
  Objective objective = all_losses;
  objective.shares_experts = false;
  EXPECT_THAT(gpu.gradients(RandomText(9, 23, {5}).batch, objective, &ranks),
              testing::Each(testing::Each(0.0F)));
  EXPECT_EQ(gpu.measured.loss, 0);
}

INSTANTIATE_TEST_SUITE_P(Models, GpuGradients,
                         testing::Values("gqa_normed", "gqa_post_mtp", "v2", "v2_expanded",
                                         "v32_mtp", "v4_clamped", "v4_mtp", "v4_unconstrained",
                                         "v41"),
                         [](const auto& kind) { return kind.param; });

// Each has another layout of a block: more heads than it holds, and V3.2's and V4's real widths.
TEST(GpuWideHeads, GiveTheCpusGradients) {
  for (const auto& [kind, heads, width] :
       {std::tuple{"v4", 136, 6}, {"gqa", 4, 130}, {"v4", 4, 512}, {"v32", 3, 572}}) {
    SCOPED_TRACE(fmt::format("{} with {} heads of {}", kind, heads, width));
    ModelConfig config = small_config(kind);
    config.layers.resize(1);
    config.attention.heads = heads;
    config.attention.scale = 1 / std::sqrt(static_cast<float>(width));
    config.indexer.heads = heads + 9;
    config.indexer.top_k = 20;
    if (kind == std::string("v32")) {
      config.attention.latent_rank = 512;
      config.attention.head_width = 70;
      config.layers[0].rope.frequencies.resize(32, 0.1);
      config.indexer.head_width = 64;
    } else {
      config.attention.head_width = config.attention.value_width = width;
    }
    const SmallModel small(config);
    const RandomText text(4, 23, {heads > 100 ? 6 : 44});
    Learner cpu(small.model);
    // In float32, a block of the real widths would need an A100's shared memory.
    Learner gpu(small.model, width < 512 ? Precision::exact : Precision::fast);
    if (width < 512) {
      expect_same_gradients(cpu, gpu, text.batch, all_losses);
      continue;
    }
    const Objective all_seen{.indexer = IndexerStage::warm_up};
    EXPECT_LT(
        relative_error(gpu.gradients(text.batch, all_seen), cpu.gradients(text.batch, all_seen)),
        0.05);
  }
}

// Several tiles of rows for an expert, and several levels of the sums over rows.
TEST(GpuManyRows, GiveTheCpusGradients) {
  ModelConfig config = small_config("v2");
  config.width = 136;
  config.attention.heads = 1;
  const SmallModel small(config);
  Learner cpu(small.model);
  Learner gpu(small.model, Precision::exact);
  expect_same_gradients(cpu, gpu, RandomText(5, 23, {150, 150, 150, 150}).batch, all_losses);
}

TEST(GpuValidation, MeasuresTheCpusRecall) {
  const SmallModel small(small_config("v32"));
  const RandomText text(6, 23, {80});
  std::vector<std::vector<double>> found;
  for (const std::optional<Precision> precision :
       {std::optional<Precision>(), {Precision::exact}}) {
    Learner one(small.model, precision);
    one.gradients({}, {});
    const auto [all, best, indexer, recent] =
        evaluate(one.backend(), small.model, text.batch, {.indexer = IndexerStage::warm_up}).recall;
    found.push_back({all, best, indexer, recent});
  }
  EXPECT_GT(found[0][1], found[0][2]);
  EXPECT_THAT(found[1], testing::Pointwise(testing::DoubleNear(1e-2), found[0]));
}

// The entries' gradients are summed in fixed point, whose unit must follow their size.
TEST(GpuFixedPoint, ServesGradientsOfAnySizeAndKeepsNan) {
  SmallModel small(small_config("gqa"));
  RandomText text(7, 23, {20});
  Learner cpu(small.model);
  Learner gpu(small.model, Precision::exact);
  std::vector<float> weights;
  for (const float weight : {1e-12F, 1e12F, NAN}) {
    text.batch[0].weights = weights = std::vector<float>(20, weight);
    const Gradients actual = gpu.gradients(text.batch, {});
    if (!std::isnan(weight)) {
      EXPECT_LT(relative_error(actual, cpu.gradients(text.batch, {})), 1e-5);
    }
    const auto key = std::ranges::find(gpu.parameters, Role::key,
                                       [](const Parameter& one) { return one.id.role; });
    EXPECT_EQ(std::isnan(actual[key - gpu.parameters.begin()][0]), std::isnan(weight));
  }
}

class GpuRecipe : public testing::TestWithParam<std::string> {};

// At its own widths. The large ones keep one layer of each kind, and a few experts.
TEST_P(GpuRecipe, HasTheCpusGradients) {
  Recipe recipe = read_recipe(GetParam());
  if (recipe.model.width > 128) {
    recipe.model.layers = std::ssize(recipe.model.attention.kinds);
    recipe.model.feed_forward.experts = 4;
  }
  recipe.model.indexer.top_k = 3;
  recipe.model.indexer.candidate_blocks = std::min<Size>(recipe.model.indexer.candidate_blocks, 2);
  const ModelConfig config = recipe_config(recipe, 50);
  Parameters parameters(config, 1);
  const Transformer model(config, parameters, Precision::exact, true);
  Learner cpu(model);
  Learner gpu(model, Precision::exact);
  expect_same_gradients(cpu, gpu, RandomText(8, 50, {recipe.model.width > 128 ? 18 : 34}).batch,
                        all_losses);
}

INSTANTIATE_TEST_SUITE_P(BuiltIn, GpuRecipe, testing::ValuesIn(built_in_recipes()),
                         [](const auto& recipe) {
                           std::string name = recipe.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

class GpuAutocast : public testing::TestWithParam<std::string> {};

// The mean over some batches, since either side now and then makes another choice than float32.
TEST_P(GpuAutocast, IsNoCloserToFloat32ThanOurBf16) {
  const std::filesystem::path folder = data_path("training") / GetParam();
  const auto theirs =
      read_json(data_path("training/autocast.json")).at(GetParam()).get<std::vector<double>>();
  const Json golden = read_json(folder / "golden.json");
  const ModelConfig config = read_config(folder / "config.json");
  Checkpoint checkpoint(folder, config);
  Parameters parameters(config, 1, &checkpoint);
  const Transformer model(config, parameters, Precision::exact, true);
  Learner cpu(model);
  Learner gpu(model, Precision::fast);
  std::vector<double> ours;
  for (std::size_t i = 0; i < theirs.size(); ++i) {
    const auto texts = golden["batches"][i].get<std::vector<std::vector<TokenId>>>();
    std::vector<Excerpt> batch;
    batch.reserve(texts.size());
    for (const auto& ids : texts) batch.push_back({ids, std::ssize(ids) - 1});
    const Objective as_theirs{.indexer = IndexerStage::fixed, .trains_drafters = false};
    ours.push_back(
        relative_error(gpu.gradients(batch, as_theirs), cpu.gradients(batch, as_theirs)));
  }
  EXPECT_LE(std::reduce(ours.begin(), ours.end()), std::reduce(theirs.begin(), theirs.end()));
}

INSTANTIATE_TEST_SUITE_P(BuiltIn, GpuAutocast,
                         testing::Values("mha", "mqa", "gqa", "mla", "v3", "v32", "v4"),
                         [](const auto& recipe) { return recipe.param; });

}  // namespace
}  // namespace kogia::test
