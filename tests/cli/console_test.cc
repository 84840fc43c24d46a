#include <unistd.h>

#include <array>
#include <cstdio>

#include "base/fs/files.h"
#include "cli/progress_line.h"
#include "cli/table.h"
#include "cli/text.h"
#include "process.h"
#include "support/support.h"

namespace kogia::cli {
namespace {

using namespace std::chrono_literals;

constexpr ProgressLine::Clock::time_point start;
constexpr Progress::Unit bytes = Progress::Unit::bytes;
constexpr Progress::Unit tokens = Progress::Unit::tokens;

template <class Reports>
std::string logged(const Reports& reports) {
  const test::TemporaryFolder folder;
  const std::filesystem::path log = folder.path() / "log";
  std::FILE* file = std::fopen(log.c_str(), "w");
  {
    ProgressLine line(file, start);
    reports(line);
  }
  std::fclose(file);
  return read_file(log, 10'000);
}

TEST(ProgressLine, QuickWorkShowsNothing) {
  EXPECT_EQ(logged([](ProgressLine& line) {
              for (int done = 0; done <= 10; ++done) {
                line.show({"loading", bytes, done, 10}, start + done * 100ms);
              }
            }),
            "");
}

TEST(ProgressLine, ALogGetsFewLinesAndResumedBytesDoNotCountAsSpeed) {
  EXPECT_EQ(
      logged([](ProgressLine& line) {
        for (Size second = 0; second < 20; ++second) {
          line.show({"shard", bytes, (500 + second) * 1'000'000, 803'000'000}, start + second * 1s);
        }
      }),
      "shard: 503.0 MB of 803.0 MB, 1.0 MB/s, 5 min left\n"
      "shard: 513.0 MB of 803.0 MB, 1.0 MB/s, 5 min left\n");
}

TEST(ProgressLine, EachStageHasItsOwnRate) {
  EXPECT_EQ(logged([](ProgressLine& line) {
              line.show({"loading", bytes, 0, 900}, start);
              line.show({"reading", tokens, 0, 1200}, start + 2s);
              line.show({"reading", tokens, 200, 1200}, start + 4s);
            }),
            "reading: 200 of 1,200 tokens, 100.0 tokens/s, 10 s left\n");
}

TEST(ProgressLine, ATerminalGetsOneLineThatFitsAndIsErased) {
  const test::Channel terminal = test::Channel::terminal();
  std::FILE* screen = fdopen(terminal.theirs, "w");
  {
    ProgressLine line(screen, start);
    const std::string name = "\x1b" + std::string(500, 'n');
    line.show({name, bytes, 0, 900}, start);
    line.show({name, bytes, 100, 900}, start + 1s);
  }
  std::fflush(screen);
  std::array<char, 1000> shown{};
  EXPECT_LT(read(terminal.ours, shown.data(), shown.size() - 1), 500);
  EXPECT_THAT(shown.data(), testing::StartsWith("\r\\u001bnnn"));
  EXPECT_THAT(shown.data(),
              testing::EndsWith("n: 100 B of 900 B, 100 B/s, 8 s left\x1b[K\r\x1b[K"));
  std::fclose(screen);
  close(terminal.ours);
}

TEST(Text, SpellsOutWhatCouldDriveATerminal) {
  EXPECT_EQ(printable("é\x1b[2J\u009b\x7f\r\n\xff"), R"(é\u001b[2J\u009b\u007f\r\n\xff)");
  EXPECT_EQ(printable("a\tb\n", "\n"), "a\\tb\n");
}

TEST(Text, FindsWhereUtf8Ends) {
  EXPECT_EQ(first_invalid_byte("a中😀"), std::nullopt);
  for (const char* text : {"ab\xe4\xb8", "ab\xc0\x80", "ab\xed\xa0\x80", "ab\xf4\x90\x80\x80"}) {
    EXPECT_EQ(first_invalid_byte(text), 2);
  }
}

TEST(Table, AlignsWideCharacters) {
  EXPECT_EQ(lay_out({{"中文", "1"}, {"a", "200"}, {"b"}}, "<>"), "中文    1\na     200\nb\n");
}

}  // namespace
}  // namespace kogia::cli
