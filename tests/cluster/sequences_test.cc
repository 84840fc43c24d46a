// Whatever rank 0 does with its sequences, they give what they would on one rank.

#include "job.h"
#include "kogia/scheduler.h"
#include "runtime/distributed/worker.h"
#include "runtime/drafter_slots.h"
#include "runtime/sequence_fixture.h"

namespace kogia::test {
namespace {

struct Stopped {};

class OnRanks : public LongModel, public testing::WithParamInterface<Parallel> {
 protected:
  template <class Use>
  void with_model(const ModelOptions& options, const Use& use) {
    with_ranks(path, options, GetParam(), use);
  }

  static ProgressCallback stop_at(Size tokens) {
    return [tokens](const Progress& progress) {
      if (progress.done >= tokens) throw Stopped();
    };
  }

  void edit_at_random(const std::string& name) {
    copy_model(name);
    with_model({.chunk = 70, .snapshot_interval = 256}, [&](Model& model) {
      std::vector<std::pair<Sequence, Tokens>> all(2, {Sequence(model), {}});
      for (int turn = 0; turn < 14; ++turn) {
        auto& [sequence, ids] = all[below(2)];
        if (below(3) == 0) std::tie(sequence, ids) = all[below(2)];
        if (below(3) == 0) sequence.rewind(below(sequence.length() + 1));
        ids.resize(sequence.length());
        if (below(3) == 0) {
          const Tokens abandoned = draw(300);
          EXPECT_THROW(sequence.append(abandoned, stop_at(1 + below(200))), Stopped);
          ids.insert(ids.end(), abandoned.begin(), abandoned.end());
          ids.resize(sequence.length());
        }
        const Tokens more = draw(1 + below(turn % 2 == 0 ? 200 : 3));
        ids.insert(ids.end(), more.begin(), more.end());
        ASSERT_EQ(read(sequence, more), fresh(ids)) << turn;
      }
    });
  }

  [[nodiscard]] Generation alone(const Tokens& prompt, const GenerateOptions& options) const {
    Sequence sequence(Model(path, {.threads = 1, .draft = 0}));
    return generate(sequence, prompt, nullptr, options);
  }
};

TEST_P(OnRanks, ForksRewindsAndInterruptionsChangeNoBitOfV4) { edit_at_random("v4-released"); }
TEST_P(OnRanks, ForksRewindsAndInterruptionsChangeNoBitOfV41) { edit_at_random("v41"); }
TEST_P(OnRanks, ForksRewindsAndInterruptionsChangeNoBitOfV32) { edit_at_random("v32"); }

using InAPipeline = LongModel;

// A chunk that the first stages have run ahead in vain would be sent twice.
TEST_F(InAPipeline, ShorterChunksAreForeseen) {
  copy_model("v3");
  const double planned =
      plan_ranks(path, 1000, cluster().ranks(), Parallel::pipeline).prefill_traffic_bytes_per_token;
  with_ranks(path, {.chunk = 256}, Parallel::pipeline, [&](Model& model) {
    const Tokens prompt = draw(3300);
    Sequence sequence(model);
    const Engine& engine = history_of(sequence).engine();
    ASSERT_EQ(engine.chunks().next(3300), 256);
    ASSERT_EQ(engine.chunks().next(300), 128);
    const auto bytes_sent = [&] {
      double bytes = 0;
      for (const DistributedRunner::Report& rank : rank_reports(engine)) bytes += rank.bytes_sent;
      return bytes;
    };
    double before = bytes_sent();  // by earlier tests
    const auto expect_one_prompt_sent = [&] {
      const double bytes = bytes_sent();
      EXPECT_NEAR((bytes - before) / 3300 / planned, 1, 0.05);
      before = bytes;
    };
    EXPECT_EQ(read(sequence, prompt), fresh(prompt));
    expect_one_prompt_sent();
    GenerateOptions options;
    options.max_tokens = 1;
    generate(sequence, draw(3300), nullptr, options);
    expect_one_prompt_sent();
    Scheduler scheduler(model, std::nullopt);
    for (Ticket ticket = scheduler.submit(draw(3300), options);
         !ticket.wait(std::chrono::minutes(1)).finish;) {
    }
    scheduler.stop();
    expect_one_prompt_sent();
  });
}

TEST_P(OnRanks, SpeculationChangesNoToken) {
  path = data_path("../../models/stories");
  with_model({}, [&](Model& model) {
    const Tokenizer tokenizer(path);
    // Its first draft is right. Whether there are more depends on the clock.
    std::string text;
    for (int i = 0; i < 6; ++i) text += "Tom had a red ball. ";
    const Tokens prompt = tokenizer.encode_prompt(text + "Tom had");
    GenerateOptions options;
    options.sampling.temperature = 0;
    options.max_tokens = 60;
    Sequence sequence(model);
    const Generation drafted = generate(sequence, prompt, nullptr, options);
    EXPECT_GT(drafted.accepted_tokens, 0);
    EXPECT_EQ(drafted.ids, alone(prompt, options).ids);
  });
}

TEST_P(OnRanks, DsparkGetsTheTapsOfAllRanks) {
  const Tokens ids = draw(80);
  for (const char* kind : {"v4", "v41"}) {
    path = drafting_config(kind, folder);
    const ModelOptions options{.threads = 1, .cluster = &cluster(), .parallel = GetParam()};
    Engine engine(path, options, default_kernels(), ignore_progress);
    if (cluster().rank() > 0) {
      run_worker(engine);
      continue;
    }
    Engine whole(path, {.threads = 1}, default_kernels(), ignore_progress);
    EXPECT_TRUE(DrafterSlots(engine, ids).at(70) == DrafterSlots(whole, ids).at(70)) << kind;
  }
}

TEST_P(OnRanks, RequestsThatShareStepsGetTheirOwnReplies) {
  copy_model("v4-released");
  with_model({.chunk = 64}, [&](Model& model) {
    GenerateOptions options;
    options.sampling = {.temperature = 1, .seed = 3};
    options.max_tokens = 20;
    Scheduler scheduler(model, std::nullopt);
    std::vector<std::pair<Tokens, Ticket>> requests;
    for (const Size length : {400, 330, 5, 90}) {
      const Tokens prompt = draw(length);
      requests.emplace_back(prompt, scheduler.submit(prompt, options));
    }
    scheduler.submit(draw(900), options).wait(std::chrono::minutes(1));  // and is cancelled
    for (auto& [prompt, ticket] : requests) {
      Tokens reply;
      for (Update news; !news.finish;) {
        news = ticket.wait(std::chrono::minutes(1));
        for (const Token& token : news.tokens) reply.push_back(token.id);
      }
      EXPECT_EQ(reply, alone(prompt, options).ids) << prompt.size();
    }
  });
}

TEST_P(OnRanks, TheDiskCacheReachesAsFarAsEveryRanksDoes) {
  copy_model("v4-released");
  const Tokens prompt = draw(1100);
  const std::vector<float> expected = cluster().rank() == 0 ? fresh(prompt) : std::vector<float>{};
  const ModelOptions options{.cache_folder = folder.path() / "cache", .snapshot_interval = 256};
  const auto expect_cached = [&](Size tokens) {
    with_model(options, [&](Model& model) {
      Sequence sequence(model);
      EXPECT_EQ(sequence.resume(prompt), tokens);
      EXPECT_EQ(read(sequence, std::span(prompt).subspan(sequence.length())), expected);
    });
  };
  expect_cached(0);
  expect_cached(1024);

  // The later an entry lies in a history, the older is its time.
  std::vector<std::filesystem::path> blocks;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.path().extension() == ".block") blocks.push_back(entry.path());
  }
  std::ranges::sort(blocks, {}, [](const auto& block) { return last_write_time(block); });
  if (cluster().rank() == 1) std::filesystem::resize_file(blocks.at(2), 20);
  expect_cached(512);
  expect_cached(1024);

  // In parts, as the scheduler does. They are then not wanted from the disk again.
  with_model(options, [&](Model& model) {
    Sequence sequence(model);
    History& history = history_of(sequence);
    history.begin_fetch(prompt);
    history.fetch(256);
    Sequence other(model);
    read(other, draw(3));
    std::filesystem::resize_file(blocks.back(), 20);
    EXPECT_EQ(sequence.resume(prompt), 1024);
    EXPECT_EQ(read(sequence, std::span(prompt).subspan(sequence.length())), expected);
  });

  with_model(options, [&](Model& model) {
    Sequence sequence(model);
    EXPECT_THROW(sequence.resume(prompt, stop_at(0)), Stopped);
    EXPECT_EQ(read(sequence, prompt), expected);
  });
}

TEST_P(OnRanks, KeepAPromptsStartInOneFolderThatIsTooSmall) {
  const std::vector<RankMessage> folders =
      ranks_of(&cluster())->all_gather(RankMessage().put_list(folder.path().native()));
  if (cluster().rank() == 0) copy_model("v3");
  ranks_of(&cluster())->all_gather({});
  const std::filesystem::path common = RankMessage(folders[0]).take_text();
  path = common / "model";
  const Tokens prompt = draw(4000);
  for (int run = 0; run < 3; ++run) {
    with_model({.chunk = 128, .cache_folder = common / "cache", .cache_limit = 200'000},
               [&](Model& model) {
                 Sequence sequence(model);
                 const Size cached = sequence.resume(prompt);
                 EXPECT_THAT(cached,
                             testing::AllOf(testing::Ge(run > 0 ? 512 : 0), testing::Lt(3900)));
                 sequence.append(std::span(prompt).subspan(cached));
               });
  }
  ranks_of(&cluster())->all_gather({});  // before the folder goes
}

TEST_P(OnRanks, KeptPrefixesFitTheFullestRank) {
  copy_model("v2");  // of whose three layers the first of two stages has two
  with_model({}, [&](Model& model) {
    Sequence sequence(model);
    const Engine& engine = history_of(sequence).engine();
    const Size memory = 10 * engine.caches().expected_bytes(300);
    Scheduler scheduler(model, std::nullopt, {.memory = memory});
    GenerateOptions options;
    options.max_tokens = 1;
    for (int request = 0; request < 12; ++request) {
      Ticket ticket = scheduler.submit(draw(300), options);
      while (!ticket.wait(std::chrono::minutes(1)).finish) {
      }
    }
    scheduler.stop();
    EXPECT_THAT(scheduler.statistics().kept_prefixes,
                testing::AllOf(testing::Gt(2), testing::Lt(12)));
    for (const DistributedRunner::Report& rank : rank_reports(engine)) {
      EXPECT_LE(rank.cache_bytes, memory / 2);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Modes, OnRanks, testing::Values(Parallel::pipeline, Parallel::experts),
                         [](const auto& mode) { return mode.index == 0 ? "pipeline" : "experts"; });

}  // namespace
}  // namespace kogia::test
