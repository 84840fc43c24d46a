// Decode steps that are queued ahead, against the same steps in their own turns.

#include <algorithm>

#include "runtime/prefill.h"
#include "runtime/scheduling/batch_step.h"
#include "runtime/scheduling/requests.h"
#include "runtime/sequence_fixture.h"

namespace kogia::test {
namespace {

using testing::HasSubstr;

class GpuChain : public LongModel {
 protected:
  using Scores = std::vector<std::pair<TokenId, float>>;

  struct Reply {
    Tokens ids;
    Scores scores;
    Size queued = 0;  // steps
    Size drafts = 0;
    std::string error;
  };

  void load(Size drafts = 0, const MemoryRules& memory = {}) {
    on_gpu.draft = drafts;
    engine = std::make_shared<Engine>(path, on_gpu, default_kernels(), ignore_progress, memory);
  }

  static GenerateOptions sampled(Size tokens, std::uint64_t seed = 1) {
    GenerateOptions options;
    options.max_tokens = tokens;
    options.sampling = {.repetition_penalty = 1.5,
                        .temperature = 1,
                        .top_p = 0.9,
                        .seed = seed,
                        .frequency_penalty = 1,
                        .repetition_window = 4};
    options.logprobs = 2;
    return options;
  }

  static void add_to(Scores& scores, std::span<const Token> tokens) {
    for (const Token& token : tokens) {
      scores.emplace_back(token.id, token.logprob);
      for (const Token::Rival rival : token.likeliest) scores.emplace_back(rival.id, rival.logprob);
    }
  }

  static Reply reply(History& history, const Tokens& prompt, const GenerateOptions& options,
                     bool ahead) {
    Speculator speculator(history.engine());
    Continuation continuation(history, prompt, nullptr, options, ignore_progress, &speculator);
    Continuation* const batch = &continuation;
    Reply result;
    try {
      while (!continuation.finished()) {
        result.queued += continuation.is_queued() ? 1 : 0;
        continuation.plan(1000);
        run_step(history.engine(), {&batch, 1}, {}, ahead);
        result.drafts += continuation.segment().drafts;
        const Update news = continuation.news();
        for (const Token& token : news.tokens) result.ids.push_back(token.id);
        add_to(result.scores, news.tokens);
      }
      if (continuation.failure()) std::rethrow_exception(continuation.failure());
    } catch (const Error& error) {
      result.error = error.what();
    }
    return result;
  }

  Reply reply(const Tokens& prompt, const GenerateOptions& options, bool ahead) {
    History history(*engine);
    return reply(history, prompt, options, ahead);
  }

  // The one that may be queued ahead.
  Reply same_either_way(const Tokens& prompt, const GenerateOptions& options) {
    const Reply in_turn = reply(prompt, options, false);
    Reply ahead = reply(prompt, options, true);
    EXPECT_EQ(in_turn.queued, 0);
    EXPECT_EQ(ahead.scores, in_turn.scores);
    EXPECT_EQ(ahead.error, in_turn.error);
    return ahead;
  }

  // A token that comes for the first time after a few steps.
  TokenId late_token(const Tokens& prompt) {
    const Tokens ids = reply(prompt, sampled(12), false).ids;
    for (auto id = ids.begin() + 3; id != ids.end(); ++id) {
      if (std::find(ids.begin(), id, *id) == id && std::ranges::count(prompt, *id) == 0) return *id;
    }
    throw Error("the reply only repeats itself");
  }

  ModelOptions on_gpu{.threads = 2, .device = "cuda"};
  std::shared_ptr<Engine> engine;
};

// Over a snapshot and a compressed block, and with routing by id.
TEST_F(GpuChain, ChangesNoTokenAndNoScore) {
  copy_model("v4-long");
  load();
  const Reply ahead = same_either_way(draw(120), sampled(14));
  EXPECT_EQ(ahead.ids.size(), 14);
  EXPECT_EQ(ahead.queued, 12);
}

TEST_F(GpuChain, TakesOneGraphAndOneWaitAStep) {
  copy_model("v4-long");
  load();
  History history(*engine);
  history.fill_random(133);
  const Tokens ids = draw(24);
  const cuda::Queue::Counts& now = engine->weights().gpu()->queue().counts();
  std::vector<cuda::Queue::Counts> after;
  decode_given(history, ids, [&](const Progress& /*progress*/) { after.push_back(now); });
  ASSERT_EQ(after.size(), ids.size());
  const auto in_eight_steps = [&](Size cuda::Queue::Counts::*count) {
    return after[22].*count - after[14].*count;
  };
  EXPECT_EQ(in_eight_steps(&cuda::Queue::Counts::graph_runs), 8);
  EXPECT_EQ(in_eight_steps(&cuda::Queue::Counts::single_launches), 0);
  EXPECT_LE(in_eight_steps(&cuda::Queue::Counts::graph_changes), 8);
  EXPECT_EQ(in_eight_steps(&cuda::Queue::Counts::host_waits), 8);
  EXPECT_EQ(in_eight_steps(&cuda::Queue::Counts::bytes_from_gpu), 8 * sizeof(TokenId));
  EXPECT_EQ(after[23].kernels, after[22].kernels);  // the last step had gone out already
}

// Its steps that end a pair of tokens have more launches, and so a graph of their own.
TEST_F(GpuChain, OfV41TakesOneGraphAStep) {
  path = folder.write("config.json", R"({"model_type": "deepseek_v41", "vocab_size": 300,
      "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "head_dim": 32,
      "qk_rope_head_dim": 8, "q_lora_rank": 32, "o_groups": 1, "o_lora_rank": 32,
      "n_routed_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 32,
      "index_n_heads": 2, "index_topk": 8, "compress_ratios": [2, 1, 1], "sliding_window": 8,
      "kv_source_layer_ids": [0, 1], "index_source_layer_ids": [0, 1, 2],
      "candidate_source_layer_id": 1, "candidate_topk_blocks": 4})");
  load();
  History history(*engine);
  history.fill_random(133);
  const cuda::Queue::Counts& now = engine->weights().gpu()->queue().counts();
  std::vector<cuda::Queue::Counts> after;
  decode_given(history, Tokens(14, 1), [&](const Progress& /*progress*/) { after.push_back(now); });
  ASSERT_EQ(after.size(), 14);
  EXPECT_EQ(after[12].graph_runs - after[8].graph_runs, 4);
  EXPECT_EQ(after[12].host_waits - after[8].host_waits, 4);
  EXPECT_EQ(after[12].single_launches, after[8].single_launches);
}

TEST_F(GpuChain, AStepThatIsDroppedLeavesNoTrace) {
  copy_model("v4-long");
  load();
  const Tokens prompt = draw(10);
  GenerateOptions options = sampled(12);
  options.eos_ids = {late_token(prompt)};
  const auto second_turn = [&](bool ahead) {
    History history(*engine);
    const Reply first = reply(history, prompt, options, ahead);
    EXPECT_LT(first.ids.size(), 12);
    Tokens longer(history.ids().begin(), history.ids().end());
    longer.push_back(first.ids.back() + 1);
    return reply(history, longer, sampled(4), false).scores;
  };
  EXPECT_EQ(second_turn(true), second_turn(false));
}

TEST_F(GpuChain, AFaultBelongsToTheStepThatMeetsIt) {
  copy_model("v4");
  load();
  const Tokens prompt = draw(40);
  const TokenId poisoned = late_token(prompt);
  engine = nullptr;
  poison(poisoned);
  load();

  GenerateOptions options = sampled(13);
  EXPECT_THAT(same_either_way(prompt, options).error, HasSubstr("the indexer's scores"));
  // Now only a step that is dropped reads that token.
  options.eos_ids = {poisoned};
  const Reply ended = same_either_way(prompt, options);
  EXPECT_EQ(ended.error, "");
  EXPECT_EQ(reply(prompt, options, true).queued, std::ssize(ended.ids) - 2);
}

TEST_F(GpuChain, GivesWayToDrafts) {
  copy_model("gqa");
  load();
  GenerateOptions options = sampled(30);
  options.sampling.logit_bias = {{7, 100}};  // which the lookup soon guesses
  const Tokens prompt = draw(6);
  const Reply plain = reply(prompt, options, false);
  load(7);
  const Reply drafted = reply(prompt, options, true);
  EXPECT_EQ(drafted.scores, plain.scores);
  EXPECT_GT(drafted.queued, 0);
  EXPECT_GT(drafted.drafts, 0);
}

TEST_F(GpuChain, IsLeftOutWhereAStepNeedsTheHost) {
  copy_model("v4");
  const Tokens prompt = draw(6);
  MemoryRules memory;
  memory.gpu.most_experts = 2;
  load(0, memory);
  EXPECT_EQ(same_either_way(prompt, sampled(5)).queued, 0);

  // The embedding table takes only what no context needs.
  load();
  const GpuPlan roomy = engine->weights().gpu_plan();
  EXPECT_GT(same_either_way(prompt, sampled(5)).queued, 0);
  on_gpu.gpu_memory = roomy.dense_bytes + roomy.working_bytes + 10'000'000;
  on_gpu.chunk = roomy.chunk;
  load();
  ASSERT_EQ(engine->weights().gpu_plan().held_experts, roomy.experts);
  ASSERT_GT(engine->weights().gpu_plan().host_bytes, 0);
  EXPECT_EQ(same_either_way(prompt, sampled(5)).queued, 0);
}

// Prompts are short, so that no step has more tokens than have the same bits in any batch.
TEST_F(GpuChain, FollowsRequestsThatComeAndGo) {
  copy_model("v4");
  load(7);
  Requests requests(engine, nullptr, {.streams = 4}, [] {});
  const std::atomic<bool> stopping{false};
  const cuda::Queue::Counts& now = engine->weights().gpu()->queue().counts();
  Size steps_without_launches = 0;
  const auto step = [&] {
    const cuda::Queue::Counts before = now;
    requests.step(stopping);
    if (now.kernels == before.kernels && now.host_waits > before.host_waits)
      ++steps_without_launches;
  };
  std::vector<Requests::Request> sent;
  for (int i = 0; i < 6; ++i) {
    GenerateOptions options = sampled(8 + below(8), i);
    options.eos_ids = draw(4);
    if (i % 3 == 0) options.sampling = {};
    if (i % 2 == 0) options.logprobs.reset();
    sent.push_back({std::make_shared<Ticket::Mailbox>(), draw(1 + below(3)), options});
    std::list<Requests::Request> one;
    one.push_back({sent.back().mailbox, sent.back().prompt, options});
    requests.add(one);
    for (Size wait = 3 + below(3); wait > 0; --wait) step();
    if (i == 2) sent[1].mailbox->cancelled = true;
  }
  while (!requests.empty()) step();
  EXPECT_GT(steps_without_launches, 2);

  for (const Requests::Request& request : sent) {
    Scores scores;
    add_to(scores, request.mailbox->news.tokens);
    Scores alone = reply(request.prompt, request.options, false).scores;
    if (request.mailbox->cancelled) alone.resize(scores.size());
    EXPECT_EQ(scores, alone);
  }
}

}  // namespace
}  // namespace kogia::test
