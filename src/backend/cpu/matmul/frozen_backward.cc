// The sums run along the weight's rows, across its blocks, so some rows at a time are decoded. At
// `fast` they then meet the gradient as attention's values meet its weights, in int16.

#include "backend/cpu/matmul/frozen_backward.h"

#include "backend/cpu/int16_operands.h"
#include "backend/cpu/matmul/gemm.h"

namespace kogia {
namespace {

constexpr Size span_rows = 256;  // that one integer sum takes
constexpr Size decoded_rows = 32;

// Some spans of the weight's rows, and the gradient's columns for each.
void backward_in_int16(CpuBackend& cpu, const Weight& weight, Size first_row, FloatView dout,
                       FloatView dinput) {
  struct Span {
    Int16Rows gradient;
    Int16Slabs rows;
  };
  const Int16Kernels& int16 = cpu.kernels.int16;
  Arena& arena = cpu.arena();
  const auto spans = arena.array<Span>(divide_up(dout.cols, span_rows));
  for (Size first = 0; Span & span : spans) {
    const Size count = std::min(span_rows, dout.cols - first);
    span = {{code_rows(arena, dout.rows, count), arena.array<float>(dout.rows).data()},
            slabs_of(arena, count, weight.cols)};
    first += count;
  }
  float* const units = arena.array<float>(dout.cols).data();

  cpu.for_runs(
      dout.cols / decoded_rows, dout.cols * weight.cols, [&](Size begin, Size end, Arena& own) {
        const FloatView values =
            own.matrix(decoded_rows, weight.cols + padding).first_cols(weight.cols);
        const View<std::int16_t> codes = code_rows(own, decoded_rows, weight.cols);
        for (Size row = begin * decoded_rows; row < end * decoded_rows; row += decoded_rows) {
          cpu.kernels.decode_rows(weight, first_row + row, values, own);
          int16.round_entries(values, {codes, units + row});
          int16.zip_rows(codes, row % span_rows, spans[row / span_rows].rows);
        }
      });
  cpu.for_rows(dout.rows, dout.cols, [&](Size t) {
    for (Size first = 0; const Span& span : spans) {
      const Int16Rows& out = span.gradient;
      int16.round_rows(dout.row_range(t, 1).col_range(first, out.codes.cols), units + first,
                       span_rows, {out.codes.row_range(t, 1), out.units + t});
      first += span_rows;
    }
  });
  constexpr Size piece_cols = 128;
  constexpr Size piece_tokens = 192;
  const Size down = divide_up(dout.rows, piece_tokens);
  const Size cost = dout.rows * dout.cols * weight.cols;
  cpu.for_runs(
      down * divide_up(weight.cols, piece_cols), cost, [&](Size begin, Size end, Arena& own) {
        // The gradient's own rows may lie a power of two apart, and so in the same cache sets.
        const FloatView room = own.matrix(piece_tokens, piece_cols + padding);
        for (Size piece = begin; piece < end; ++piece) {
          const Size token = piece % down * piece_tokens;
          const Size col = piece / down * piece_cols;
          const FloatView sums = room.row_range(0, std::min(piece_tokens, dout.rows - token))
                                     .first_cols(std::min(piece_cols, weight.cols - col));
          for (const Span& span : spans) {
            const Int16Rows& all = span.gradient;
            int16.product({{all.codes.row_range(token, sums.rows), all.units + token},
                           {span.rows.slab(col), span.rows.slab_stride},
                           sums,
                           &span != spans.data()},
                          own);
          }
          for (Size t = 0; t < sums.rows; ++t)
            cpu.kernels.add_scaled(sums.row(t), 1, sums.cols, dinput.row(token + t) + col);
        }
      });
}

}  // namespace

FloatView float_rows(CpuBackend& cpu, const Weight& weight, Size first, Size count) {
  if (weight.is_trainable()) return weight.floats().row_range(first, count);
  const FloatView rows = cpu.arena().matrix(count, weight.cols);
  cpu.for_runs(count, count * rows.cols, [&](Size begin, Size end, Arena& scratch) {
    cpu.kernels.decode_rows(weight, first + begin, rows.row_range(begin, end - begin), scratch);
  });
  return rows;
}

void frozen_backward(CpuBackend& cpu, const RowProduct& product) {
  const Weight& weight = *product.weight;
  const bool in_int16 = attention_arithmetic(cpu.kernels, cpu.arithmetic) == Arithmetic::int16 &&
                        weight.format != Format::f32 && weight.cols % 32 == 0 &&
                        product.out.cols % decoded_rows == 0;
  const Size most_rows = round_up(divide_up(in_int16 ? 4 << 20 : 1 << 20, weight.cols), span_rows);
  for (Size first = 0; first < product.out.cols; first += most_rows) {
    const Arena::Scope scope(cpu.arena());
    const Size count = std::min(most_rows, product.out.cols - first);
    const FloatView dout = product.out.gradient().col_range(first, count);
    if (in_int16) {
      backward_in_int16(cpu, weight, product.first_row + first, dout, product.input.gradient());
      continue;
    }
    const Gemm job{dout, float_rows(cpu, weight, product.first_row + first, count),
                   product.input.gradient(), true};
    gemm(cpu, {&job, 1});
  }
}

}  // namespace kogia
