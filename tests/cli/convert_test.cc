// `convert`, and `score --against`, which measures what it did.

#include "command_fixture.h"

namespace kogia::test {
namespace {

TEST_F(Command, ConvertWritesAFileThatScoresAlike) {
  const std::string out = folder.path() / "out.gguf";
  const Outcome outcome = run({"convert", bare_model, out, "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  const Json report = Json::parse(outcome.output);
  EXPECT_EQ(report["path"], out);
  EXPECT_EQ(report["bytes"], std::filesystem::file_size(out));
  EXPECT_EQ(report["groups"][0], Json::parse(R"({"name": "embedding", "type": "F16", "tensors": 1,
                                                 "bytes": 8484, "relative_rms_error": 0})"));
  const Json score = json("score", {"-p", "HELLO THERE", "--against", out, "--precision", "exact"});
  EXPECT_LT(score["kl_divergence"], 1e-9);
  EXPECT_EQ(score["top1_agreement"], 1);
}

TEST_F(Command, ConvertPrintsATableAndItsNotes) {
  const Outcome outcome = run(line("convert", {folder.path() / "out.gguf", "--quantize", "q4_k"}));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::ContainsRegex("feed-forward +F16 +6 +25.7 kB +0\n"));
  EXPECT_THAT(outcome.errors, testing::HasSubstr("rows of 42 do not divide into Q4_K's blocks"));
  EXPECT_THAT(outcome.errors, testing::HasSubstr("left out the tokenizer"));
}

TEST_F(Command, ConvertRefusesBeforeItLooksForTheModel) {
  const std::string absent = folder.path() / "absent";
  const std::string out = folder.path() / "out";
  EXPECT_TRUE(fails(run({"convert", absent}), 2, "OUT"));
  EXPECT_TRUE(fails(run({"convert", absent, out, "--quantize", "Q3_K"}), 2, "Q4_K or MXFP4"));
  EXPECT_TRUE(fails(run({"convert", absent, out, "--quantize", "Q8_0"}), 1, "only GGUF"));
  EXPECT_TRUE(fails(run({"convert", absent, model}), 1, "replaces nothing"));
}

TEST_F(Command, ScoreRunsTheReferenceAtExactUnlessTold) {
  const Arguments flags = {"-p", "HELLO THERE", "--against", model};
  const Json result = json("score", flags);
  EXPECT_GT(result["kl_divergence"], 0);
  EXPECT_EQ(result["kl_divergences"].size(), 10U);
  EXPECT_EQ(result["logprobs"], json("score", {"-p", "HELLO THERE"})["logprobs"]);
  const Json exact = json("score", {"-p", "HELLO THERE", "--precision", "exact"});
  EXPECT_EQ(result["reference_logprobs"], exact["logprobs"]);
  EXPECT_EQ(result["reference_perplexity"], exact["perplexity"]);
  EXPECT_THAT(run(line("score", flags)).output, testing::HasSubstr("KL(reference || model)"));
  const Json alike =
      json("score", {"-p", "HELLO", "--against", model, "--against-precision", "fast"});
  EXPECT_EQ(alike["kl_divergence"], 0);
  EXPECT_TRUE(
      fails(run(line("score", {"-p", "HI", "--against-precision", "fast"})), 2, "--against"));
}

TEST_F(Command, ScoreRefusesAReferenceWithAnotherVocabulary) {
  const auto against = [&](const std::string& other) {
    return run(line("score", {"-p", "HELLO", "--against", other}));
  };
  EXPECT_TRUE(fails(against(data_path("models/v4-released")), 1, "one of 67"));
  const auto other = folder.path() / "other";
  std::filesystem::copy(model, other);
  Json bpe = read_json(model / "tokenizer.json")["model"];
  std::swap(bpe["vocab"]["A"], bpe["vocab"]["B"]);
  change("tokenizer.json", {{"model", bpe}});
  EXPECT_TRUE(fails(against(other), 1, R"(token 65 is "B")"));
}

}  // namespace
}  // namespace kogia::test
