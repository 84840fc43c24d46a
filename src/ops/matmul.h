#pragma once

#include <array>

#include "ops/products.h"

namespace kogia {

struct Linear {
  Weight weight;
  Tensor bias{};  // [1, out] or empty
};

// As multiply_stored, and for weights in training too. The products last as long as the pass's
// tensors.
void multiply(Pass& pass, std::span<const Product> products, std::string_view name = "matmul");

// Matmuls that wait for each other and run as one job, which saves barriers and packing.
class Matmuls {
 public:
  explicit Matmuls(Pass& pass) : pass_(pass), products_(pass.arena().array<Product>(most)) {}

  // x · Wᵀ + bias, [tokens, in] → [tokens, out], with its values after run().
  Tensor operator()(Tensor x, const Linear& layer);
  void run() const;

 private:
  static constexpr Size most = 8;

  Pass& pass_;
  std::span<Product> products_;
  std::array<Tensor, most> biases_;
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

// A matrix with a block of rows for each head or group of heads.
struct HeadBlocks {
  Weight weight;
  Size heads = 0;
  Size first = 0;  // the rows in use, within each head's block
  Size rows = 0;
  bool transposed = false;  // each block is stored as its transpose; only `absorb` takes that

  [[nodiscard]] Size first_row(Size head) const { return head * (weight.rows / heads) + first; }
};

// Each head times its own block: [tokens × heads, in] → [tokens × heads, blocks.rows].
Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks);

// MLA's absorbed queries: each head's [qn; qr] becomes [Uᵀ·qn; qr], U being its block.
Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up);

}  // namespace kogia
