#include <cmath>
#include <csignal>
#include <cstdlib>
#include <numbers>
#include <numeric>

#include "base/fs/files.h"
#include "command_fixture.h"
#include "hub/mock_hub.h"

namespace kogia::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

double total(const Json& numbers) {
  const auto values = numbers.get<std::vector<double>>();
  return std::accumulate(values.begin(), values.end(), 0.0);
}

TEST_F(Command, PrintsItsVersionAndHelp) {
  EXPECT_THAT(run({"--version"}).output, StartsWith("kogia "));
  EXPECT_THAT(run({"--help"}).output, HasSubstr("tokenize"));
  const Outcome help = run({"generate", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, HasSubstr("--top-p"));
}

TEST_F(Command, GenerateStreamsWhatItsJsonHolds) {
  const Arguments flags = {"-p", "HELLO", "-n", "30", "--ignore-eos"};
  const Json result = json("generate", flags);
  EXPECT_EQ(result["ids"].size(), 30U);
  EXPECT_EQ(result["prompt_tokens"], 5);
  EXPECT_EQ(result["cached_tokens"], 0);
  EXPECT_EQ(result["finish_reason"], "length");
  const Outcome streamed = run(line("generate", flags));
  EXPECT_EQ(streamed.output, result["text"].get<std::string>() + '\n');
  EXPECT_EQ(streamed.errors, "");
}

TEST_F(Command, GenerateNeedsNoTokenizerForIds) {
  const Arguments flags = {"--tokens", file("[72, 73]"), "-n", "2", "--ignore-eos"};
  const Json with_text = json("generate", flags);
  EXPECT_NE(with_text["text"], "");
  const Json& ids = with_text["ids"];

  folder.write("model/tokenizer.json", "{}");
  EXPECT_THAT(run(line("generate", flags)).errors, HasSubstr("going on with ids alone"));
  std::filesystem::remove(model / "tokenizer.json");
  EXPECT_EQ(run(line("generate", flags)).output, ids[0].dump() + ' ' + ids[1].dump() + '\n');
  EXPECT_EQ(json("generate", flags)["text"], "");
}

TEST_F(Command, GenerateSamplesWhenAFlagOrTheCheckpointAsks) {
  const auto reply = [&](Arguments flags) {
    flags.insert(flags.end(), {"-p", "HELLO", "-n", "30", "--ignore-eos"});
    return json("generate", flags);
  };
  const Json greedy = reply({})["ids"];
  const Json sampled = reply({"--temperature", "3"});
  const std::string seed = sampled["seed"].dump();
  EXPECT_NE(sampled["ids"], greedy);

  change("generation_config.json", {{"temperature", 3}});
  EXPECT_EQ(reply({"--seed", seed})["ids"], greedy);
  EXPECT_EQ(reply({"--seed", seed, "--top-p", "1"})["ids"], sampled["ids"]);
  change("generation_config.json", {{"do_sample", true}});
  EXPECT_EQ(reply({"--seed", seed})["ids"], sampled["ids"]);
  for (const Arguments& narrow :
       {Arguments{"--temperature", "0"}, {"--top-k", "1"}, {"--top-p", "0"}, {"--min-p", "1"}}) {
    EXPECT_EQ(reply(narrow)["ids"], greedy);
  }
  EXPECT_NE(reply({"--temperature", "0", "--repetition-penalty", "1000"})["ids"], greedy);
}

TEST_F(Command, GenerateSaysWhyItStopped) {
  const Json first = json("generate", {"-p", "HELLO", "-n", "1"})["ids"];
  change("generation_config.json", {{"eos_token_id", first}, {"max_new_tokens", 3}});
  EXPECT_EQ(json("generate", {"-p", "HELLO"})["finish_reason"], "end_of_text");
  EXPECT_THAT(run(line("generate", {"-p", "HELLO", "--ignore-eos"})).errors,
              HasSubstr("stopped after 3 tokens"));

  const Json stopped = json("generate", {"--stop", "[a,b]", "--stop", "E", "-p", "HI", "-n", "900",
                                         "--ignore-eos", "--temperature", "1000", "--seed", "1"});
  EXPECT_EQ(stopped["finish_reason"], "stop_string");
  EXPECT_EQ(stopped["ids"].back(), 'E');

  change("config.json", {{"max_position_embeddings", 8}});
  const Outcome full = run(line("generate", {"-p", "HELLO", "-n", "20", "--ignore-eos", "--json"}));
  EXPECT_EQ(full.status, 0);
  EXPECT_EQ(Json::parse(full.output)["finish_reason"], "context_full");
  EXPECT_THAT(full.errors, HasSubstr("context of 8 tokens is full"));
}

TEST_F(Command, ServeShowsTheDefaultsThatHaveNoFlag) {
  change("generation_config.json", {{"presence_penalty", 1.5}, {"frequency_penalty", -0.5}});
  Process server(line("serve", {"--port", "0", "--no-cache"}));
  server.await_errors("; context ");
  server.signal(SIGTERM);
  EXPECT_THAT(server.finish().errors,
              HasSubstr("defaults: temperature 1, presence_penalty 1.5, frequency_penalty -0.5;"));
}

TEST_F(Command, ScoreCountsOnlyTheBytesThatItScores) {
  const Json plain = json("score", {"-p", "HELLO"});
  ASSERT_EQ(plain["logprobs"].size(), 4U);
  const double nats = -total(plain["logprobs"]);
  EXPECT_NEAR(std::log(plain["perplexity"].get<double>()), nats / 4, 1e-5);
  EXPECT_NEAR(plain["bits_per_byte"], nats / std::numbers::ln2 / 4, 1e-5);
  EXPECT_THAT(run(line("score", {"-p", "HELLO"})).output, HasSubstr("bits per byte"));

  const Json from_ids = json("score", {"--tokens", file(plain["ids"].dump()), "--chunk", "2"});
  EXPECT_EQ(from_ids["logprobs"], plain["logprobs"]);
  EXPECT_FALSE(from_ids.contains("bits_per_byte"));

  change("tokenizer_config.json", {{"bos_token", "<s>"},
                                   {"eos_token", "</s>"},
                                   {"add_bos_token", true},
                                   {"add_eos_token", true}});
  Json marked = json("score", {"-p", "HELLO", "--precision", "exact", "--threads", "1"});
  ASSERT_EQ(marked["logprobs"].size(), 6U);
  marked["logprobs"].erase(5);
  EXPECT_NEAR(marked["bits_per_byte"], -total(marked["logprobs"]) / std::numbers::ln2 / 5, 1e-5);
}

TEST_F(Command, TokenizeAddsNothingAndRecognisesAddedTokens) {
  change("tokenizer_config.json", {{"bos_token", "<s>"}, {"add_bos_token", true}});
  const Json expected = {{"ids", {97, 32, 1}}, {"tokens", {"a", "Ġ", "</s>"}}};
  EXPECT_EQ(json("tokenize", {"-p", "a </s>"}), expected);
  EXPECT_EQ(json("tokenize", {"--tokens", file("[97, 32, 1]")}), expected);
  EXPECT_EQ(json("tokenize", {"-p", ""})["ids"], Json::array());
  EXPECT_EQ(run({"tokenize", model / "tokenizer.json", "-p", "é\n"}).output,
            "195  \"\\xc3\"\n169  \"\\xa9\"\n 10  \"\\n\"\n");
}

TEST_F(Command, EmbedGivesVectorsAndTheirCosines) {
  const Json table = json("embed", {"-p", "aba"});
  EXPECT_EQ(table["tokens"], Json({"a", "b", "a"}));
  EXPECT_EQ(table["vectors"][0], table["vectors"][2]);
  const auto vectors = table["vectors"].get<std::vector<std::vector<double>>>();
  const auto dot = [&](int i, int j) {
    return std::inner_product(vectors[i].begin(), vectors[i].end(), vectors[j].begin(), 0.0);
  };
  EXPECT_NEAR(table["cosine"][1][0], dot(0, 1) / std::sqrt(dot(0, 0) * dot(1, 1)), 1e-6);
  EXPECT_EQ(table["cosine"][0][2], 1);
  EXPECT_LT(json("embed", {"-p", "aba", "--layer", "1"})["cosine"][0][2], 1);

  EXPECT_THAT(run(line("embed", {"-p", "aba"})).output, ContainsRegex("0  \"a\" +1.00 "));
  EXPECT_THAT(run(line("embed", {"-p", "abababababab"})).output,
              ContainsRegex("11  \"b\" +-?0.[0-9]+ \"a\"\n"));
  model = bare_model;
  EXPECT_EQ(json("embed", {"--tokens", file("[7, 8]")})["tokens"], Json({"7", "8"}));
}

TEST_F(Command, InspectDescribesAFolderOrAConfig) {
  const Json stored = json("inspect", {});
  EXPECT_GT(stored["parameters"], 0);
  EXPECT_EQ(stored["from_config"], false);
  model /= "config.json";
  const Json named = json("inspect", {});
  EXPECT_EQ(named["parameters"], stored["parameters"]);
  EXPECT_EQ(named["from_config"], true);
}

TEST_F(Command, InspectGroupsEqualLayers) {
  change("config.json", {{"num_hidden_layers", 12}});
  EXPECT_THAT(run({"inspect", model / "config.json"}).output,
              ContainsRegex("feed-forward\n0-11 +GQA[^\n]*\n\n"));
}

TEST_F(Command, BenchRunsAFolderOrAConfig) {
  const Arguments flags = {"--depth", "5", "--prefill", "8", "--decode", "4", "--repeats", "1"};
  EXPECT_THAT(run(line("bench", flags)).output, AllOf(HasSubstr("tokens/s"), HasSubstr("%")));
  model /= "config.json";
  const Json result = json("bench", flags);
  for (const char* key :
       {"prefill_tokens_per_second", "decode_tokens_per_second", "weight_bytes_per_token",
        "bandwidth_bytes_per_second", "decode_share_of_bandwidth", "peak_rss_bytes"}) {
    EXPECT_GT(result.at(key), 0) << key;
  }
}

// The fixture's model on a mock hub, and an empty cache.
class HubCommand : public Command {
 protected:
  HubCommand() {
    for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN",
                             "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"}) {
      unsetenv(name);
    }
    setenv("HF_HOME", folder.path().c_str(), 1);
    setenv("HF_HUB_CACHE", (folder.path() / "hub").c_str(), 1);
    setenv("HF_ENDPOINT", hub.site.url().c_str(), 1);
    setenv("no_proxy", "*", 1);
    for (const auto& entry : std::filesystem::directory_iterator(model)) {
      hub.files[entry.path().filename()] = read_file(entry.path(), 10'000'000);
    }
    model = "owner/model";
  }

  MockHub hub;
};

TEST_F(HubCommand, WeightsAreFetchedOnlyForARunThatCanStart) {
  EXPECT_EQ(run(line("inspect", {})).status, 0);
  EXPECT_EQ(run(line("tokenize", {"-p", "HI"})).status, 0);
  EXPECT_TRUE(fails(run(line("generate", {"-p", "\xff"})), 1, "UTF-8"));
  EXPECT_TRUE(fails(run(line("score", {"--tokens", file("[1, 99999]")})), 1, "99999"));
  EXPECT_TRUE(fails(run(line("embed", {"-p", "HI", "--layer", "99"})), 1, "--layer"));
  EXPECT_TRUE(fails(run(line("bench", {"--depth", "99999"})), 1, "--depth"));
  EXPECT_TRUE(hub.storage.take_requests().empty());
  EXPECT_EQ(json("generate", {"-p", "HI", "-n", "1"})["ids"].size(), 1U);
  EXPECT_FALSE(hub.storage.take_requests().empty());
}

TEST_F(HubCommand, NoCommandFetchesTheWeightsOfAModelThatItRefuses) {
  hub.files["hf_quant_config.json"] = R"({"quantization": {"quant_algo": "NVFP4_AWQ"}})";
  hub.files["chat_template.jinja"] = "{% for m in messages %}{{ m.content }}{% endfor %}";
  const std::string out = folder.path() / "out";
  for (const Arguments& command : {line("pull", {}), line("convert", {out}), line("chat", {}),
                                   line("serve", {"--port", "0"}), line("score", {"-p", "HI"})}) {
    EXPECT_TRUE(fails(run(command), 1, "NVFP4_AWQ")) << command[0];
  }
  EXPECT_TRUE(hub.storage.take_requests().empty());
}

TEST_F(HubCommand, AQuantNamesAGgufModel) {
  hub.files["tiny-F16.gguf"] = read_file(data_path("gguf/gqa/model.gguf"), 10'000'000);
  const Arguments flags = {"--tokens", file("[1, 2]"), "-n", "3"};
  const Json planned = json("plan", {})["weight_bytes"];
  model = "owner/model:f16";
  const Json by_header = json("inspect", {});
  EXPECT_EQ(hub.storage.take_requests().size(), 1U);
  const Json ids = json("generate", flags)["ids"];
  EXPECT_EQ(json("inspect", {}), by_header);
  EXPECT_EQ(by_header["from_config"], false);
  EXPECT_THAT(run(line("pull", {})).output, testing::EndsWith("/tiny-F16.gguf\n"));
  model = "owner/model";  // whose snapshot now holds the GGUF file too
  EXPECT_EQ(json("plan", {})["weight_bytes"], planned);
  EXPECT_EQ(json("generate", flags)["ids"], ids);
}

TEST_F(HubCommand, PullPrintsTheFolder) {
  const std::filesystem::path path = json("pull", {})["path"].get<std::string>();
  EXPECT_TRUE(std::filesystem::exists(path / "model.safetensors"));
  EXPECT_EQ(run(line("pull", {})).output, path.string() + '\n');
  EXPECT_TRUE(fails(run({"pull", "owner/absent"}), 1, "owner/absent"));
}

}  // namespace
}  // namespace kogia::test
