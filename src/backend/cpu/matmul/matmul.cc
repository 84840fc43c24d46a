// Frozen weights are multiplied as they are stored. Trainable ones meet many rows and short sums,
// which suit the float32 GEMM.

#include <algorithm>

#include "backend/cpu/matmul/frozen_backward.h"
#include "backend/cpu/matmul/gemm.h"

namespace kogia {
namespace {

std::span<RowProduct> row_products(Arena& arena, std::span<const Product> products) {
  const auto result = arena.array<RowProduct>(std::ssize(products));
  std::ranges::transform(products, result.begin(), [](const Product& product) {
    return RowProduct{product.weight, 0, product.input.host(), product.out.host()};
  });
  return result;
}

std::span<RowProduct> head_products(Arena& arena, Tensor x, const HeadBlocks& blocks, Tensor out) {
  const auto products = arena.array<RowProduct>(blocks.heads);
  for (Size head = 0; head < blocks.heads; ++head) {
    products[head] = {&blocks.weight, blocks.first_row(head), x.host().every(blocks.heads, head),
                      out.host().every(blocks.heads, head)};
  }
  return products;
}

// Neighbours with the same input add to the same gradient, so they take turns.
void multiply_backward(CpuBackend& cpu, std::span<const RowProduct> products) {
  std::vector<std::vector<Gemm>> rounds;
  for (std::size_t i = 0, round = 0; i < products.size(); ++i) {
    const RowProduct& product = products[i];
    round = i > 0 && product.input.data == products[i - 1].input.data ? round + 1 : 0;
    if (round == rounds.size()) rounds.emplace_back();
    if (!product.weight->is_trainable()) {
      if (product.input.grad != nullptr) frozen_backward(cpu, product);
      continue;
    }
    const FloatView weight = float_rows(cpu, *product.weight, product.first_row, product.out.cols);
    const FloatView dout = product.out.gradient();
    rounds[round].push_back({transposed(dout), product.input, weight.gradient(), true});
    if (product.input.grad != nullptr) {
      rounds[round].push_back({dout, weight, product.input.gradient(), true});
    }
  }
  for (const std::vector<Gemm>& round : rounds) gemm(cpu, round);
}

// Uᵀ·qn with U as it is stored: its rows are decoded a slab at a time, and weighted by qn.
void absorb_stored(CpuBackend& cpu, FloatView content, const HeadBlocks& key_up, FloatView out) {
  const Size tokens = content.rows / key_up.heads;
  const Size most_tokens = std::clamp<Size>(content.rows / cpu.wanted_pieces(), 4, 96);
  const Size token_blocks = divide_up(tokens, most_tokens);
  const Size cost = content.rows * key_up.rows * out.cols;
  const double bytes = static_cast<double>(key_up.weight.row_bytes() * key_up.heads * key_up.rows);
  check_for_hidden_nan(cpu, key_up.weight);
  const auto timed = cpu.timed("absorb", {bytes, 2 * static_cast<double>(cost)},
                               format_name(key_up.weight.format));
  cpu.for_runs(key_up.heads * token_blocks, cost, [&](Size begin, Size end, Arena& scratch) {
    const Size padded = round_up(out.cols, padding);
    const FloatView slab =
        scratch.zeros(tokens > 4 ? key_up.rows : cpu.kernels.panel_rows, padded + padding);
    const FloatView sums = scratch.matrix(std::min(tokens, most_tokens), padded + padding);
    for (Size piece = begin; piece < end; ++piece) {
      const Size head = piece / token_blocks;
      const Size first = piece % token_blocks * most_tokens;
      const Size count = std::min(most_tokens, tokens - first);
      const FloatView from = content.every(key_up.heads, head).row_range(first, count);

      for (Size row = 0; row < key_up.rows; row += slab.rows) {
        const Size rows = std::min(slab.rows, key_up.rows - row);
        cpu.kernels.decode_rows(key_up.weight, key_up.first_row(head) + row,
                                slab.row_range(0, rows).first_cols(out.cols), scratch);
        cpu.kernels.product(from.col_range(row, rows), slab.row_range(0, rows).first_cols(padded),
                            sums, row > 0);
      }
      for (Size t = 0; t < count; ++t) {
        std::copy_n(sums.row(t), out.cols, out.every(key_up.heads, head).row(first + t));
      }
    }
  });
}

void multiply(CpuBackend& cpu, std::span<RowProduct> products, std::string_view name) {
  const auto jobs = cpu.arena().array<Gemm>(std::ssize(products));
  Size trainable = 0;
  Size frozen = 0;
  for (const RowProduct& product : products) {
    if (product.weight->is_trainable()) {
      const FloatView rows = float_rows(cpu, *product.weight, product.first_row, product.out.cols);
      jobs[trainable++] = {product.input, transposed(rows), product.out};
    } else {
      products[frozen++] = product;
    }
  }
  if (trainable > 0) gemm(cpu, jobs.first(trainable));
  if (frozen > 0) multiply_stored(cpu, products.first(frozen), cpu.arithmetic, name);
}

}  // namespace

void CpuBackend::matmul(std::span<const Product> products, std::string_view name) {
  const Arena::Scope scope(arena());
  multiply(*this, row_products(arena(), products), name);
}

void CpuBackend::add_product(const Product& product, std::string_view name) {
  if (!product.weight->is_trainable()) return Backend::add_product(product, name);
  const Gemm job{product.input.host(), transposed(product.weight->floats()), product.out.host(),
                 true};
  gemm(*this, {&job, 1});
}

void CpuBackend::matmul_backward(std::span<const Product> products) {
  multiply_backward(*this, row_products(arena(), products));
}

void CpuBackend::matmul_heads(Tensor x, const HeadBlocks& blocks, Tensor out) {
  const Arena::Scope scope(arena());
  multiply(*this, head_products(arena(), x, blocks, out), "matmul");
}

void CpuBackend::matmul_heads_backward(Tensor x, const HeadBlocks& blocks, Tensor out) {
  multiply_backward(*this, head_products(arena(), x, blocks, out));
}

void CpuBackend::absorb(Tensor queries, const HeadBlocks& key_up, Tensor out) {
  if (key_up.transposed) return matmul_heads(queries, key_up, out);
  absorb_stored(*this, queries.host(), key_up, out.host());
}

void CpuBackend::absorb_backward(Tensor queries, const HeadBlocks& key_up, Tensor out) {
  if (key_up.transposed) return matmul_heads_backward(queries, key_up, out);
  std::vector<Gemm> jobs;
  for (Size head = 0; head < key_up.heads; ++head) {
    const FloatView up = float_rows(*this, key_up.weight, key_up.first_row(head), key_up.rows);
    const FloatView content = queries.host().every(key_up.heads, head);
    const FloatView dlatent = out.host().every(key_up.heads, head).gradient();
    jobs.push_back({dlatent, transposed(up), content.gradient(), true});
    if (up.grad != nullptr) jobs.push_back({transposed(content), dlatent, up.gradient(), true});
  }
  gemm(*this, jobs);
}

}  // namespace kogia
