#include "train/recipe/nearest_word.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/integers.h"

namespace kogia {
namespace {

// Levenshtein's distance.
Size edits(std::string_view from, std::string_view to) {
  std::vector<Size> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    Size diagonal = row[0]++;
    for (std::size_t i = 0; i < to.size(); ++i) {
      const Size replaced = diagonal + (letter == to[i] ? 0 : 1);
      diagonal = row[i + 1];
      row[i + 1] = std::min({replaced, row[i] + 1, row[i + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view nearest_word(std::string_view typed,
                              std::span<const std::string_view> candidates) {
  std::string word = lower_ascii(typed);
  if (word.ends_with(".lr")) word = word.substr(0, word.size() - 2) + "learning_rate";
  const auto last_part = [](std::string_view key) { return key.substr(key.rfind('.') + 1); };
  const auto distance = [&](std::string_view candidate) {
    const Size whole_key = edits(word, candidate);
    return std::pair(std::min(whole_key, 2 * edits(last_part(word), last_part(candidate))),
                     whole_key);
  };
  return *std::min_element(candidates.begin(), candidates.end(),
                           [&](auto a, auto b) { return distance(a) < distance(b); });
}

}  // namespace kogia
