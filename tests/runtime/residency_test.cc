// Where weights live changes the speed, and never the bits.

#include <numeric>
#include <thread>

#include "cases.h"
#include "io/config/config_file.h"
#include "runtime/chunks.h"
#include "runtime/prefill.h"
#include "support/synthetic_machine.h"

namespace kogia::test {
namespace {

class Residence : public testing::TestWithParam<std::string> {
 protected:
  static Engine load(const MemoryRules& memory = {}, int threads = 2) {
    return {data_path("models") / GetParam(),
            {.threads = threads},
            default_kernels(),
            ignore_progress,
            memory};
  }

  static std::vector<float> scores(Engine& engine) {
    std::vector<TokenId> ids(40);
    std::iota(ids.begin(), ids.end(), 0);
    return kogia::score(engine, ids, ignore_progress);
  }

  // Of the matrices that are multiplied.
  static Size bytes(const Engine& engine, bool experts, bool repacked) {
    Size total = 0;
    for (const auto& [id, weight] : engine.model().registry().weights) {
      if (weight.repacked == nullptr || engine.model().looks_up(id)) continue;
      total += (id.expert >= 0) == experts && weight.is_repacked() == repacked ? weight.bytes() : 0;
    }
    return total;
  }
};

TEST_P(Residence, OnlyWhatFitsIsRepacked) {
  Engine roomy = load();
  EXPECT_EQ(bytes(roomy, false, false) + bytes(roomy, true, false), 0);
  EXPECT_FALSE(roomy.weights().streams_experts());
  const Size dense = bytes(roomy, false, true);

  Engine tight = load({[&] { return 2 * dense + 2; }});
  EXPECT_EQ(bytes(tight, false, true), dense);
  EXPECT_EQ(bytes(tight, true, true), 0);
  EXPECT_TRUE(tight.weights().streams_experts());
  const MemorySplit split = split_for_streaming(tight.config(), 0, tight.weights().spare_memory());
  EXPECT_EQ(tight.chunks().longest, split.chunk);
  EXPECT_EQ(tight.weights().cache_budget(0), split.cache_bytes);
  EXPECT_EQ(scores(tight), scores(roomy));
  tight.cpu().wave_bytes = 1;
  EXPECT_EQ(scores(tight), scores(roomy));

  Engine starved = load({[&] { return dense; }});
  EXPECT_EQ(bytes(starved, false, true) + bytes(starved, true, true), 0);
  EXPECT_EQ(scores(starved), scores(roomy));
}

TEST_P(Residence, ExpertsMoveInTheBackgroundWhileMemoryLasts) {
  Engine plain = load();
  const std::vector<float> expected = scores(plain);
  for (const int enough_for : {5, 1'000'000}) {
    std::atomic<int> asked = 0;
    const auto available = [&] {
      std::this_thread::sleep_for(std::chrono::microseconds(200));  // so that both run at once
      return asked++ <= enough_for ? Size{1} << 40 : 0;
    };
    Engine engine = load({available, 0});
    for (int run = 0; run < 3; ++run) EXPECT_EQ(scores(engine), expected);
    engine.finish_loading();
    EXPECT_GT(bytes(engine, true, true), 0);
    EXPECT_EQ(bytes(engine, true, false) > 0, enough_for == 5);
    EXPECT_EQ(scores(engine), expected);
    const Engine dropped_at_once = load({available, 0});
  }
}

TEST_P(Residence, FourNodesShareOneCopy) {
  Engine plain = load();
  const SyntheticMachine machine("package:4 [numa] core:1 pu:2");
  Engine spread = load({}, 4);
  EXPECT_EQ(scores(spread), scores(plain));
  // Each node's slabs lie one after another, and hold only its share of the rows.
  std::vector<const std::byte*> next(4);
  for (const auto& [id, weight] : spread.model().registry().weights) {
    if (id.expert < 0) continue;
    for (Size node = 0; node < 4; ++node) {
      const std::byte* const slab = weight.repacked->slabs.at(node);
      EXPECT_TRUE(next[node] == nullptr || next[node] == slab);
      Weight share = weight;
      share.rows = std::clamp<Size>(weight.rows - node * weight.repacked->slab_rows, 0,
                                    weight.repacked->slab_rows);
      next[node] = slab + round_up(default_kernels().repacked_bytes(share), 64);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Models, Residence, testing::Values("v2", "v32-released", "v4-released"),
                         case_name);

TEST(DefaultChunk, GrowsForManyOrStreamedExpertsWhileMemoryAllows) {
  constexpr Size plenty = Size{64} << 30;
  EXPECT_EQ(default_chunk(read_config(data_path("models/gqa/config.json")), false, plenty), 512);
  ModelConfig flash = read_config(data_path("../../benchmarks/v4-flash-slice.json"));
  EXPECT_EQ(default_chunk(flash, false, plenty), 1024);
  EXPECT_EQ(default_chunk(flash, true, plenty), 4096);
  flash.router.experts = 256;
  EXPECT_EQ(default_chunk(flash, false, plenty), 4096);
  EXPECT_EQ(default_chunk(flash, false, Size{4} << 30), 1024);
  EXPECT_EQ(default_chunk(flash, true, 0), 512);
}

TEST(DefaultChunk, OfStreamedExpertsTakesRoomFromTheCacheButNeverOverrunsMemory) {
  const ModelConfig flash = read_config(data_path("../../benchmarks/v4-flash-slice.json"));
  const Size each = token_bytes(flash);
  for (Size spare = 700 * each; spare < 20'000 * each; spare += spare / 16) {
    const MemorySplit split = split_for_streaming(flash, 0, spare);
    EXPECT_LE(split.chunk * each + split.cache_bytes, spare);
    EXPECT_GE(split.cache_bytes, spare / 4);
    EXPECT_LE(split.cache_bytes, spare / 2);
  }
  const Size tight = 1400 * each;
  EXPECT_EQ(split_for_streaming(flash, 0, tight).chunk, 1024);
  EXPECT_EQ(split_for_streaming(flash, 512, tight).chunk, 512);
  EXPECT_EQ(split_for_streaming(flash, 512, tight).cache_bytes, tight / 2);
}

TEST(Chunks, ShortenTowardsAPromptsEndOnlyInAPipeline) {
  const auto lengths = [](const Chunks& chunks, Size left) {
    std::vector<Size> all;
    while (left > 0) left -= all.emplace_back(chunks.next(left));
    return all;
  };
  using testing::ElementsAre;
  EXPECT_THAT(lengths({512}, 1100), ElementsAre(512, 512, 76));
  EXPECT_THAT(lengths({512, 256, 2}, 2600), ElementsAre(512, 512, 384, 256, 256, 256, 256, 168));
  EXPECT_EQ((Chunks{512, 128, 2}.next(2600)), 256);
  EXPECT_THAT(lengths({50, 128, 4}, 120), ElementsAre(50, 50, 20));

  ModelConfig flash = read_config(data_path("../../benchmarks/v4-flash-slice.json"));
  EXPECT_EQ(shortest_chunk(flash, 1), 256);
  EXPECT_EQ(shortest_chunk(flash, 64), 1024);
  EXPECT_EQ(shortest_chunk(read_config(data_path("models/gqa/config.json")), 64), 128);
}

}  // namespace
}  // namespace kogia::test
