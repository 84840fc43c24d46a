#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <map>

#include "backend/cpu/kernels/kernels.h"
#include "base/fs/files.h"
#include "io/safetensors/safetensors.h"
#include "kogia/model.h"
#include "kogia/summary.h"
#include "kogia/tokenizer.h"
#include "kogia/train.h"
#include "run_files.h"
#include "support/support.h"
#include "tiny_run.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;

using test::bytes_in;
using test::weights_in;
using testing::Contains;
using testing::HasSubstr;
using Files = std::map<std::string, std::string>;

Files files_under(const fs::path& folder) {
  Files files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path().lexically_relative(folder)] = bytes_in(entry);
  }
  return files;
}

// What of each line does not depend on the clock.
auto losses_in(const fs::path& folder) {
  std::vector<std::tuple<Size, double, double, std::vector<std::vector<Size>>>> losses;
  for (const TrainingStep& line : read_metrics(folder)) {
    losses.emplace_back(line.step, line.loss, line.gradient_norm, line.expert_load);
  }
  return losses;
}

// Of a whole document, as inference scores it.
double nats_of(const fs::path& checkpoint, const std::string& document) {
  const Tokenizer tokenizer(checkpoint);
  std::vector<TokenId> ids = tokenizer.encode_prompt(document);
  if (const auto end = tokenizer.end_of_text()) ids.push_back(*end);
  double nats = 0;
  Model model(checkpoint, {.threads = 1, .precision = Precision::exact});
  for (const float logprob : model.score(ids)) nats -= logprob;
  return nats;
}

class Training : public testing::Test {
 protected:
  std::string recipe_file(const std::string& base) {
    return folder.write(base + ".toml", test::tiny_recipe(base));
  }

  TrainOptions options(const std::string& recipe, const std::string& out, Size steps = 6) {
    TrainOptions result;
    result.recipe = recipe_file(recipe);
    result.data = {text};
    result.out = folder.path() / out;
    result.steps = steps;
    result.threads = 1;
    return result;
  }

  // With nothing but the folder.
  static TrainOptions resuming(const TrainOptions& run) {
    TrainOptions result;
    result.out = run.out;
    result.resume = true;
    result.threads = 1;
    return result;
  }

  TrainResult train_until(const TrainOptions& run, Size last = -1) {
    TrainCallbacks callbacks;
    callbacks.step = [&](const TrainingStep& done, Size /*steps*/) { return done.step != last; };
    callbacks.notice = [&](std::string_view message) { notices.emplace_back(message); };
    return train(run, callbacks);
  }

  static std::string error_of(const TrainOptions& run, const TrainCallbacks& callbacks = {}) {
    return test::error_of([&] { train(run, callbacks); });
  }

  static void expect_alike(const TrainOptions& one, const TrainOptions& other) {
    EXPECT_TRUE(bytes_in(one.out / "model.safetensors") ==
                bytes_in(other.out / "model.safetensors"));
    EXPECT_EQ(losses_in(one.out), losses_in(other.out));
  }

  test::TemporaryFolder folder;
  fs::path text = folder.write("text.txt", test::tiny_text(44));
  fs::path other_text = folder.write("other.txt", test::tiny_text(20, 2));
  std::vector<std::string> notices;
};

class EveryRecipe : public Training, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, EveryRecipe,
                         testing::Values("mha", "mqa", "gqa", "mla", "v3", "v32", "v4", "v41"));

TEST_P(EveryRecipe, LearnsAndLeavesACheckpointThatScoresAsItValidated) {
  TrainOptions run = options(GetParam(), "run", 30);
  const std::string sentence = "Ben finds old owls. Ann sees";
  run.valid = {folder.write("valid.txt", sentence)};
  const TrainResult result = train(run);

  const std::vector<TrainingStep> lines = read_metrics(run.out);
  ASSERT_EQ(lines.size(), 30);
  const Validation before = lines.front().initial_validation.value_or(Validation{});
  const Validation after = result.validation.value_or(Validation{});
  EXPECT_LT(lines.back().loss, 0.7 * lines.front().loss);
  EXPECT_LT(after.loss, 0.7 * before.loss);
  EXPECT_EQ(result.parameters, summarize(run.out).parameters);
  EXPECT_EQ(result.active_parameters, summarize(run.out).active_parameters);
  const bool indexed = lines.back().stage == "sparse";
  EXPECT_EQ(before.recall.has_value(), indexed);
  EXPECT_EQ(after.dense_loss.has_value(), indexed);

  const double nats = nats_of(run.out, sentence);
  EXPECT_EQ(after.tokens, std::ssize(Tokenizer(run.out).encode_prompt(sentence)));
  EXPECT_NEAR(after.loss, nats / static_cast<double>(after.tokens), 1e-3);
  EXPECT_NEAR(after.bits_per_byte, nats / std::log(2) / static_cast<double>(sentence.size()), 1e-3);
}

TEST_F(Training, ResumesBitForBitInsideTheSecondEpoch) {
  for (const std::string recipe : {"v32", "v4"}) {
    const TrainOptions whole = options(recipe, recipe + "-whole", 20);
    const TrainOptions broken = options(recipe, recipe + "-broken", 20);
    train(whole);
    const TrainResult stopped = train_until(broken, 13);
    const Size epoch = std::ssize(Tokenizer(whole.out).encode(bytes_in(text)));
    ASSERT_GT(stopped.tokens, epoch);
    ASSERT_LT(stopped.tokens, 2 * epoch);
    TrainOptions rest = resuming(broken);
    rest.threads = 3;
    EXPECT_EQ(train(rest).step, 20);
    expect_alike(whole, broken);

    // Past the optimizer's moments come only the clock, a few counts and the checksum.
    const std::string state = bytes_in(whole.out / "training-state/state.bin");
    const std::string resumed = bytes_in(broken.out / "training-state/state.bin");
    EXPECT_LT(state.end() - std::ranges::mismatch(state, resumed).in1, 300);
  }
}

TEST_F(Training, ResumesWithPathsThatAreNotUtf8) {
  TrainOptions run = options("mha", "latin-1");
  run.data = {folder.write("caf\xE9.txt", bytes_in(text))};
  train_until(run, 3);
  EXPECT_EQ(train(resuming(run)).step, 6);
}

TEST_F(Training, CutsMetricsBackToTheSaveAndResumesFromFloat32) {
  TrainOptions whole = options("mha", "whole");
  whole.dtype = TrainOptions::Dtype::bf16;
  train(whole);
  for (const Size last : {1, 5}) {
    TrainOptions broken = whole;
    broken.out += std::to_string(last);
    broken.save_every = 3;
    TrainCallbacks dying;
    dying.step = [&](const TrainingStep& done, Size /*steps*/) {
      return done.step < last ? true : throw Error("died");
    };
    EXPECT_EQ(error_of(broken, dying), "died");
    EXPECT_EQ(std::ssize(read_metrics(broken.out)), last);
    train(resuming(broken));
    expect_alike(whole, broken);
  }
  EXPECT_THAT(bytes_in(whole.out / "model.safetensors"), HasSubstr("BF16"));
}

TEST_F(Training, MovesEachRouterBiasOnceAStepHoweverManyMicroBatches) {
  TrainOptions run = options("v3", "run", 1);
  run.overrides.insert(run.overrides.end(), {"training.batch=5", "training.bias_step=0.5"});
  train(run);
  std::vector<float> sizes;
  for (const auto& [name, values] : weights_in(run.out)) {
    if (!name.ends_with("correction_bias")) continue;
    for (const float value : values) sizes.push_back(std::abs(value));
  }
  ASSERT_EQ(sizes.size(), 4 * 4);  // three layers and the drafter
  EXPECT_THAT(sizes, testing::Each(testing::AnyOf(0, 0.5)));
  EXPECT_THAT(sizes, Contains(0.5));
}

TEST_F(Training, RefusesToResumeAnotherRunByName) {
  const TrainOptions run = options("mha", "run");
  train_until(run, 2);
  const Files before = files_under(run.out);
  const auto refusal = [&](const std::function<void(TrainOptions&)>& change) {
    TrainOptions other = resuming(run);
    change(other);
    return error_of(other);
  };
  EXPECT_THAT(refusal([](auto& it) { it.steps = 7; }), HasSubstr("training.steps = 7"));
  EXPECT_THAT(refusal([](auto& it) { it.seed = 5; }), HasSubstr("--seed is 0, not 5"));
  EXPECT_THAT(refusal([&](auto& it) { it.recipe = recipe_file("mqa"); }),
              HasSubstr("attention.kind"));
  EXPECT_THAT(refusal([](auto& it) { it.overrides = {"model.width=8"}; }), HasSubstr("width = 16"));
  EXPECT_THAT(refusal([&](auto& it) { it.data = {other_text}; }), HasSubstr("--data"));
  EXPECT_THAT(refusal([&](auto& it) { it.valid = {other_text}; }), HasSubstr("--valid"));
  EXPECT_THAT(refusal([&](auto& it) { it.init = folder.path(); }), HasSubstr("no --init"));
  EXPECT_THAT(refusal([](auto& it) { it.tokenizer = test::data_path("tokenizers"); }),
              HasSubstr("--tokenizer"));
  EXPECT_TRUE(files_under(run.out) == before);

  TrainOptions moved = resuming(run);
  moved.recipe = run.recipe;
  moved.data = {folder.path() / "moved.txt"};
  fs::rename(text, moved.data[0]);
  const double loss = train(moved).loss;
  EXPECT_EQ(train_until(resuming(run)).loss, loss);
  EXPECT_THAT(notices.back(), HasSubstr("already finished its 6 steps"));
}

TEST_F(Training, SaysWhenTheInstructionSetHasChanged) {
  const std::string other(available_kernels().back()->name);
  const std::string usual(default_kernels().name);
  if (other == usual) GTEST_SKIP() << "needs two instruction sets";
  const TrainOptions run = options("mha", "run");
  setenv("KOGIA_ISA", other.c_str(), 1);
  train_until(run, 2);
  setenv("KOGIA_ISA", usual.c_str(), 1);
  train_until(resuming(run));
  EXPECT_THAT(notices, Contains(HasSubstr("kernels for " + other)));
}

TEST_F(Training, FindsDamagedState) {
  const TrainOptions run = options("mha", "run");
  train_until(run, 2);
  const auto error_with = [&](const std::string& name, const std::string& bytes) {
    folder.write("run/training-state/" + name, bytes);
    return error_of(resuming(run));
  };
  std::string state = bytes_in(run.out / "training-state/state.bin");
  state[state.size() / 2] ^= 1;
  EXPECT_THAT(error_with("state.bin", state), HasSubstr("state.bin is damaged (its checksum"));
  EXPECT_THAT(error_with("state.bin", ""), HasSubstr("state.bin is damaged (it has 0 bytes"));
  std::string record = bytes_in(run.out / "training-state/run.json");
  record.replace(record.find("\"seed\": 0"), 9, "\"seed\": 1");
  EXPECT_THAT(error_with("run.json", record), HasSubstr("run.json is damaged"));
  EXPECT_THAT(error_with("run.json", R"({"format": 3})"), HasSubstr("has format 3"));
}

TEST_F(Training, KeepsASecondRunOut) {
  TrainOptions run = options("mha", "run", 1);
  run.overwrite = true;
  std::string refusal;
  TrainCallbacks callbacks;
  callbacks.saved = [&](Size /*step*/) { refusal = error_of(run); };
  train(run, callbacks);
  EXPECT_THAT(refusal, HasSubstr("another run is training in"));
}

TEST_F(Training, SurvivesAFullDisk) {
  const TrainOptions whole = options("mha", "whole");
  train(whole);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  // Room for part of a line of metrics, of the model, and of the state.
  const rlim_t model = fs::file_size(whole.out / "model.safetensors");
  const rlim_t metrics = fs::file_size(whole.out / "metrics.jsonl");
  for (const rlim_t room : {metrics / 2, model / 2, model * 2}) {
    TrainOptions broken = options("mha", std::to_string(room));
    broken.save_every = 2;
    TrainCallbacks filling;
    filling.saved = [&](Size /*step*/) {
      const rlimit full{room, usual.rlim_max};
      setrlimit(RLIMIT_FSIZE, &full);
    };
    const std::string error = error_of(broken, filling);
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_THAT(error, HasSubstr("File too large"));
    EXPECT_THAT(error, HasSubstr("as it was after step 2"));
    EXPECT_EQ(files_under(broken.out).size(), files_under(whole.out).size());
    EXPECT_TRUE(bytes_in(broken.out / "metrics.jsonl").ends_with('\n'));
    train(resuming(broken));
    expect_alike(whole, broken);
  }
}

TEST_F(Training, StopsAtALossThatIsNotFiniteAndKeepsTheLastGoodState) {
  TrainOptions run = options("mha", "run", 50);
  run.overrides.emplace_back("optimizer.learning_rate=100");
  run.save_every = 1;
  const std::string error = error_of(run);
  EXPECT_THAT(error, HasSubstr("is not finite at step"));
  EXPECT_THAT(error, HasSubstr("optimizer.learning_rate"));
  EXPECT_THAT(error, HasSubstr("keeps the run"));
  for (const TrainingStep& line : read_metrics(run.out)) EXPECT_TRUE(std::isfinite(line.loss));
  for (const auto& [name, values] : weights_in(run.out)) {
    EXPECT_TRUE(std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) << name;
  }
  EXPECT_EQ(error_of(resuming(run)), error);
}

TEST_F(Training, ReportsMistakesBeforeTouchingTheFolder) {
  const auto mistake = [&](const std::function<void(TrainOptions&)>& change) {
    TrainOptions run = options("mha", "new/run");
    change(run);
    std::string error = error_of(run);
    EXPECT_FALSE(fs::exists(folder.path() / "new")) << error;
    return error;
  };
  const fs::path missing = folder.path() / "missing";
  EXPECT_THAT(mistake([](auto& it) { it.overrides = {"model.widht=8"}; }), HasSubstr("width"));
  EXPECT_THAT(mistake([&](auto& it) { it.data = {missing}; }), HasSubstr("missing"));
  EXPECT_THAT(mistake([&](auto& it) { it.valid = {missing}; }), HasSubstr("missing"));
  EXPECT_THAT(mistake([&](auto& it) { it.init = missing; }), HasSubstr("missing"));
  EXPECT_THAT(mistake([&](auto& it) { it.tokenizer = missing; }), HasSubstr("missing"));
  EXPECT_THAT(mistake([&](auto& it) { it.data = {folder.write("a.txt", "a")}; }),
              HasSubstr("batch"));
  EXPECT_THAT(mistake([](auto& it) { it.overrides = {"training.steps=7"}; }), HasSubstr("--steps"));
  EXPECT_THAT(mistake([&](auto& it) { it.valid = {text}; }), HasSubstr("is validation text"));
  EXPECT_THAT(mistake([](auto& it) {
                it.overrides = {"model.vocabulary=300"};
                it.tokenizer = test::data_path("chat");
              }),
              HasSubstr("model.vocabulary has no effect"));
  EXPECT_THAT(mistake([](auto& it) { it = resuming(it); }), HasSubstr("no run to resume"));
  EXPECT_THAT(mistake([&](auto& it) { it.out = text; }), HasSubstr("needs a folder"));
}

TEST_F(Training, ReportsMistakesBeforeFetchingItsStart) {
  TrainCallbacks callbacks;
  callbacks.locate = [](const fs::path& /*name*/, bool /*with_weights*/) -> fs::path {
    throw Error("fetched");
  };
  const auto mistake = [&](const std::function<void(TrainOptions&)>& change) {
    TrainOptions run = options("mha", "run");
    run.init = "owner/name";
    change(run);
    return error_of(run, callbacks);
  };
  const fs::path paper = folder.write("a.pdf", "%PDF-1.4\n");
  EXPECT_EQ(mistake([](auto& /*it*/) {}), "fetched");
  EXPECT_THAT(mistake([&](auto& it) { it.out = folder.path(); }), HasSubstr("is not empty"));
  EXPECT_THAT(mistake([](auto& it) { it.overrides = {"model.widht=8"}; }), HasSubstr("width"));
  EXPECT_THAT(mistake([&](auto& it) { it.data = {paper}; }), HasSubstr("a.pdf"));
  EXPECT_THAT(mistake([&](auto& it) { it.valid = {paper}; }), HasSubstr("a.pdf"));
}

TEST_F(Training, OverwritesOnlyWhenAskedAndOnlyItsOwnFiles) {
  TrainOptions run = options("mha", "run", 2);
  folder.write("run/text.txt", bytes_in(text));
  run.data = {run.out};
  EXPECT_THAT(error_of(run), HasSubstr("is not empty"));
  run.resume = true;
  EXPECT_THAT(error_of(run), HasSubstr("holds no run to resume"));
  EXPECT_EQ(files_under(run.out).size(), 1);

  run.resume = false;
  run.overwrite = true;
  train(run);
  const Files before = files_under(run.out);
  EXPECT_THAT(error_of(options("mha", "run")), HasSubstr("already holds a run"));
  TrainOptions bad = run;
  bad.data = {folder.write("short.txt", "short")};
  EXPECT_THAT(error_of(bad), HasSubstr("batch"));
  bad.data = {run.out / "recipe.toml"};
  EXPECT_THAT(error_of(bad), HasSubstr("would replace"));
  bad = run;
  bad.init = run.out / ".";
  EXPECT_THAT(error_of(bad), HasSubstr("--init and --out are both"));
  EXPECT_TRUE(files_under(run.out) == before);

  run.steps = 1;
  run.tokenizer = run.out;
  const std::array closed = {"model.safetensors", "metrics.jsonl", "config.json"};
  for (const char* name : closed)
    std::filesystem::permissions(run.out / name, std::filesystem::perms(0600));
  train(run);
  for (const char* name : closed) {
    EXPECT_EQ(std::filesystem::status(run.out / name).permissions(), std::filesystem::perms(0600))
        << name;
  }
  EXPECT_EQ(read_metrics(run.out).size(), 1);
  EXPECT_EQ(bytes_in(run.out / "text.txt"), bytes_in(text));
  EXPECT_EQ(bytes_in(run.out / "tokenizer.json"), before.at("tokenizer.json"));
}

TEST_F(Training, OverwritesNeitherAnInputNorAModelThatIsNoRun) {
  TrainOptions run = options("mha", "run", 1);
  run.overwrite = true;
  train(run);
  const Files before = files_under(run.out);
  TrainOptions bad = run;
  bad.recipe = run.out / "recipe.toml";
  bad.steps = 2;
  EXPECT_THAT(error_of(bad), HasSubstr("would replace the input"));
  bad = run;
  bad.init = folder.write("start/config.json", before.at("config.json")).parent_path();
  std::filesystem::create_symlink(run.out / "model.safetensors", bad.init / "model.safetensors");
  EXPECT_THAT(error_of(bad), HasSubstr("would replace the input"));
  bad = run;
  bad.out = folder.write("theirs/model.safetensors", "weights").parent_path();
  EXPECT_THAT(error_of(bad), HasSubstr("holds no run, and a new one would replace"));
  EXPECT_TRUE(files_under(run.out) == before);
}

TEST_F(Training, HoldsOutTheEndOfTheDataWhenGivenNoOther) {
  TrainOptions run = options("mha", "run", 1);
  run.data = {folder.write("long.txt", test::tiny_text(700))};
  EXPECT_TRUE(train(run).validation.has_value());
  EXPECT_FALSE(train(options("mha", "short", 1)).validation.has_value());
}

TEST_F(Training, ScoresTheSameTextHoweverLongTheRunOrLargeItsBatch) {
  TrainOptions run = options("mha", "run", 1);
  run.valid = {folder.write("valid.txt", test::tiny_text(700, 2))};
  run.overwrite = true;
  const auto scored = [&] {
    train(run);
    const std::vector<TrainingStep> lines = read_metrics(run.out);
    return std::pair(lines.front().initial_validation.value_or(Validation{}).tokens,
                     lines.back().validation.value_or(Validation{}).tokens);
  };
  const auto [first, last] = scored();
  EXPECT_GT(last, 2800);
  run.steps = 9;
  run.overrides = {"training.batch=3"};
  EXPECT_EQ(scored(), std::pair(first, last));
}

TEST_F(Training, ARunOfTheFirstFormatGoesOnWithTheDataThatItChose) {
  TrainOptions run = options("mha", "run", 3);
  run.data = {folder.write("set/README.md", bytes_in(other_text)),
              folder.write("set/a.txt", bytes_in(text))};
  run.valid = {folder.write("set/valid.txt", "Ben finds old owls. Ann sees")};
  train_until(run, 1);
  std::string record = bytes_in(run.out / "training-state/run.json");
  folder.write("run/training-state/run.json",
               record.replace(record.find("\"format\": 2"), 11, "\"format\": 1"));
  folder.write("set/table.csv", "a,b");
  TrainOptions rest = resuming(run);
  rest.data = {folder.path() / "set"};
  EXPECT_EQ(train_until(rest, 2).step, 2);
  EXPECT_EQ(train(resuming(run)).step, 3);
}

TEST_F(Training, KeepsTheChatFormatOfItsStartAndOfNoOtherModel) {
  TrainOptions first = options("mha", "first", 1);
  train(first);
  const Files format = {{"chat_template.jinja", "{{ messages }}"},
                        {"additional_chat_templates/tool_use.jinja", "{{ tools }}"},
                        {"encoding/encoding_dsv4.py", "TOOLS_TEMPLATE = ''"},
                        {"special_tokens_map.json", "{}"},
                        {"generation_config.json", R"({"eos_token_id": [1, 5]})"}};
  for (const auto& [name, bytes] : format) folder.write("first/" + name, bytes);
  TrainOptions run = options("mha", "run", 1);
  run.init = first.out;
  run.tokenizer = folder.write("alone/tokenizer.json", bytes_in(first.out / "tokenizer.json"));
  train(run);
  EXPECT_THAT(files_under(run.out), testing::IsSupersetOf(format));
  EXPECT_EQ(bytes_in(run.out / "tokenizer_config.json"),
            bytes_in(first.out / "tokenizer_config.json"));

  run = options("mha", "run", 1);
  run.overwrite = true;
  train(run);
  for (const auto& file : format) EXPECT_THAT(files_under(run.out), testing::Not(Contains(file)));

  fs::remove(run.out / "encoding");
  fs::create_directory_symlink(first.out / "encoding", run.out / "encoding");
  train(run);
  EXPECT_FALSE(fs::exists(run.out / "encoding"));
  EXPECT_THAT(files_under(first.out), testing::IsSupersetOf(format));
}

TEST_F(Training, DefaultsDoATrainedModelNoHarmAndResumeByTheSameCommand) {
  for (const std::string recipe : {"", "v4"}) {
    TrainOptions run = options("mha", "run" + recipe, 3);
    run.recipe = recipe;
    run.overrides = {"training.batch=1", "training.sequence_length=64"};
    run.init = test::data_path("../../models/stories");
    run.data = {folder.write(
        "tale.txt",
        "One day, a little dog named Max went to the park with "
        "his mom. He saw a big red ball under a tree and ran to get it. A girl said, \"That is my "
        "ball, but we can play together.\" Max was very happy. They played all day until the sun "
        "went down. Then Max went home, ate his food, and fell asleep in his warm bed.")};
    run.valid = {test::data_path("story.txt")};
    run.resume = true;
    train_until(run, 1);
    const double after = train(run).validation.value_or(Validation{}).loss;
    EXPECT_GT(after, 0);
    EXPECT_LT(after, read_metrics(run.out)[0].initial_validation.value_or(Validation{}).loss + 0.1);
    run.overrides.emplace_back("optimizer.learning_rate=0.003");
    EXPECT_THAT(error_of(run), HasSubstr("learning_rate = 0.0001"));
  }
}

TEST_F(Training, ContinuesFromAModelThatItNeedsOnlyUntilTheFirstSave) {
  const TrainOptions first = options("v4", "first", 10);
  train(first);
  TrainOptions whole = options("v4", "whole", 3);
  whole.init = first.out;
  whole.seed = 9;  // which would give other hash tables
  TrainOptions broken = whole;
  broken.out += "-broken";
  train(whole);
  EXPECT_LT(read_metrics(whole.out)[0].loss, 0.9 * read_metrics(first.out)[0].loss);
  train_until(broken, 1);
  fs::remove_all(first.out);
  train(resuming(broken));
  expect_alike(whole, broken);
}

// Its scales cover blocks of 32 × 32, which only its own config says.
TEST_F(Training, StartsFromTheValuesOfAQuantizedModel) {
  TrainOptions run = options("mha", "run", 1);
  run.recipe = "";
  run.init = test::data_path("models/v41");
  run.overrides = {"training.batch=1", "training.sequence_length=64"};
  const std::string sentence = "Ben finds old owls. Ann sees";
  run.valid = {folder.write("valid.txt", sentence)};
  train(run);

  const Validation before = read_metrics(run.out)[0].initial_validation.value_or(Validation{});
  EXPECT_NEAR(before.loss * static_cast<double>(before.tokens), nats_of(run.init, sentence), 1e-2);
}

TEST_F(Training, DropsNoWeightOfItsStart) {
  const TrainOptions first = options("mha", "first", 1);
  train(first);
  std::string config = bytes_in(first.out / "config.json");
  const std::string layers = "\"num_hidden_layers\": ";
  config.at(config.find(layers) + layers.size()) = '3';
  folder.write("first/config.json", config);
  TrainOptions run = options("mha", "run", 1);
  run.init = first.out;
  EXPECT_THAT(error_of(run), HasSubstr("has no place in the model"));
}

TEST_F(Training, StartsFromTheStoredHeadOfAConfigThatTiesIt) {
  const TrainOptions first = options("mha", "first", 1);
  train(first);
  TrainOptions untied = options("mha", "untied", 1);
  untied.init = first.out;
  train(untied);
  std::string config = bytes_in(first.out / "config.json");
  const std::string key = "\"tie_word_embeddings\": ";
  folder.write("first/config.json", config.replace(config.find(key) + key.size(), 5, "true"));
  TrainOptions tied = untied;
  tied.out = folder.path() / "tied";
  train(tied);
  expect_alike(untied, tied);
  EXPECT_EQ(bytes_in(tied.out / "config.json"), bytes_in(untied.out / "config.json"));
}

TEST_F(Training, WarmsUpANewIndexerOnAFrozenMlaModel) {
  const TrainOptions dense = options("mla", "dense", 4);
  train(dense);
  TrainOptions sparse = options("v32", "sparse", 6);
  sparse.init = dense.out;
  sparse.overrides.insert(sparse.overrides.end(), {"indexer.dense=0", "indexer.warm_up=0.5"});
  train_until(sparse, 1);
  const auto early = weights_in(sparse.out);
  train_until(resuming(sparse), 3);
  const auto warm = weights_in(sparse.out);
  for (const auto& [name, values] : weights_in(dense.out)) EXPECT_EQ(warm.at(name), values) << name;
  EXPECT_NE(warm, early);

  train(resuming(sparse));
  EXPECT_EQ(read_metrics(sparse.out).back().stage, "sparse");
  EXPECT_NE(weights_in(sparse.out).at("lm_head.weight"), warm.at("lm_head.weight"));
  EXPECT_THAT(summarize(sparse.out).layers[0].attention, HasSubstr("DSA"));
}

}  // namespace
}  // namespace kogia
