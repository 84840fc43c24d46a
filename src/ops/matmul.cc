#include "ops/matmul.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/gemm.h"

namespace kogia {
namespace {

struct Plan {
  Packed input;
  Size packs_end = 0;   // rows to pack, counted from the first product
  Size pieces_end = 0;  // pieces to multiply, likewise
  Size piece_rows = 0;
};

Packing packing_for(Format format, Precision precision) {
  if (format == Format::fp4 && precision == Precision::fast) return Packing::int8;
  return format == Format::fp8 ? Packing::floats_by_four : Packing::floats;
}

// Calls work(product, begin, end) for each product's share of a run that counts through them all.
template <class Work>
void for_shares(std::span<const Plan> plans, Size Plan::*ends, Size begin, Size end,
                const Work& work) {
  for (Size i = std::ranges::upper_bound(plans, begin, {}, ends) - plans.begin(); begin < end;
       ++i) {
    const Size start = i == 0 ? 0 : plans[i - 1].*ends;
    const Size stop = std::min(end, plans[i].*ends);
    work(i, begin - start, stop - start);
    begin = stop;
  }
}

void multiply_stored(Pass& pass, std::span<const Product> products) {
  const Kernels& kernels = pass.kernels();
  const auto plans = pass.arena().array<Plan>(std::ssize(products));
  Plan last;
  Size packed_values = 0;
  Size cost = 0;
  for (Size i = 0; i < std::ssize(products); ++i) {
    const Product& product = products[i];
    const Weight& weight = *product.weight;
    const Packing packing = packing_for(weight.format, pass.precision());
    if (i == 0 || packing != last.input.packing ||
        product.input.data != products[i - 1].input.data) {
      last.input = kernels.plan_packing(packing, product.out.rows, weight.cols);
      last.input.data = pass.arena().bytes(last.input.bytes);
      last.packs_end += product.out.rows;
      packed_values += product.out.rows * weight.cols;
    }
    // A cache line of each output row, unless that leaves a matrix too few pieces to share.
    last.piece_rows = product.out.cols >= 256 ? 16 : 4;
    last.pieces_end += divide_up(product.out.cols, last.piece_rows);
    cost += product.out.rows * product.out.cols * weight.cols;
    plans[i] = last;
  }
  pass.for_runs(last.packs_end, packed_values, [&](Size begin, Size end, Arena& /*scratch*/) {
    for_shares(plans, &Plan::packs_end, begin, end, [&](Size i, Size first, Size stop) {
      for (Size row = first; row < stop; ++row) {
        kernels.pack(products[i].input.row(row), row, plans[i].input);
      }
    });
  });
  pass.for_runs(last.pieces_end, cost, [&](Size begin, Size end, Arena& scratch) {
    for_shares(plans, &Plan::pieces_end, begin, end, [&](Size i, Size first, Size stop) {
      const Product& product = products[i];
      const Size row = first * plans[i].piece_rows;
      const Size row_end = std::min(product.out.cols, stop * plans[i].piece_rows);
      kernels.multiply({product.weight, product.first_row + row, &plans[i].input,
                        product.out.col_range(row, row_end - row)},
                       scratch);
    });
  });
}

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

void multiply(Pass& pass, std::span<const Product> products) {
  pass.record([&pass, products] { multiply_backward(pass, products); });
  const auto scope = pass.temporaries();
  if (products[0].weight->grad == nullptr) return multiply_stored(pass, products);
  // Training's many rows and short sums suit the other kernel.
  const auto jobs = pass.arena().array<Gemm>(std::ssize(products));
  std::ranges::transform(products, jobs.begin(), [](const Product& product) {
    return Gemm{product.input, transposed(learned_rows(product)), product.out};
  });
  gemm(pass.device(), jobs);
}

void matmul(Pass& pass, Tensor x, std::span<const Linear* const> layers, std::span<Tensor> outs) {
  const auto products = pass.arena().array<Product>(std::ssize(layers));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    outs[i] = pass.tensor(x.rows, layers[i]->weight.rows);
    products[i] = {&layers[i]->weight, 0, x, outs[i]};
  }
  multiply(pass, products);
  for (std::size_t i = 0; i < layers.size(); ++i) {
    add_bias(pass, outs[i], layers[i]->bias);
  }
}

Tensor matmul_heads(Pass& pass, Tensor x, const HeadBlocks& blocks) {
  const Tensor out = pass.tensor(x.rows, blocks.rows);
  multiply_heads(pass, x, blocks, out);
  return out;
}

Tensor absorb(Pass& pass, Tensor queries, const HeadBlocks& key_up) {
  if (key_up.transposed) return absorb_transposed(pass, queries, key_up);
  constexpr Size slab_rows = 8;  // of decoded weights, for a few tokens: stays in the first cache
  constexpr Size most_tokens = 96;
  const Size latent = key_up.weight.cols;
  const Size rope = queries.cols - key_up.rows;
  const Size tokens = queries.rows / key_up.heads;
  const Size token_blocks = divide_up(tokens, most_tokens);
  const Tensor out = pass.tensor(queries.rows, latent + rope);
  pass.record([&pass, queries, &key_up, out] { absorb_backward(pass, queries, key_up, out); });
  const Size cost = queries.rows * key_up.rows * latent;
  pass.for_runs(key_up.heads * token_blocks, cost, [&](Size begin, Size end, Arena& scratch) {
    const Size padded = round_up(latent, padding);
    const Tensor slab = scratch.zeros(tokens > 4 ? key_up.rows : slab_rows, padded + padding);
    const Tensor sums = scratch.matrix(std::min(tokens, most_tokens), padded + padding);
    for (Size piece = begin; piece < end; ++piece) {
      const Size head = piece / token_blocks;
      const Size first = piece % token_blocks * most_tokens;
      const Size count = std::min(most_tokens, tokens - first);
      const Tensor from = queries.every(key_up.heads, head).row_range(first, count);

      for (Size row = 0; row < key_up.rows; row += slab.rows) {
        const Size rows = std::min(slab.rows, key_up.rows - row);
        for (Size r = 0; r < rows; ++r) {
          pass.kernels().decode(key_up.weight, key_up.first_row(head) + row + r, 0, latent,
                                slab.row(r));
        }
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
