#include "runtime/speculation/lookup.h"

#include <algorithm>
#include <bit>

namespace kogia {

std::int32_t& Lookup::slot(std::span<const TokenId> tokens, Size end, Size key_length) {
  std::uint64_t hash = key_length;
  for (Size i = end - key_length; i < end; ++i) hash = (hash + tokens[i]) * 0x9E3779B97F4A7C15;
  return ends_[hash >> 32 & (ends_.size() - 1)];
}

Lookup::Match Lookup::find(std::span<const TokenId> tokens) {
  const Size size = std::ssize(tokens);
  if (std::ssize(ends_) < 4 * size) {
    ends_.assign(std::bit_ceil(static_cast<std::size_t>(6 * size)), 0);
    indexed_ = 0;
  }
  for (; indexed_ < size; ++indexed_) {
    for (const Size length : key_lengths) {
      if (indexed_ >= length) slot(tokens, indexed_, length) = static_cast<std::int32_t>(indexed_);
    }
  }
  Match best;
  const auto consider = [&](Size next) {
    Size length = 0;
    while (length < std::min(next, longest_counted) &&
           tokens[next - 1 - length] == tokens[size - 1 - length]) {
      ++length;
    }
    if (length >= key_lengths[0] && length > best.length) best = {length, next};
  };
  if (distance_ > 0) consider(size - distance_);
  for (const Size length : key_lengths) {
    if (size >= length) consider(slot(tokens, size, length));
  }
  distance_ = best.length > 0 ? size - best.next : 0;
  return best;
}

}  // namespace kogia
