// Products and unpackers, against plain arithmetic.

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "backend/cpu/kernels/self_check.h"
#include "base/digest.h"
#include "base/fs/files.h"
#include "kernel_fixture.h"
#include "support/support.h"

namespace kogia::test {
namespace {

// What int8 packing keeps of a row.
Floats rounded_to_int8(Floats values, Size cols) {
  for (Size start = 0; start < std::ssize(values);
       start += std::min<Size>(32, cols - start % cols)) {
    const std::span block(values.data() + start, std::min<Size>(32, cols - start % cols));
    float largest = 0;
    for (const float value : block) largest = std::max(largest, std::abs(value));
    const float scale = largest / 127;
    for (float& value : block) value = std::nearbyint(value * (1 / scale)) * scale;
  }
  return values;
}

// What int16 keeps of FP8 and BF16 weights.
Floats rounded_to_int16(Floats values, const Weight& weight) {
  for (Size row = 0; row < weight.rows; ++row) {
    for (Size first = 0; first < weight.cols; first += 32) {
      const std::span step(&values[row * weight.cols + first],
                           std::min<Size>(32, weight.cols - first));
      const float unit =
          weight.format == Format::bf16
              ? std::ldexp(1.0F, std::ilogb(largest_size(step.data(), std::ssize(step))) - 12)
              : weight.scale(row / weight.scales.block_rows * weight.scale_cols() +
                             first / weight.scales.block_cols) /
                    16;
      for (float& value : step) {
        // E4M3's values are whole 32nds of this unit, and the division must not break their ties.
        const float code =
            weight.format == Format::bf16 ? value / unit : std::round(32 * value / unit) / 32;
        value = std::nearbyint(code) * unit;
      }
    }
  }
  return values;
}

// Half of the unit of each activation, whose span of 512 is scaled by its length.
Floats int16_errors(const Floats& values, Size cols) {
  Floats errors(values.size());
  for (Size start = 0, count = 0; start < std::ssize(values); start += count) {
    count = std::min<Size>(512, cols - start % cols);
    const float* const x = &values[start];
    std::fill_n(&errors[start], count, std::sqrt(std::inner_product(x, x + count, x, 0.0)) / 65532);
  }
  return errors;
}

std::vector<Format> block_formats() {
  std::vector<Format> formats;
  for (int i = 0; i < std::ssize(format_facts); ++i) {
    if (in_blocks(static_cast<Format>(i))) formats.push_back(static_cast<Format>(i));
  }
  return formats;
}

class ProductKernel : public Kernel {
 protected:
  static Arithmetic limit(bool in_floats) {
    return in_floats ? Arithmetic::floats : Arithmetic::int16;
  }

  Floats multiply(const Weight& weight, Interval rows, bool in_floats, const float* x,
                  Size tokens) {
    return multiply(kernels, weight, rows, in_floats, x, tokens);
  }
  Floats multiply(const Kernels& set, const Weight& weight, Interval rows, bool in_floats,
                  const float* x, Size tokens) {
    const Arena::Scope scope(arena);
    Packed packed = set.plan_packing(weight.format, limit(in_floats), tokens, weight.cols);
    packed.data = arena.bytes(packed.bytes);
    std::fill_n(packed.data, packed.bytes, std::byte{0xFF});  // NaN, wherever padding is left out
    for (Size t = 0; t < tokens; ++t) set.pack(x + t * weight.cols, t, packed);
    Floats out(tokens * (rows.end - rows.begin));
    const Prefetch way{static_cast<Size>(random() % 3 * 4096), random() % 2 == 0};
    set.multiply(
        {&weight, rows.begin, &packed, 0, {0, packed.spans}, view(out, rows.end - rows.begin), way},
        arena);
    return out;
  }

  Floats decode(const Weight& weight, Interval rows) {
    Floats values((rows.end - rows.begin) * weight.cols);
    kernels.decode_rows(weight, rows.begin, view(values, weight.cols), arena);
    return values;
  }

  // In one slab. The original is out of reach.
  Weight repacked(Weight weight, Repacked& copy) {
    copy.slab_rows = round_up(weight.rows, kernels.panel_rows);
    copy.slabs = {arena.bytes(kernels.repacked_bytes(weight))};
    kernels.repack(weight, copy.slabs[0]);
    copy.ready = true;
    weight.data = nullptr;
    weight.repacked = &copy;
    return weight;
  }

  void check_product(const Weight& weight, bool in_floats, Size tokens) {
    const Size rows = weight.rows;
    const Size cols = weight.cols;
    SCOPED_TRACE(testing::Message() << format_name(weight.format) << ' ' << rows << 'x' << cols);
    const Floats x = random_floats(random, tokens * cols);
    const Arithmetic used =
        kernels.plan_packing(weight.format, limit(in_floats), 1, cols).arithmetic;
    const Floats seen = used == Arithmetic::int8 ? rounded_to_int8(x, cols) : x;
    const Floats errors = used == Arithmetic::int16 ? int16_errors(x, cols) : Floats(x.size());
    const Floats out = multiply(weight, {0, rows}, in_floats, x.data(), tokens);
    const Floats exact = decode(weight, {0, rows});
    const Floats values = used == Arithmetic::int16 ? rounded_to_int16(exact, weight) : exact;
    for (Size r = 0; r < rows; ++r) {
      for (Size t = 0; t < tokens; ++t) {
        double sum = 0;
        double size = 0;
        double rounding = 0;
        for (Size c = 0; c < cols; ++c) {
          rounding += std::abs(values[r * cols + c]) * errors[t * cols + c];
          sum += double{values[r * cols + c]} * seen[t * cols + c];
          size += std::abs(values[r * cols + c] * seen[t * cols + c]);
        }
        ASSERT_NEAR(out[t * rows + r], sum, 1e-6 * size + rounding)
            << "row " << r << ", token " << t;
      }
    }
    // Any part of the product has the same bits as the whole, from either layout.
    Repacked copy;
    const std::array layouts = {weight, repacked(weight, copy)};
    for (Size trial = 0; trial < 2 * std::min<Size>(tokens, 7); ++trial) {
      const Size count = trial / 2 + 1;
      const Size first = static_cast<Size>(random()) % rows;
      const Size token = tokens - count;
      const Floats part =
          multiply(layouts[trial % 2], {first, rows}, in_floats, x.data() + token * cols, count);
      for (Size i = 0; i < std::ssize(part); ++i) {
        ASSERT_EQ(part[i], out[(token + i / (rows - first)) * rows + first + i % (rows - first)]);
      }
    }
    EXPECT_EQ(decode(layouts[1], {0, rows}), exact);
    EXPECT_EQ(out, multiply(with_same_bits(), weight, {0, rows}, in_floats, x.data(), tokens));
  }

  // With float activations, and with the format's own.
  void check_shape(Format format, Size rows, Size cols, Size tokens) {
    const RandomMatrix matrix(random, format, rows, round_up(cols, facts(format).block_values));
    check_product(matrix.weight(), true, tokens);
    if (format >= Format::bf16) check_product(matrix.weight(), false, tokens);
  }
};

TEST_P(ProductKernel, MultipliesSafetensorsFormats) {
  for (const Format format : {Format::f32, Format::f16, Format::bf16, Format::fp8, Format::fp4,
                              Format::int4, Format::nvfp4}) {
    check_shape(format, 1, 2, 1);
    check_shape(format, 7, 38, 9);
    check_shape(format, 133, 256, 31);
    check_shape(format, 9, 1408, 13);
    check_shape(format, 5, 4096 + 34, 7);
  }
  check_shape(Format::bf16, 33, 270, 530);
}

TEST_P(ProductKernel, MultipliesEveryFormatOfBlocks) {
  for (const Format format : block_formats()) check_shape(format, 35, 672, 19);
}

TEST_P(ProductKernel, MultipliesFp8WhoseScalesChangeWithinAPanel) {
  const RandomMatrix matrix(random, Format::fp8, 70, 300);
  const Floats scales = random_floats(random, 14 * 4);
  Weight weight = matrix.weight();
  weight.scales = {reinterpret_cast<const std::byte*>(scales.data()), Format::f32, 5, 96};
  Floats expected(70 * 300);
  for (Size r = 0; r < 70; ++r) weight.decode(r, 0, 300, &expected[r * 300]);
  EXPECT_EQ(decode(weight, {0, 70}), expected);
  check_product(weight, true, 3);
  check_product(weight, false, 3);
}

TEST_P(ProductKernel, AppliesScalesOfAnyShape) {
  auto cases = other_scales();
  for (const Format format : {Format::int4, Format::nvfp4})
    cases.emplace_back(format, usual_scales(format));
  for (const auto& [format, scales] : cases) {
    constexpr Size cols = 560;
    const RandomMatrix matrix(random, format, 70, cols, scales);
    const Weight& weight = matrix.weight();
    for (const Interval rows : {Interval{0, 70}, {0, 1}, {31, 33}, {37, 38}, {69, 70}}) {
      Floats expected((rows.end - rows.begin) * cols);
      for (Size r = rows.begin; r < rows.end; ++r) {
        weight.decode(r, 0, cols, &expected[(r - rows.begin) * cols]);
      }
      EXPECT_EQ(decode(weight, rows), expected) << format_name(format);
    }
    if (format == Format::fp8) check_product(weight, true, 7);
    check_product(weight, false, 7);
  }
}

TEST_P(ProductKernel, DecodesEveryScaleOfNvfp4) {
  const std::vector ones(Size{256} * 8, std::byte{0x22});
  std::vector<std::uint8_t> scales(256);
  std::iota(scales.begin(), scales.end(), 0);
  const Scales all{reinterpret_cast<const std::byte*>(scales.data()), Format::fp8, 1, 16, 0.3F};
  const Floats values = decode({Format::nvfp4, 1, Size{256} * 16, ones.data(), all}, {0, 1});
  for (const std::uint8_t code : scales) {
    const float value = values[Size{code} * 16];
    EXPECT_TRUE((code & 0x7F) == 0x7F ? std::isnan(value) : value == decode_e4m3(code) * 0.3F)
        << int{code};
  }
}

// tools/make_block_tables.py draws the same bytes.
TEST_P(ProductKernel, DecodesBlocksAsTheGgufPackageDoes) {
  const auto digests = nlohmann::json::parse(read_file(data_path("block_digests.json"), 1 << 16));
  for (const Format format : block_formats()) {
    std::minstd_rand sequence(1);
    std::vector<std::byte> bytes(bytes_of(format, Size{64} * 4096));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(sequence() >> 8);
    Floats values = decode({format, 64, 4096, bytes.data()}, {0, 64});
    for (float& value : values) value = std::isnan(value) ? 0.5F : value;
    Digest digest = Digest::sha256();
    digest.add({reinterpret_cast<const char*>(values.data()), 4 * values.size()});
    EXPECT_EQ(digest.finish(), digests.at(std::string(format_name(format)))) << format_name(format);
  }
}

// Bytes of these patterns give each format its largest and its smallest codes.
TEST_P(ProductKernel, Int8SumsOfBlocksSurviveTheLargestCodes) {
  for (const Format format : block_formats()) {
    for (const int pattern : {0x00, 0x77, 0x7F, 0x80, 0xFF}) {
      std::vector bytes(bytes_of(format, 256), static_cast<std::byte>(pattern));
      // Keeps the scales finite and above zero, wherever the format has them.
      for (Size at = 0; at < std::ssize(bytes); at += facts(format).block_bytes) {
        for (const Size i :
             {Size{0}, Size{2}, facts(format).block_bytes - 4, facts(format).block_bytes - 2}) {
          bytes[at + i] = std::byte{0x7E};
          bytes[at + i + 1] = std::byte{0x3B};
        }
      }
      const Weight weight{format, 1, 256, bytes.data()};
      const Floats values = decode(weight, {0, 1});
      double sum = 0;
      double size = 0;
      for (const float value : values) {
        sum += value;
        size += std::abs(value);
      }
      for (const float x : {127.0F, -127.0F}) {
        EXPECT_NEAR(multiply(weight, {0, 1}, false, Floats(256, x).data(), 1)[0], x * sum,
                    1e-6 * 127 * size)
            << format_name(format) << ' ' << pattern;
      }
    }
  }
}

TEST_P(ProductKernel, Int8SumsSurviveTheLargestCodes) {
  const std::vector codes(512, std::byte{0x77});  // all 6
  const std::vector scales(32, std::byte{127});
  const Weight weight{Format::fp4, 1, 1024, codes.data(), {scales.data(), Format::e8m0, 1, 32}};
  for (const float value : {127.0F, -127.0F}) {
    EXPECT_EQ(multiply(weight, {0, 1}, false, Floats(1024, value).data(), 1)[0], value * 6 * 1024);
  }
}

// Rows of one size have the largest sum of codes for their length, and a lone value the largest
// code.
TEST_P(ProductKernel, Int16SumsSurviveTheLargestCodes) {
  const std::vector fp8(512, std::byte{0x7E});
  const std::vector<std::uint16_t> bf16(512, encode_bf16(255));
  const std::vector scales(4, std::byte{127});
  for (const auto& [weight, value] :
       {std::pair{Weight{Format::fp8, 1, 512, fp8.data(), {scales.data(), Format::e8m0, 128, 128}},
                  448.0},
        {Weight{Format::bf16, 1, 512, reinterpret_cast<const std::byte*>(bf16.data())}, 255}}) {
    for (const Size count : {1, 32, 512}) {
      for (const float size : {-1e-12F, 1e9F}) {
        Floats x(512);
        std::fill_n(x.begin(), count, size);
        EXPECT_NEAR(multiply(weight, {0, 1}, false, x.data(), 1)[0] / (value * count * size), 1,
                    4e-4);
      }
    }
    EXPECT_EQ(multiply(weight, {0, 1}, false, Floats(512).data(), 1)[0], 0);
  }
}

TEST_P(ProductKernel, Bf16ProductsKeepWhatIsNotFinite) {
  for (const float spoiled : {NAN, INFINITY}) {
    for (const bool in_weight : {true, false}) {
      std::vector<std::uint16_t> bits(64, encode_bf16(1));
      Floats x(64, 1);
      if (in_weight) bits[37] = encode_bf16(spoiled);
      if (!in_weight) x[37] = spoiled;
      const Weight weight{Format::bf16, 1, 64, reinterpret_cast<const std::byte*>(bits.data())};
      EXPECT_FALSE(std::isfinite(multiply(weight, {0, 1}, false, x.data(), 1)[0]));
    }
  }
}

// The first row and column are of one size, which gives the largest sum.
TEST_P(ProductKernel, MultipliesInt16ExactlyOnceItIsRounded) {
  const Int16Kernels& int16 = kernels.int16;
  if (int16.product == nullptr) GTEST_SKIP() << "this set attends in floats";
  for (const auto& [m, k, n] : {std::array<Size, 3>{1, 2, 16}, {7, 130, 80}, {53, 576, 48}}) {
    Floats x = random_floats(random, m * k);
    std::fill_n(x.begin(), k, -3.0F);
    Floats row_units(m);
    const Int16Rows a{arena.matrix<std::int16_t>(m, round_up(k, 32)).first_cols(k),
                      row_units.data()};
    int16.round_rows(view(x, k), nullptr, k, a);
    const auto entries = arena.matrix<std::int16_t>(k, round_up(n, 32));
    Floats values = random_floats(random, k * n);
    for (Size r = 0; r < k; ++r) values[r * n] = 9;
    Floats entry_units(k);
    int16.round_entries(view(values, n), {entries, entry_units.data()});
    EXPECT_EQ(entry_units, Floats(k, 9.0F / 8192));
    const Floats units = random_floats(random, n);
    const Int16Slabs b{arena.array<std::int32_t>(k * entries.cols / 2).data(), k * 8, units.data()};
    int16.zip_rows(entries, 0, b);
    for (const bool add : {false, true}) {
      Floats out(m * n, 0.5F);
      int16.product({a, b, view(out, n), add}, arena);
      for (Size i = 0; i < m * n; ++i) {
        std::int64_t sum = 0;
        for (Size j = 0; j < k; ++j) sum += a.codes.row(i / n)[j] * entries.row(j)[i % n];
        ASSERT_EQ(out[i], std::fma(static_cast<float>(sum) * units[i % n], row_units[i / n],
                                   add ? 0.5F : 0));
      }
    }
  }
}

TEST(SelfCheck, PassesTheTwinOfAmxAndSeesEachKernelThatIsWrong) {
  const Kernels* const twin = amx_twin_kernels();
  if (twin == nullptr) GTEST_SKIP() << "needs AVX-512";
  const Kernels& avx512 = **std::ranges::find(available_kernels(), twin->numerics, &Kernels::name);
  EXPECT_TRUE(have_same_integer_sums(*twin, avx512));
  std::array<Kernels, 3> wrong = {*twin, *twin, *twin};
  wrong[0].multiply = [](const Multiplication&, Arena&) {};
  wrong[1].score_keys = [](const KeyScores&, Arena&) {};
  wrong[2].int16.product = [](const Int16Product&, Arena&) {};
  for (const Kernels& set : wrong) EXPECT_FALSE(have_same_integer_sums(set, avx512));
}

TEST_P(ProductKernel, Fp8SubnormalsAndNotANumberScalesSurvive) {
  const std::vector codes(64, std::byte{0x01});
  const std::vector scales = {std::byte{127}, std::byte{0xFF}};
  const Floats ones(64, 1);
  const Weight fp8{Format::fp8, 1, 64, codes.data(), {scales.data(), Format::e8m0, 128, 128}};
  EXPECT_EQ(multiply(fp8, {0, 1}, true, ones.data(), 1)[0], 64 * 0x1p-9F);
  const Weight fp4{Format::fp4, 1, 64, codes.data(), {scales.data(), Format::e8m0, 1, 32}};
  EXPECT_TRUE(std::isnan(multiply(fp4, {0, 1}, false, ones.data(), 1)[0]));
}

TEST_P(ProductKernel, GemmTakesAnyShapeAndEitherOrientation) {
  for (const auto& [m, k, n] : {std::array<Size, 3>{1, 1, 1}, {7, 5, 19}, {101, 263, 300}}) {
    Floats a = random_floats(random, m * k);
    Floats b = random_floats(random, k * n);
    for (int form = 0; form < 8; ++form) {
      const Strided left = form % 2 == 0 ? view(a, k) : transposed(view(a, m));
      const Strided right = form / 2 % 2 == 0 ? view(b, n) : transposed(view(b, k));
      Floats out(m * n, 1);
      kernels.gemm({left, right, view(out, n), form >= 4}, arena);
      for (Size i = 0; i < m * n; i += 7) {
        double sum = form >= 4 ? 1 : 0;
        for (Size j = 0; j < k; ++j) {
          sum += left.data[i / n * left.row_step + j * left.col_step] *
                 right.data[j * right.row_step + i % n * right.col_step];
        }
        ASSERT_NEAR(out[i], sum, 1e-4) << m << ", form " << form;
      }
    }
  }
}

TEST_P(ProductKernel, Int8PackingKeepsANotANumber) {
  const RandomMatrix matrix(random, Format::fp4, 1, 64);
  Floats x(64, 1);
  x[37] = NAN;
  EXPECT_TRUE(std::isnan(multiply(matrix.weight(), {0, 1}, false, x.data(), 1)[0]));
}

TEST_P(ProductKernel, DecodesAsThePlainDecoder) {
  for (const Format format : {Format::f32, Format::f16, Format::bf16, Format::fp8, Format::fp4}) {
    const RandomMatrix matrix(random, format, 130, 302);
    for (const Interval rows : {Interval{0, 1}, {127, 130}, {3, 101}}) {
      Floats expected((rows.end - rows.begin) * 302);
      for (Size r = rows.begin; r < rows.end; ++r) {
        matrix.weight().decode(r, 0, 302, &expected[(r - rows.begin) * 302]);
      }
      EXPECT_EQ(decode(matrix.weight(), rows), expected) << format_name(format);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sets, ProductKernel, testing::ValuesIn(sets_and_twin()), name_of_set);

}  // namespace
}  // namespace kogia::test
