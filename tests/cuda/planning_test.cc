// How the host deals out the GPU's memory and processors.

#include <map>
#include <set>

#include "backend/cuda/attention/cuts.h"
#include "both_backends.h"

namespace kogia::test {
namespace {

// Of that many times 64 bytes.
CacheStream stream_with_pages(Size size) { return {.width = 16 * size, .block = 1}; }

class GpuPages : public testing::Test {
 protected:
  std::shared_ptr<PagePool> pool_of(Size budget) {
    return std::make_shared<CudaPagePool>(std::make_shared<CudaBackend>(cpu), budget);
  }

  CpuBackend cpu{default_kernels(), 1, Precision::fast};
};

std::vector<SharedPage> take_all(PagePool& pool, Size size) {
  std::vector<SharedPage> pages;
  EXPECT_THAT(error_of([&] {
                for (;;) pages.push_back(pool.take(stream_with_pages(size)));
              }),
              testing::HasSubstr("the cache has filled"));
  return pages;
}

TEST_F(GpuPages, MemoryThatOneSizeHasUsedServesEveryOther) {
  constexpr Size budget = 10 << 20;  // in three blocks
  const auto pool = pool_of(budget);
  std::mt19937 random(3);
  for (const Size size : {148, 590, 68, 1000, 148}) {
    std::vector<SharedPage> pages = take_all(*pool, size);
    EXPECT_GT(std::ssize(pages), budget / (64 * size) - 3);
    EXPECT_LE(pool->bytes_in_use(), budget);
    std::shuffle(pages.begin(), pages.end(), random);
    // One that stays costs no more than its own place.
    pages.resize(1);
    EXPECT_GT(std::ssize(take_all(*pool, 256)), (budget - 64 * size) / (Size{64} * 256) - 4);
  }
  EXPECT_EQ(pool->bytes_in_use(), 0);
}

TEST_F(GpuPages, NeverOverlap) {
  const auto pool = pool_of(8 << 20);
  std::mt19937 random(5);
  std::vector<SharedPage> pages(200);
  std::map<std::byte*, std::byte*> ends;
  for (int step = 0; step < 5000; ++step) {
    SharedPage& page = pages[random() % pages.size()];
    ends.erase(page.get());
    page.reset();
    const auto size = static_cast<Size>(1 + random() % 800);
    page = pool->take(stream_with_pages(size));
    const auto [own, is_new] = ends.emplace(page.get(), page.get() + 64 * size);
    ASSERT_TRUE(is_new);
    ASSERT_TRUE(own == ends.begin() || std::prev(own)->second <= own->first);
    ASSERT_TRUE(std::next(own) == ends.end() || own->second <= std::next(own)->first);
  }
}

cuda::AttentionPiece one_token(int token, int entries, int second_entries = 0) {
  return {token, 1, {}, {}, {entries, second_entries}, 0, 0, 0, 0, 0};
}

// V3's 128 heads: a reply at a depth of 100,000 after the first 128 tokens of a prompt.
TEST(GpuCuts, ADeepTokenInALongPassIsSpreadOverTheProcessors) {
  constexpr Size head_blocks = 2;
  std::vector<cuda::AttentionPiece> wholes;
  for (int token = 0; token <= 128; ++token) {
    wholes.push_back(one_token(token, token == 128 ? 100'000 : token + 1));
  }
  const Size tiles = cuda::all_tiles(wholes);
  const cuda::AttentionCuts cuts = cuda::cut_by_share(wholes, {132, 1, head_blocks});
  Size covered = 0;
  for (const cuda::AttentionPiece& piece : cuts.pieces) {
    covered += piece.part_tiles + (piece.first_part < piece.longer_parts ? 1 : 0);
    EXPECT_LE(piece.part_tiles, 2 * head_blocks * tiles / 132);
  }
  EXPECT_EQ(covered, tiles);
  EXPECT_EQ(cuts.pieces[0].first_token, 128);
  // The prompt's tokens need no room for parts.
  EXPECT_EQ(cuts.all_parts, cuts.cut_tokens[0].count);
  EXPECT_EQ(cuda::cut_by_share(wholes, {1, 1, head_blocks}).all_parts, 0);
}

// At a million tokens: V4's HCA, and MLA with 16 and 128 heads.
TEST(GpuCuts, ADecodedTokenFillsAllProcessorsFromOneRow) {
  for (const auto& [whole, head_blocks] : {std::pair{one_token(0, 128, 8192), 4},
                                           {one_token(0, 1 << 20), 1},
                                           {one_token(0, 1 << 20), 8}}) {
    for (const Size resident : {1, 3, 6}) {
      const cuda::AttentionCuts cuts = cuda::cut_alike({&whole, 1}, {132, resident, head_blocks});
      EXPECT_GE(cuts.all_parts * head_blocks, 128);
      EXPECT_GE(cuts.piece_parts, cuts.all_parts);
      EXPECT_EQ(cuts.pieces.size(), 1U);
    }
  }
}

// Their sizes set the launches' shapes, and a graph must be changed when those change.
TEST(GpuCuts, TablesSeldomChangeSizeAsABatchGrows) {
  std::set<std::pair<std::size_t, std::size_t>> sizes;
  for (int step = 0; step < 500; ++step) {
    std::vector<cuda::AttentionPiece> wholes(32);
    for (int t = 0; t < 32; ++t) wholes[t] = one_token(t, 200 + 37 * t + step);
    const cuda::AttentionCuts cuts = cuda::cut_by_share(wholes, {132, 3, 4});
    sizes.emplace(cuts.pieces.size(), cuts.cut_tokens.size());
  }
  EXPECT_LE(sizes.size(), 5U);
}

}  // namespace
}  // namespace kogia::test
