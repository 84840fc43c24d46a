// The tokenizer and the other small files go with the weights.

#include <fstream>

#include "base/fs/files.h"
#include "io/config/config_file.h"
#include "kogia/generate.h"
#include "kogia/tokenizer.h"
#include "models.h"
#include "support/gguf_draft.h"
#include "text/chat_template.h"
#include "text/encoder_texts.h"

namespace kogia::test {
namespace {

class ConvertSettings : public Convert {
 protected:
  ConvertSettings() {
    tokenizer["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
    tokenizer["added_tokens"] = Json::parse(R"([
        {"id": 640, "content": "<｜begin｜>", "special": true, "single_word": false,
         "lstrip": false, "rstrip": false, "normalized": false},
        {"id": 641, "content": "<é end>", "special": false, "single_word": false,
         "lstrip": false, "rstrip": false, "normalized": false}])");
    put("tokenizer.json", tokenizer.dump());
    put("tokenizer_config.json", R"({"bos_token": "<｜begin｜>", "eos_token": "<é end>",
        "add_bos_token": true, "chat_template": "{{ messages }}"})");
    put("generation_config.json",
        R"({"do_sample": true, "temperature": 0.5, "top_k": 7, "eos_token_id": [5, 641]})");
    put("encoding/encoding_dsv4.py", R"(TOOLS_TEMPLATE = "<{dsml_token}tool_calls>\n{tool_schemas}"
response_format_template = "Reply as {schema}"
REASONING_EFFORT_MAX = "Think.")");
    put("encoding/tests/case.json", "{}");
  }

  void put(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories((model / name).parent_path());
    std::ofstream(model / name) << text;
  }

  std::filesystem::path model = checkpoint(wide_llama({{"vocab_size", 650}, {"hidden_size", 32}}));
  Json tokenizer = read_json(data_path("tokenizers/tokenizer.json"));
};

TEST_F(ConvertSettings, SurviveGgufAndTheWayBack) {
  const std::string text =
      read_file(data_path("story.txt"), 1000) + "<é end> 12 naïve 日本<｜begin｜>";
  const std::vector<TokenId> ids = Tokenizer(model).encode_prompt(text);
  ASSERT_EQ(ids[0], 640);
  const auto gguf = to("a.gguf", model);
  EXPECT_THAT(last.notes, testing::IsEmpty());
  const auto back = to("back", gguf);
  for (const auto& converted : {gguf, to("b.gguf", gguf), back, to("copy", back)}) {
    const EncoderTexts texts = encoder_texts(converted).value();
    EXPECT_EQ(texts.tools, "<{dsml_token}tool_calls>\n{tool_schemas}");
    EXPECT_EQ(texts.response_format, "Reply as {schema}");
    EXPECT_THAT(texts.efforts, testing::ElementsAre(testing::Pair("max", "Think.")));
    const Tokenizer carried(converted);
    EXPECT_EQ(carried.encode_prompt(text), ids) << converted;
    EXPECT_EQ(carried.decode(std::span(ids).subspan(1)), text);
    EXPECT_TRUE(carried.is_special(640));
    EXPECT_FALSE(carried.is_special(641));
    EXPECT_EQ(carried.end_of_text(), 641);
    EXPECT_EQ(carried.bytes(649), "");
    EXPECT_EQ(chat_template(converted), "{{ messages }}");
    EXPECT_EQ(template_tokens(converted), template_tokens(model));
    const GenerateOptions options = generation_defaults(converted, &carried);
    EXPECT_EQ(options.sampling.temperature, 0.5);
    EXPECT_EQ(options.sampling.top_k, 7);
    EXPECT_THAT(options.eos_ids, testing::IsSupersetOf({5, 641}));
  }
}

TEST_F(ConvertSettings, AreCopiedBetweenFolders) {
  const auto copy = to("copy", model);
  for (const char* name : {"config.json", "generation_config.json", "tokenizer.json",
                           "tokenizer_config.json", "encoding/encoding_dsv4.py"}) {
    EXPECT_EQ(read_file(copy / name, 1 << 20), read_file(model / name, 1 << 20)) << name;
  }
  EXPECT_FALSE(std::filesystem::exists(copy / "encoding/tests"));
}

TEST_F(ConvertSettings, ThatGgufHasNoKeysForAreKeptAndNamed) {
  put("generation_config.json", R"({"temperature": 0.5, "top_p": null, "max_new_tokens": 5,
      "stop_strings": ["."], "repetition_penalty": 1.5, "eos_token_id": [1, 2, 3, 641]})");
  put("tokenizer_config.json", R"({"bos_token": "<｜begin｜>", "model_max_length": 99})");
  put("special_tokens_map.json", R"({"pad_token": {"content": "<é end>"}})");
  const auto gguf = to("a.gguf", model);
  EXPECT_THAT(last.notes, testing::ElementsAre(testing::HasSubstr(
                              "eos_token_id, max_new_tokens, stop_strings, temperature")));
  for (const auto& converted : {gguf, to("back", gguf)}) {
    const GenerateOptions options = generation_defaults(converted, nullptr);
    EXPECT_EQ(options.sampling.temperature, 0);
    EXPECT_EQ(generation_defaults(converted, nullptr, true).sampling.temperature, 0.5);
    EXPECT_EQ(options.sampling.repetition_penalty, 1.5);
    EXPECT_EQ(options.sampling.repetition_window, read_config(model / "config.json").context);
    EXPECT_EQ(options.max_tokens, 5);
    EXPECT_THAT(options.stop_strings, testing::ElementsAre("."));
    EXPECT_THAT(options.eos_ids, testing::ElementsAre(1, 2, 3, 641));
    EXPECT_THAT(template_tokens(converted), testing::IsSupersetOf(template_tokens(model)));
  }
  EXPECT_EQ(read_json(folder.path() / "back/tokenizer_config.json")["model_max_length"], 99);
}

TEST_F(ConvertSettings, GainNoEndOfTextInGguf) {
  put("generation_config.json", R"({"eos_token_id": 5})");
  const auto gguf = to("a.gguf", model);
  EXPECT_EQ(Tokenizer(gguf).end_of_text(), 641);
  EXPECT_THAT(generation_defaults(gguf, nullptr).eos_ids, testing::ElementsAre(5));
}

TEST_F(Convert, KeepsAnEndOfTextThatOnlyTextConfigNames) {
  const auto gguf = to("a.gguf", data_path("models/kimi-k25"));
  EXPECT_THAT(generation_defaults(gguf, nullptr).eos_ids, testing::ElementsAre(1));
}

TEST_F(ConvertSettings, ThatAFolderDoesNotTakeAreNamed) {
  put("preprocessor_config.json", "{}");
  to("copy", model);
  EXPECT_THAT(last.notes, testing::ElementsAre(testing::HasSubstr("preprocessor_config.json")));
  const GgufDraft draft =
      GgufDraft::golden("mqa").with({{"general.sampling.mirostat", 2}, {"general.license", "mit"}});
  to("back", folder.write("a.gguf", draft.bytes()));
  EXPECT_THAT(last.notes, testing::ElementsAre(testing::HasSubstr("general.license"),
                                               testing::HasSubstr("mirostat")));
}

TEST_F(ConvertSettings, SayWhenTheEncoderIsUnknown) {
  put("encoding/encoding_dsv4.py", "pass\n");
  EXPECT_FALSE(encoder_texts(to("a.gguf", model)));
  EXPECT_THAT(last.notes, testing::ElementsAre(testing::HasSubstr("`encoding`")));
}

TEST_F(ConvertSettings, SayWhenGgufCannotHoldTheTokenizer) {
  tokenizer["pre_tokenizer"]["use_regex"] = false;
  put("tokenizer.json", tokenizer.dump());
  EXPECT_FALSE(has_tokenizer(to("a.gguf", model)));
  EXPECT_THAT(last.notes, testing::Contains(testing::HasSubstr("no name for its pre_tokenizer")));
}

}  // namespace
}  // namespace kogia::test
