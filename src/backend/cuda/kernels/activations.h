// Activations on their way to the tensor cores, eight at a time. Those multiply in float16, which
// has three bits more than BF16, and a power of two brings any values into its range.

namespace kogia::cuda::kernels {

// Takes a value with those size bits to [2^top, 2^(top + 1)).
KOGIA_DEVICE float power_toward(Word size, int top) {
  return float_of(least(most(254 + top - static_cast<int>(size >> 23), 32), 222) << 23);
}
KOGIA_DEVICE float reciprocal_power(float power) { return float_of(0x7F000000 - bits_of(power)); }

constexpr int top_exponent = 14;

// For cuBLASLt, whose results would need another pass: 1 wherever that loses nothing.
KOGIA_DEVICE float power_if_needed(Word size) {
  const bool suits = size == 0 || (float_of(size) >= 0x1p-9F && float_of(size) < 0x1p15F);
  return suits ? 1 : power_toward(size, top_exponent);
}

KOGIA_DEVICE Word largest_of_octet(const float* values, Word largest = 0) {
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i)
    largest = size_bits(values[i]) > largest ? size_bits(values[i]) : largest;
  return largest;
}

KOGIA_DEVICE void narrow_octet(const float* values, float factor, Word* pairs) {
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 4; ++i)
    pairs[i] = pack_f16(values[2 * i] * factor, values[2 * i + 1] * factor);
}

// Of F32, F16 or BF16.
KOGIA_DEVICE int bytes_per_value(Format format) { return format == Format::f32 ? 4 : 2; }

KOGIA_DEVICE std::byte* row_of(const Activations& x, Size row) {
  return x.data + row * x.stride * bytes_per_value(x.format);
}

// With zeros past the row's end.
KOGIA_DEVICE void load_octet(const std::byte* row, Format format, int col, int cols,
                             float* values) {
  if (format == Format::f32)
    return load_floats<8>(reinterpret_cast<const float*>(row), col, cols, values);
  const Half* const halves = reinterpret_cast<const Half*>(row) + col;
  Word words[4] = {};
  if (col + 8 <= cols && is_aligned(halves)) {
    load_four(halves, words);
  } else {
    KOGIA_UNROLL_ALL
    for (int i = 0; i < 8; ++i) words[i / 2] |= col + i < cols ? Word{halves[i]} << i % 2 * 16 : 0;
  }
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) {
    const Word bits = words[i / 2] >> i % 2 * 16;
    values[i] = format == Format::f16 ? from_f16(bits) : float_of(bits << 16);
  }
}

// Up to the row's end.
KOGIA_DEVICE void store_floats(const float* values, float* row, int col, int cols) {
  Word words[8];
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) words[i] = bits_of(values[i]);
  if (col + 8 <= cols && is_aligned(row + col)) {
    store_four(words, row + col);
    return store_four(words + 4, row + col + 4);
  }
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) {
    if (col + i < cols) row[col + i] = values[i];
  }
}

KOGIA_DEVICE void store_octet(const float* values, std::byte* row, Format format, int col,
                              int cols) {
  if (format == Format::f32) return store_floats(values, reinterpret_cast<float*>(row), col, cols);
  Word pairs[4];
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; i += 2) {
    pairs[i / 2] = format == Format::f16 ? pack_f16(values[i], values[i + 1])
                                         : pack_bf16(values[i], values[i + 1]);
  }
  Half* const halves = reinterpret_cast<Half*>(row) + col;
  if (col + 8 <= cols && is_aligned(halves)) return store_four(pairs, halves);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) {
    if (col + i < cols) halves[i] = static_cast<Half>(pairs[i / 2] >> i % 2 * 16);
  }
}

// Without data, x is all zeros.
KOGIA_DEVICE void load_octet(const Activations& x, Size row, int col, float* values) {
  load_octet(row_of(x, row), x.format, col, x.data != nullptr ? x.cols : 0, values);
}

KOGIA_DEVICE void store_octet(const float* values, const Activations& x, Size row, int col) {
  store_octet(values, row_of(x, row), x.format, col, x.cols);
}

// F32 or BF16.
KOGIA_DEVICE float value_at(const Activations& x, Size row, int col) {
  if (x.format == Format::f32) return element<float>(row_of(x, row), col);
  return float_of(Word{element<Half>(row_of(x, row), col)} << 16);
}

// The comparisons let NaN through.
template <class Silu>
KOGIA_DEVICE float swiglu_of(float gate, float up, float limit, const Silu& silu) {
  // Infinity comes of damaged weights. It makes the limit NaN, which clamps nothing.
  const float top = gate * 0.0F * up + limit;
  const float g = gate > top ? top : gate;
  const float u = up > top ? top : up < -top ? -top : up;
  return silu(g) * u;
}

KOGIA_DEVICE float swiglu_of(float gate, float up, float limit) {
  return swiglu_of(gate, up, limit, [](float g) { return divide_quickly(g, 1 + expf(-g)); });
}

KOGIA_DEVICE void load_input(const ProductInput& input, Format format, int row, int col,
                             float* values) {
  const std::byte* const x = row_of(input.x, row);
  float ups[8];
  load_octet(x, format, col, input.x.cols, values);
  if (input.up == nullptr) return;
  load_octet(input.up + (x - input.x.data), format, col, input.x.cols, ups);
  KOGIA_UNROLL_ALL
  for (int i = 0; i < 8; ++i) values[i] = swiglu_of(values[i], ups[i], input.limit);
}

// A block for each row. Hardly any needs the second pass.
KOGIA_DEVICE void pack(const PackJob& job) {
  if (job.skipped != nullptr && job.skipped[block_index()] != 0) return;
  float power = 1;
  KOGIA_UNROLL_NONE
  for (int pass = 0; pass < 2; ++pass) {
    Word largest = 0;
    for (int col = 8 * thread_index(); col < job.to.cols; col += 8 * block_threads()) {
      float values[8];
      Word pairs[4];
      load_input(job.input, job.input.x.format, block_index(), col, values);
      largest = largest_of_octet(values, largest);
      narrow_octet(values, power, pairs);
      store_four(pairs, row_of(job.to, block_index()) + 2 * col);
    }
    power = power_if_needed(max_block(largest, shared_as<Word>()));
    if (power == 1) break;
  }
  if (thread_index() == 0) job.factors[block_index()] = reciprocal_power(power);
}

// A block for each row.
KOGIA_DEVICE void rescale(const RescaleJob& job) {
  const float of_weights = reciprocal_power(power_if_needed(element<Word>(job.matrix, 0)));
  const float of_row = job.factors != nullptr ? job.factors[block_index()] : 1;
  if (of_weights == 1 && of_row == 1) return;
  float* const out = row_of(job.out, block_index());
  for (int i = thread_index(); i < cols_of(job.out); i += block_threads()) {
    out[i] = out[i] * of_row * of_weights;
  }
}

}  // namespace kogia::cuda::kernels
