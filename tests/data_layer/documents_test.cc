#include "train/data/documents.h"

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
  const auto add = [&](const DocumentPart& part) {
    EXPECT_NE(part.first, open);
    EXPECT_TRUE(!part.text.empty() && part.text.size() <= DocumentPart::most_bytes);
    require_utf8(part.text);
    if (part.first) documents.emplace_back();
    documents.back() += part.text;
    open = !part.last;
  };
  documents_in(list_data_files({&path, 1})).read(add, {}, ignore_progress);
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
           "{\"text\":null}\n{\"text\":\"é\\n\"}\nnull\n{}\n{\"id\":3}\n{\"text\":\"b\"}",
       }) {
    for (const char* name : {"a.JSONL", "a.json", "a.txt", "shard"}) {
      EXPECT_THAT(documents_of(name, bytes), ElementsAre("é\n", "b")) << name << bytes;
    }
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

TEST(Documents, ComeFromListsAndTablesToo) {
  EXPECT_THAT(documents_of("a.json", R"([{"text":"a"}, {"text":"b"}])"), ElementsAre("a", "b"));
  EXPECT_THAT(documents_of("a", "{\n \"text\": \"a\"\n}\n{\n \"text\": \"b\"\n}\n"),
              ElementsAre("a", "b"));
  EXPECT_THAT(documents_of("a.CSV", "label,text\n1,a\n2,b"), ElementsAre("a", "b"));
}

TEST(Documents, BadInputNamesTheFileAndLine) {
  struct Case {
    std::string name, bytes, place, cause;
  };
  const std::string good = "{\"text\":\"a\"}\r\n\n";
  for (const Case& bad : std::vector<Case>{
           {"a.txt", "a\nb\ncaf\xE9\n", "a.txt line 3", "not valid UTF-8"},
           {"a.txt", "a\n\xE8\xAA", "a.txt line 2", "not valid UTF-8"},
           {"a.txt", "\xFF\xFEz\0"s, "a.txt is", "UTF-16"},
           {"a.txt", "y\0z\0"s, "a.txt line 1", "binary or UTF-16"},
           {"a.txt.gz", "\x1F\x8B\x08", "a.txt.gz is", "gzip"},
           {"a.jsonl", good + R"({"text":)", "a.jsonl line 3", "not valid JSON"},
           {"a.jsonl", good + R"({"text":"\ud800"})", "a.jsonl line 3", "not valid JSON"},
           {"a.jsonl", good + R"({"body":"a"})", "a.jsonl line 3", "no string named \"text\""},
           {"a.jsonl", good + R"({"text":[]})", "a.jsonl line 3", "no string named \"text\""},
           {"a.json", "{\n}", "a.json", "no text"},
           {"a.txt", "{\n\"rows\": [\"" + std::string(70'000, 'a'), "a.txt line 1",
            "not valid JSON"},
           {"a.txt", "[\"a\"]\n[\"b\"]\n", "a.txt line 1", "no string named \"text\""},
           {"a.txt", "<?xml version='1.0'?><a>b</a>", "a.txt is", "XML"},
           {"a.txt", R"({"messages":[{"content":"a"}]})", "a.txt line 1", "is a conversation"},
           {"a.txt", "[\n{\"text\":\"" + std::string(70'000, 'a'), "a.txt line 2",
            "not valid JSON"},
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

TEST(Documents, TextMayLookLikeJsonAtFirst) {
  for (const char* text : {"[1] A note", "[1][2] Notes", "{\n} is empty", "{a} and {b}",
                           "[\"Hi,\" she said]", "{\"name\": "}) {
    EXPECT_THAT(documents_of("a.txt", text + "z"s), ElementsAre(text + "z"s));
  }
}

TEST(DataFiles, DataOfAnotherKindIsRefusedByNameAndInAFolder) {
  for (const auto& [name, bytes] : std::vector<std::pair<std::string, std::string>>{
           {"a.parquet", "PAR1\x15"},
           {"a.arrow", "ARROW1\0\0"s},
           {"a.jsonl.zst", "\x28\xB5\x2F\xFD"},
           {"a.zip", "PK\x03\x04"},
           {"a.pdf", "%PDF-1.4\n"},
           {"a.json", R"(["a"])"},
           {"a.bin", "\1\0\2\0"s},
           {"a.txt", "version https://git-lfs.github.com/spec/v1\n"}}) {
    test::TemporaryFolder folder;
    folder.write("good.txt", "text");
    for (const fs::path& path : {folder.write("data/" + name, bytes), folder.path()}) {
      EXPECT_THAT(error_of([&] { documents_at(path); }), HasSubstr("data/" + name));
    }
  }
}

TEST(DataFiles, AFolderGivesAllItsDataAndNotItsDescription) {
  test::TemporaryFolder folder;
  folder.write("set/README.md", "card");
  folder.write("set/LICENSE.txt", "terms");
  folder.write("set/dataset_info.json", R"({"description": "a set"})");
  const fs::path set = folder.path() / "set";
  EXPECT_THAT(error_of([&] { documents_at(set); }), HasSubstr("holds no .txt"));
  folder.write("set/a.json", R"({"text": "1"})");
  fs::create_directory_symlink(folder.write("elsewhere/b.txt", "2").parent_path(), set / "link");
  EXPECT_THAT(documents_at(set), ElementsAre("1", "2"));
  EXPECT_THAT(documents_at(set / "README.md"), ElementsAre("card"));
  folder.write("set/wiki_00", "3");
  EXPECT_THAT(error_of([&] { documents_at(set); }), HasSubstr("wiki_00 is not a .txt"));
}

TEST(DataFiles, RowsAreDataWhateverTheirFileIsCalled) {
  test::TemporaryFolder folder;
  for (const std::string name : {"citation.jsonl", "patient_info.json", "real_estate.json"}) {
    folder.write(name, R"({"text": "a"})");
  }
  EXPECT_THAT(documents_at(folder.path()), ElementsAre("a", "a", "a"));
  folder.write("license.csv", "text\nb");
  EXPECT_THAT(documents_at(folder.path()), ElementsAre("a", "b", "a", "a"));
}

TEST(DataFiles, AFileWhoseRowsAllLackTextIsNotPassedOver) {
  test::TemporaryFolder folder;
  folder.write("a.txt", "a");
  const std::string row = "{\"text\": null, \"content\": \"b\"}\n";
  folder.write("b.jsonl", row);
  EXPECT_THAT(documents_at(folder.path()), ElementsAre("a"));
  folder.write("b.jsonl", row + row);
  EXPECT_THAT(error_of([&] { documents_at(folder.path()); }),
              AllOf(HasSubstr("none of the 2 rows"), HasSubstr("b.jsonl")));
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
