#include "ops/matmul/matmul.h"

#include "both_backends.h"

namespace kogia::test {
namespace {

class GpuProduct : public testing::TestWithParam<Format> {
 protected:
  // Ends within a step of four chunks, and where the format allows within a chunk.
  static Size ragged(Size cols) { return round_up(cols, least_cols(GetParam())); }
};

// Each result is judged by the sizes of its own terms. Float16 rounds a weight, its scale and an
// activation by up to 2⁻¹¹ each. Tokens of very different sizes share a pass.
TEST_P(GpuProduct, MatchesTheSumOfItsTerms) {
  struct Case {
    Size rows, cols, tokens;
  };
  for (const Precision precision : {Precision::fast, Precision::exact}) {
    BothBackends both(precision);
    // The GEMV, with one token and with two tasks; the GEMM; and cuBLASLt, in float32 and not.
    for (const auto [rows, wanted_cols, tokens] :
         {Case{21, 2150, 1}, Case{131, 75, 11}, Case{150, 300, 19}, Case{19, 33, 70},
          Case{9, 40, 81}, Case{45, 290, 83}}) {
      const Size cols = ragged(wanted_cols);
      const Linear layer{both.matrix(GetParam(), rows, cols)};
      both.gpu.keep(layer.weight);
      Values x = both.draw(tokens * cols);
      for (Size i = 0; i < tokens * cols; ++i) x[i] *= std::array{1e9F, 1.0F, 1e-9F}[i / cols % 3];
      const Values actual = both.gpu.run({tokens}, [&](Pass& pass) {
        return matmul(pass, BothBackends::input(pass, x, cols), layer);
      });
      Values weights(rows * cols);
      Arena scratch;
      both.host.cpu.kernels.decode_rows(layer.weight, 0, as_matrix(weights, cols).host(), scratch);
      for (Size i = 0; i < tokens * rows; ++i) {
        const float* const row = &weights[i % rows * cols];
        const float* const token = &x[i / rows * cols];
        double sum = 0;
        double squares = 0;
        for (Size k = 0; k < cols; ++k) {
          const double term = double{row[k]} * token[k];
          sum += term;
          squares += term * term;
        }
        const double share = precision == Precision::exact ? 1e-5 : 0.002;
        ASSERT_NEAR(actual[i], sum, share * std::sqrt(squares)) << tokens << " tokens, at " << i;
      }
    }
    const cuda::Queue::Counts& counts = both.gpu.on_gpu->queue().counts();
    EXPECT_GT(counts.blas_calls, 0);
  }
}

TEST_P(GpuProduct, TakesEachHeadThroughItsOwnBlock) {
  BothBackends both(Precision::exact);
  const Size cols = ragged(37);
  const Weight& matrix = both.matrix(GetParam(), Size{3} * 50, cols);
  both.gpu.keep(matrix);
  for (const Size tokens : {2, 18}) {
    const Values x = both.draw(tokens * 3 * cols);
    const Values queries = both.draw(tokens * 3 * 41);
    EXPECT_TRUE(both.agree({tokens}, 1e-4, [&](Pass& pass) {
      return matmul_heads(pass, BothBackends::input(pass, x, cols), {matrix, 3, 35, 15});
    }));
    EXPECT_TRUE(both.agree({tokens}, 1e-4, [&](Pass& pass) {
      return absorb(pass, BothBackends::input(pass, queries, 41), {matrix, 3, 0, 35});
    }));
  }
}

// As experts are when they are cached.
TEST_P(GpuProduct, IsTheSameFromARepackedCopy) {
  BothBackends both(Precision::exact);
  CudaBackend& gpu = *both.gpu.on_gpu;
  const Weight& matrix = both.matrix(GetParam(), 75, ragged(70));
  const Values x = both.draw(matrix.cols);
  const auto product = [&] {
    return both.gpu.run({1}, [&](Pass& pass) {
      return matmul(pass, BothBackends::input(pass, x, matrix.cols), Linear{matrix});
    });
  };
  both.gpu.keep(matrix);
  const Values expected = product();
  for (const Kernels* kernels : available_kernels()) {
    Weight weight = matrix;
    std::vector<std::byte> panels(kernels->repacked_bytes(weight));
    kernels->repack(weight, panels.data());
    Weight first = weight;
    first.rows = 64;
    Repacked copy{64, {panels.data(), panels.data() + kernels->repacked_bytes(first)}, true};
    weight.repacked = &copy;
    weight.data = panels.data();  // so the stored rows cannot have been read
    cuda::MatrixSender sender(gpu.queue(), kernels->panel_rows);
    EXPECT_TRUE(sender.send(weight, gpu.weights().matrix(matrix), both.gpu.cpu.pool));
    EXPECT_EQ(product(), expected) << kernels->name;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, GpuProduct, testing::ValuesIn(weight_formats()),
                         [](const auto& one) { return std::string(format_name(one.param)); });

TEST(GpuOps, MatmulsOfSeveralFormatsRunTogether) {
  BothBackends both(Precision::exact);
  std::vector<Linear> layers;
  for (const Format format : {Format::bf16, Format::fp8, Format::q4_0, Format::bf16}) {
    const Size rows = 40 - 9 * std::ssize(layers);
    layers.push_back({both.matrix(format, rows, 96)});
    both.gpu.keep(layers.back().weight);
  }
  layers[0].bias = both.vector(both.draw(40), 40);
  for (const Size tokens : {3, 20}) {
    const Values x = both.draw(tokens * 96);
    for (std::size_t i = 0; i < layers.size(); ++i) {
      EXPECT_TRUE(both.agree({tokens}, 1e-4, [&](Pass& pass) {
        return matmul(pass, BothBackends::input(pass, x, 96), layers[0], layers[1], layers[2],
                      layers[3])[i];
      }));
    }
  }
}

// So large that the columns are cut into parts, or the blocks are doubled for several tokens.
TEST(GpuOps, FullSizeProductsGiveATokenTheSameBitsInAnyBatch) {
  for (const auto [rows, cols] : {std::array<Size, 2>{130, 16'384}, {4100, 2048}}) {
    BothBackends both(Precision::fast, {}, {.processors = 132});
    const Linear layer{both.matrix(Format::bf16, rows, cols)};
    both.gpu.keep(layer.weight);
    const auto of = [&, width = cols](const Values& x) {
      return [&x, &layer, width](Pass& pass) {
        return matmul(pass, BothBackends::input(pass, x, width), layer);
      };
    };
    const Values all = both.draw(11 * cols);
    const Values last(all.end() - cols, all.end());
    EXPECT_TRUE(both.agree({1}, 2e-3, of(last)));
    const Values together = both.gpu.run({11}, of(all));
    EXPECT_EQ(Values(together.end() - rows, together.end()), both.gpu.run({1}, of(last)));
  }
}

// V4.1's blocks, one scale for a row, and INT4's other groups.
TEST(GpuOps, ProductsTakeScalesOfAnyShape) {
  for (const Precision precision : {Precision::fast, Precision::exact}) {
    BothBackends both(precision);
    for (const auto& [format, scales] : other_scales()) {
      const Linear layer{both.matrices.emplace_back(both.random, format, 75, 160, scales).weight()};
      both.gpu.keep(layer.weight);
      for (const Size tokens : {1, 19, 81}) {
        const Values x = both.draw(tokens * 160);
        EXPECT_TRUE(both.agree(
            {tokens}, precision == Precision::exact ? 1e-5 : 0.01,
            [&](Pass& pass) { return matmul(pass, BothBackends::input(pass, x, 160), layer); }))
            << format_name(format) << ' ' << scales.block_rows << 'x' << scales.block_cols;
      }
    }
  }
}

TEST(GpuOps, Fp8WithANanCodeIsFound) {
  BothBackends both(Precision::fast);
  const Weight& matrix = both.matrix(Format::fp8, 3, 40);
  const_cast<std::byte*>(matrix.data)[119] = std::byte{0xFF};
  EXPECT_THAT(error_of([&] { both.gpu.keep(matrix); }), testing::HasSubstr("NaN"));
}

TEST(GpuOps, Fp4WithANanScaleIsFound) {
  BothBackends both(Precision::fast);
  const Weight& matrix = both.matrix(Format::fp4, 3, 64);
  const_cast<std::byte*>(matrix.scales.data)[5] = std::byte{0xFF};
  EXPECT_THAT(error_of([&] { both.gpu.keep(matrix); }), testing::HasSubstr("NaN"));
}

TEST(GpuOps, CopiesLargerThanTheStagingBuffersArriveWhole) {
  BothBackends both(Precision::fast);
  Values values(cuda::Stream::events * cuda::Queue::staging_bytes / 4 + 5);
  auto* const words = reinterpret_cast<std::uint32_t*>(values.data());
  for (std::uint32_t i = 0, count = values.size(); i < count; ++i) words[i] = i;
  Backend& gpu = both.gpu.backend();
  const StepScope step(gpu, 0);
  const Tensor back = gpu.to_host(gpu.from_host(as_matrix(values, std::ssize(values))));
  EXPECT_EQ(std::memcmp(back.data, words, 4 * values.size()), 0);
}

}  // namespace
}  // namespace kogia::test
