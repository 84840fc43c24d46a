#pragma once

#include <array>

#include "ops/pass/pass.h"

namespace kogia {

// All of these add the term of a weight's adapter, if it has one.

// Runs products as one job, which the profile calls `name`. They must last as long as the pass's
// tensors. Neighbours with the same input share the work of packing it.
void matmul(Pass& pass, std::span<const Product> products, std::string_view name = "matmul");

// Matmuls that wait for each other and run as one job, which saves barriers and packing.
class Matmuls {
 public:
  explicit Matmuls(Pass& pass) : pass_(pass), products_(pass.arena().array<Product>(most)) {}

  // x · Wᵀ + bias, [tokens, in] → [tokens, out], with its values after run().
  Tensor operator()(Tensor x, const Linear& layer);
  void run() const;
  // Composite: the same, where all take one x through this norm first.
  void run_after(const Norm& weights) const;

 private:
  static constexpr Size most = 8;

  void add_biases() const;

  Pass& pass_;
  std::span<Product> products_;
  std::array<const Tensor*, most> biases_{};
  Size count_ = 0;
};

// One at once. Several layers give several results.
template <class... Others>
auto matmul(Pass& pass, Tensor x, const Linear& layer, const Others&... others) {
  Matmuls together(pass);
  const std::array outs{together(x, layer), together(x, others)...};
  together.run();
  if constexpr (sizeof...(others) == 0) {
    return outs[0];
  } else {
    return outs;
  }
}

// Each head times its own block: [tokens × heads, in] → [tokens × heads, blocks.rows].
Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks);

// MLA's absorbed queries: each head's [qn; qr] becomes [Uᵀ·qn; qr], U being its block.
Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up);

}  // namespace kogia
