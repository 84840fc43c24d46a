// Row ops that share a launch.

#include <cstring>
#include <optional>

#include "both_backends.h"
#include "ops/attention/compress.h"
#include "ops/norm.h"
#include "ops/rope.h"

namespace kogia::test {
namespace {

std::vector<CacheStream> with_ids(std::vector<CacheStream> streams) {
  for (Size id = 0; CacheStream & stream : streams) stream.id = id++;
  return streams;
}

Size kernels_of(CudaBackend& gpu) { return gpu.queue().counts().kernels + gpu.queue().waiting(); }

void append_values(Pass& pass, Tensor x, Values& all) {
  const FloatView values = pass.backend().to_host(x).host();
  for (Size t = 0; t < values.rows; ++t) {
    all.insert(all.end(), values.row(t), values.row(t) + values.cols);
  }
}

// The inputs are columns of one tensor, and the table for block starts is made amid the ops.
TEST(GpuRows, OfALayerWithTwoCompressorsAreOneLaunch) {
  const CacheStream pending{.width = 128, .block = 4, .keep = 4};
  const std::vector streams = with_ids({{.width = 64, .block = 1, .keep = 6},
                                        pending,
                                        pending,
                                        {.width = 64, .stride = 4},
                                        pending,
                                        pending,
                                        {.width = 64, .stride = 4, .format = Format::q8_0}});
  cuda::Rules rules = small_rules();
  rules.separate_tensors = false;
  BothBackends both(Precision::fast, streams, rules);
  const Rope rope{{1, 0.3, 0.01, 0.2}, 1.2F, true};
  const Norm weights{both.vector(both.draw(64), 64), 1e-6F};
  const Tensor bias = both.vector(both.draw(Size{4} * 128), 128);
  for (const Size tokens : {3, 1, 2, 16, 1, 37}) {
    const Values x = both.draw((tokens + 3) * 576);
    const Values q = both.draw((tokens + 3) * 3 * 64, 1e9F);
    std::array<Values, 2> results;
    Size kernels = 0;
    for (Side* side : {&both.host, &both.gpu}) {
      side->run({tokens, 3}, [&](Pass& pass) {
        const Tensor all = BothBackends::input(pass, x, 576);
        const Tensor queries = BothBackends::input(pass, q, 64);
        const RopeTable positions = rope_table(pass, rope);
        const Size before = kernels_of(*both.gpu.on_gpu);
        rotate_last(pass, rms(pass, queries, 1e-6F), positions);
        norm_rope_store(pass, streams[0], all.first_cols(64), weights, positions);
        for (const Size i : {0, 1}) {
          const Tensor own = all.col_range(64 + 256 * i, 256);
          const CacheRows values = store(pass, streams[3 * i + 1], own.first_cols(128));
          const CacheRows gates = store(pass, streams[3 * i + 2], own.last_cols(128));
          const Tensor pooled = compress(pass, values, gates, bias, true);
          norm_rope_store(pass, streams[3 * i + 3], pooled, weights, rope_table(pass, rope, 4));
        }
        kernels = kernels_of(*both.gpu.on_gpu) - before;
        kernels -= pass.plan().blocks(4).values.empty() ? 0 : 1;  // the table's
        append_values(pass, queries, results[side == &both.gpu ? 1 : 0]);
        return Tensor{};
      });
    }
    EXPECT_EQ(kernels, 1) << tokens;
    EXPECT_THAT(results[1], testing::Pointwise(testing::FloatNear(1e-5F), results[0]));
    for (const CacheStream& stream : std::span(streams).first(6)) {
      const auto floats = [&](const Side& side) {
        const std::vector<std::byte> bytes = side.stored(stream);
        const auto* const first = reinterpret_cast<const float*>(bytes.data());
        return Values(first, first + bytes.size() / 4);
      };
      EXPECT_THAT(floats(both.gpu),
                  testing::Pointwise(testing::FloatNear(1e-4F), floats(both.host)))
          << tokens << " tokens, stream " << stream.id;
    }
  }
}

// Random ops on parts of one tensor and on each other's results. Some results are freed again, so
// that later ones take their memory.
class RandomRowOps {
 public:
  static constexpr Size tokens = 12;
  static constexpr Size width = 32;

  RandomRowOps(bool fuses, unsigned seed)
      : both_(Precision::fast, streams_, {.fuses = fuses}), random_(seed) {}

  // All that a pass leaves, as bytes.
  std::vector<std::byte> run() {
    const Values x = both_.draw(3 * tokens * 3 * width);
    Values all;
    both_.gpu.run({tokens}, [&](Pass& pass) {
      kept_ = {BothBackends::input(pass, x, 3 * width)};
      last_ = any_part();
      for (Size stream = 0; stream < std::ssize(streams_);) {
        std::optional<Pass::Scope> scope;
        is_passing_ = below(2) == 0;
        if (is_passing_) scope.emplace(pass);
        for (Size i = below(4); i > 0; --i) change(pass);
        stream += store_some(pass, stream);
        if (is_passing_) last_ = any_part();
      }
      for (const Tensor result : kept_) append_values(pass, result, all);
      return Tensor{};
    });
    const auto floats = std::as_bytes(std::span(all));
    std::vector bytes(floats.begin(), floats.end());
    for (const CacheStream& stream : streams_) {
      std::ranges::copy(both_.gpu.stored(stream), std::back_inserter(bytes));
    }
    return bytes;
  }

  [[nodiscard]] Size kernels() const { return kernels_of(*both_.gpu.on_gpu); }

 private:
  Size below(Size count) { return static_cast<Size>(random_() % count); }

  Tensor any_part() {
    const Tensor all = kept_[0].with_cols(width * (below(3) == 0 ? 1 + below(2) : 3));
    const Tensor rows = all.row_range(below(4) * tokens / 2 + below(2), tokens);
    return rows.col_range(below((all.cols - width) / 8 + 1) * 8, width);
  }

  Tensor next_input() { return last_ = below(3) == 0 ? any_part() : last_; }

  Tensor keep(Tensor result) {
    if (!is_passing_) kept_.push_back(result);
    return result;
  }

  void change(Pass& pass) {
    const Tensor x = next_input();
    const Tensor part = x.col_range(below(3) * 7, 16);
    const Size op = below(7);
    if (op == 0) rms(pass, part, 0.1F);
    if (op == 1) norm_in_place(pass, x, weights_);
    if (op == 2) last_ = keep(norm(pass, x, weights_));
    if (op == 3) {
      RopeTable half_split = rope_table(pass, rope_);
      half_split.interleaved = false;
      rotate_first(pass, part, half_split);
    }
    if (op == 4) rotate_last(pass, x, rope_table(pass, rope_));
    if (op < 5) return;
    // Back from memory that is free at once.
    const Pass::Scope scope(pass);
    const Tensor copy = norm(pass, x, weights_);
    last_ = any_part();
    const Size cols = op == 5 ? width : width / 2;
    pass.backend().norm({copy.first_cols(cols), {.epsilon = 0.1F}, last_.first_cols(cols)});
  }

  // Returns the number of streams.
  Size store_some(Pass& pass, Size stream) {
    const CacheRows rows = store(pass, streams_[stream], next_input());
    if (streams_[stream].block != 4) return 1;
    const CacheRows gates = store(pass, streams_[stream + 1], next_input());
    const Tensor pooled = keep(compress(pass, rows, gates, bias_, true));
    if (below(2) == 0) rms(pass, pooled, 0.1F);
    return 2;
  }

  const CacheStream pending_{.width = width, .block = 4, .keep = 4};
  const CacheStream window_{.width = width, .block = 1, .keep = 3};
  const std::vector<CacheStream> streams_ =
      with_ids({window_,
                {.width = width, .format = Format::f16, .int8_width = 20},
                pending_,
                pending_,
                window_,
                {.width = width, .format = Format::q8_0},
                window_,
                {.width = width, .format = Format::mxfp4}});
  BothBackends both_;
  std::mt19937 random_;
  const Rope rope_{{1, 0.3, 0.01, 0.2}, 1.2F, true};
  const Norm weights_{both_.vector(both_.draw(width), width), 0.1F};
  const Tensor bias_ = both_.vector(both_.draw(4 * width), width);
  std::vector<Tensor> kept_;
  Tensor last_;
  bool is_passing_ = false;
};

TEST(GpuRows, GiveTheSameBitsTogetherAsApart) {
  RandomRowOps together(true, 1);
  RandomRowOps apart(false, 1);
  for (int pass = 0; pass < 60; ++pass) ASSERT_TRUE(together.run() == apart.run()) << pass;
  EXPECT_LT(together.kernels(), apart.kernels() * 3 / 4);
}

TEST(GpuRows, OfMoreChainsThanAJobHoldsTakeAnotherLaunch) {
  BothBackends both(Precision::fast);
  const Values x = both.draw(Size{cuda::most_chains + 1} * 9);
  EXPECT_TRUE(both.agree({1}, 1e-5, [&](Pass& pass) {
    const Tensor rows = BothBackends::input(pass, x, 9);
    for (Size i = 0; i < rows.rows; ++i) rms(pass, rows.row_range(i, 1), 0.1F);
    return rows;
  }));
  EXPECT_EQ(kernels_of(*both.gpu.on_gpu), 2);
}

}  // namespace
}  // namespace kogia::test
