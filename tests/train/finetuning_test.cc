#include "kogia/convert.h"
#include "kogia/divergence.h"
#include "kogia/model.h"
#include "kogia/train.h"
#include "run_files.h"
#include "tiny_chat_model.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Finetune : public testing::Test {
 protected:
  TrainOptions options(Method method, const std::string& out, bool with_lora = true) {
    TrainOptions run;
    run.init = model;
    run.method = method;
    run.data = {rows};
    run.out = folder.path() / out;
    run.steps = 6;
    run.threads = 1;
    run.overwrite = true;
    run.overrides = {"training.batch=4", "optimizer.learning_rate=0.01"};
    if (with_lora) run.lora_rank = 4;
    if (method == Method::grpo) run.rewards = {"pattern=^[a-z]"};
    if (method == Method::distill) run.teacher = data_path("models/mha");
    if (method == Method::grpo || method == Method::distill)
      run.overrides.insert(run.overrides.end(), {"rollout.max_tokens=3", "rollout.answers=4"});
    return run;
  }

  std::string refusal_of(Method method, std::string_view text) {
    rows = folder.write("bad.jsonl", text);
    TrainOptions run = options(method, "bad");
    run.rewards.clear();
    std::string message = error_of([&] { finetune(run); });
    EXPECT_FALSE(fs::exists(run.out / "metrics.jsonl"));
    return message;
  }

  TemporaryFolder folder;
  fs::path model = tiny_chat_model(folder);
  fs::path rows = folder.write("sums.jsonl", tiny_sums(40));
};

TEST_F(Finetune, EveryMethodLearnsAndResumesToTheSameBits) {
  model = tiny_chat_model(folder, "v3");
  for (const Method method : {Method::sft, Method::dpo, Method::grpo, Method::distill}) {
    for (const bool with_lora : {true, false}) {
      SCOPED_TRACE(fmt::format("method {}, LoRA {}", static_cast<int>(method), with_lora));
      const TrainOptions whole = options(method, "whole", with_lora);
      const TrainResult result = finetune(whole);
      if (method != Method::grpo) {
        EXPECT_LT(result.validation.value().loss, result.initial_validation.value().loss);
      }

      TrainCallbacks stops;
      stops.step = [](const TrainingStep& done, Size /*steps*/) { return done.step < 3; };
      EXPECT_EQ(finetune(options(method, "broken", with_lora), stops).step, 3);
      TrainOptions again;
      again.out = folder.path() / "broken";
      again.resume = true;
      again.threads = 2;
      finetune(again);
      const char* const file = with_lora ? "adapter_model.safetensors" : "model.safetensors";
      EXPECT_TRUE(bytes_in(again.out / file) == bytes_in(whole.out / file));
    }
  }
}

TEST_F(Finetune, GrpoRaisesTheRewardOfACallback) {
  model = tiny_chat_model(folder, "v3");
  for (const char* variant : {"grpo.variant=v32", "grpo.variant=r1"}) {
    TrainOptions run = options(Method::grpo, "run", false);
    run.rewards.clear();
    run.steps = 12;
    run.overrides.insert(run.overrides.end(), {variant, "grpo.updates=2", "grpo.beta=0.01"});
    TrainCallbacks callbacks;
    callbacks.reward = [](std::span<const RewardRequest> requests) {
      std::vector<double> rewards;
      for (const RewardRequest& request : requests) {
        EXPECT_THAT(request.prompt, HasSubstr(Json::parse(request.row)["prompt"]));
        rewards.push_back(static_cast<double>(
            std::ranges::count_if(request.answer, [](char c) { return c >= 'a' && c <= 'z'; })));
      }
      return rewards;
    };
    finetune(run, callbacks);
    const std::vector<TrainingStep> steps = read_metrics(run.out);
    EXPECT_GT(steps.back().reward.value(), steps.front().reward.value() + 1) << variant;
    EXPECT_GT(steps.back().kl.value(), 0);
  }
}

TEST_F(Finetune, AnAdapterOfQuantizedWeightsIsMergedIntoThem) {
  fs::path gguf = folder.path() / "q8.gguf";
  convert(data_path("chat"), gguf, {.quantize = Quantization::q8_0});
  // Its vocabulary has room for the letters alone.
  const fs::path fp8 = tiny_chat_model(folder, "v32-released");
  Json tokenizer = read_json(fp8 / "tokenizer.json");
  tokenizer["added_tokens"] = Json::array();
  for (const char* last : {"Ġ", "Ċ"}) tokenizer["model"]["vocab"].erase(last);
  folder.write("v32-released/tokenizer.json", tokenizer.dump());
  for (const char* file : {"tokenizer_config.json", "chat_template.jinja"}) fs::remove(fp8 / file);
  for (const fs::path& base : {gguf, fp8}) {
    model = base;
    const TrainOptions run = options(Method::sft, "run");
    finetune(run);
    const fs::path merged = folder.path() / ("merged-" + base.filename().string());
    convert(base, merged, {.quantize = {}, .adapter = run.out});
    const std::vector<TokenId> ids = {5, 9, 55, 66, 54, 63, 57, 12, 40, 3, 8, 21};
    Model adapted(base, {.precision = Precision::exact, .adapter = run.out});
    const auto divergence = [&](const fs::path& path) {
      Model other(path, {.precision = Precision::exact});
      return measure_divergence(other, adapted, ids).mean_kl;
    };
    EXPECT_LT(divergence(merged), divergence(base) / 20) << base;
  }
}

TEST_F(Finetune, TheFormatRewardTurnsReasoningOn) {
  model = data_path("chat");
  TrainOptions run = options(Method::grpo, "run");
  run.rewards = {"format"};
  run.steps = 1;
  std::string notices;
  TrainCallbacks callbacks;
  callbacks.notice = [&](std::string_view text) { notices += text; };
  EXPECT_THAT(finetune(run, callbacks).validation.value().answers.at(0).prompt,
              testing::EndsWith("<think>"));
  EXPECT_THAT(notices, HasSubstr("learns nothing"));  // three tokens hold no thought and answer
}

TEST_F(Finetune, LittleActivationMemoryChangesNoBit) {
  model = tiny_chat_model(folder, "v4");
  const TrainOptions roomy = options(Method::sft, "roomy");
  TrainOptions tight = options(Method::sft, "tight");
  tight.overrides.emplace_back("finetune.activation_memory=0.001");
  finetune(roomy);
  finetune(tight);
  EXPECT_TRUE(weights_in(roomy.out, "adapter_model.safetensors") ==
              weights_in(tight.out, "adapter_model.safetensors"));
}

TEST_F(Finetune, EpochsCountTheRowsThatAreTrainedOn) {
  TrainOptions run = options(Method::sft, "run");
  run.steps.reset();
  run.epochs = 2;
  EXPECT_EQ(finetune(run).steps, 19);  // two of the 40 are held out
}

TEST_F(Finetune, TakesTheMethodThatAnOverrideNames) {
  TrainOptions run = options(Method::sft, "run");
  run.method.reset();
  run.steps = 1;
  run.overrides.emplace_back("finetune.method=dpo");
  finetune(run);
  EXPECT_THAT(bytes_in(run.out / "recipe.toml"), HasSubstr(R"(finetune.method = "dpo")"));
}

TEST_F(Finetune, RefusalsNameTheFlagsOfFinetune) {
  const auto refusal = [&](const std::function<void(TrainOptions&)>& change) {
    TrainOptions run = options(Method::sft, "run");
    change(run);
    return error_of([&] { finetune(run); });
  };
  EXPECT_THAT(refusal([](auto& it) { it.overrides = {"lora.rank=8"}; }),
              HasSubstr("no effect beside --lora"));
  EXPECT_THAT(refusal([](auto& it) { it.overrides = {"finetune.method=dpo"}; }),
              HasSubstr("no effect beside --method"));
  EXPECT_THAT(refusal([](auto& it) {
                it.overrides = {"finetune.precision=exact"};
                it.precision = Precision::fast;
              }),
              HasSubstr("no effect beside --precision"));
  EXPECT_THAT(refusal([](auto& it) { it.adapter = tuning_data("gqa/start"); }),
              HasSubstr("leave out --lora"));
  EXPECT_THAT(refusal([](auto& it) { it.out = it.init; }), HasSubstr("MODEL and --out are both"));
}

TEST_F(Finetune, ABadRowIsNamedByFileAndLine) {
  const std::string good = tiny_sums(2);
  for (const auto& [method, row, cause] : std::vector<std::tuple<Method, std::string, std::string>>{
           {Method::sft, R"({"prompt": "a", "completion": )", "line 3"},
           {Method::sft, R"({"prompt": "a"})", "completion"},
           {Method::sft, R"({"messages": [{"role": "user", "content": "a"}]})", "no reply"},
           {Method::sft, R"({"messages": [{"role": "bot", "content": "a"}]})", "role"},
           {Method::dpo, R"({"prompt": "a", "chosen": "b"})", "rejected"},
           {Method::grpo, R"({"prompt": "a"})", "answer"}}) {
    EXPECT_THAT(refusal_of(method, good + row + '\n'),
                testing::AllOf(HasSubstr("bad.jsonl"), HasSubstr("line 3"), HasSubstr(cause)));
  }
}

TEST_F(Finetune, AResumeNoticesThatTheFrozenModelHasChanged) {
  TrainOptions run = options(Method::sft, "run");
  TrainCallbacks stops;
  stops.step = [](const TrainingStep& /*done*/, Size /*steps*/) { return false; };
  finetune(run, stops);
  const fs::path merged = folder.path() / "merged";
  convert(model, merged, {.quantize = {}, .adapter = tuning_data("gqa/start")});
  fs::rename(merged / "model.safetensors", model / "model.safetensors");
  run.overwrite = false;
  run.resume = true;
  EXPECT_THAT(error_of([&] { finetune(run); }), HasSubstr("has changed"));
}

TEST_F(Finetune, TheDiskCacheTellsAdaptersApart) {
  const std::vector<TokenId> prompt(ModelOptions::shortest_stored + 10, 5);
  Json config = read_json(model / "config.json");
  config["max_position_embeddings"] = 2048;
  folder.write("gqa/config.json", config.dump());
  const auto restored = [&](const fs::path& adapter) {
    Sequence sequence(
        Model(model, {.threads = 1, .cache_folder = folder.path() / "cache", .adapter = adapter}));
    const Size tokens = sequence.resume(prompt);
    sequence.append(std::span(prompt).subspan(tokens));
    sequence.mark_end();
    return tokens;
  };
  EXPECT_EQ(restored({}), 0);
  EXPECT_EQ(restored(tuning_data("gqa/start")), 0);
  EXPECT_GT(restored(tuning_data("gqa/start")), 0);
}

TEST_F(Finetune, ALongerContextGetsItsYarnFactor) {
  model = tiny_chat_model(folder, "qwen3");
  const Size context = read_json(model / "config.json")["max_position_embeddings"];
  TrainOptions run = options(Method::sft, "run", false);
  run.overrides = {"model.positions=yarn", fmt::format("model.context={}", 8 * context)};
  finetune(run);
  EXPECT_EQ(Model(run.out).context(), 8 * context);
  const Json config = read_json(run.out / "config.json").flatten();
  EXPECT_EQ(config.value("/rope_scaling/factor", config.value("/rope_parameters/factor", 0.0)), 8);
}

}  // namespace
}  // namespace kogia::test
