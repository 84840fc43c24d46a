#include "ops/attention/attention.h"

#include <cmath>

#include "both_backends.h"
#include "ops/attention/compress.h"
#include "ops/rope.h"
#include "tensor/numbers.h"

namespace kogia::test {
namespace {

CacheStream numbered(CacheStream stream, Size id, Precision precision = Precision::fast) {
  if (precision == Precision::exact) stream.format = Format::f32, stream.int8_width = 0;
  stream.id = id;
  return stream;
}

// Gives each stream random rows, the same ones for the same lengths.
std::vector<CacheRows> extend_all(Pass& pass, std::span<const CacheStream> streams) {
  std::minstd_rand random(pass.plan().tokens().back().index + 1);
  std::vector<CacheRows> all;
  for (const CacheStream& stream : streams) {
    const FloatView fresh =
        pass.arena().matrix(pass.plan().blocks(stream.stride).tensor.rows, stream.width);
    for (float* value = fresh.data; value < fresh.row(fresh.rows); ++value) {
      *value = static_cast<float>(random() % 4001) / 1000 - 2;
    }
    all.push_back(store(pass, stream, pass.backend().from_host(Tensor::of(fresh))));
  }
  return all;
}

void read_past(Side& side, const std::vector<Size>& lengths) {
  side.run(lengths, [&](Pass& pass) {
    extend_all(pass, side.caches[0].streams());
    return Tensor{};
  });
}

TEST(GpuOps, StoresRowsWithTheHostsBits) {
  const std::vector streams = {
      numbered({.width = 70}, 0),
      numbered({.width = 33, .format = Format::f16}, 1),
      numbered({.width = 512, .stride = 4, .format = Format::f16, .int8_width = 448}, 2),
      numbered({.width = 77, .block = 1, .keep = 20, .format = Format::f16, .int8_width = 71}, 3),
      numbered({.width = 96, .format = Format::q8_0}, 4),
      numbered({.width = 128, .stride = 4, .format = Format::mxfp4}, 5),
      numbered({.width = 128, .format = Format::mxfp4, .skips_hadamard = true}, 6),
      numbered({.width = 80, .stride = 2, .format = Format::nvfp4}, 7)};
  BothBackends both(Precision::fast, streams);
  for (const Size tokens : {270, 1, 3}) {
    read_past(both.host, {tokens, 2});
    read_past(both.gpu, {tokens, 2});
  }
  for (const CacheStream& stream : streams) {
    EXPECT_TRUE(both.gpu.stored(stream) == both.host.stored(stream)) << stream.id;
  }
}

// From scales that are subnormal to those that would overflow.
TEST(GpuOps, StoresNvfp4OfAnySizeWithTheHostsBits) {
  const std::vector streams = {numbered({.width = 1024, .format = Format::nvfp4}, 0)};
  BothBackends both(Precision::fast, streams);
  Values row = both.draw(1024);
  for (int i = 0; i < 1024; ++i) row[i] = std::ldexp(row[i], i / 32 - 16);
  for (Side* side : {&both.host, &both.gpu}) {
    side->run({1}, [&](Pass& pass) {
      store(pass, streams[0], BothBackends::input(pass, row, 1024));
      return Tensor{};
    });
  }
  EXPECT_TRUE(both.gpu.stored(streams[0]) == both.host.stored(streams[0]));
}

// Over all columns, as V4 does, and as MLA does over those that RoPE leaves.
TEST(GpuOps, NormsRotatesAndStoresInOneKernel) {
  const std::vector streams = {numbered({.width = 150}, 0)};
  const Rope rope{{1, 0.3, 0.01}, 1.2F, true};
  for (const Size normed : {150, 144}) {
    BothBackends both(Precision::exact, streams);
    const Norm weights{both.vector(both.draw(normed), normed), 1e-6F};
    const Values x = both.draw(Size{5} * 150);
    const Values queries = both.draw(Size{5} * 150, 0.1F);
    EXPECT_TRUE(both.agree({3, 2}, 1e-5, [&](Pass& pass) {
      const CacheRows rows = norm_rope_store(pass, streams[0], BothBackends::input(pass, x, 150),
                                             weights, rope_table(pass, rope));
      return attend(pass, BothBackends::input(pass, queries, 150), {{rows}}, {1, 150, 1});
    }));
  }
}

// In each of attention's kernels: wide, narrow, and for odd widths.
TEST(GpuOps, AttendsWithFloat16QueriesOfAnySize) {
  const Rope rope{{1, 0.3, 0.01}, 1.2F, true};
  for (const Size width : {512, 64, 38}) {
    constexpr Size heads = 16;
    const std::vector streams = {
        numbered({.width = width, .format = Format::f16, .int8_width = width == 512 ? 448 : 0}, 0)};
    cuda::Rules rules = small_rules();
    rules.processors = 1;
    BothBackends both(Precision::fast, streams, rules);
    const Values raw = both.draw(43 * heads * width, 1e9F);
    EXPECT_TRUE(both.agree({40, 3}, 0.02, [&](Pass& pass) {
      const Tensor queries = rms_and_rotate(pass, BothBackends::input(pass, raw, width), 1e-6F,
                                            rope_table(pass, rope));
      EXPECT_EQ(queries.format == Format::f16, queries.location == Location::device);
      return attend(pass, queries, {{extend_all(pass, streams)[0]}},
                    {1, width, 1 / std::sqrt(static_cast<float>(width))});
    })) << width;
  }
}

TEST(GpuOps, Compresses) {
  for (const Size ratio : {4, 128}) {
    const CacheStream pending{.width = 40, .block = ratio, .keep = ratio == 4 ? 4 : 0};
    const std::vector streams = {numbered(pending, 0), numbered(pending, 1)};
    BothBackends both(Precision::fast, streams);
    const Tensor bias = both.vector(both.draw(ratio * 40), 40);
    for (const Size tokens : {2 * ratio + 3, ratio - 3}) {
      EXPECT_TRUE(both.agree({tokens, ratio}, 1e-5, [&](Pass& pass) {
        const std::vector<CacheRows> rows = extend_all(pass, streams);
        return compress(pass, rows[0], rows[1], bias, ratio == 4);
      }));
    }
  }
}

struct AttentionCase {
  const char* name;
  Size heads, kv_heads, key_width, value_width, int8_width, window, top_k, past, chunk;
  bool own_values = false;
  Size second_stride = 0;  // of compressed entries beside the window, with sinks
  Size processors = 0;     // with one, no long pass is cut, and its blocks are large
  bool second_in_fp4 = false;
};

// Two sequences, with the case's past and with one token.
struct AttentionSetup {
  AttentionSetup(const AttentionCase& shape, Precision precision)
      : c(shape), streams(streams_of(precision)), both(precision, streams, rules()) {
    read_past(both.host, {c.past, 1});
    read_past(both.gpu, {c.past, 1});
  }

  [[nodiscard]] std::vector<CacheStream> streams_of(Precision precision) const {
    const CacheStream first{.width = c.kv_heads * c.key_width,
                            .block = c.window > 0 ? 1 : 0,
                            .keep = c.window,
                            .format = Format::f16,
                            .int8_width = c.int8_width};
    CacheStream second = first;
    if (c.second_stride > 0) second.block = second.keep = 0, second.stride = c.second_stride;
    if (c.second_in_fp4) second.format = Format::nvfp4, second.int8_width = 0;
    return {numbered(first, 0, precision), numbered(second, 1, precision)};
  }

  [[nodiscard]] cuda::Rules rules() const {
    cuda::Rules own = small_rules();
    own.processors = c.processors;
    return own;
  }

  // Every other row from the last, for tokens that have more than they may choose.
  [[nodiscard]] Tensor chosen(Pass& pass) const {
    const std::span<const Place> tokens = pass.plan().tokens();
    const IndexView lists = pass.arena().matrix<std::int32_t>(std::ssize(tokens), c.top_k);
    for (Size i = 0; i < lists.rows * c.top_k; ++i) {
      const Size count = (tokens[i / c.top_k].index + 1) / streams[1].stride;
      const Size place = i % c.top_k;
      lists.data[i] =
          static_cast<int>(count > 2 * c.top_k ? count - 2 * (c.top_k - place) + 1 : place);
    }
    return pass.backend().from_host(Tensor::of(lists));
  }

  // With a rope, through the composite op.
  Tensor attend_with(Pass& pass, const std::vector<CacheRows>& rows, const Values& queries,
                     float scale = 2, const Rope* rope = nullptr) const {
    Entries recent{rows[0], c.window, {}, c.own_values ? rows[1] : CacheRows{}};
    Entries blocks{rows[1]};
    if (c.top_k > 0) (c.second_stride > 0 ? blocks : recent).selection.chosen = chosen(pass);
    const Tensor own = BothBackends::input(pass, queries, c.key_width);
    const Heads heads{c.kv_heads, c.value_width, scale / std::sqrt(static_cast<float>(c.key_width)),
                      c.second_stride > 0 ? sinks : Tensor{}};
    const auto over = [&](std::initializer_list<Entries> entries) {
      if (rope == nullptr) return attend(pass, own, entries, heads);
      return attend_and_rotate(pass, own, entries, heads, rope_table(pass, *rope).backwards());
    };
    return c.second_stride > 0 ? over({recent, blocks}) : over({recent});
  }

  Values draw_queries(Size tokens, float spread = 1) {
    return both.draw(tokens * c.heads * c.key_width, spread);
  }

  AttentionCase c;
  std::vector<CacheStream> streams;
  BothBackends both;
  Tensor sinks = both.vector(both.draw(c.heads), c.heads);
};

class GpuAttention : public testing::TestWithParam<AttentionCase> {};

TEST_P(GpuAttention, MatchesTheHost) {
  for (const Precision precision : {Precision::fast, Precision::exact}) {
    AttentionSetup setup(GetParam(), precision);
    for (const Size tokens : {Size{1}, GetParam().chunk}) {
      const Values queries = setup.draw_queries(tokens + 1);
      EXPECT_TRUE(setup.both.agree({tokens, 1}, precision == Precision::exact ? 1e-4 : 0.02,
                                   [&](Pass& pass) {
                                     return setup.attend_with(pass, extend_all(pass, setup.streams),
                                                              queries);
                                   }))
          << tokens << " tokens";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, GpuAttention,
    testing::Values(
        AttentionCase{"Mha", 3, 3, 10, 10, 0, 0, 0, 300, 45, true},
        AttentionCase{"Gqa", 8, 2, 64, 64, 0, 0, 0, 140, 40, true},
        AttentionCase{"GqaWindow", 6, 2, 128, 128, 0, 50, 0, 70, 37, true, 0, 1},
        AttentionCase{"GqaPadded", 10, 2, 80, 80, 0, 0, 0, 10, 30, true, 0, 1},
        AttentionCase{"GqaOfTwoSlices", 4, 1, 256, 256, 0, 0, 0, 70, 32, true, 0, 1},
        AttentionCase{"FewBlocks", 1, 1, 24, 24, 0, 0, 0, 200, 20, true},
        AttentionCase{"ManyParts", 1, 1, 8, 8, 0, 0, 0, 4500, 2, true, 0, 200},
        AttentionCase{"Latent", 40, 1, 576, 512, 512, 0, 0, 70, 2},
        AttentionCase{"LatentInF16", 2, 1, 576, 512, 0, 0, 0, 40, 23, false, 0, 1},
        AttentionCase{"SmallLatent", 70, 1, 136, 120, 120, 0, 0, 40, 16},
        AttentionCase{"OddLatent", 5, 1, 29, 23, 23, 0, 37, 90, 20},
        AttentionCase{"Csa", 64, 1, 512, 512, 448, 40, 20, 200, 2, false, 4},
        AttentionCase{"Csa2", 20, 1, 512, 512, 448, 40, 40, 200, 2, false, 2, 0, true},
        AttentionCase{"Csa2Uncut", 2, 1, 512, 512, 448, 10, 4, 40, 16, false, 1, 1, true},
        AttentionCase{"Csa2OddRows", 3, 1, 48, 48, 40, 9, 40, 70, 16, false, 1, 0, true},
        AttentionCase{"Csa2OddWindow", 3, 1, 48, 48, 42, 9, 20, 70, 3, false, 1, 0, true},
        AttentionCase{"LatentUncut", 2, 1, 576, 512, 512, 0, 0, 30, 16, false, 0, 1},
        AttentionCase{"CsaUncut", 2, 1, 512, 512, 448, 10, 4, 40, 16, false, 4, 1},
        AttentionCase{"HcaUncut", 2, 1, 512, 512, 448, 20, 0, 130, 16, false, 128, 1},
        AttentionCase{"HcaPartlyCut", 9, 1, 20, 20, 14, 40, 0, 120, 17, false, 128, 40},
        AttentionCase{"Hca", 9, 1, 20, 20, 14, 7, 0, 120, 30, false, 128}),
    [](const auto& one) { return one.param.name; });

// Gives a float16 tensor as float32.
Tensor widened(Pass& pass, Tensor x) {
  const auto* const halves = reinterpret_cast<const std::uint16_t*>(pass.backend().to_host(x).data);
  const FloatView floats = pass.arena().matrix(x.rows, x.cols);
  std::transform(halves, halves + x.rows * x.cols, floats.data, decode_f16);
  return pass.backend().from_host(Tensor::of(floats));
}

// At the released widths. A long pass ends with the wide kernel, or with the merge of its parts.
TEST(GpuOps, AttentionRotatesItsResultAndNarrowsItInLongPasses) {
  using cuda::Kernel;
  const Rope rope{std::vector(32, 0.01), 1.2F, true};
  for (const auto& [shape, last] :
       {std::pair{AttentionCase{"Csa", 64, 1, 512, 512, 448, 33, 8, 70, 16, false, 4, 8},
                  Kernel::attend_wide},
        {{"Csa2", 64, 1, 512, 512, 448, 33, 8, 70, 16, false, 1, 8, true}, Kernel::attend_wide},
        {{"Hca", 16, 1, 512, 512, 448, 128, 0, 600, 16, false, 4, 2}, Kernel::attend_wide},
        {{"Mla", 4, 1, 576, 512, 512, 0, 0, 600, 16, false, 0, 4}, Kernel::merge}}) {
    SCOPED_TRACE(shape.name);
    AttentionSetup setup(shape, Precision::fast);
    for (const Size tokens : {Size{1}, shape.chunk}) {
      const Values queries = setup.draw_queries(tokens + 1);
      const Kernel newest = tokens > 1 ? last : Kernel::merge;
      EXPECT_TRUE(setup.both.agree({tokens, 1}, 0.02, [&](Pass& pass) {
        const Tensor out =
            setup.attend_with(pass, extend_all(pass, setup.streams), queries, 2, &rope);
        if (out.location == Location::host) return out;
        EXPECT_NE(setup.both.gpu.on_gpu->queue().newest(newest), nullptr);
        EXPECT_EQ(out.format, tokens > 1 ? Format::f16 : Format::f32);
        return tokens > 1 ? widened(pass, out) : out;
      }));
    }
  }
}

TEST(GpuOps, AttentionTakesQueriesOfAnySize) {
  AttentionSetup setup({"Hca", 4, 1, 512, 512, 448, 40, 0, 130, 16, false, 128, 1},
                       Precision::fast);
  for (const Size tokens : {1, 16}) {
    for (const float size : {1e9F, 1e-20F}) {
      const Values queries = setup.draw_queries(tokens + 1, size);
      EXPECT_TRUE(setup.both.agree({tokens, 1}, 0.02, [&](Pass& pass) {
        return setup.attend_with(pass, extend_all(pass, setup.streams), queries, 2 / size);
      })) << size;
    }
  }
}

// The shallow sequence's parts are merged by more lanes when the deep one is there.
TEST(GpuOps, AttentionGivesATokenTheSameBitsInAnyBatch) {
  const AttentionCase shape{"Mla", 3, 1, 40, 32, 32, 0, 0, 300, 1, false, 0, 100};
  std::array<Values, 2> results;
  for (const Size others : {0, 15}) {
    AttentionSetup setup(shape, Precision::fast);
    read_past(setup.both.gpu, {1, 1200});
    const Values queries = setup.draw_queries(16);
    const Values rows = setup.both.draw(16 * shape.key_width);
    const auto first = [&](const Values& all) {
      return Values(all.begin(), all.begin() + std::ssize(all) / 16 * (1 + others));
    };
    results[others / 15] = setup.both.gpu.run(
        others > 0 ? std::vector{Size{1}, others} : std::vector{Size{1}}, [&](Pass& pass) {
          const CacheRows stored = store(pass, setup.streams[0],
                                         BothBackends::input(pass, first(rows), shape.key_width));
          return setup.attend_with(pass, {stored, {}}, first(queries)).row_range(0, shape.heads);
        });
  }
  EXPECT_EQ(results[0], results[1]);
}

TEST(GpuOps, HeadsTooWideAreRefused) {
  for (const auto& [width, message] : {std::pair{520, "at most 512"}, {4096, "shared memory"}}) {
    const std::vector streams = {numbered({.width = width}, 0)};
    BothBackends both(Precision::exact, streams);
    const auto op = [&, cols = width](Pass& pass) {
      return attend(pass, BothBackends::input(pass, both.draw(cols), cols),
                    {Entries{extend_all(pass, streams)[0]}}, {1, cols == 520 ? cols : 8, 1});
    };
    EXPECT_THAT(error_of([&] { both.gpu.run({1}, op); }), testing::HasSubstr(message));
  }
}

}  // namespace
}  // namespace kogia::test
