#pragma once

#include "runtime/engine.h"

namespace kogia {

// Guesses the token after next with the checkpoint's first MTP module.
//
// The module reads only the end of the prompt and the reply, as a sequence of its own. Positions
// are relative, and the states that it is given have seen the rest. So it costs a long prompt
// almost nothing, may fall behind and catch up, and has no place in the disk cache.
class ModuleDrafter {
 public:
  explicit ModuleDrafter(Engine& engine);

  // How many of a prompt's last tokens it wants the states of.
  [[nodiscard]] Size reach() const;
  // The streams that left the last layer, for the tokens from `position` on. If more than `most`
  // are then unread, it starts again from the last of them.
  void observe(Tensor states, Size position, Size most);
  [[nodiscard]] Size unread() const { return std::ssize(unread_) / width_; }

  // `tokens` end with the successor of the last one observed. Valid until the next call.
  std::span<const float> logits(std::span<const TokenId> tokens);

 private:
  Engine& engine_;
  Size width_;
  SequenceCache cache_;
  std::vector<float> unread_;  // [tokens, width_]
  Size end_ = 0;               // the position after them
  std::vector<float> logits_;
};

}  // namespace kogia
