#pragma once

#include <vector>

#include "ops/pass/pass.h"

namespace kogia {

// All that goes from one layer to the next, with a row for each token. What tensors() lists is
// sent between pipeline stages, kept for recomputation, and narrowed to the wanted tokens.
// A tensor that the model does not use has no columns.
struct Carry {
  Tensor residual;  // [tokens, width], or with mHC its n streams side by side
  Tensor pre{};     // single-pass mHC's weights for the next read of those streams
  // For layers that share them: the last indexer's choice and the candidate blocks, as int32.
  Tensor chosen{};
  Tensor candidates{};
  // Likewise the pass's new compressed entries and index keys, in as many first rows as there are.
  // A pipeline stage adds them to its own cache, and in training they stand for the cache.
  Tensor entries{};
  Tensor index_keys{};
  // For DSpark: the mean of the streams after each of some layers, side by side. In its own stages
  // and without a cache, `context` is what they make their windows' rows from.
  Tensor taps{};
  Tensor context{};

  std::vector<Tensor*> tensors();
  [[nodiscard]] Size token_bytes() const;
  [[nodiscard]] Carry row_range(Size first, Size count) const;
};

// Room for that many tokens, in the shapes of `like`.
Carry new_carry(Pass& pass, Carry like, Size tokens);
void copy_carry(Backend& backend, Carry from, Carry to);
// Those rows, [n, 1] on the host, in rising order. It records no backward step.
Carry gather(Pass& pass, Carry carry, IndexView rows);

// Narrows the carry and the pass to the segments' wanted tokens. Returns whether any rank has some.
bool keep_wanted(Pass& pass, Carry& carry);

// layer(carry), in its place. Of all that the layer makes, the tape keeps nothing: the backward
// pass runs it again.
Carry recomputed(Pass& pass, Carry carry, const std::function<Carry(Carry)>& layer);

// For a layer that is running again, whose result therefore has its gradient. The second sublayer
// goes backwards at once, and then the first runs once more, so only one's values live at a time.
using CarryStep = std::function<Carry(Pass&, Carry)>;
Carry recomputed_apart(Pass& pass, Carry carry, const CarryStep& first, const CarryStep& second);

}  // namespace kogia
