#include "ops/matmul/matmul.h"

#include "ops/elementwise.h"
#include "ops/norm.h"

namespace kogia {

void matmul(Pass& pass, std::span<const Product> products, std::string_view name) {
  for (const auto& [weight, input, out] : products) {
    check_shapes("matmul",
                 input.cols == weight->cols && out.cols == weight->rows && out.rows == input.rows);
  }
  pass.backend().matmul(products, name);
  pass.record([products](Backward& backward) { backward.matmul_backward(products); });
}

Tensor Matmuls::operator()(Tensor x, const Linear& layer) {
  check_shapes("Matmuls", count_ < most);
  biases_[count_] = &layer.bias;
  products_[count_] = {&layer.weight, x, pass_.tensor(x.rows, layer.weight.rows)};
  return products_[count_++].out;
}

void Matmuls::run() const {
  matmul(pass_, products_.first(count_));
  add_biases();
}

void Matmuls::run_after(const Norm& weights) const {
  const std::span products = products_.first(count_);
  const Tensor x = products[0].input;
  for (const Product& product : products) {
    check_shapes("run_after", product.input.data == x.data && product.weight->cols == x.cols);
  }
  if (pass_.may_fuse() && pass_.backend().fused_norm_matmul(weights, products)) return add_biases();
  const Tensor normed = norm(pass_, x, weights);
  for (Product& product : products) {
    product.input = product.input.grad != nullptr ? normed : normed.detached();
  }
  run();
}

void Matmuls::add_biases() const {
  for (Size i = 0; i < count_; ++i) add_bias(pass_, products_[i].out, *biases_[i]);
}

Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks) {
  check_shapes("matmul_heads", x.cols == blocks.weight.cols && x.rows % blocks.heads == 0);
  const Tensor out = pass.tensor(x.rows, blocks.rows);
  pass.backend().matmul_heads(x, blocks, out);
  pass.record(
      [x, &blocks, out](Backward& backward) { backward.matmul_heads_backward(x, blocks, out); });
  return out;
}

Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up) {
  const Size rope = queries.cols - key_up.content();
  check_shapes("absorb", rope >= 0 && queries.rows % key_up.heads == 0);
  const Tensor out = pass.tensor(queries.rows, key_up.latent() + rope);
  const Tensor content = queries.first_cols(key_up.content());
  const Tensor latent = out.first_cols(key_up.latent());
  pass.backend().absorb(content, key_up, latent);
  pass.backend().copy(queries.last_cols(rope), out.last_cols(rope));
  pass.record([=, &pass, &key_up](Backward& backward) {
    backward.absorb_backward(content, key_up, latent);
    accumulate(pass, out.last_cols(rope).gradient(), queries.last_cols(rope).gradient());
  });
  return out;
}

}  // namespace kogia
