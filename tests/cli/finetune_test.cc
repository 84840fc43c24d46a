#include "train/tiny_chat_model.h"
#include "train_fixture.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class FinetuneCommand : public TrainCommand {
 protected:
  [[nodiscard]] Arguments tuning(const std::string& out, const Arguments& flags) const {
    Arguments words = {"finetune", model, "--data", rows, "--out", folder.path() / out};
    words.insert(words.end(), {"--lora", "2", "--threads", "1", "--set", "training.batch=2"});
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }

  std::string model = tiny_chat_model(folder);
  std::string rows = folder.write("sums.jsonl", tiny_sums(20));
};

TEST_F(FinetuneCommand, WritesAnAdapterThatOtherCommandsApply) {
  const Outcome tuned = run(tuning("run", {"--set", "optimizer.learning_rate=0.01", "--json"}));
  ASSERT_EQ(tuned.status, 0) << tuned.errors;
  const Json result = Json::parse(tuned.output);
  EXPECT_LT(result.at("validation").at("loss"), result.at("initial_validation").at("loss"));
  EXPECT_THAT(file("run/report.html"), HasSubstr("sums.jsonl"));

  const auto perplexity = [&](Arguments words) {
    words.insert(words.begin(), "eval");
    words.insert(words.end(), {"--data", rows, "--precision", "exact", "--json"});
    return Json::parse(run(words).output).at("perplexity").get<double>();
  };
  const std::string adapter = folder.path() / "run";
  const std::string merged = folder.path() / "merged";
  const double adapted = perplexity({model, "--adapter", adapter});
  EXPECT_LT(adapted, perplexity({model}) / 2);
  ASSERT_EQ(run({"convert", model, merged, "--adapter", adapter}).status, 0);
  EXPECT_NEAR(perplexity({merged}), adapted, 0.01 * adapted);
}

TEST_F(FinetuneCommand, ResumesEveryMethodToTheSameBitsAfterBeingKilled) {
  const std::string short_answers = "--set=rollout.max_tokens=2";
  for (Arguments flags : std::vector<Arguments>{
           {"--method", "sft"},
           {"--method", "dpo"},
           {"--method", "grpo", short_answers, "--reward-command", "awk '{ print NR % 3 }'"},
           {"--method", "distill", short_answers, "--teacher", data_path("models/mha")}}) {
    const std::string whole = flags[1] + "-whole";
    const std::string killed = flags[1] + "-killed";
    flags.insert(flags.end(), {"--steps", "12", "--save-every", "2", "--resume"});
    const Outcome outcome = run(tuning(whole, flags));
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    Process process(tuning(killed, flags));
    await_steps(killed, 3);
    process.signal(SIGKILL);
    EXPECT_THAT(process.finish().status, testing::AnyOf(0, -SIGKILL));
    ASSERT_EQ(run(tuning(killed, flags)).status, 0);
    EXPECT_TRUE(file(killed + "/adapter_model.safetensors") ==
                file(whole + "/adapter_model.safetensors"))
        << whole;
    EXPECT_EQ(losses(killed), losses(whole));
  }
}

TEST_F(FinetuneCommand, HasAReportThatReloadsItselfUntilTheRunEnds) {
  Process process(tuning("run", {"--steps", "1000000"}));
  await_steps("run", 3);
  EXPECT_THAT(file("run/report.html"), HasSubstr("http-equiv='refresh'"));
  process.signal(SIGTERM);
  EXPECT_EQ(process.finish().status, 130);
  ASSERT_EQ(run(tuning("run", {"--steps", "2", "--overwrite"})).status, 0);
  EXPECT_THAT(file("run/report.html"), testing::Not(HasSubstr("http-equiv='refresh'")));
}

TEST_F(FinetuneCommand, SaysWhatIsWrongWithARewardCommand) {
  for (const auto& [command, cause] : {std::pair{"exit 3", "status 3"},
                                       {"echo 1 2 3", "3 numbers"},
                                       {"echo good", "not a number"}}) {
    const Outcome outcome = run(tuning("run", {"--method", "grpo", "--set", "rollout.max_tokens=1",
                                               "--overwrite", "--reward-command", command}));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace kogia::test
