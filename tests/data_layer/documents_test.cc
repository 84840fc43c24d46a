#include "data/documents.h"

#include <random>

#include "support/support.h"
#include "text/utf8.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using test::error_of;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

Texts documents_at(const fs::path& path) {
  Texts documents;
  bool open = false;
  read_documents(list_data_files({&path, 1}), [&](const DocumentPart& part) {
    EXPECT_NE(part.first, open);
    EXPECT_TRUE(!part.text.empty() && part.text.size() <= DocumentPart::most_bytes);
    require_utf8(part.text);
    if (part.first) documents.emplace_back();
    documents.back() += part.text;
    open = !part.last;
  });
  EXPECT_FALSE(open);
  return documents;
}

Texts documents_of(std::string_view name, std::string_view bytes) {
  test::TemporaryFolder folder;
  return documents_at(folder.write(name, bytes));
}

TEST(Documents, TextReadsAlikeHoweverItWasSaved) {
  for (const char* bytes : {
           " é\n\nb\n<|endoftext|>\nc <|endoftext|>\n<|endoftext|>\n",
           " é\n\nb\n<|endoftext|>\nc <|endoftext|>",
           "\xEF\xBB\xBF é\r\n\r\nb\r\n<|endoftext|>\r\nc <|endoftext|>\r\n<|endoftext|>",
           " é\r\rb\r<|endoftext|>\rc <|endoftext|>\r",
           "\n \n é\n\nb\n\n<|endoftext|> \n<|endoftext|>\n\nc <|endoftext|>\n\n",
       }) {
    EXPECT_THAT(documents_of("a.txt", bytes), ElementsAre(" é\n\nb", "c <|endoftext|>")) << bytes;
  }
}

TEST(Documents, JsonLinesReadAlikeHoweverTheyWereSaved) {
  for (const char* bytes : {
           "{\"text\":\"é\\n\"}\n{\"text\":\"b\"}\n",
           "\xEF\xBB\xBF{\"id\": 1, \"text\": \"\\u00e9\\n\"}\r\n\r\n{\"text\":\"b\",\"id\":[2]}",
           "\n{\"text\":\"é\\n\"}\n \n{\"text\":\"\"}\n{\"text\":\"b\"}\n\n",
       }) {
    EXPECT_THAT(documents_of("a.JSONL", bytes), ElementsAre("é\n", "b")) << bytes;
  }
}

TEST(Documents, LongOnesComeInPartsThatLoseNothing) {
  std::mt19937 random(1);
  const std::vector<Texts> alphabets = {{"a"}, {"é", "語", "🐋"}, {"a", " ", "\n", "語"}, {" "}};
  for (const Texts& alphabet : alphabets) {
    std::string text = "x";
    while (text.size() < 3 * DocumentPart::most_bytes) text += alphabet[random() % alphabet.size()];
    text += "y";
    std::string windows;
    std::string json = R"({"text":")";
    for (const char c : text) {
      windows += c == '\n' ? "\r\n" : std::string(1, c);
      json += c == '\n' ? "\\n" : std::string(1, c);
    }
    EXPECT_TRUE(documents_of("a.txt", windows + "\r\n<|endoftext|>\r\nz") == (Texts{text, "z"}));
    EXPECT_TRUE(documents_of("a.jsonl", json + "\"}") == Texts{text});
  }
}

TEST(Documents, LinesMayEndWhereBlocksDo) {
  for (std::size_t length = 65'520; length < 65'540; ++length) {
    const std::string line(length, 'a');
    EXPECT_TRUE(documents_of("a", line) == Texts{line});
    EXPECT_TRUE(documents_of("a", line + "\r\nb") == Texts{line + "\nb"});
    EXPECT_TRUE(documents_of("a", line + "\r\n<|endoftext|>\r\nb") == (Texts{line, "b"}));
  }
}

TEST(Documents, BadInputNamesTheFileAndLine) {
  struct Case {
    std::string name, bytes, place, cause;
  };
  const std::string good = "{\"text\":\"a\"}\r\n\n";
  for (const Case& bad : std::vector<Case>{
           {"a.txt", "a\nb\ncaf\xE9\n", "a.txt line 3", "not valid UTF-8"},
           {"a.txt", "a\n\xE8\xAA", "a.txt line 2", "not valid UTF-8"},
           {"a.txt", "\xFF\xFEz\0"s, "a.txt line 1", "UTF-16"},
           {"a.txt", "y\0z\0"s, "a.txt line 1", "binary or UTF-16"},
           {"a.txt.gz", "\x1F\x8B\x08", "a.txt.gz line 1", "gzip"},
           {"a.jsonl", good + R"({"text":)", "a.jsonl line 3", "not valid JSON"},
           {"a.jsonl", good + R"({"text":"\ud800"})", "a.jsonl line 3", "not valid JSON"},
           {"a.jsonl", good + R"({"body":"a"})", "a.jsonl line 3", "no string named \"text\""},
           {"a.jsonl", good + R"({"text":null})", "a.jsonl line 3", "no string named \"text\""},
           {"a.json", R"([{"text":"a"}])", "a.json line 1", "each line must be like"},
           {"a.json", "[\n]", "a.json line 1", "each line must be like"},
           {"a.txt", "", "a.txt", "no text"},
           {"a.txt", "\n<|endoftext|>\n", "a.txt", "no text"},
       }) {
    EXPECT_THAT(error_of([&] { documents_of(bad.name, bad.bytes); }),
                AllOf(HasSubstr(bad.place), HasSubstr(bad.cause)));
  }
}

TEST(DataFiles, AFolderIsSortedAndSaysWhatItSkips) {
  test::TemporaryFolder folder;
  const fs::path& root = folder.path();
  folder.write("b.jsonl", R"({"text":"4"})");
  folder.write("a/z.md", "2");
  folder.write("a.txt", "3");
  folder.write("B.TXT", "1");
  folder.write(".git/a.txt", "hidden");
  folder.write("c.png", "picture");
  fs::create_directory_symlink(root, root / "loop");
  EXPECT_THAT(documents_at(root), ElementsAre("1", "2", "3", "4"));
  EXPECT_THAT(list_data_files({&root, 1}).skipped,
              ElementsAre(root / ".git", root / "c.png", root / "loop"));
}

TEST(DataFiles, APathWithoutDataIsAnError) {
  test::TemporaryFolder folder;
  folder.write("a.png", "picture");
  EXPECT_THAT(error_of([&] { documents_at(folder.path()); }), HasSubstr("holds no .txt"));
  EXPECT_THAT(error_of([&] { documents_at(folder.path() / "absent.txt"); }),
              HasSubstr("absent.txt: No such file"));
  EXPECT_THAT(error_of([] { documents_at("/dev/null"); }), HasSubstr("not a regular file"));
  EXPECT_THAT(error_of([] { list_data_files({}); }), HasSubstr("there is no data"));
}

}  // namespace
}  // namespace kogia
