#include "text/tokenizer/bpe.h"

#include <random>
#include <set>

#include "support/support.h"
#include "text/tokenizer/byte_alphabet.h"

namespace kogia::test {
namespace {

using BytePairs = std::vector<std::pair<std::string, std::string>>;

// One that fuses unknown bytes merges any piece whole, though here no byte is unknown.
void expect_windows_to_change_nothing(const BytePairs& merges, std::string_view piece) {
  std::set<std::string> spellings;
  for (int byte = 0; byte < 256; ++byte)
    spellings.insert(spell(std::string(1, static_cast<char>(byte))));
  BpeDefinition definition;
  for (const auto& [left, right] : merges) {
    spellings.insert(spell(left + right));
    definition.merges.emplace_back(spell(left), spell(right));
  }
  definition.vocabulary = Vocabulary({spellings.begin(), spellings.end()});
  Bpe::Workspace workspace;
  std::vector<TokenId> windowed;
  Bpe(definition).encode(piece, workspace, windowed);
  definition.unknown = 0;
  definition.fuse_unknown = true;
  std::vector<TokenId> whole;
  Bpe(definition).encode(piece, workspace, whole);
  EXPECT_LT(whole.size(), piece.size());
  EXPECT_TRUE(windowed == whole);
}

TEST(Bpe, ALongPieceGetsTheSameIdsThroughWindows) {
  std::mt19937 dice(1);
  std::vector<std::string> tokens{"a", "b"};
  BytePairs merges;
  while (merges.size() < 40) {
    const std::string left = tokens[dice() % tokens.size()];
    const std::string right = tokens[dice() % std::min<std::size_t>(tokens.size(), 5)];
    merges.emplace_back(left, right);
    tokens.push_back(left + right);
  }
  std::string piece(60'000, 'a');
  for (char& letter : piece) letter = "ab"[dice() % 2];
  expect_windows_to_change_nothing(merges, piece);
}

// Each pair is merged before the one to its left, so the last byte decides the first token.
TEST(Bpe, AWindowGrowsWhereItsEndWouldChangeItsStart) {
  std::string piece;
  for (int first = 0; first < 45; ++first) {
    for (int second = first + 1; second < 256; ++second) {
      piece += {static_cast<char>(first), static_cast<char>(second)};
    }
  }
  piece += '\xFE';
  BytePairs merges;
  for (std::size_t end = piece.size() - 1; end > 0; --end) {
    merges.emplace_back(piece.substr(end - 1, 1), piece.substr(end, 1));
  }
  expect_windows_to_change_nothing(merges, piece);
}

}  // namespace
}  // namespace kogia::test
