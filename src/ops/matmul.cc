#include "ops/matmul.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/gemm.h"
#include "ops/gpu_ops.h"

namespace kogia {
namespace {

Tensor learned_rows(const Product& product) {
  return product.weight->floats().row_range(product.first_row, product.out.cols);
}

// Neighbours with the same input add to the same gradient, so they take turns.
void multiply_backward(Pass& pass, std::span<const Product> products) {
  std::vector<std::vector<Gemm>> rounds;
  for (std::size_t i = 0, round = 0; i < products.size(); ++i) {
    const Product& product = products[i];
    round = i > 0 && product.input.data == products[i - 1].input.data ? round + 1 : 0;
    if (round == rounds.size()) rounds.emplace_back();
    const Tensor weight = learned_rows(product);
    const Tensor dout = product.out.gradient();
    rounds[round].push_back({transposed(dout), product.input, weight.gradient(), true});
    if (product.input.grad != nullptr) {
      rounds[round].push_back({dout, weight, product.input.gradient(), true});
    }
  }
  for (const std::vector<Gemm>& round : rounds) gemm(pass.device(), round);
}

void absorb_backward(Pass& pass, Tensor queries, const HeadBlocks& key_up, Tensor out) {
  std::vector<Gemm> jobs;
  for (Size head = 0; head < key_up.heads; ++head) {
    const Tensor up = key_up.weight.floats().row_range(key_up.first_row(head), key_up.rows);
    const Tensor content = queries.every(key_up.heads, head).first_cols(up.rows);
    const Tensor dlatent = out.every(key_up.heads, head).first_cols(up.cols).gradient();
    jobs.push_back({dlatent, transposed(up), content.gradient(), true});
    jobs.push_back({transposed(content), dlatent, up.gradient(), true});
  }
  gemm(pass.device(), jobs);
  const Size rope = queries.cols - key_up.rows;
  accumulate(pass, out.last_cols(rope).gradient(), queries.last_cols(rope).gradient());
}

void multiply_heads(Pass& pass, Tensor x, const HeadBlocks& blocks, Tensor out) {
  const auto products = pass.arena().array<Product>(blocks.heads);
  for (Size head = 0; head < blocks.heads; ++head) {
    products[head] = {&blocks.weight, blocks.first_row(head), x.every(blocks.heads, head),
                      out.every(blocks.heads, head)};
  }
  multiply(pass, products);
}

Tensor absorb_transposed(Pass& pass, Tensor queries, const HeadBlocks& key_up) {
  const Size content = key_up.weight.cols;
  const Size rope = queries.cols - content;
  const Tensor out = pass.tensor(queries.rows, key_up.rows + rope);
  multiply_heads(pass, queries.first_cols(content), key_up, out.first_cols(key_up.rows));
  pass.for_rows(out.rows, rope, [&](Size i) {
    std::copy_n(queries.row(i) + content, rope, out.row(i) + key_up.rows);
  });
  return out;
}

}  // namespace

void multiply(Pass& pass, std::span<const Product> products, std::string_view name) {
  if (pass.gpu() != nullptr) return on_gpu::multiply(pass, products, name);
  pass.record([&pass, products] { multiply_backward(pass, products); });
  const auto scope = pass.temporaries();
  if (products[0].weight->grad == nullptr) return multiply_stored(pass, products, name);
  // Training's many rows and short sums suit the other kernel.
  const auto jobs = pass.arena().array<Gemm>(std::ssize(products));
  std::ranges::transform(products, jobs.begin(), [](const Product& product) {
    return Gemm{product.input, transposed(learned_rows(product)), product.out};
  });
  gemm(pass.device(), jobs);
}

Tensor Matmuls::operator()(Tensor x, const Linear& layer) {
  assert(count_ < most);
  biases_[count_] = layer.bias;
  products_[count_] = {&layer.weight, 0, x, pass_.tensor(x.rows, layer.weight.rows)};
  return products_[count_++].out;
}

void Matmuls::run() const {
  multiply(pass_, products_.first(count_));
  for (Size i = 0; i < count_; ++i) add_bias(pass_, products_[i].out, biases_[i]);
}

Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks) {
  if (pass.gpu() != nullptr) return on_gpu::matmul_heads(pass, x, blocks);
  const Tensor out = pass.tensor(x.rows, blocks.rows);
  multiply_heads(pass, x, blocks, out);
  return out;
}

Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up) {
  if (pass.gpu() != nullptr) return on_gpu::absorb(pass, queries, key_up);
  if (key_up.transposed) return absorb_transposed(pass, queries, key_up);
  const Size latent = key_up.weight.cols;
  const Size rope = queries.cols - key_up.rows;
  const Size tokens = queries.rows / key_up.heads;
  const Size most_tokens = std::clamp<Size>(queries.rows / pass.wanted_pieces(), 4, 96);
  const Size token_blocks = divide_up(tokens, most_tokens);
  const Tensor out = pass.tensor(queries.rows, latent + rope);
  pass.record([&pass, queries, &key_up, out] { absorb_backward(pass, queries, key_up, out); });
  const Size cost = queries.rows * key_up.rows * latent;
  const double bytes = static_cast<double>(key_up.weight.row_bytes() * key_up.heads * key_up.rows);
  check_for_hidden_nan(pass, key_up.weight);
  const auto timed = pass.timed("absorb", {bytes, 2 * static_cast<double>(cost)},
                                format_name(key_up.weight.format));
  pass.for_runs(key_up.heads * token_blocks, cost, [&](Size begin, Size end, Arena& scratch) {
    const Size padded = round_up(latent, padding);
    const Tensor slab =
        scratch.zeros(tokens > 4 ? key_up.rows : pass.kernels().panel_rows, padded + padding);
    const Tensor sums = scratch.matrix(std::min(tokens, most_tokens), padded + padding);
    for (Size piece = begin; piece < end; ++piece) {
      const Size head = piece / token_blocks;
      const Size first = piece % token_blocks * most_tokens;
      const Size count = std::min(most_tokens, tokens - first);
      const Tensor from = queries.every(key_up.heads, head).row_range(first, count);

      for (Size row = 0; row < key_up.rows; row += slab.rows) {
        const Size rows = std::min(slab.rows, key_up.rows - row);
        pass.kernels().decode_rows(key_up.weight, key_up.first_row(head) + row,
                                   slab.row_range(0, rows).first_cols(latent), scratch);
        pass.kernels().product(from.col_range(row, rows),
                               slab.row_range(0, rows).first_cols(padded), sums, row > 0);
      }
      for (Size t = 0; t < count; ++t) {
        float* const to = out.every(key_up.heads, head).row(first + t);
        std::copy_n(from.row(t) + key_up.rows, rope, std::copy_n(sums.row(t), latent, to));
      }
    }
  });
  return out;
}

}  // namespace kogia
