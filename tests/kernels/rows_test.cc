// Row ops, attention and the indexer's scores, against plain arithmetic.

#include <cmath>
#include <numeric>

#include "kernel_fixture.h"
#include "support/support.h"

namespace kogia::test {
namespace {

TEST_P(Kernel, EncodesFloat16AsThePlainEncoder) {
  for (const float spread : {1e-6F, 1.0F, 4e4F}) {
    const Floats values = random_floats(random, 1003, spread);
    std::vector<std::uint16_t> bits(values.size());
    kernels.encode_f16(values.data(), 1003, reinterpret_cast<std::byte*>(bits.data()));
    for (int i = 0; i < 1003; ++i) ASSERT_EQ(bits[i], encode_f16(values[i])) << values[i];
    Floats back(1003);
    kernels.decode_f16(reinterpret_cast<const std::byte*>(bits.data()), 1003, back.data());
    for (int i = 0; i < 1003; ++i) ASSERT_EQ(back[i], decode_f16(bits[i]));
  }
}

TEST_P(Kernel, AttendsInTwoStepsAsInOne) {
  constexpr Size queries = 11;
  constexpr Size entries = 32;
  constexpr Size width = 80;
  Floats q = random_floats(random, queries * width, 0.5F);
  Floats kv = random_floats(random, 2 * entries * width);
  Floats peak(queries, -1e30F);
  Floats sum(queries);
  Floats values(queries * width);
  std::vector<Interval> visible;
  for (Size i = 0; i < queries; ++i) visible.push_back({i, 2 * i + 3});
  for (const Size first : {Size{0}, entries}) {
    Floats scores(queries * entries);
    const FloatView rows = view(kv, width).row_range(first, entries);
    Floats columns(width * entries);
    kernels.transpose(rows, view(columns, entries));
    kernels.product(view(q, width), view(columns, entries), view(scores, entries), false);
    kernels.softmax_step(view(scores, entries), visible.data(),
                         {peak.data(), sum.data(), view(values, width)});
    kernels.product(view(scores, entries), rows, view(values, width), true);
  }
  for (Size i = 0; i < queries; ++i) {
    double total = 0;
    std::vector<double> expected(width);
    for (Size j = 0; j < 2 * entries; ++j) {
      if (j % entries < visible[i].begin || j % entries >= visible[i].end) continue;
      const double weight =
          std::exp(std::inner_product(&q[i * width], &q[i * width] + width, &kv[j * width], 0.0));
      total += weight;
      for (Size c = 0; c < width; ++c) expected[c] += weight * kv[j * width + c];
    }
    for (Size c = 0; c < width; ++c) {
      ASSERT_NEAR(values[i * width + c] / sum[i], expected[c] / total, 1e-5);
    }
  }
}

TEST_P(Kernel, RowOperationsFollowTheirFormulas) {
  for (const Size count : {1, 15, 64, 77}) {
    Floats a = random_floats(random, 3 * count, 5);
    Floats b = random_floats(random, 3 * count, 5);
    const std::array<const float*, 2> rows = {a.data(), b.data()};
    const std::array<float, 2> factors = {0.5F, -2};
    Floats scaled(count);
    Floats combined(count);
    Floats gated(count);
    Floats pooled(count);
    kernels.scale(a.data(), 3, b.data(), count, scaled.data());
    kernels.combine(rows.data(), factors.data(), 2, count, combined.data());
    kernels.swiglu(a.data(), b.data(), 4, count, gated.data());
    kernels.pool(view(a, count), view(b, count), pooled.data());
    double dot = 0;
    double exponentials = 0;
    for (Size i = 0; i < count; ++i) {
      dot += double{a[i]} * b[i];
      exponentials += std::exp(double{a[i]});
      EXPECT_EQ(scaled[i], a[i] * 3 * b[i]);
      EXPECT_EQ(combined[i], 0.5F * a[i] - 2 * b[i]);
      const double gate = std::min(a[i], 4.0F);
      EXPECT_NEAR(gated[i], gate / (1 + std::exp(-gate)) * std::clamp(b[i], -4.0F, 4.0F), 5e-6);
      double weighted = 0;
      double total = 0;
      for (Size j = i; j < 3 * count; j += count) {
        weighted += std::exp(double{b[j]}) * a[j];
        total += std::exp(double{b[j]});
      }
      EXPECT_NEAR(pooled[i], weighted / total, 1e-5);
    }
    EXPECT_NEAR(kernels.dot(a.data(), b.data(), count), dot, 1e-3);
    EXPECT_NEAR(kernels.log_sum_exp(a.data(), count), std::log(exponentials), 2e-6);
  }
}

TEST_P(Kernel, SeesADivergenceBelowTheRoundingOfFloats) {
  for (const Size count : {1, 7, 1001}) {
    for (const float noise : {1e-4F, 200.0F}) {
      const Floats a = random_floats(random, count, 5);
      Floats b = random_floats(random, count, noise);
      std::array<double, 2> sums{};
      double gaps = 0;
      for (Size i = 0; i < count; ++i) b[i] += a[i];
      const auto best = std::ranges::max_element(b);
      for (Size i = 0; i < count; ++i) {
        sums[0] += std::exp(double{a[i]});
        sums[1] += std::exp(double{b[i]} - *best);
        gaps += std::exp(double{a[i]}) * (a[i] - (double{b[i]} - *best));
      }
      const RowDivergence found = kernels.diverge(a.data(), b.data(), count);
      EXPECT_NEAR(found.kl, gaps / sums[0] + std::log(sums[1] / sums[0]), 1e-12 * (1 + noise));
      EXPECT_EQ(found.same_best, best - b.begin() == std::ranges::max_element(a) - a.begin());
    }
  }
}

TEST_P(Kernel, SumsRectifiedHeads) {
  Floats dots(3 * padding, -1);
  dots[1] = 2;
  dots[2 * padding + 1] = 4;
  dots[padding + 15] = 8;
  Floats expected(padding);
  expected[1] = 2 - 12;
  expected[15] = 4;
  Floats out(padding);
  kernels.relu_sum(view(dots, padding), Floats{1, 0.5F, -3}.data(), out.data());
  EXPECT_EQ(out, expected);
}

TEST_P(Kernel, TheBandwidthProbeReadsEveryValue) {
  Floats values(1024);
  std::iota(values.begin(), values.end(), 1.0F);
  for (const Size streams : {1, 8}) {
    EXPECT_EQ(kernels.stream_sum(values.data(), 1024, streams, 0), 1024 * 1025 / 2);
  }
}

TEST_P(Kernel, ScoresKeysInBlocksExactlyOnceTheQueriesAreRounded) {
  constexpr Size tokens = 2;
  constexpr Size heads = 19;
  constexpr Size count = 75;
  std::mt19937 draws(4);
  for (const auto& [format, width] :
       {std::pair<Format, Size>{Format::mxfp4, 128}, {Format::mxfp4, 544}, {Format::q8_0, 96}}) {
    std::vector<std::byte> bytes(count * bytes_of(format, width));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(draws());
    for (Size block = 0; block < count * width / 32; ++block) {
      std::byte* const scale = &bytes[block * facts(format).block_bytes];
      const Size key = block * 32 / width;
      const std::uint16_t shared = encode_f16(static_cast<float>(key) / 99);
      if (format == Format::q8_0) std::memcpy(scale, &shared, 2);
      if (format == Format::mxfp4) *scale = static_cast<std::byte>(100 + key % 30 + draws() % 4);
    }
    const Weight keys{format, count, width, bytes.data()};
    Floats values(count * width);
    GetParam()->decode_rows(keys, 0, view(values, width), arena);
    if (format == Format::mxfp4) bytes[bytes.size() - bytes_of(format, width)] = std::byte{0xFF};
    Floats queries(tokens * heads * width);
    for (Size i = 0; i < std::ssize(queries); ++i) {
      const auto code = i % width == 40 ? 127 : static_cast<int>(draws() % 255) - 127;
      queries[i] = std::ldexp(static_cast<float>(code), static_cast<int>(-i / width % 14));
    }
    Floats weights = random_floats(draws, tokens * heads);
    const auto scores_of = [&](const Kernels& set) {
      Floats all(tokens * 128);
      const Packed packed = set.pack_queries(keys.format, view(queries, keys.cols), arena);
      set.score_keys({&keys, &packed, view(weights, heads), view(all, 128)}, arena);
      return all;
    };
    const Floats scores = scores_of(kernels);
    const Floats same = scores_of(with_same_bits());
    for (Size i = 0; i < tokens * count; ++i) {
      if (format == Format::mxfp4 && i % count == count - 1) {  // its scale is NaN
        ASSERT_TRUE(std::isnan(scores[i / count * 128 + i % count]));
        continue;
      }
      ASSERT_EQ(scores[i / count * 128 + i % count], same[i / count * 128 + i % count]);
      double expected = 0;
      double size = 0;
      for (Size row = i / count * heads; row < (i / count + 1) * heads; ++row) {
        double dot = 0;
        for (Size c = 0; c < width; ++c) {
          dot += double{queries[row * width + c]} * values[i % count * width + c];
        }
        expected += weights[row] * std::max(dot, 0.0);
        size += std::abs(weights[row] * dot);
      }
      ASSERT_NEAR(scores[i / count * 128 + i % count], expected, 1e-6 * size) << width << " " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sets, Kernel, testing::ValuesIn(sets_and_twin()), name_of_set);

}  // namespace
}  // namespace kogia::test
