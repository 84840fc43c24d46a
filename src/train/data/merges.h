#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/integers.h"
#include "kogia/progress.h"

namespace kogia {

using WordCounts = std::unordered_map<std::string, Size>;

// Symbols 0 to 255 are the bytes, and merge i makes symbol 256 + i.
using Merge = std::pair<TokenId, TokenId>;

// Joins the most frequent neighbours, again and again, while they occur twice. Ties go to the
// lower symbols. A merge costs the length of the words that hold its pair.
std::vector<Merge> learn_merges(const WordCounts& words, Size most_merges,
                                const ProgressCallback& progress);

}  // namespace kogia
