#include "ops/matmul/matmul.h"

#include "ops/elementwise.h"
#include "ops/norm.h"

namespace kogia {
namespace {

bool is_adapted(const Product& product) { return product.weight->adapter != nullptr; }

// Each result gets (scale · x·Aᵀ)·Bᵀ added, in place. That term has the result's own gradient, so a
// tape keeps only its narrow first factor.
void add_adapters(Pass& pass, std::span<const Product> products) {
  const Size count = std::ranges::count_if(products, is_adapted);
  if (count == 0) return;
  const auto down = pass.arena().array<Product>(count);
  const auto up = pass.arena().array<Product>(count);
  for (Size i = 0; const Product& product : products) {
    if (!is_adapted(product)) continue;
    const LowRank& adapter = *product.weight->adapter;
    down[i] = {&adapter.a, product.input, pass.tensor(product.input.rows, adapter.a.rows)};
    up[i] = {&adapter.b, down[i].out, product.out};
    ++i;
  }
  matmul(pass, down, "adapter");
  for (Size i = 0; const Product& product : products) {
    if (is_adapted(product)) scale(pass, down[i++].out, product.weight->adapter->scale);
  }
  for (const Product& product : up) pass.backend().add_product(product, "adapter");
  pass.record([up](Backward& backward) { backward.matmul_backward(up); });
}

// B's rows for the same part of each head.
const HeadBlocks& adapter_blocks(Pass& pass, const HeadBlocks& blocks, Size rows) {
  const LowRank& adapter = *blocks.weight.adapter;
  return pass.arena().array<HeadBlocks>(1)[0] = {adapter.b, blocks.heads,
                                                 blocks.first + adapter.first, rows};
}

void absorb_content(Pass& pass, Tensor content, const HeadBlocks& key_up, Tensor latent) {
  pass.backend().absorb(content, key_up, latent);
  pass.record(
      [=, &key_up](Backward& backward) { backward.absorb_backward(content, key_up, latent); });
  const LowRank* const adapter = key_up.weight.adapter;
  if (adapter == nullptr) return;
  // (B·A)ᵀ·qn is qn absorbed into the head's B, and then into A.
  const Size rank = adapter->a.rows;
  const Tensor narrow = pass.tensor(content.rows, rank);
  const Tensor term = pass.tensor(latent.rows, latent.cols);
  absorb_content(pass, content, adapter_blocks(pass, key_up, content.cols), narrow);
  absorb_content(pass, scale(pass, narrow, adapter->scale),
                 pass.arena().array<HeadBlocks>(1)[0] = {adapter->a, 1, 0, rank}, term);
  pass.backend().add(latent, term, latent);
  pass.record([=, &pass](Backward&) { accumulate(pass, latent.gradient(), term.gradient()); });
}

}  // namespace

void matmul(Pass& pass, std::span<const Product> products, std::string_view name) {
  for (const auto& [weight, input, out] : products) {
    check_shapes("matmul",
                 input.cols == weight->cols && out.cols == weight->rows && out.rows == input.rows);
  }
  pass.backend().matmul(products, name);
  pass.record([products](Backward& backward) { backward.matmul_backward(products); });
  add_adapters(pass, products);
}

Tensor Matmuls::operator()(Tensor x, const Linear& layer) {
  check_shapes("Matmuls", count_ < most);
  biases_[count_] = &layer.bias;
  const Format format = layer.gives_float32 ? Format::f32 : pass_.backend().activation_format();
  products_[count_] = {&layer.weight, x, pass_.tensor(x.rows, layer.weight.rows, format)};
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
  if (pass_.may_fuse() && std::ranges::none_of(products, is_adapted) &&
      pass_.backend().fused_norm_matmul(weights, products)) {
    return add_biases();
  }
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
  const LowRank* const adapter = blocks.weight.adapter;
  if (adapter == nullptr) return out;
  const auto down = pass.arena().array<Product>(1);
  down[0] = {&adapter->a, x, pass.tensor(x.rows, adapter->a.rows)};
  matmul(pass, down, "adapter");
  const Tensor narrow = scale(pass, down[0].out, adapter->scale);
  return add(pass, out, matmul_heads(pass, narrow, adapter_blocks(pass, blocks, blocks.rows)));
}

Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up) {
  const Size rope = queries.cols - key_up.content();
  check_shapes("absorb", rope >= 0 && queries.rows % key_up.heads == 0);
  const Tensor out = pass.tensor(queries.rows, key_up.latent() + rope);
  absorb_content(pass, queries.first_cols(key_up.content()), key_up,
                 out.first_cols(key_up.latent()));
  pass.backend().copy(queries.last_cols(rope), out.last_cols(rope));
  pass.record([=, &pass](Backward&) {
    accumulate(pass, out.last_cols(rope).gradient(), queries.last_cols(rope).gradient());
  });
  return out;
}

}  // namespace kogia
