#include "train/data/split.h"

#include <fmt/format.h>

#include <array>

#include "support/support.h"

namespace kogia {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Strings = std::vector<std::string>;

// Lines of 50 bytes, each unlike any other.
std::string numbered(int first, int end, std::string_view between = "\n") {
  std::string text;
  for (int i = first; i < end; ++i) text += fmt::format("{:.<50}{}", i, i + 1 < end ? between : "");
  return text;
}

class Split : public testing::Test {
 protected:
  void split(const Strings& data, const Strings& valid = {}) {
    const auto paths = [&](const Strings& names) {
      std::vector<std::filesystem::path> result;
      for (const std::string& name : names) result.push_back(folder.path() / name);
      return result;
    };
    const DataSplit parts =
        split_data({.data = paths(data),
                    .valid = paths(valid),
                    .listing = {},
                    .notice = [&](std::string_view message) { notices.emplace_back(message); }});
    training = texts_of(parts.training);
    validation = parts.validation ? texts_of(*parts.validation) : Strings{};
  }

  static Strings texts_of(const Documents& documents) {
    Strings texts;
    Size ends = 0;
    const auto add = [&](const DocumentPart& part) {
      if (part.first) texts.emplace_back();
      texts.back() += part.text;
      ends += part.last ? 1 : 0;
    };
    documents.read(add, {}, ignore_progress);
    EXPECT_EQ(ends, std::ssize(texts));
    return texts;
  }

  test::TemporaryFolder folder;
  Strings training;
  Strings validation;
  Strings notices;
};

TEST_F(Split, ValidationDocumentsAreLeftOutUnderAnyNameAndFormat) {
  folder.write("train.txt", "a\n<|endoftext|>\nheld\n<|endoftext|>\nb\nheld");
  std::filesystem::create_symlink(folder.write("valid.txt", "held\n"), folder.path() / "link.txt");
  folder.write("copy.jsonl", R"({"text": " held\r\n"})");
  split({"valid.txt", "train.txt", "link.txt", "copy.jsonl"}, {"valid.txt"});
  EXPECT_THAT(training, ElementsAre("a", "b\nheld"));
  EXPECT_THAT(validation, ElementsAre("held"));
  EXPECT_THAT(notices, Contains(HasSubstr("train.txt")));
  EXPECT_THAT(test::error_of([&] { split({"link.txt"}, {"valid.txt"}); }),
              HasSubstr("link.txt is validation text"));
}

TEST_F(Split, PassagesAreLeftOutOfALongDocument) {
  folder.write("all.txt", numbered(0, 20'000));
  folder.write("valid.txt", numbered(10, 20) + '\n' + numbered(9000, 20'000));
  split({"all.txt"}, {"valid.txt"});
  EXPECT_TRUE(training == Strings{numbered(0, 10) + '\n' + numbered(20, 9000) + '\n'});
}

TEST_F(Split, APassageIsLeftOutOfACorpusOfOneLine) {
  std::string words;
  for (int i = 0; i < 20'000; ++i) words += fmt::format("w{} ", i);
  folder.write("all.txt", words);
  const std::size_t tail = words.find("w18000");
  folder.write("valid.txt", words.substr(tail));
  split({"all.txt"}, {"valid.txt"});
  ASSERT_EQ(training.size(), 1);
  EXPECT_TRUE(words.starts_with(training[0]));
  EXPECT_NEAR(training[0].size(), tail, 300);  // the piece that the cut lies in stays
}

TEST_F(Split, ExamplesKeepTheirCommonPreambleAndGoWholeIfTheyShareMore) {
  const std::string preamble = numbered(100, 104) + '\n';
  folder.write("valid.txt", preamble + numbered(50, 53));
  Strings examples;
  std::string text = preamble + numbered(50, 54);
  for (int i = 0; i < 20; ++i) {
    text += "\n<|endoftext|>\n" + examples.emplace_back(preamble + numbered(i, i + 1));
  }
  folder.write("train.txt", text);
  split({"train.txt"}, {"valid.txt"});
  EXPECT_EQ(training, examples);
}

TEST_F(Split, CountsAndMeasuresTheOverlapInOneReading) {
  const std::array data = {folder.write("all.txt", numbered(0, 1000))};
  const std::array valid = {folder.write("valid.txt", numbered(10, 20))};
  int readings = 0;
  const DataSplit parts = split_data(
      {.data = data, .valid = valid, .listing = {}, .progress = [&](const Progress& now) {
         readings += now.done == now.total ? 1 : 0;
       }});
  EXPECT_EQ(readings, 1);
  EXPECT_EQ(parts.training.bytes, std::ssize(numbered(0, 990)));
}

TEST_F(Split, TheEndIsHeldOutWhereverElseItOccurs) {
  constexpr std::string_view apart = "\n<|endoftext|>\n";
  folder.write("a.txt", numbered(0, 51, apart));
  split({"a.txt", "a.txt"});
  EXPECT_THAT(validation, ElementsAre(numbered(49, 50), numbered(50, 51)));
  EXPECT_EQ(training.size(), 2 * 49);

  folder.write("a.txt", numbered(0, 201));
  split({"a.txt"});
  EXPECT_THAT(training, ElementsAre(numbered(0, 196) + '\n'));
  EXPECT_THAT(validation, ElementsAre(numbered(196, 201)));

  folder.write("a.txt",
               numbered(100, 300) + '\n' + numbered(0, 50, " "));  // cut within its last line
  split({"a.txt", "a.txt"});
  EXPECT_THAT(validation, ElementsAre(" " + numbered(40, 50, " ")));
  EXPECT_THAT(training, testing::Each(testing::Not(HasSubstr(numbered(49, 50)))));
}

TEST_F(Split, DataThatOnlyRepeatsItsEndIsNotValidated) {
  std::string text = "A title\n";
  for (int i = 0; i < 200; ++i) text += "The same line.\n";
  folder.write("a.txt", text + "The same line.");
  split({"a.txt"});
  EXPECT_THAT(training, ElementsAre(text + "The same line."));
  EXPECT_TRUE(validation.empty());
  EXPECT_THAT(notices, Contains(HasSubstr("no validation")));
}

TEST_F(Split, ADataSetsOwnSplitsStayApart) {
  folder.write("set/data/train-00000.txt", "a");
  folder.write("set/data/validation-00000.txt", "b");
  folder.write("set/data/test-00000.txt", "c");
  folder.write("set/the-acid-test.txt", "d");
  split({"set"});
  EXPECT_THAT(training, ElementsAre("a", "d"));
  EXPECT_THAT(validation, ElementsAre("b"));
  EXPECT_THAT(notices, Contains(HasSubstr("test-00000.txt")));
}

}  // namespace
}  // namespace kogia
