// Adapters and objectives against PEFT's and PyTorch's.

#include <cmath>

#include "kogia/convert.h"
#include "kogia/model.h"
#include "run_files.h"
#include "tiny_chat_model.h"
#include "train/objectives/grpo_loss.h"
#include "train/objectives/rollouts.h"
#include "train/objectives/weighted_batch.h"
#include "train/recipe/lora_parameters.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr const char* adapter_file = "adapter_model.safetensors";

std::vector<float> logprobs_of(const fs::path& model, const Json& golden,
                               const fs::path& adapter = {}) {
  return Model(model, {.threads = 1, .precision = Precision::exact, .adapter = adapter})
      .score(golden["ids"].get<std::vector<TokenId>>());
}

// Over all tensors, as a share of the golden's norm.
double distance(const fs::path& folder, const fs::path& golden) {
  const auto own = weights_in(folder, adapter_file);
  const auto wanted = weights_in(golden.parent_path(), golden.filename());
  EXPECT_EQ(own.size(), wanted.size());
  double error = 0;
  double norm = 0;
  for (const auto& [name, values] : wanted) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      error = std::hypot(error, own.at(name).at(i) - values[i]);
      norm = std::hypot(norm, values[i]);
    }
  }
  return error / norm;
}

class Peft : public testing::TestWithParam<std::string> {
 protected:
  TemporaryFolder folder;
  fs::path model = tiny_chat_model(folder, GetParam());
  fs::path goldens = tuning_data(GetParam());
  fs::path start = goldens / "start";
  Json golden = tuning_golden(GetParam());
};

// Merging rounds the weights to their 16 bits, which may change a few tokens' experts.
void expect_logprobs(const fs::path& model, const fs::path& adapter, const fs::path& merged,
                     const Json& golden, const std::vector<float>& wanted) {
  EXPECT_THAT(logprobs_of(model, golden), testing::Not(Pointwise(FloatNear(0.5), wanted)));
  EXPECT_THAT(logprobs_of(model, golden, adapter), Pointwise(FloatNear(1e-4), wanted));
  convert(model, merged, {.quantize = {}, .adapter = adapter});
  std::vector<float> errors = logprobs_of(merged, golden);
  std::ranges::transform(errors, wanted, errors.begin(),
                         [](float a, float b) { return std::abs(a - b); });
  std::ranges::sort(errors);
  EXPECT_LT(errors[errors.size() * 3 / 4], 0.02);
}

TEST_P(Peft, AnAdapterGivesItsLogprobsAppliedOrMerged) {
  for (const std::string name : {"start", "experts"}) {
    if (!golden.contains(name)) continue;
    SCOPED_TRACE(name);
    expect_logprobs(model, goldens / name, folder.path() / name, golden, golden[name]);
  }
}

// GGUF has other names, reorders Llama's rows, and splits kv_b.
TEST(Adapter, FitsAGgufFileAsItFitsTheCheckpointOfThatFile) {
  for (const std::string name : {"gqa", "v3"}) {
    SCOPED_TRACE(name);
    const TemporaryFolder folder;
    const Json golden = tuning_golden(name);
    const fs::path adapter = tuning_data(name + "/start");
    convert(data_path("gguf/" + name), folder.path() / "model");
    expect_logprobs(data_path("gguf/" + name), adapter, folder.path() / "merged.gguf", golden,
                    logprobs_of(folder.path() / "model", golden, adapter));
  }
}

// Its config has `rope_interleave` false, and GGUF holds only interleaved rows.
TEST(Adapter, FitsTheCopiesOfACheckpointWithHalfSplitPairs) {
  const TemporaryFolder folder;
  const Json golden = tuning_golden("v3");
  fs::path model = data_path("models/v3");
  for (const char* copy : {"copy.gguf", "back"}) {
    convert(model, folder.path() / copy);
    model = folder.path() / copy;
    EXPECT_THAT(logprobs_of(model, golden, tuning_data("v3/start")),
                Pointwise(FloatNear(1e-3), golden["start"].get<std::vector<float>>()))
        << copy;
  }
}

// The losses also show that the masks are transformers' assistant_masks.
TEST_P(Peft, TenStepsAreReplayed) {
  for (const auto& [name, method, rows] :
       {std::tuple{std::string("sft"), Method::sft, "3"}, {"dpo", Method::dpo, "2"}}) {
    SCOPED_TRACE(name);
    TrainOptions options;
    options.init = model;
    options.adapter = start;
    options.method = method;
    options.precision = Precision::exact;
    options.data = {tuning_data(name + ".jsonl")};
    options.out = folder.path() / name;
    options.steps = 10;
    options.threads = 1;
    options.overrides = {std::string("training.batch=") + rows, "optimizer.learning_rate=0.01",
                         "optimizer.epsilon=1e-4", "optimizer.warm_up=0", "optimizer.decay=0"};
    finetune(options);
    std::vector<float> losses;
    for (const TrainingStep& step : read_metrics(options.out))
      losses.push_back(static_cast<float>(step.loss));
    EXPECT_THAT(losses, Pointwise(FloatNear(1e-4), golden[name].get<std::vector<float>>()));
    EXPECT_LT(distance(options.out, goldens / (name + ".safetensors")), 1e-4);
  }
}

// The golden's adapter, and its answers as a batch.
class PeftGradients : public Peft {
 protected:
  PeftGradients() {
    for (const Json& answer : golden["answers"]) {
      const Transcript& own =
          answers.emplace_back(Transcript{answer["sample"][0].get<std::vector<TokenId>>(),
                                          answer["sample"][1].get<std::vector<std::uint8_t>>()});
      batch.add({own.ids, own.is_reply});
    }
  }

  double distance_of_gradients(const std::string& name) {
    for (const Parameter& parameter : parameters.list())
      std::copy_n(parameter.value.grad, parameter.count(), parameter.value.data);
    parameters.write_model(folder.path(), Format::f32, {});
    return distance(folder.path(), goldens / (name + ".safetensors"));
  }

  void expect_grpo(const std::string& name, GrpoVariant variant) {
    const GrpoRecipe recipe{.variant = variant, .beta = 0.3, .clip = 0.2, .delta = 0.25};
    const Objective objective{.temperature = 0.7F, .gives_losses = true};
    const Measurements policy = evaluate(cpu, student, batch.excerpts(), objective);
    std::vector<double> rewards;
    for (const Json& answer : golden["answers"]) rewards.push_back(answer["reward"]);
    const std::vector<double> advantages = group_advantages(rewards, recipe);
    double loss = 0;
    for (Size s = 0; s < batch.size(); ++s) {
      const auto losses_of = [&](const char* key) {
        std::vector<float> losses;
        auto next = golden["answers"][s][key].begin();
        for (const float weight : batch.weights(s))
          losses.push_back(weight == 0 ? 0 : -(next++)->get<float>());
        return losses;
      };
      loss += weigh_answer(batch.weights(s),
                           {batch.part(policy.losses, s), losses_of("old"), losses_of("reference")},
                           advantages[s], 1.0 / 3, recipe)
                  .loss /
              3;
    }
    add_gradients(cpu, student, batch.excerpts(), objective);
    EXPECT_NEAR(loss, golden[name].get<double>(), 1e-5);
    EXPECT_LT(distance_of_gradients(name), 1e-4);
  }

  LoadedModel base{model,
                   {.threads = 1, .precision = Precision::exact, .draft = 0},
                   default_kernels(),
                   ignore_progress,
                   MemoryRules{}};
  SharedWeights frozen{base.model(), base.source()};
  LoraParameters parameters{base.model().config(), 0, frozen, {.rank = 2}, start};
  Transformer student{base.model().config(), parameters, Precision::exact, false};
  CpuBackend cpu{default_kernels(), 1, Precision::exact};
  std::deque<Transcript> answers;
  WeightedBatch batch;
};

TEST_P(PeftGradients, OfR1sGrpo) { expect_grpo("r1", GrpoVariant::r1); }
TEST_P(PeftGradients, OfV32sGrpo) { expect_grpo("v32", GrpoVariant::v32); }

TEST_P(PeftGradients, OfDistillation) {
  batch.average();
  const Measurements measured =
      add_gradients(cpu, student, batch.excerpts(), {.distills = true}, nullptr, {}, &base.model());
  EXPECT_NEAR(measured.loss, golden["distill"].get<double>(), 1e-5);
  EXPECT_LT(distance_of_gradients("distill"), 1e-4);
}

TEST_P(Peft, TheSamplerSharesPromptsAndHasTheTrainersLogprobs) {
  TrainOptions options;
  options.init = model;
  options.adapter = start;
  options.method = Method::grpo;
  options.precision = Precision::exact;
  options.data = {folder.write("sums.jsonl", tiny_sums(4))};
  options.out = folder.path() / "run";
  options.steps = 1;
  options.overrides = {"rollout.max_tokens=2", "rollout.answers=2", "training.batch=1"};
  finetune(options);
  Replica replica(nullptr, read_record(options.out / "training-state/run.json"), {}, nullptr, 2);

  // V4 shares whole blocks of a prompt.
  std::vector<TokenId> ids(tokens_per_block + 3);
  for (Size i = 0; TokenId & id : ids) id = golden["ids"][i++ % 50];
  const std::array<std::span<const TokenId>, 2> prompts = {std::span(ids), std::span(ids).last(7)};
  const std::vector<Rollout> rollouts =
      Rollouts(replica, {}, 0).sample(prompts, {.answers = 3, .max_tokens = 20, .temperature = 1});
  ASSERT_EQ(rollouts.size(), 6);
  EXPECT_GE(rollouts[2].reply.cached_tokens, tokens_per_block);
  EXPECT_NE(rollouts[0].reply.ids, rollouts[1].reply.ids);
  for (const Rollout& rollout : rollouts) {
    WeightedBatch batch;
    batch.add(rollout.sample());
    const Measurements measured = replica.evaluate(batch.excerpts(), {.gives_losses = true});
    std::vector<float> sampled;
    for (const Token& token : rollout.reply.scores) sampled.push_back(-token.logprob);
    EXPECT_THAT(sampled, Pointwise(FloatNear(1e-4),
                                   std::vector(measured.losses.end() - 20, measured.losses.end())));
  }
}

const auto peft_models = testing::Values("gqa", "v3", "v4");
const auto peft_name = [](const auto& model) { return model.param; };
INSTANTIATE_TEST_SUITE_P(Tiny, Peft, peft_models, peft_name);
INSTANTIATE_TEST_SUITE_P(Tiny, PeftGradients, peft_models, peft_name);

TEST(Adapter, ThatKogiaCannotFollowIsRefusedByName) {
  TemporaryFolder folder;
  const Json golden = tuning_golden("gqa");
  fs::copy(tuning_data("gqa/start"), folder.path());
  for (const Json& change : {Json{{"use_dora", true}}, Json{{"bias", "all"}},
                             Json{{"modules_to_save", {"norm"}}}, Json{{"peft_type", "IA3"}},
                             Json{{"layer_replication", {{0, 2}}}}, Json{{"a_new_trick", true}}}) {
    Json settings = read_json(tuning_data("gqa/start/adapter_config.json"));
    settings.update(change);
    folder.write("adapter_config.json", settings.dump());
    EXPECT_THAT(error_of([&] { logprobs_of(data_path("models/gqa"), golden, folder.path()); }),
                HasSubstr(change.begin().key()));
  }
  EXPECT_THAT(
      error_of([&] { logprobs_of(data_path("models/gqa"), golden, tuning_data("v3/start")); }),
      HasSubstr("_proj"));
}

}  // namespace
}  // namespace kogia::test
