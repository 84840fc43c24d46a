// tools/make_tokenizer_goldens.py has made the vocabulary, and recorded tiktoken's ids.

#include "text/tokenizer/files/tiktoken.h"

#include <random>

#include "base/fs/files.h"
#include "embed_tokenizer.h"
#include "kogia/tokenizer.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/files/gguf_splits.h"
#include "text/tokenizer/files/tokenizer_writer.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class Tiktoken : public testing::Test {
 protected:
  void expect_recorded_ids(const std::filesystem::path& path) const {
    const Tokenizer tokenizer(path);
    for (const auto& entry : recorded.items()) {
      const std::vector<TokenId> ids = entry.value();
      EXPECT_EQ(tokenizer.encode_prompt(entry.key()), ids) << path << ": " << entry.key();
      EXPECT_EQ(tokenizer.decode(ids), entry.key());
    }
  }

  std::string error(const std::string& lines, std::string_view settings = "{}") {
    folder.write("tiktoken.model", lines);
    folder.write("tokenizer_config.json", settings);
    return error_of([&] { const Tokenizer tokenizer(folder.path()); });
  }

  std::filesystem::path kimi = data_path("tokenizers/kimi");
  Json recorded = read_json(kimi / "ids.json");
  std::string ranks = read_file(kimi / "tiktoken.model", 1 << 20);
  TemporaryFolder folder;
};

TEST_F(Tiktoken, GivesTheLibrarysIds) {
  expect_recorded_ids(kimi);
  const Tokenizer tokenizer(kimi / "tiktoken.model");
  EXPECT_EQ(tokenizer.size(), 768 + 256);
  EXPECT_EQ(tokenizer.end_of_text(), 769);
  EXPECT_TRUE(tokenizer.is_special(770));
  EXPECT_TRUE(!tokenizer.is_special(790) && tokenizer.is_control(790));
}

TEST_F(Tiktoken, GivesThemFromGgufAndFromJson) {
  const TokenizerDefinition definition = read_tiktoken(kimi / "tiktoken.model");
  EXPECT_EQ(gguf_pre_name(definition), "kimi-k2");
  expect_recorded_ids(folder.write("a.json", tokenizer_json_text(definition)));
  const GgufDraft draft = embed_tokenizer(kimi, "kimi-k2");
  expect_recorded_ids(folder.write("a.gguf", draft.bytes()));
  expect_recorded_ids(
      folder.write("b.gguf", draft.with({{"tokenizer.ggml.merges", nullptr}}).bytes()));
}

TEST_F(Tiktoken, TakesAFileAsAnEditorLeavesIt) {
  std::string edited = "\xEF\xBB\xBF\r\n";
  for (const char c : ranks) edited += c == '\n' ? "\r\n\r\n" : std::string(1, c);
  EXPECT_EQ(error(edited, read_file(kimi / "tokenizer_config.json", 1 << 20)), "no error");
  expect_recorded_ids(folder.path());
}

TEST_F(Tiktoken, NamesWhatIsWrong) {
  for (const char* line : {"eHl6", "eHl 768", "eH*6 768", "eHl6 -1", "eHl6 9999", "e=== 768"}) {
    EXPECT_THAT(error(ranks + line), HasSubstr("tiktoken.model: line 769 must hold")) << line;
  }
  EXPECT_THAT(error(ranks + "eHl6 5"), HasSubstr("repeats the rank 5"));
  EXPECT_THAT(error(ranks + "eHl6 769\n"), HasSubstr("lacks some ranks"));
  EXPECT_THAT(error(""), HasSubstr("lacks some bytes"));
  EXPECT_THAT(error(ranks + std::string(2000, 'e') + " 768"), HasSubstr("more than 1024 bytes"));
  EXPECT_THAT(error(ranks, R"({"tokenizer_class": "QWenTokenizer"})"),
              HasSubstr("tokenizer_class"));
  EXPECT_THAT(error(ranks, R"({"added_tokens_decoder": {"5": {"content": "x"}}})"),
              HasSubstr("added_tokens_decoder.5 needs an id from 768"));
}

TEST_F(Tiktoken, EncodesLongRuns) {
  const Tokenizer tokenizer(kimi);
  for (const std::string_view unit : {"A", "a", " ", "深", "の"}) {
    std::string text;
    for (int i = 0; i < 30'000; ++i) text += unit;
    EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << unit;
  }
}

// Its rule, on ranks in any order, which no training would give.
TEST(MergesByRank, JoinTheNeighboursThatMakeTheEarliestToken) {
  std::mt19937 random(1);
  const auto word = [&](std::size_t length) {
    std::string text(length, 'a');
    for (char& c : text) c = random() % 3 == 0 ? 'b' : 'a';
    return text;
  };
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<std::string> tokens = {"a", "b"};
    while (tokens.size() < 20) {
      const std::string token = word(2 + random() % 4);
      if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
    }
    const auto rank = [&](const std::string& text) {
      return static_cast<TokenId>(std::ranges::find(tokens, text) - tokens.begin());
    };
    const std::string text = word(40);
    std::vector<std::string> parts;
    for (const char c : text) parts.emplace_back(1, c);
    while (true) {
      std::pair<TokenId, Size> best{20, 0};
      for (Size i = 1; i < std::ssize(parts); ++i) {
        best = std::min(best, {rank(parts[i - 1] + parts[i]), i});
      }
      if (best.first == 20) break;
      parts[best.second - 1] += parts[best.second];
      parts.erase(parts.begin() + best.second);
    }
    std::vector<TokenId> expected(parts.size());
    std::ranges::transform(parts, expected.begin(), rank);

    BpeDefinition definition;
    definition.vocabulary = Vocabulary(tokens);
    merge_by_rank(definition);
    Bpe::Workspace workspace;
    std::vector<TokenId> ids;
    Bpe(std::move(definition)).encode(text, workspace, ids);
    EXPECT_EQ(ids, expected) << text;
  }
}

}  // namespace
}  // namespace kogia::test
