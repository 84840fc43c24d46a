#include "text/stop_strings.h"

#include <random>

#include "support/support.h"

namespace kogia {
namespace {

using testing::HasSubstr;

// Reads a byte at a time until the text ends with a stop string, and drops the longest such one.
std::string cut_plainly(std::string_view text, const std::vector<std::string>& stops) {
  for (std::size_t end = 0; end <= text.size(); ++end) {
    std::size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return std::string(text.substr(0, end - longest));
  }
  return std::string(text);
}

TEST(StopStrings, CutsAtAStringThatSpansPieces) {
  StopStrings stops({"\nUser:"});
  EXPECT_EQ(stops.push("Hi.\n"), "Hi.");
  EXPECT_EQ(stops.push("Us"), "");
  EXPECT_FALSE(stops.stopped());
  EXPECT_EQ(stops.push("er: more"), "");
  EXPECT_TRUE(stops.stopped());
  EXPECT_EQ(stops.push("later"), "");
  EXPECT_EQ(stops.finish(), "");
}

TEST(StopStrings, ReleasesAFalseStart) {
  StopStrings stops({"<end>"});
  EXPECT_EQ(stops.push("a <e"), "a ");
  EXPECT_EQ(stops.push("m> b <"), "<em> b ");
  EXPECT_EQ(stops.finish(), "<");
  EXPECT_FALSE(stops.stopped());
}

TEST(StopStrings, HoldsWholeCharacters) {
  StopStrings stops({"中文"});
  EXPECT_EQ(stops.push("丁中"), "丁");  // the two share their first two bytes
  EXPECT_EQ(stops.push("丁"), "中丁");
}

TEST(StopStrings, TheResultDoesNotDependOnThePieces) {
  std::mt19937 random(1);
  const auto letters = [&](std::size_t most) {
    std::string text(1 + random() % most, ' ');
    for (char& letter : text) letter = static_cast<char>('a' + random() % 3);
    return text;
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const std::vector<std::string> strings = {letters(6), letters(6), letters(6)};
    StopStrings stops(strings);
    std::string text;
    std::string streamed;
    for (int count = 0; count < 6; ++count) {
      const std::string piece = letters(5);
      text += piece;
      streamed += stops.push(piece);
    }
    ASSERT_EQ(streamed + stops.finish(), cut_plainly(text, strings)) << text;
  }
}

TEST(StopStrings, RefusesEmptyAndBrokenStrings) {
  EXPECT_THAT(test::error_of([] { const StopStrings stops({""}); }), HasSubstr("empty"));
  EXPECT_THAT(test::error_of([] { const StopStrings stops({"\xb8"}); }), HasSubstr("UTF-8"));
}

}  // namespace
}  // namespace kogia
