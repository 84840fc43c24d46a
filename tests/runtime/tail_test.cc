// The last layer and V4.1's tail layers skip most of a prompt, and no result shows it.

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "runtime/prefill.h"
#include "runtime/scheduling/requests.h"
#include "sequence_fixture.h"

namespace kogia::test {
namespace {

TEST(LastLayer, AttendsOnlyForTheLastTokens) {
  for (const char* name : {"gqa", "v32", "v4"}) {
    Engine engine(data_path("models") / name, {.threads = 1}, default_kernels(), ignore_progress);
    const auto run = [&](bool whole_last_layer) {
      Profile profile;
      engine.backend().host().profile = &profile;
      History history(engine);
      const TokenId id =
          predict_id(history, std::vector<TokenId>(100, 3), ignore_progress, whole_last_layer);
      engine.backend().host().profile = nullptr;
      const auto attend = std::ranges::find(profile.ops(), "attend", &Profile::Op::name);
      return std::pair(id, attend->effort.operations());
    };
    const auto [whole, needed] = std::pair(run(true), run(false));
    EXPECT_EQ(needed.first, whole.first) << name;
    EXPECT_LT(needed.second, 0.95 * whole.second) << name;
  }
}

struct Shape {
  const char* name;
  std::vector<int> ratios, kv_sources, index_sources;
  Size first_of_tail;
};

class TailLayers : public LongModel, public testing::WithParamInterface<Shape> {
 protected:
  static constexpr Size interval = 512;

  TailLayers() {
    Json config = Json::parse(R"({
      "model_type": "deepseek_v41", "vocab_size": 50, "hidden_size": 32, "head_dim": 32,
      "num_attention_heads": 2, "qk_rope_head_dim": 8, "q_lora_rank": 32, "o_lora_rank": 16,
      "o_groups": 1, "sliding_window": 24, "index_n_heads": 4, "index_head_dim": 32,
      "index_topk": 8, "n_routed_experts": 3, "num_experts_per_tok": 2,
      "moe_intermediate_size": 32, "hc_mult": 2, "hc_sinkhorn_iters": 2,
      "candidate_topk_blocks": 5, "candidate_block_size": 4})");
    config.update({{"num_hidden_layers", GetParam().ratios.size()},
                   {"compress_ratios", GetParam().ratios},
                   {"kv_source_layer_ids", GetParam().kv_sources},
                   {"index_source_layer_ids", GetParam().index_sources},
                   {"candidate_source_layer_id", GetParam().kv_sources.back()}});
    path = folder.write("config.json", config.dump());
  }

  [[nodiscard]] std::shared_ptr<Engine> load(Size chunk) const {
    const ModelOptions options{.threads = 1, .chunk = chunk, .snapshot_interval = interval / 4};
    return std::make_shared<Engine>(path, options, default_kernels(), ignore_progress);
  }

  // With every token through every layer.
  [[nodiscard]] std::vector<std::vector<float>> all_logits(const Tokens& ids) const {
    const auto engine = load(512);
    History history(*engine);
    std::vector<std::vector<float>> all;
    predict_each(history, ids, ignore_progress, [&](FloatView rows, Size /*first*/) {
      for (Size t = 0; t < rows.rows; ++t) all.emplace_back(rows.row(t), rows.row(t) + rows.cols);
    });
    return all;
  }
};

TEST_P(TailLayers, RunOnlyBeforeSnapshots) {
  const auto engine = load(200);
  ASSERT_EQ(engine->model().tail().layers.begin, GetParam().first_of_tail);
  std::vector<Size> tokens(engine->layers());
  engine->backend().host().give_routes = [&](Size layer, IndexView routes) {
    tokens[layer] += routes.rows;
    for (Size i = 0; i < routes.rows * routes.cols; ++i) routes.data[i] = i % 2 == 0 ? 0 : 1;
  };
  History history(*engine);
  predict_id(history, draw(1000), ignore_progress);
  EXPECT_THAT(history.cache().snapshots(), testing::ElementsAre(512, 896));
  for (Size layer = 0; layer + 1 < engine->layers(); ++layer) {
    // A chunk runs from the first token that it needs to its end: to 600, and to 1000.
    const Size needed = (600 - 512) + (1000 - 896) + 2 * (engine->layers() - 1 - layer) * 24;
    EXPECT_EQ(tokens[layer], layer < GetParam().first_of_tail ? 1000 : needed) << layer;
  }
}

TEST_P(TailLayers, ChangeNoBitAfterRewindsForksAndInterruptions) {
  const Tokens ids = draw(1200);
  const auto expected = all_logits(ids);
  for (const Size chunk : {61, 700}) {
    std::vector<Sequence> sequences = {Sequence(model_of(load(chunk)))};
    for (int edit = 0; edit < 12; ++edit) {
      Sequence sequence = sequences[below(std::ssize(sequences))];
      const Size end = 1 + below(1199);
      const Size kept = sequence.resume(std::span(ids).first(end));
      const Size stop = edit % 2 == 0 ? below(end) : end;
      try {
        const auto logits =
            sequence.append(std::span(ids).first(end).subspan(kept), [&](const Progress& progress) {
              if (kept + progress.done > stop) throw std::range_error("stop");
            });
        ASSERT_TRUE(std::ranges::equal(logits, expected[end - 1])) << chunk << ' ' << edit;
      } catch (const std::range_error&) {
        ASSERT_LT(stop, end);
      }
      sequences.push_back(sequence);
      const Size next = sequence.length();
      ASSERT_EQ(read(sequence, std::span(ids).subspan(next, 1)), expected[next]) << edit;
    }
  }
}

TEST_P(TailLayers, ChangeNoReplyOfABatch) {
  const Tokens ids = draw(1200);
  const auto expected = all_logits(ids);
  Requests requests(load(300), nullptr, {}, [] {});
  const std::atomic<bool> stopping = false;
  std::vector<std::pair<std::shared_ptr<Ticket::Mailbox>, Size>> sent;
  for (const Size length : {5, 1200, 700, 90, 1100, 450}) {
    GenerateOptions options;
    options.max_tokens = 6;
    options.ignore_eos = true;
    options.logprobs = 0;
    options.sampling.temperature = 0;
    Tokens prompt(ids.begin(), ids.begin() + length);
    // This one shares nothing, so it is read beside the others.
    if (length == 1100) prompt[0] ^= 1;
    std::list<Requests::Request> one;
    one.push_back({std::make_shared<Ticket::Mailbox>(), prompt, options});
    if (length != 1100) sent.emplace_back(one.back().mailbox, length);
    requests.add(one);
    requests.step(stopping);
  }
  while (!requests.empty()) requests.step(stopping);
  for (const auto& [box, length] : sent) {
    const std::vector<float>& logits = expected[length - 1];
    EXPECT_EQ(box->news.tokens.at(0).id, std::ranges::max_element(logits) - logits.begin());
    const float total = default_kernels().log_sum_exp(logits.data(), std::ssize(logits));
    EXPECT_NEAR(box->news.tokens[0].logprob, std::ranges::max(logits) - total, 2e-6) << length;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shapes, TailLayers,
    testing::Values(Shape{"released", {0, 2, 2, 1, 1, 1}, {1, 3}, {1, 3, 5}, 3},
                    Shape{"pooled", {1, 3, 3, 0, 3}, {0, 1}, {0, 1, 4}, 2}),
    [](const auto& shape) { return std::string(shape.param.name); });

}  // namespace
}  // namespace kogia::test
