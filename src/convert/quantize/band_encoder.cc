#include "convert/quantize/band_encoder.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/fail.h"
#include "convert/quantize/quantize.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

// Which of the band's rows is written `row`th.
Size source_row(const Band& band, Size row) {
  const Size pairs = band.rows / 2;
  if (band.order == Band::Order::interleaved) return row % 2 * pairs + row / 2;
  if (band.order == Band::Order::half_split) return row % pairs * 2 + row / pairs;
  return row;
}

double sum_of_squares(const Kernels& kernels, FloatView x) {
  double sum = 0;
  for (Size row = 0; row < x.rows; ++row) {
    const float* const values = x.row(row);
    const float quick = kernels.dot(values, values, x.cols);
    if (std::isfinite(quick)) {
      sum += quick;
    } else {  // either a value is not finite, or only its square
      for (Size i = 0; i < x.cols; ++i) sum += double{values[i]} * values[i];
    }
  }
  return sum;
}

void merge_adapter(const Kernels& kernels, const Band& band, FloatView rows) {
  const auto& [a, b, scale, heads, first] = *band.weight.adapter;
  const Size own = band.weight.rows / std::max<Size>(heads, 1);  // rows of each head
  for (Size i = 0; i < rows.rows; ++i) {
    const Size row = band.first_row + i;
    const Size block = heads > 0 ? row / own * (b.rows / heads) + first : 0;
    for (Size k = 0; k < a.rows; ++k) {
      if (heads == 0 || first > 0) {
        kernels.add_scaled(a.floats().row(k), b.floats().row(block + row % own)[k], rows.cols,
                           rows.row(i));
        continue;
      }
      for (Size j = 0; j < rows.cols; ++j)
        rows.row(i)[j] += a.floats().row(k)[row % own] * b.floats().row(block + j)[k];
    }
  }
}

FloatView arranged(const Band& band, FloatView rows, Arena& scratch) {
  if (band.order == Band::Order::straight) return rows;
  const FloatView result = scratch.matrix(rows.rows, rows.cols);
  for (Size row = 0; row < rows.rows; ++row) {
    if (band.order != Band::Order::transposed) {
      std::copy_n(rows.row(source_row(band, row)), rows.cols, result.row(row));
      continue;
    }
    for (Size col = 0; col < rows.cols; ++col)
      result.data[col * rows.rows + row] = rows.row(row)[col];
  }
  return result;
}

// For formats with the same values in each row's bytes, at most in another order.
void move_rows(const Band& band, Format format, std::byte* out) {
  const Weight& weight = band.weight;
  for (Size row = 0; row < band.rows; ++row, out += bytes_of(format, weight.cols)) {
    const Size from = band.first_row + source_row(band, row);
    const std::byte* const bytes = weight.data + from * weight.row_bytes();
    if (format == weight.format) {
      std::memcpy(out, bytes, weight.row_bytes());
    } else {
      nibbles_to_blocks(weight, from, out);
    }
  }
}

// The tables hold experts' numbers, which fit either width.
void write_integers(const Band& band, Format format, std::byte* out) {
  const Size width = bytes_of(format, 1);
  for (Size i = 0; i < band.values(); ++i) {
    const std::int64_t value =
        band.weight.integer(band.first_row + i / band.weight.cols, i % band.weight.cols);
    std::memcpy(out + i * width, &value, width);  // little-endian
  }
}

void write_floats(const Kernels& kernels, std::span<const float> values, Format format,
                  std::string_view tensor, std::byte* out) {
  if (format == Format::f16) return kernels.encode_f16(values.data(), std::ssize(values), out);
  if (format == Format::f32) {
    std::memcpy(out, values.data(), values.size_bytes());
    return;
  }
  std::uint32_t lost = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(values[i]);
    const auto top = static_cast<std::uint16_t>(bits >> 16);
    std::memcpy(out + i * sizeof(top), &top, sizeof(top));
    lost |= bits & 0xFFFF;
  }
  if (lost != 0) {
    fail("tensor {} holds values too small for BF16: convert it to GGUF with --quantize", tensor);
  }
}

}  // namespace

void refuse_damaged(std::string_view tensor) {
  fail("tensor {} holds NaN or infinity: the model is damaged", tensor);
}

SquaredSums encode_band(const Kernels& kernels, const Band& band, Format format,
                        std::string_view tensor, Arena& scratch, std::byte* out) {
  if (format == Format::i32 || format == Format::i64) {
    write_integers(band, format, out);
    return {};
  }
  const Arena::Scope scope(scratch);
  const FloatView rows = scratch.matrix(band.rows, band.weight.cols);
  kernels.decode_rows(band.weight, band.first_row, rows, scratch);
  const bool merges = band.weight.adapter != nullptr;
  if (merges) merge_adapter(kernels, band, rows);
  if (merges && format == Format::bf16) {
    for (float& value : std::span(rows.data, band.values()))
      value = decode_bf16(encode_bf16(value));
  }
  const double squares = sum_of_squares(kernels, rows);
  if (!std::isfinite(squares) || has_hidden_nan(band.weight.format, band.stored())) {
    refuse_damaged(tensor);
  }
  const Format stored = band.weight.format;
  if (band.order != Band::Order::transposed && !merges &&
      (stored == format || (stored == Format::fp4 && format == Format::mxfp4) ||
       (stored == Format::int4 && format == Format::q4_0))) {
    move_rows(band, format, out);
    return {squares};
  }
  const std::span<const float> values(arranged(band, rows, scratch).data, band.values());
  if (!in_blocks(format)) {
    write_floats(kernels, values, format, tensor, out);
    return {squares};
  }
  const std::optional<double> errors = quantize(format, values, out);
  if (!errors) {
    fail("tensor {} holds values too large for {}'s float16 scales: convert without quantizing",
         tensor, format_name(format));
  }
  return {squares, *errors};
}

}  // namespace kogia
