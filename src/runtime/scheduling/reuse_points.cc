#include "runtime/scheduling/reuse_points.h"

#include <algorithm>

#include "runtime/history.h"

namespace kogia {
namespace {

constexpr Size rivals_each_side = 16;

// Equal ids are told apart by those before them, so only text that repeats itself has ties.
bool is_local_maximum(std::span<const TokenId> text, Size at) {
  const auto backwards_from = [&](Size i) { return text.rend() - i - 1; };
  const auto stop = [&](Size i) {
    return backwards_from(std::max<Size>(i - rivals_each_side, -1));
  };
  const Size end = std::min<Size>(at + rivals_each_side + 1, std::ssize(text));
  for (Size rival = std::max<Size>(at - rivals_each_side, 0); rival < end; ++rival) {
    if (std::lexicographical_compare(backwards_from(at), stop(at), backwards_from(rival),
                                     stop(rival))) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool ReusePoints::has(Size length) const {
  if (length == 0 || length == prompt_length || length == std::ssize(text)) return true;
  const auto is_control = [&](Size i) {
    return tokenizer != nullptr && tokenizer->is_control(text[i]);
  };
  return is_control(length - 1) || is_control(length) || is_local_maximum(text, length - 1);
}

Size ReusePoints::last_within(Size length) const {
  while (!has(length)) --length;
  return length;
}

Size ReusePoints::shared_with(std::span<const TokenId> prompt) const {
  return std::min<Size>(last_within(common_length(text, prompt)), std::ssize(prompt) - 1);
}

}  // namespace kogia
