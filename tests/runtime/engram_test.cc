// Engram's tables stay in their files, and its rows depend on the ids before a segment.

#include "ops/engram.h"

#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "base/fs/files.h"
#include "base/json.h"
#include "io/safetensors/safetensors.h"
#include "kernels/random_matrix.h"
#include "kogia/plan.h"
#include "runtime/prefill.h"
#include "sequence_fixture.h"

namespace kogia::test {
namespace {

TEST(Segments, BringTheIdsBeforeThemThroughAnyCuts) {
  std::vector<TokenId> ids(60);
  std::iota(ids.begin(), ids.end(), 100);
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    for (Segment part{.ids = ids}; part.length() > 0;) {
      for (Size i = -std::min(part.ahead, Segment::most_before); i < part.length(); ++i)
        ASSERT_EQ(part.id(i), ids[part.ahead + i]);
      part = part.part(
          {std::min<Size>(static_cast<Size>(random() % 10), part.length()), part.length()});
    }
  }
}

TEST(LookUp, GivesRowsOfAnyFormat) {
  std::mt19937 random(1);
  CpuBackend cpu(default_kernels(), 2, Precision::fast);
  const StepScope step(cpu, 0);
  Pass pass(step, {});
  for (const Format format : {Format::bf16, Format::fp8, Format::fp4, Format::q4_k}) {
    const RandomMatrix matrix(random, format, 300, 256);
    const FloatView all = cpu.arena().matrix(300, 256);
    cpu.kernels.decode_rows(matrix.weight(), 0, all, cpu.arena());
    const IndexView rows = cpu.arena().matrix<std::int32_t>(67, 3);
    std::generate_n(rows.data, 201, [&] { return static_cast<std::int32_t>(random() % 300); });
    const FloatView found = look_up(pass, matrix.weight(), rows).with_cols(256).host();
    for (Size i = 0; i < found.rows; ++i) {
      ASSERT_TRUE(std::equal(found.row(i), found.row(i + 1), all.row(rows.data[i])))
          << format_name(format) << ' ' << i;
    }
  }
}

TEST(LookUp, ReadsExpectedRowsAndTheirScalesAndNoOthers) {
  constexpr Size spacing = 2048;  // rows, so that their scales lie in different pages
  constexpr Size count = 200;
  constexpr Size values = count * spacing * 256;
  TemporaryFolder folder;
  const std::filesystem::path path = folder.write("table", "");
  std::filesystem::resize_file(path, values + values / 32);
  const MappedFile file(path);
  const std::byte* const data = file.bytes().data();
  advise_scattered_reads(file.bytes(), false);
  const Weight table{Format::fp8, count * spacing, 256, data, {data + values, Format::e8m0, 1, 32}};
  const auto is_cached = [&](Size row) {
    return seems_cached(data + row * 256) && seems_cached(table.scales.data + row * 8);
  };
  CpuBackend cpu(default_kernels(), 1, Precision::fast);
  std::vector<std::int32_t> rows(count);
  for (Size i = 0; i < count; ++i) rows[i] = static_cast<std::int32_t>(i * spacing);
  if (is_cached(0)) GTEST_SKIP() << "this system does not say what it has cached";
  cpu.expect_rows(table, std::span(rows).first(10));
  cpu.expect_rows(table, std::span(rows).subspan(10));
  for (int wait = 0; wait < 1000 && !std::ranges::all_of(rows, is_cached); ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  if (std::ranges::none_of(rows, is_cached)) {
    read_ahead(data, 1);
    if (!seems_cached(data)) GTEST_SKIP() << "this file system does not read holes ahead";
  }
  EXPECT_TRUE(std::ranges::all_of(rows, is_cached));
  cpu.look_up(table, rows, cpu.tensor(count, 256));
  for (const std::int32_t row : rows) EXPECT_FALSE(seems_cached(data + (row + spacing / 2) * 256));
}

class EngramModel : public LongModel {
 protected:
  EngramModel() { std::filesystem::copy(data_path("models/v41"), path); }

  [[nodiscard]] Engine load(const ModelOptions& options = {.threads = 1}) const {
    return {path, options, default_kernels(), ignore_progress};
  }

  std::filesystem::path config_with_large_tables() {
    Json config = read_json(path / "config.json");
    config["text_config"]["engram_vocab_size"] = 100'000'000;  // for 27 GB of tables
    config["text_config"]["engram_num_embeddings"] = {400'000'132, 400'000'404};
    return folder.write("config.json", config.dump());
  }

  // Calls change(bytes) on each of the tables' values, and saves them.
  void change_tables(const std::function<void(std::span<char>)>& change) {
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      if (entry.path().extension() != ".safetensors") continue;
      std::string file = read_file(entry.path(), 1 << 24);
      const auto bytes = std::as_bytes(std::span(file));
      for (const StoredTensor& tensor : parse_safetensors(bytes, "model")) {
        if (tensor.name.ends_with("engram.embed.weight"))
          change(std::span(file).subspan(tensor.bytes.data() - bytes.data(), tensor.bytes.size()));
      }
      folder.write("model/" + entry.path().filename().string(), file);
    }
  }
};

TEST_F(EngramModel, NeedsItsTokenizerUnlessItsWeightsAreRandom) {
  std::filesystem::remove(path / "tokenizer.json");
  EXPECT_THAT(error_of([&] { const Model model(path); }), testing::HasSubstr("tokenizer.json"));
  Engine engine(config_with_large_tables(), {.threads = 1}, default_kernels(), ignore_progress);
  EXPECT_THAT(score(engine, draw(20), ignore_progress), testing::Each(testing::Lt(0)));
}

// Tail layers skip most of a prompt unless all its logits are wanted.
TEST_F(EngramModel, GivesTheSameBitsInTailLayersChunksAndForks) {
  Json config = read_json(path / "config.json");
  config["text_config"]["engram_layer_ids"] = {3, 5};
  const std::filesystem::path other = folder.write("config.json", config.dump());
  Engine engine(other, {.threads = 1, .chunk = 50}, default_kernels(), ignore_progress);
  ASSERT_EQ(engine.model().tail().layers.begin, 3);
  const Tokens ids = draw(131);
  std::vector<float> expected;
  History all(engine);
  predict_each(all, ids, ignore_progress, [&](FloatView logits, Size /*first*/) {
    expected.assign(logits.row(logits.rows - 1), logits.row(logits.rows));
  });
  std::vector<float> logits(expected.size());
  History history(engine);
  predict(history, ids, ignore_progress, logits);
  EXPECT_EQ(logits, expected);
  for (const Size kept : {1, 2, 128, 130}) {
    History fork = history;
    fork.rewind(kept);
    predict(fork, std::span(ids).subspan(kept), ignore_progress, logits);
    EXPECT_EQ(logits, expected) << kept;
  }
}

TEST_F(EngramModel, HasAnotherDiskCacheWithAnotherTokenMap) {
  const ModelOptions options{.threads = 1, .cache_folder = folder.path() / "cache"};
  const std::string identity = load(options).weights().identity("");
  EXPECT_EQ(load(options).weights().identity(""), identity);
  Json settings = read_json(path / "tokenizer.json");
  std::swap(settings["model"]["vocab"].at("a"), settings["model"]["vocab"].at("b"));
  folder.write("model/tokenizer.json", settings.dump());
  EXPECT_NE(load(options).weights().identity(""), identity);
}

TEST_F(EngramModel, RefusesNanOnlyInRowsThatItReads) {
  change_tables([](std::span<char> table) { table.back() = '\x7F'; });
  Engine engine = load();
  EXPECT_EQ(score(engine, Tokens{5, 6}, ignore_progress).size(), 1U);
  EXPECT_THAT(error_of([&] { score(engine, draw(400), ignore_progress); }),
              testing::HasSubstr("engram.embed"));
}

TEST_F(EngramModel, PlansNoMemoryForItsTables) {
  const Machine machine{1LL << 40, 1e11, 1e12, 4e12};
  const ModelPlan small = plan(path / "config.json", 100, machine);
  EXPECT_EQ(small.table_bytes, (138 + 202) * 33);
  const std::filesystem::path other = config_with_large_tables();
  const ModelPlan large = plan(other, 100, machine);
  EXPECT_EQ(large.table_bytes, Size{800'000'536} * 33);
  EXPECT_EQ(large.weight_bytes, small.weight_bytes);
  EXPECT_EQ(large.weight_bytes_per_token, small.weight_bytes_per_token);
  EXPECT_EQ(large.cost.flops_per_token, small.cost.flops_per_token);
  EXPECT_LT(plan_ranks(other, 100, 1, Parallel::pipeline).ranks[0].weight_bytes, 1 << 24);
  const GpuPlan gpu = plan_gpu(other, Size{1} << 32);
  EXPECT_LT(gpu.dense_bytes + gpu.host_bytes, 1 << 24);
}

}  // namespace
}  // namespace kogia::test
