// How products are cut up: the pieces change the speed, and never the bits.

#include "../kernels/random_matrix.h"
#include "backend/cpu/matmul/stored_matmul.h"
#include "support/support.h"
#include "support/synthetic_machine.h"

namespace kogia::test {
namespace {

class Products : public testing::Test {
 protected:
  // Rows from `first_row` on, as one job.
  std::vector<float> run(CpuBackend& cpu, const Weight& weight, Size first_row, FloatView x) {
    const Size cols = weight.rows - first_row;
    std::vector<float> out(x.rows * cols);
    const RowProduct product{&weight, first_row, x, {out.data(), x.rows, cols, cols}};
    multiply_stored(cpu, {&product, 1}, Arithmetic::int16, "matmul");
    return out;
  }

  FloatView draw(Size tokens, Size cols) {
    inputs = random_floats(random, tokens * cols);
    return {inputs.data(), tokens, cols, cols};
  }

  std::mt19937 random{3};
  std::vector<float> inputs;
};

TEST_F(Products, HaveTheSameBitsForAnyThreadsAndNodes) {
  CpuBackend one(default_kernels(), 1, Precision::fast);
  const SyntheticMachine machine("package:3 [numa] core:2 pu:1");
  CpuBackend many(default_kernels(), 6, Precision::fast);
  for (const Format format : {Format::bf16, Format::q4_k}) {
    for (const auto& [rows, tokens] : {std::pair{24, 1}, {24, 3}, {70, 40}, {300, 2}}) {
      const RandomMatrix matrix(random, format, rows, 4352);
      const FloatView x = draw(tokens, 4352);
      EXPECT_EQ(run(many, matrix.weight(), 5, x), run(one, matrix.weight(), 5, x)) << rows;
    }
  }
}

TEST_F(Products, KeepTheSmallestCodesOfFp8WithOneScale) {
  CpuBackend cpu(default_kernels(), 1, Precision::fast);
  const std::vector codes(64, std::byte{0x08});  // 1/64
  const float scale = 1;
  const Scales scales{
      .data = reinterpret_cast<const std::byte*>(&scale), .block_cols = 64, .is_per_tensor = true};
  std::vector<float> ones(64, 1);
  EXPECT_THAT(run(cpu, {Format::fp8, 1, 64, codes.data(), scales}, 0, {ones.data(), 1, 64, 64}),
              testing::ElementsAre(1));
}

TEST(PrefetchTuning, KeepsToTheWayThatIsUsuallyQuickest) {
  PrefetchTuner tuner;
  EXPECT_EQ(tuner.trials_for(Format::q8_0, 1000, 1), nullptr);
  const auto& ways = PrefetchTuner::ways;
  for (std::size_t best = 0; best < ways.size(); ++best) {
    PrefetchTuner::Trials& trials = *tuner.trials_for(Format::q8_0, (1 << 24) + best, 1);
    for (std::size_t i = 0; i < 100; ++i) {
      const double interruption = i % 7 == 3 ? 50 : 0;
      trials.record((&trials.next() == &ways[best] ? 0.9 : 1) + interruption);
    }
    EXPECT_EQ(&trials.next(), &ways[best]);
  }
}

TEST_F(Products, OfRealSizesHave256PiecesOrMore) {
  // V4-Flash's smallest in decode, its shared expert's last, and its mixers' in prefill.
  for (const auto& [rows, cols, tokens] :
       {std::array<Size, 3>{1536, 4096, 1}, {4096, 2048, 1}, {24, 16384, 512}}) {
    Profile profile;
    CpuBackend cpu(default_kernels(), 1, Precision::fast);
    cpu.host().profile = &profile;
    const std::vector<std::byte> zeros(bytes_of(Format::q8_0, rows * cols));
    run(cpu, {Format::q8_0, rows, cols, zeros.data()}, 0, draw(tokens, cols));
    EXPECT_GE(profile.ops().back().fewest_pieces, 256) << rows;
    EXPECT_EQ(profile.ops().back().barriers, 1);
    EXPECT_EQ(profile.ops().back().effort.bytes, static_cast<double>(zeros.size()));
    EXPECT_EQ(profile.ops().back().effort.int8_operations,
              static_cast<double>(2 * rows * cols * tokens));
  }
}

// Each thread waits in its first run until all have one, so that none takes another's.
TEST_F(Products, StartEachThreadOnItsOwnNodesRows) {
  static std::atomic<int> arrived;
  static std::array<std::vector<Size>, 4> first_rows;
  static CpuBackend* cpu;
  Kernels watched = default_kernels();
  watched.multiply = [](const Multiplication& job, Arena& scratch) {
    auto& own = first_rows[static_cast<CpuBackend::ThreadArena*>(&scratch) - cpu->scratch.data()];
    own.push_back(job.first_row);
    for (arrived += own.size() == 1 ? 1 : 0; arrived < 4;) std::this_thread::yield();
  };
  const SyntheticMachine machine("package:2 [numa] core:2 pu:1");
  CpuBackend two_nodes(watched, 4, Precision::fast);
  cpu = &two_nodes;
  const Weight expert{Format::q8_0, 2048, 32};
  std::vector experts(6, RowProduct{&expert, 0, draw(1, 32), two_nodes.arena().matrix(1, 2048)});
  multiply_stored(two_nodes, experts, Arithmetic::int16, "experts");
  for (int thread = 0; thread < 4; ++thread) {
    EXPECT_EQ(first_rows[thread][0] / two_nodes.slab_rows(2048), thread / 2);
  }
}

}  // namespace
}  // namespace kogia::test
