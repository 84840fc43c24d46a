#include "runtime/scheduling/stored_prompts.h"

#include <algorithm>

#include "cache/sequence_cache.h"

namespace kogia {
namespace {

constexpr std::size_t most_starts = 1 << 19;  // 20 MB, for 60 million tokens
// The next turn may write a prompt's last tokens differently, as when it drops the thinking.
constexpr Size changeable_tail = 8;

// A collision costs no wrong result: the disk cache compares for itself.
std::uint64_t hash_with(std::uint64_t hash, TokenId id) {
  hash = (hash + id + 1) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 32;
}

}  // namespace

void StoredPrompts::add(const ReusePoints& points, Size read) {
  if (starts_.size() > most_starts) starts_.clear();
  const auto is_near = [](Size length, Size end) {
    return length <= end && length > end - changeable_tail;
  };
  const Size end = std::ssize(points.text);
  std::uint64_t hash = 0;
  for (Size length = 1; length <= end; ++length) {
    hash = hash_with(hash, points.text[length - 1]);
    if (length % tokens_per_block == 0) starts_.try_emplace(hash, 0);
    if ((is_near(length, points.prompt_length) || is_near(length, end)) && points.has(length)) {
      Size& reusable = starts_[hash];
      reusable = std::max(reusable, std::min(length, read));
    }
  }
}

StoredPrompts::Match StoredPrompts::match(std::span<const TokenId> prompt) const {
  Match match;
  std::uint64_t hash = 0;
  for (Size length = 1; length <= std::ssize(prompt); ++length) {
    hash = hash_with(hash, prompt[length - 1]);
    const auto found = starts_.find(hash);
    if (found == starts_.end()) continue;
    if (length % tokens_per_block == 0) match.known = length;
    match.reusable = std::max(match.reusable, found->second);
  }
  return match;
}

}  // namespace kogia
