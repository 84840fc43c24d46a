// Training on all ranks, against rank 0 alone. Each rank works in a folder of its own, and only
// rank 0's has any file.

#include <fstream>

#include "cluster/job.h"
#include "comm/ranks.h"
#include "kogia/train.h"
#include "run_files.h"
#include "support/support.h"
#include "tiny_chat_model.h"
#include "tiny_run.h"
#include "train/optimizers/schedule.h"
#include "train/replica.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;

using Settings = std::vector<std::string>;

// All that a run's metrics say, but for the times.
std::vector<double> figures_in(const fs::path& folder) {
  std::vector<double> figures;
  for (const TrainingStep& line : read_metrics(folder)) {
    figures.insert(figures.end(),
                   {static_cast<double>(line.tokens), line.loss, line.gradient_norm,
                    line.drafter_loss.value_or(-1), line.balance_loss.value_or(-1),
                    line.indexer_loss.value_or(-1), line.busiest_expert.value_or(-1)});
    for (const auto& load : line.expert_load)
      figures.insert(figures.end(), load.begin(), load.end());
    for (const auto& found : {line.initial_validation, line.validation}) {
      if (!found) continue;
      const Recall recall = found->recall.value_or(Recall{});
      figures.insert(figures.end(), {found->loss, found->dense_loss.value_or(-1), recall.best,
                                     recall.indexer, recall.recent});
    }
  }
  return figures;
}

class OnRanks : public testing::Test {
 protected:
  OnRanks() {
    fs::current_path(folder_.path());
    if (!leads) return;
    folder_.write("text.txt", tiny_text(44));
    folder_.write("valid.txt", tiny_text(16, 2));
  }
  void TearDown() override {
    EXPECT_EQ(fs::is_empty(folder_.path()), !leads);
    fs::current_path(folder_.path().parent_path());
  }

  // Three experts: two ranks do not divide them, and the first of four gets none.
  TrainOptions options(const std::string& recipe, const Settings& settings = {}) {
    TrainOptions run;
    run.recipe = recipe + ".toml";
    // A smaller epsilon would let AdamW take whole steps along gradients that are only rounding.
    if (leads) {
      folder_.write("tiny.toml", tiny_recipe(recipe));
      folder_.write(run.recipe,
                    "base = 'tiny.toml'\nfeed_forward.experts = 3\n"
                    "optimizer.epsilon = 1e-4\nindexer.warm_up = 0.2\n");
    }
    run.overrides = settings;
    run.data = {"text.txt"};
    run.valid = {"valid.txt"};
    run.steps = 8;
    run.threads = 1;
    return run;
  }

  void alone(TrainOptions run, const fs::path& out, Size last = -1) const {
    run.out = out;
    TrainCallbacks callbacks;
    callbacks.step = [&](const TrainingStep& done, Size /*steps*/) { return done.step != last; };
    if (leads || run.cluster != nullptr) train(run, callbacks);
  }
  void together(TrainOptions run, const fs::path& out, Size last = -1) const {
    run.cluster = &cluster();
    try {
      alone(run, out, last);
    } catch (const Error& error) {
      cluster().fail(error.what());
    }
  }

  void expect_close_figures(const fs::path& one, const fs::path& other) const {
    if (!leads) return;
    EXPECT_THAT(figures_in(one), testing::Pointwise(testing::DoubleNear(1e-4), figures_in(other)));
  }
  void expect_close(const fs::path& one, const fs::path& other) const {
    if (!leads) return;
    expect_close_figures(one, other);
    const auto weights = weights_in(one);
    ASSERT_FALSE(weights.empty());
    for (const auto& [name, values] : weights_in(other)) {
      EXPECT_THAT(weights.at(name), testing::Pointwise(testing::FloatNear(1e-4), values)) << name;
    }
  }
  void expect_same(const fs::path& one, const fs::path& other) const {
    if (!leads) return;
    EXPECT_EQ(figures_in(one), figures_in(other));
    EXPECT_TRUE(bytes_in(one / "model.safetensors") == bytes_in(other / "model.safetensors"));
  }

  const bool leads = cluster().rank() == 0;

 private:
  TemporaryFolder folder_;
};

// The frozen models' files are the only ones that every rank opens.
TEST_F(OnRanks, FinetunesAsOneRankDoes) {
  TrainOptions run;
  run.init = data_path("chat");
  run.data = {"sums.jsonl"};
  run.steps = 3;
  run.threads = 1;
  run.overwrite = true;
  if (leads) std::ofstream(run.data[0]) << tiny_sums(20);
  for (const auto& [method, rank] :
       {std::pair{Method::sft, 0}, {Method::dpo, 0}, {Method::dpo, 2}, {Method::grpo, 2}}) {
    run.method = method;
    run.lora_rank = rank;
    run.overrides = {"training.batch=3", "optimizer.epsilon=1e-4", "training.micro_tokens=1",
                     "finetune.activation_memory=0.001"};
    if (method == Method::grpo) {
      run.overrides.emplace_back("rollout.max_tokens=2");
      run.rewards = {"pattern=^[a-z]"};
    }
    alone(run, "alone");
    together(run, "together");
    expect_close_figures("together", "alone");
  }
}

// A batch of one or two leaves ranks without tokens, and one of five gives them unequal passes.
// Muon and mHC come apart: the streams start alike, so the mixers' gradients are all but singular,
// and Muon magnifies their rounding thousands of times, in one process too.
TEST_F(OnRanks, FollowsOneRankWithinRounding) {
  const std::vector<std::pair<std::string, Settings>> cases = {
      {"mha", {"training.batch=5"}},
      {"gqa", {"model.tied_head=true", "model.residual=post-norm", "optimizer.kind=sgd"}},
      {"v3", {"model.drafters=2", "training.batch=5", "training.recompute=true"}},
      {"v32", {"training.batch=1"}},
      {"v4", {"training.batch=1", "training.recompute=true", "model.residual=pre-norm"}},
      {"v41", {"training.batch=2", "training.recompute=true", "optimizer.kind=adamw"}},
      {"v4", {"training.batch=5", "feed_forward.experts=8", "optimizer.kind=adamw"}}};
  for (const auto& [recipe, settings] : cases) {
    SCOPED_TRACE(recipe + ", " + settings[0]);
    TrainOptions run = options(recipe, settings);
    run.overwrite = true;
    alone(run, "alone");
    together(run, "together");
    expect_close("together", "alone");
  }
}

TEST_F(OnRanks, ResumesOnTheSameRanksBitForBitAndOnOthersWithinRounding) {
  TrainOptions run = options("v4", {"model.residual=pre-norm"});
  run.resume = true;
  together(run, "unbroken");
  together(run, "same", 3);
  together(run, "changing", 3);
  run.threads = 2;
  together(run, "same");
  expect_same("same", "unbroken");

  alone(run, "changing", 6);
  together(run, "changing");
  expect_close("changing", "unbroken");
}

TEST_F(OnRanks, FollowsTheLossOfMuonWithMhc) {
  alone(options("v4"), "alone");
  together(options("v4"), "together");
  expect_close_figures("together", "alone");
}

TEST_F(OnRanks, MovesMatricesThatTakeSeveralMessages) {
  TrainOptions run = options("mha", {"model.layers=1", "feed_forward.width=17000"});
  run.steps = 2;
  run.resume = true;
  together(run, "unbroken");
  together(run, "resumed", 1);
  together(run, "resumed");
  expect_same("resumed", "unbroken");
  alone(run, "alone");
  expect_close_figures("resumed", "alone");
}

// The other seed would give other weights, and other tables for the hash router.
TEST_F(OnRanks, StartsFromAModelThatOnlyRankZeroHas) {
  TrainOptions run = options("v4", {"model.drafters=0"});
  run.dtype = TrainOptions::Dtype::bf16;
  alone(run, "start", 1);
  run = options("v4", {"optimizer.kind=adamw"});
  run.init = "start";
  run.seed = 5;
  run.resume = true;
  alone(run, "alone");
  together(run, "together", 2);
  together(run, "together");
  expect_close("together", "alone");
  constexpr std::string_view record = "training-state/run.json";  // has the first weights' digest
  if (leads) {
    EXPECT_EQ(bytes_in(fs::path("together") / record), bytes_in(fs::path("alone") / record));
  }
}

// One rank's part of the built-in v4, which has 8 experts.
class ReplicaOnRanks : public testing::Test {
 protected:
  static RunRecord record() {
    RunRecord result;
    result.config = config_json(read_recipe("v4"), 300, 0, 1);
    return result;
  }

  Ranks& ranks = *ranks_of(&cluster());
  Replica replica{&ranks, record(), read_recipe("v4").optimizer, nullptr, 1};
};

TEST_F(ReplicaOnRanks, HoldsAnEvenShareOfTheExpertsAndMoments) {
  double held = 0;
  double divided = 0;
  for (const HeldBlock& block : replica.blocks()) {
    if (block.holder == HeldBlock::every_rank) continue;
    EXPECT_EQ(block.data != nullptr, block.holder == ranks.rank());
    divided += static_cast<double>(block.bytes);
    held += block.data != nullptr ? static_cast<double>(block.bytes) : 0;
  }
  EXPECT_NEAR(held / divided * ranks.count(), 1, 0.2);
  for (const Parameter& parameter : replica.parameters().list()) {
    if (parameter.value.empty()) {
      EXPECT_EQ(parameter.value.grad, nullptr);
    }
  }
}

TEST_F(ReplicaOnRanks, AllLearnOfAnExpertThatIsNotFinite) {
  EXPECT_EQ(replica.first_non_finite(false), nullptr);
  const auto list = replica.parameters().list();
  const Parameter& last = *std::ranges::find(list, 7, [](const auto& it) { return it.id.expert; });
  if (!last.value.empty()) last.value.grad[5] = NAN;
  const std::vector<TokenId> tokens = {3, 1, 4, 1, 5};
  EXPECT_FALSE(
      replica.step(std::array{Excerpt{tokens, 4}}, {}, {.learning_rate = 1}).norms.finite());
  EXPECT_EQ(replica.first_non_finite(true), &last);
  EXPECT_EQ(replica.first_non_finite(false), nullptr);
}

}  // namespace
}  // namespace kogia::test
