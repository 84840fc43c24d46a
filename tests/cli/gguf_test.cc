// Every command that takes a model, on a GGUF file.

#include "command_fixture.h"
#include "support/gguf_draft.h"

namespace kogia::test {
namespace {

// The fixture's model, with the part of its tokenizer that the weights know.
class GgufCommand : public Command {
 protected:
  GgufCommand() {
    const Json vocabulary = read_json(model / "tokenizer.json")["model"]["vocab"];
    std::vector<std::string> tokens(101);
    for (auto token = vocabulary.begin(); token != vocabulary.end(); ++token) {
      if (*token < tokens.size()) tokens[*token] = token.key();
    }
    const GgufDraft draft = GgufDraft::golden("gqa").with({{"tokenizer.ggml.model", "gpt2"},
                                                           {"tokenizer.ggml.pre", "gpt-2"},
                                                           {"tokenizer.ggml.tokens", tokens},
                                                           {"tokenizer.ggml.merges", Json::array()},
                                                           {"tokenizer.ggml.eos_token_id", 2},
                                                           {"tokenizer.chat_template", "{{ x }}"}});
    gguf = folder.write("gguf/model.gguf", draft.bytes());
  }

  std::filesystem::path gguf;
};

TEST_F(GgufCommand, RunsAsItsSourceDoes) {
  const auto results = [&] {
    return Json{json("generate", {"-p", "HI", "-n", "5", "--seed", "1"}),
                json("tokenize", {"-p", "HI THERE"}), json("embed", {"-p", "HI", "--layer", "0"}),
                json("inspect", {})["parameters"]};
  };
  const Json expected = results();
  const double perplexity = json("score", {"-p", "HI THERE"}).at("perplexity");
  EXPECT_EQ(json("inspect", {})["chat_template"], false);
  for (const std::filesystem::path& path : {gguf, gguf.parent_path()}) {
    model = path;
    EXPECT_EQ(results(), expected);
  }
  EXPECT_NEAR(json("score", {"-p", "HI THERE"}).at("perplexity"), perplexity, perplexity * 1e-3);
  EXPECT_THAT(run(line("inspect", {})).output, testing::ContainsRegex("chat template +yes"));
  EXPECT_GT(json("bench", {"--prefill", "8", "--decode", "4", "--repeats", "1"})
                .at("decode_tokens_per_second"),
            0);
}

TEST_F(GgufCommand, RunsOnIdsWithoutATokenizer) {
  model = data_path("gguf/v3/model-00002-of-00003.gguf");
  const Outcome outcome = run(line("generate", {"--tokens", file("[1, 2]"), "-n", "3"}));
  EXPECT_THAT(outcome.output, testing::MatchesRegex("[0-9]+ [0-9]+ [0-9]+\n"));
  EXPECT_TRUE(fails(run(line("generate", {"-p", "HI"})), 1, "--tokens"));
  EXPECT_TRUE(fails(run(line("tokenize", {"-p", "HI"})), 1, "has no tokenizer"));
}

TEST_F(GgufCommand, SaysWhatIsWrongWithAFile) {
  std::filesystem::resize_file(gguf, 20'000);
  EXPECT_TRUE(fails(run({"inspect", gguf}), 1, "model.gguf is truncated"));
  EXPECT_TRUE(
      fails(run({"score", folder.write("page.gguf", "<html>"), "-p", "HI"}), 1, "web page"));
  EXPECT_TRUE(fails(run({"inspect", "models/absent.gguf"}), 1, "no file or folder"));
}

}  // namespace
}  // namespace kogia::test
