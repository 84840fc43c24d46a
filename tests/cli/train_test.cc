#include <csignal>

#include "train_fixture.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;

using testing::HasSubstr;
using Clock = std::chrono::steady_clock;

// The story was written for this test, so the model has not seen it.
TEST(StoriesModel, ScoresAnUnseenStory) {
  const Outcome outcome =
      run({"score", data_path("../../models/stories"), "-f", data_path("story.txt"), "--json"});
  EXPECT_LT(Json::parse(outcome.output).at("bits_per_byte"), 0.9);
}

TEST_F(TrainCommand, PrintsItsResultAndLeavesAModelThatRuns) {
  const Outcome outcome = run(line(
      "run", {"--valid", folder.write("valid.txt", tiny_text(14, 2)), "--steps", "12", "--json"}));
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Json result = Json::parse(outcome.output);
  EXPECT_EQ(result.at("steps"), 12);
  EXPECT_EQ(result.at("loss"), losses("run").at(11));
  EXPECT_GT(result.at("validation").at("bits_per_byte"), 0);
  EXPECT_THAT(outcome.errors, HasSubstr("step 10 of 12: validation loss"));
  EXPECT_EQ(run({"generate", folder.path() / "run", "-p", "Ann", "-n", "3"}).status, 0);

  const Outcome again = run({"train", "--out", folder.path() / "run", "--resume"});
  EXPECT_EQ(again.status, 0);
  EXPECT_THAT(again.errors, HasSubstr("already finished"));
  EXPECT_THAT(again.output, HasSubstr("bits per byte"));
}

TEST_F(TrainCommand, RefusesBadCommandLines) {
  EXPECT_TRUE(fails(run({"train", "mha", "--data", text}), 2, "--out"));
  EXPECT_TRUE(fails(run({"train", "mha", "--out", folder.path() / "run"}), 2, "--data"));
  EXPECT_TRUE(fails(run(line("run", {"--steps", "0"})), 2, "--steps"));
  EXPECT_TRUE(fails(run(line("run", {"--dtype", "f16"})), 2, "f32 or bf16"));
  EXPECT_TRUE(fails(run(line("run", {"--resume", "--overwrite"})), 2, "--resume"));
  EXPECT_TRUE(fails(run(line("run", {"--set", "model.widht=8"})), 1, "model.width"));
  EXPECT_TRUE(fails(run(line("run", {"--set", "feed_forward.experts=8"})), 1,
                    "feed_forward.experts has no effect"));
  EXPECT_TRUE(fails(run({"train", "--data", text, "--out", folder.path() / "run"}), 2, "--init"));
  EXPECT_FALSE(fs::exists(folder.path() / "run"));
}

TEST_F(TrainCommand, AChatModelNeedsNoRecipeAndKeepsItsPrompt) {
  const auto prompt_tokens = [](const std::string& model) {
    const Outcome outcome = run({"chat", model, "-n", "1", "--json"}, "Say hello.\n");
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    return Json::parse(outcome.output).at("prompt_tokens");
  };
  const std::string chat = data_path("chat");
  const std::string gguf = folder.path() / "chat.gguf";
  ASSERT_EQ(run({"convert", chat, gguf}).status, 0);
  const std::string out = folder.path() / "run";
  for (const std::string& model : {chat, gguf}) {
    const Outcome outcome =
        run({"train", "--init", model, "--data", text, "--out", out, "--overwrite", "--steps", "1",
             "--set", "training.batch=1", "--set", "training.sequence_length=16"});
    ASSERT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_EQ(prompt_tokens(out), prompt_tokens(chat));
  }
}

TEST_F(TrainCommand, SavesTheCurrentStepOnCtrlC) {
  Process process(line("run", {"--steps", "100000"}));
  await_steps("run", 1);
  process.signal(SIGINT);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.errors, HasSubstr("saved step " + std::to_string(losses("run").size())));
  EXPECT_TRUE(fs::exists(folder.path() / "run/model.safetensors"));
}

TEST_F(TrainCommand, EndsWithTheSameWeightsHoweverOftenItIsKilled) {
  const Arguments flags = {"--steps", "30", "--save-every", "2", "--resume"};
  const Clock::time_point start = Clock::now();
  ASSERT_EQ(run(line("whole", flags)).status, 0);
  const Clock::duration whole_run = Clock::now() - start;

  // Ever later, so that the first kills fall before the first save.
  std::mt19937 random(1);
  for (int kill = 1; kill <= 16; ++kill) {
    Process process(line("killed", flags));
    std::this_thread::sleep_for(whole_run * kill * static_cast<int>(50 + random() % 50) / 3200);
    process.signal(SIGKILL);
    const Outcome outcome = process.finish();
    ASSERT_THAT(outcome.status, testing::AnyOf(0, -SIGKILL)) << outcome.errors;
    if (fs::exists(folder.path() / "killed/model.safetensors")) {
      ASSERT_EQ(run({"score", folder.path() / "killed", "-p", "Ann sees"}).status, 0);
    }
  }
  ASSERT_EQ(run(line("killed", flags)).status, 0);
  EXPECT_TRUE(file("killed/model.safetensors") == file("whole/model.safetensors"));
  EXPECT_EQ(losses("killed"), losses("whole"));
}

}  // namespace
}  // namespace kogia::test
