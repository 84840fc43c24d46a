// The routes that only tokenize.

#include "client.h"

namespace kogia::test {
namespace {

using Tokenizing = ServerFixture;

TEST_F(Tokenizing, TextGoesThereAndBackInBothServersTerms) {
  start();
  const Tokenizer tokenizer(data_path("chat"));
  const std::string text = "Où? 🐋<｜User｜>";
  const auto ids = [&](const Json& body) { return post("/tokenize", body).json()["tokens"]; };
  const Json bare = tokenizer.encode(text);
  const Json framed = tokenizer.encode_prompt(text);
  ASSERT_NE(bare, framed);
  EXPECT_EQ(ids({{"content", text}}), bare);
  EXPECT_EQ(ids({{"content", text}, {"add_special", true}}), framed);
  EXPECT_EQ(ids({{"prompt", text}, {"model", "any"}}), framed);
  EXPECT_EQ(ids({{"prompt", text}, {"add_special_tokens", false}}), bare);
  EXPECT_EQ(ids({{"content", ""}}), Json::array());
  const Json plain = ids({{"content", text}, {"parse_special", false}});
  EXPECT_GT(plain.size(), bare.size());
  for (const Json& tokens : {bare, plain}) {
    EXPECT_EQ(post("/detokenize", {{"tokens", tokens}}).json(),
              (Json{{"content", text}, {"prompt", text}}));
  }
  EXPECT_EQ(
      exchange(http_request("GET", "/tokenizer_info")).json(),
      (Json{{"bos_token", "<｜begin▁of▁sentence｜>"}, {"eos_token", "<｜end▁of▁sentence｜>"}}));

  EXPECT_EQ(post("/tokenize", Json::object()).status, 400);
  EXPECT_EQ(post("/tokenize", {{"content", "a"}, {"prompt", "b"}}).status, 400);
  EXPECT_EQ(post("/detokenize", {{"tokens", {99999}}}).status, 400);
}

TEST_F(Tokenizing, PlainTextGetsTheSameTokensAroundIt) {
  TemporaryFolder folder;
  std::filesystem::copy(data_path("chat"), folder.path(), std::filesystem::copy_options::recursive);
  Json settings = read_json(folder.path() / "tokenizer_config.json");
  settings["add_eos_token"] = true;
  folder.write("tokenizer_config.json", settings.dump());
  start(folder.path().string());
  const Json parsed = post("/tokenize", {{"prompt", "#"}}).json();
  EXPECT_EQ(parsed["count"], 3);
  EXPECT_EQ(post("/tokenize", {{"prompt", "#"}, {"parse_special", false}}).json(), parsed);
}

TEST_F(Tokenizing, ATemplateGivesTheChatsOwnPrompt) {
  start();
  Json body = asking("/v1/chat/completions", "a<｜Assistant｜>");
  body["reasoning_effort"] = "low";
  const Json applied = post("/apply-template", body).json();
  EXPECT_EQ(applied["prompt"],
            "<｜begin▁of▁sentence｜><｜User｜>a<｜Assistant｜><｜Assistant｜><think>");
  EXPECT_EQ(post("/v1/chat/completions", body).json()["usage"]["prompt_tokens"],
            applied["tokens"].size());
  EXPECT_EQ(post("/tokenize", body).json()["tokens"], applied["tokens"]);
}

TEST_F(Tokenizing, NeedsATokenizer) {
  start("models/v4");
  for (const HttpAnswer& answer :
       {post("/tokenize", {{"content", "a"}}), post("/detokenize", {{"tokens", {1}}}),
        post("/v1/completions",
             {{"prompt", {1}}, {"response_format", {{"type", "json_object"}}}})}) {
    EXPECT_EQ(answer.status, 400);
    EXPECT_THAT(answer.body, testing::HasSubstr("tokenizer"));
  }
}

}  // namespace
}  // namespace kogia::test
