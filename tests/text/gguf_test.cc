// The tokenizer and the chat template that a GGUF file holds.

#include <fmt/format.h>

#include <sstream>

#include "embed_tokenizer.h"
#include "kogia/tokenizer.h"
#include "text/tokenizer/files/gguf_splits.h"
#include "text/tokenizer/files/tokenizer_json.h"

namespace kogia::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The texts of llama.cpp's tokenizer tests.
std::vector<std::string> vocabulary_test_texts() {
  const std::string all =
      read_file(shared_path("deepseek/tokenizer/ggml-vocab-deepseek-llm.gguf.inp"), 1 << 20);
  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  std::vector<std::string> texts;
  for (std::size_t start = 0, end = 0; (end = all.find(separator, start)) != std::string::npos;
       start = end + separator.size()) {
    texts.push_back(all.substr(start, end - start));
  }
  return texts;
}

class EmbeddedTokenizer : public testing::Test {
 protected:
  std::filesystem::path write(const GgufDraft& draft) {
    return folder.write("x.gguf", draft.bytes());
  }
  Tokenizer changed(const Json& keys) { return Tokenizer(write(small.with(keys))); }

  TemporaryFolder folder;
  GgufDraft small =
      embed_tokenizer(data_path("tokenizers/tokenizer.json"), "gpt-2")
          .with({{"tokenizer.ggml.bos_token_id", 640}, {"tokenizer.ggml.eos_token_id", 641}});
};

TEST_F(EmbeddedTokenizer, GivesTheIdsOfEachFamilysJson) {
  const Json recorded = read_json(data_path("tokenizers/cases.json"));
  for (const auto& [name, pre] : {std::pair{"gpt2", "gpt-2"},
                                  {"smollm2", "smollm"},
                                  {"qwen2", "qwen2"},
                                  {"llama3", "llama-bpe"},
                                  {"deepseek_v3", "joyai-llm"}}) {
    Json settings = read_json(data_path("tokenizers/tokenizer.json"));
    settings.merge_patch(recorded[name]["patch"]);
    settings.erase("normalizer");
    const auto file = folder.write("source.json", settings.dump());
    const Tokenizer source(file);
    const Tokenizer embedded = changed({{"tokenizer.ggml.pre", pre}});
    for (const auto& entry : recorded[name]["ids"].items()) {
      const std::string& text = entry.key();
      EXPECT_EQ(embedded.encode_prompt(text), source.encode_prompt(text)) << pre << ": " << text;
      EXPECT_EQ(embedded.decode(embedded.encode(text)), text);
    }
    if (std::string_view(name) == "deepseek_v3") continue;  // its patterns are spelled otherwise
    EXPECT_EQ(gguf_pre_name(read_tokenizer_json(file)), pre);
  }
  EXPECT_EQ(gguf_pre_name(read_tokenizer_json(data_path("tokenizers/tokenizer.json"))),
            std::nullopt);
}

TEST_F(EmbeddedTokenizer, GlmIsLlama3WithoutABos) {
  const Json recorded = read_json(data_path("tokenizers/cases.json"))["llama3"];
  const Tokenizer embedded = changed({{"tokenizer.ggml.pre", "glm4"}});
  for (const auto& entry : recorded["ids"].items()) {
    EXPECT_EQ(embedded.encode_prompt(entry.key()), entry.value().get<std::vector<TokenId>>());
  }
  small.keys["tokenizer.ggml.tokens"][640] = "[gMASK]";
  const auto file = write(small.with({{"tokenizer.ggml.pre", "llama-bpe"}}));
  EXPECT_EQ(gguf_pre_name(TokenizerSource(file).read()), "glm4");
}

TEST_F(EmbeddedTokenizer, EveryKnownNameRoundTripsText) {
  const std::string text = "It's 12345 $+| 中文 é\r\n  x ";
  for (const GgufSplits& splits : gguf_splits()) {
    const Tokenizer tokenizer = changed({{"tokenizer.ggml.pre", splits.names.back()}});
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(text)), text) << splits.names.back();
  }
}

TEST_F(EmbeddedTokenizer, TellsTheKindsOfTokensApart) {
  small.keys["tokenizer.ggml.token_type"][641] = 4;
  const Tokenizer tokenizer = changed(Json::object());
  EXPECT_THAT(tokenizer.encode("<s></s>"), ElementsAre(640, 641));
  EXPECT_GT(tokenizer.encode_plain("<s>").size(), 1U);
  EXPECT_THAT(tokenizer.encode_plain("</s>"), ElementsAre(641));
  EXPECT_EQ(tokenizer.bytes(642), "");
  EXPECT_EQ(tokenizer.end_of_text(), 641);
}

TEST_F(EmbeddedTokenizer, AddsWhatItsKeysAskFor) {
  EXPECT_THAT(changed(Json::object()).encode_prompt(""), ElementsAre());
  EXPECT_THAT(
      changed({{"tokenizer.ggml.add_bos_token", true}, {"tokenizer.ggml.add_eos_token", true}})
          .encode_prompt(""),
      ElementsAre(640, 641));
  EXPECT_THAT(
      changed({{"tokenizer.ggml.pre", "llama-bpe"}, {"tokenizer.ggml.add_bos_token", false}})
          .encode_prompt(""),
      ElementsAre());
}

TEST_F(EmbeddedTokenizer, LeftoverKeysChangeNothing) {
  Json keys = {{"tokenizer.ggml.add_space_prefix", true}, {"tokenizer.ggml.eos_token_id", 643}};
  EXPECT_EQ(changed(keys).encode("the sea"), changed(Json::object()).encode("the sea"));
  EXPECT_EQ(changed(keys).end_of_text(), std::nullopt);
  keys["tokenizer.ggml.add_eos_token"] = true;
  EXPECT_THAT(error_of([&] { changed(keys); }), HasSubstr("tokenizer.ggml.eos_token_id"));
}

TEST_F(EmbeddedTokenizer, RefusesByName) {
  for (const auto& [key, value] : {std::pair<std::string, Json>{"tokenizer.ggml.model", "llama"},
                                   {"tokenizer.ggml.pre", "tekken"},
                                   {"tokenizer.ggml.tokens", {"a", "\xff"}},
                                   {"tokenizer.ggml.tokens", {1, 2}},
                                   {"tokenizer.ggml.token_type", {1, 1}},
                                   {"tokenizer.ggml.merges", nullptr},
                                   {"tokenizer.ggml.merges", Json::array({"ab"})}}) {
    const Json change = {{key, value}};
    EXPECT_THAT(error_of([&] { changed(change); }), HasSubstr(key));
  }
  EXPECT_TRUE(has_tokenizer(write(small)));
  const auto none = write(small.with({{"tokenizer.ggml.model", "none"}}));
  EXPECT_FALSE(has_tokenizer(none));
  EXPECT_THAT(error_of([&] { const Tokenizer tokenizer(none); }), HasSubstr("has no tokenizer"));
}

TEST_F(EmbeddedTokenizer, ChatTemplatesComeFromTheFileOrTheFolder) {
  EXPECT_EQ(chat_template(folder.path()), std::nullopt);
  folder.write("tokenizer_config.json", R"({"chat_template": "one"})");
  EXPECT_EQ(chat_template(folder.path()), "one");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "tools", "template": "t"},
                                                             {"name": "default", "template": "d"}]})");
  EXPECT_EQ(chat_template(folder.path()), "d");
  folder.write("chat_template.jinja", "apart");
  EXPECT_EQ(chat_template(folder.path()), "apart");
  EXPECT_EQ(chat_template(write(small)), std::nullopt);
  EXPECT_EQ(chat_template(write(small.with({{"tokenizer.chat_template", "{{ x }}"}}))), "{{ x }}");
}

TEST_F(EmbeddedTokenizer, DeepSeekLlmGivesThePublishedIds) {
  KOGIA_NEEDS_SHARED();
  const std::string file = shared_path("deepseek/tokenizer/ggml-vocab-deepseek-llm.gguf");
  const Tokenizer tokenizer(file);
  std::istringstream lines(read_file(file + ".out", 1 << 20));
  const std::vector<std::string> texts = vocabulary_test_texts();
  EXPECT_GT(texts.size(), 40U);
  for (const std::string& text : texts) {
    std::string line;
    std::getline(lines, line);
    std::istringstream numbers(line);
    const std::vector<TokenId> ids(std::istream_iterator<TokenId>(numbers), {});
    EXPECT_EQ(tokenizer.encode(text), ids) << text;
    EXPECT_EQ(tokenizer.decode(ids), text);
  }
  EXPECT_THAT(tokenizer.prompt_prefix(), ElementsAre(100000));
}

TEST_F(EmbeddedTokenizer, V3GivesTheIdsOfItsJson) {
  KOGIA_NEEDS_SHARED();
  const auto file = shared_path("deepseek/tokenizer/v3.tokenizer.json");
  EXPECT_EQ(gguf_pre_name(read_tokenizer_json(file)), "deepseek-v3");
  const Tokenizer source(file);
  const Tokenizer embedded(write(embed_tokenizer(file, "deepseek-v3")));
  std::vector<std::string> texts = vocabulary_test_texts();
  texts.emplace_back("<｜begin▁of▁sentence｜><｜User｜>こんにちは 1234<｜Assistant｜>");
  for (const std::string& text : texts) {
    EXPECT_EQ(embedded.encode(text), source.encode(text)) << text;
    EXPECT_EQ(embedded.encode_plain(text), source.encode_plain(text)) << text;
  }
  for (TokenId id = 0; id < source.size(); ++id) ASSERT_EQ(embedded.bytes(id), source.bytes(id));
}

}  // namespace
}  // namespace kogia::test
