#include "kogia/scheduler.h"

#include <thread>

#include "runtime/scheduling/requests.h"
#include "runtime/sequence_fixture.h"

namespace kogia {
namespace {

using namespace std::chrono_literals;

GenerateOptions tokens_wanted(Size count) {
  GenerateOptions options;
  options.max_tokens = count;
  options.logprobs = 2;
  return options;
}

std::vector<std::pair<TokenId, float>> ids_and_scores(std::span<const Token> tokens) {
  std::vector<std::pair<TokenId, float>> pairs;
  for (const Token& token : tokens) pairs.emplace_back(token.id, token.logprob);
  return pairs;
}

class Forbid : public Constraint {
 public:
  explicit Forbid(std::vector<bool> mask) : mask_(std::move(mask)) {}
  const std::vector<bool>* allowed() override { return &mask_; }
  void accept(std::int32_t /*id*/) override {}

 private:
  std::vector<bool> mask_;
};

// Steps are taken by the test, so nothing depends on timing.
class Steps : public test::LongModel {
 protected:
  using Box = std::shared_ptr<Ticket::Mailbox>;

  void load(const std::string& name, const SchedulerOptions& options = {}) {
    copy_model(name);
    restart(options);
  }
  void restart(const SchedulerOptions& options = {}) {
    const ModelOptions model{.threads = 1, .chunk = 200, .cache_folder = cache_folder};
    requests.emplace(std::make_shared<Engine>(path, model, default_kernels(), ignore_progress),
                     nullptr, options, [this] { counted(); });
  }
  Box send(const Tokens& prompt, const GenerateOptions& options) {
    auto box = std::make_shared<Ticket::Mailbox>();
    std::list<Requests::Request> one;
    one.push_back({box, prompt, options});
    requests->add(one);
    return box;
  }
  void step() { requests->step(stopping); }
  void finish() {
    while (!requests->empty()) step();
  }
  void expect_as_alone(const Box& box, const Tokens& prompt, const GenerateOptions& options) {
    Sequence sequence(Model(path, {.threads = 1, .draft = 0}));
    const Generation alone = generate(sequence, prompt, nullptr, options);
    EXPECT_EQ(ids_and_scores(box->news.tokens), ids_and_scores(alone.scores));
    EXPECT_EQ(ids_and_scores(box->news.prompt_scores), ids_and_scores(alone.prompt_scores));
    EXPECT_EQ(box->news.finish, alone.finish);
  }
  Tokens joined(Tokens start, Size more) {
    for (const TokenId id : draw(more)) start.push_back(id);
    return start;
  }

  std::filesystem::path cache_folder;
  std::function<void()> counted = [] {};
  std::optional<Requests> requests;
  std::atomic<bool> stopping{false};
};

class Company : public Steps, public testing::WithParamInterface<std::string> {};

TEST_P(Company, ChangesNoTokenAndNoScore) {
  load(GetParam(), {.streams = 4});
  const Tokens system = draw(300);
  std::vector<std::tuple<Box, Tokens, GenerateOptions>> sent;
  for (int i = 0; i < 8; ++i) {
    const Tokens prompt = joined(i % 2 == 0 ? system : Tokens{}, 1 + below(150));
    GenerateOptions options = tokens_wanted(i == 7 ? 0 : 1 + below(20));
    options.sampling = {.temperature = i % 3 == 0 ? 1.0 : 0, .seed = i};
    options.score_prompt = i % 4 == 3;
    sent.emplace_back(send(prompt, options), prompt, options);
    for (Size wait = below(4); wait > 0; --wait) step();
  }
  finish();
  for (const auto& [box, prompt, options] : sent) expect_as_alone(box, prompt, options);
}

INSTANTIATE_TEST_SUITE_P(Families, Company, testing::Values("gqa", "v32", "v4"), test::case_name);

TEST_F(Steps, ALongPromptHoldsUpNeitherAReplyNorAShortPrompt) {
  load("v4");
  const Box writer = send(draw(5), tokens_wanted(100'000));
  const Box reader = send(draw(3000), tokens_wanted(1));
  step();
  const Box latecomer = send(draw(20), tokens_wanted(1));
  while (!latecomer->news.finish || reader->news.read_tokens < 500) {
    const Size read = reader->news.read_tokens;
    const std::size_t written = writer->news.tokens.size();
    step();
    ASSERT_GT(writer->news.tokens.size(), written);  // by more than one if a draft was right
    ASSERT_LE(reader->news.read_tokens - read, 128);
    ASSERT_EQ(std::ssize(latecomer->news.tokens), 1);
  }
}

TEST_F(Steps, RequestsThatArriveTogetherReadTheirCommonStartOnce) {
  load("v4");
  const Tokens system = draw(700);
  const Tokens prompts[] = {joined(system, 300), joined(system, 300), joined(system, 30)};
  const Box first = send(prompts[0], tokens_wanted(2));
  const Box second = send(prompts[1], tokens_wanted(2));
  finish();
  const Box later = send(prompts[2], tokens_wanted(2));
  finish();
  EXPECT_EQ(first->news.cached_tokens, 0);
  EXPECT_GE(second->news.cached_tokens, 640);
  EXPECT_GE(later->news.cached_tokens, 640);
  expect_as_alone(second, prompts[1], tokens_wanted(2));
}

TEST_F(Steps, ANextTurnThatDropsALongReplyReadsOnlyTheTailAgain) {
  load("v4");
  Tokens prompt = draw(600);
  send(prompt, tokens_wanted(300));
  finish();
  ++prompt.back();
  const Box next = send(joined(prompt, 20), tokens_wanted(1));
  finish();
  EXPECT_EQ(next->news.cached_tokens, 512);
}

TEST_F(Steps, ATurnThatIsKeptDoesNotWaitForAnotherToReadItsStart) {
  load("v4");
  const Tokens system = draw(900);
  const Tokens history = joined(system, 400);
  send(history, tokens_wanted(1));
  finish();
  const Box other = send(joined(system, 400), tokens_wanted(1));
  const Box next = send(joined(history, 5), tokens_wanted(1));
  step();
  EXPECT_EQ(other->news.cached_tokens, 0);
  EXPECT_TRUE(next->news.finish);
}

TEST_F(Steps, AFollowerAndAShortPromptsLongReplyAreOnDiskAfterARestart) {
  cache_folder = folder.path() / "cache";
  load("v4");
  const Tokens system = draw(1200);
  const Tokens follower = joined(system, 20);
  Tokens talk = draw(900);
  send(joined(system, 400), tokens_wanted(1));
  send(follower, tokens_wanted(1));
  const Box reply = send(talk, tokens_wanted(150));
  finish();
  for (const Token& token : reply->news.tokens) talk.push_back(token.id);
  restart();
  const Box again[] = {send(follower, tokens_wanted(1)), send(talk, tokens_wanted(1))};
  finish();
  EXPECT_EQ(again[0]->news.cached_tokens, 1152);
  EXPECT_EQ(again[1]->news.cached_tokens, 1024);
  expect_as_alone(again[1], talk, tokens_wanted(1));
}

class Restores : public Steps, public testing::WithParamInterface<std::string> {};

// One thread reads 4,096 of these tokens at a time.
TEST_P(Restores, HoldUpNeitherAReplyNorAShortPrompt) {
  cache_folder = folder.path() / "cache";
  load(GetParam());
  const Tokens prompt = draw(4300);
  const Box cold = send(prompt, tokens_wanted(2));
  finish();
  restart();
  const Box writer = send(draw(5), tokens_wanted(100'000));
  step();
  const Box dropped = send(prompt, tokens_wanted(2));
  const Box restored[] = {send(prompt, tokens_wanted(2)), send(prompt, tokens_wanted(2))};
  const Box latecomer = send(draw(20), tokens_wanted(1));
  for (int i = 0; i < 2; ++i) {
    const std::size_t written = writer->news.tokens.size();
    step();
    EXPECT_GT(writer->news.tokens.size(), written);
    EXPECT_TRUE(latecomer->news.finish);
    EXPECT_EQ(requests->statistics().waiting, 3 - i);
    dropped->cancelled = true;
  }
  writer->cancelled = true;
  finish();
  for (const Box& box : restored) {
    EXPECT_EQ(box->news.cached_tokens, 4224);
    EXPECT_EQ(ids_and_scores(box->news.tokens), ids_and_scores(cold->news.tokens));
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Restores, testing::Values("gqa", "v4"), test::case_name);

class Secrets : public Steps, public testing::WithParamInterface<std::string> {
 protected:
  Size cached(const Tokens& prompt) {
    const Box box = send(prompt, tokens_wanted(1));
    finish();
    return box->news.cached_tokens.value_or(-1);
  }
};

// The guesser pads the other's prompt so that the secret's next token ends a block of the cache.
TEST_P(Secrets, ARightGuessAtATokenReusesNoMoreThanAWrongOne) {
  cache_folder = folder.path() / "cache";
  load(GetParam());
  const Tokens start = draw(1000);
  const Tokens secret{3, 5, 6, 4};
  for (Size known = 0; known < std::ssize(secret); ++known) {
    Tokens prompt = start;
    prompt.resize(1023 - known, 9);
    prompt.insert(prompt.end(), secret.begin(), secret.end());
    Tokens guess(prompt.begin(), prompt.begin() + 1024);
    guess.push_back(1);
    prompt = joined(prompt, 20);
    cached(prompt);
    const Size if_right = cached(guess);
    guess[1023] = 2;
    EXPECT_LE(if_right, cached(guess)) << known;
    EXPECT_GE(cached(joined(prompt, 5)), std::ssize(prompt));
  }
}

TEST_P(Secrets, TheDiskStillServesAPromptThatMemoryHasDropped) {
  cache_folder = folder.path() / "cache";
  load(GetParam(), {.memory = 1});
  const Tokens prompt = draw(1100);
  cached(prompt);
  for (int other = 0; other < 3; ++other) cached(draw(5));
  EXPECT_EQ(cached(joined(prompt, 5)), 1024);
}

INSTANTIATE_TEST_SUITE_P(Families, Secrets, testing::Values("gqa", "v4"), test::case_name);

TEST_F(Steps, APassThatThrowsEndsOnlyTheRequestAtFault) {
  constexpr TokenId poisoned = 60;  // its embedding is NaN, at which the indexer throws
  copy_model("v4");
  poison(poisoned);
  restart();
  const Tokens prompt = draw(40);
  Tokens faulty = draw(100);
  faulty[90] = poisoned;
  const Box before = send(prompt, tokens_wanted(1));
  const Box failed = send(faulty, tokens_wanted(1));
  const Box after = send(prompt, tokens_wanted(1));
  finish();
  EXPECT_THAT(test::error_of([&] { Ticket(failed).wait(0ms), Ticket(failed).wait(0ms); }),
              testing::HasSubstr("indexer's scores"));
  expect_as_alone(before, prompt, tokens_wanted(1));
  expect_as_alone(after, prompt, tokens_wanted(1));
}

TEST_F(Steps, ACancelledPromptStopsAndItsRetryResumes) {
  load("v4");
  const Tokens prompt = draw(900);
  const Box dropped = send(prompt, tokens_wanted(3));
  step();
  step();
  dropped->cancelled = true;
  step();
  EXPECT_TRUE(requests->empty());
  const Box retry = send(prompt, tokens_wanted(3));
  finish();
  EXPECT_EQ(retry->news.cached_tokens, 400);
  EXPECT_EQ(requests->statistics().prompt_tokens, 900);
  expect_as_alone(retry, prompt, tokens_wanted(3));
}

TEST_F(Steps, TokensAreCountedBeforeTheirSenderHasThem) {
  load("gqa");
  const Box box = send(draw(30), tokens_wanted(1));
  Size counted_early = 0;
  counted = [&] {
    if (!box->news.finish) counted_early = requests->statistics().prompt_tokens;
  };
  finish();
  EXPECT_EQ(counted_early, 30);
}

TEST_F(Steps, WithoutMemoryRequestsTakeTurnsAndLittleIsKept) {
  load("gqa", {.memory = 1});
  std::vector<Box> boxes(5);
  for (Box& box : boxes) box = send(draw(30), tokens_wanted(3));
  while (!requests->empty()) {
    step();
    ASSERT_LE(requests->statistics().running, 1);
  }
  for (const Box& box : boxes) EXPECT_EQ(box->news.finish, Finish::length);
  EXPECT_EQ(requests->statistics().kept_prefixes, 2);
}

TEST_F(Steps, OneThatFailsTakesNoOtherWithIt) {
  load("v4");
  const Tokens prompt = draw(10);
  GenerateOptions impossible = tokens_wanted(5);
  impossible.constraint = std::make_shared<Forbid>(std::vector<bool>{});
  GenerateOptions narrow = tokens_wanted(5);
  narrow.sampling = {.temperature = 100, .top_k = 5};
  narrow.constraint = std::make_shared<Forbid>(std::vector{false, false, true});
  const Box failed = send(prompt, impossible);
  const Box constrained = send(prompt, narrow);
  const Box free = send(prompt, tokens_wanted(5));
  finish();
  EXPECT_THAT(test::error_of([&] { Ticket(failed).wait(0ms), Ticket(failed).wait(0ms); }),
              testing::HasSubstr("no token that fits"));
  EXPECT_THAT(constrained->news.tokens,
              testing::AllOf(testing::SizeIs(5), testing::Each(testing::Field(&Token::id, 2))));
  expect_as_alone(free, prompt, tokens_wanted(5));
}

TEST_F(Steps, ScoresOfAPromptAreThoseOfScore) {
  load("v3");
  const Tokens prompt = draw(260);
  GenerateOptions options = tokens_wanted(0);
  send(prompt, options);
  finish();
  options.score_prompt = true;
  const Box box = send(prompt, options);
  finish();
  const std::vector<float> expected = Model(path).score(prompt);
  ASSERT_EQ(box->news.prompt_scores.size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Token& token = box->news.prompt_scores[i];
    EXPECT_EQ(token.id, prompt[i + 1]);
    EXPECT_EQ(token.logprob, expected[i]);
    ASSERT_EQ(token.likeliest.size(), 2U);
    EXPECT_GE(token.likeliest[0].logprob, token.likeliest[1].logprob);
    EXPECT_TRUE(token.likeliest[0].id == token.id || token.likeliest[1].logprob >= token.logprob);
  }
}

TEST_F(Steps, ASchedulerServesManyThreads) {
  copy_model("v4");
  const Tokens prompt = draw(40);
  Sequence sequence(Model(path, {.threads = 1}));
  const Generation alone = generate(sequence, prompt, nullptr, tokens_wanted(10));
  Scheduler scheduler(Model(path, {.threads = 2}), std::nullopt, {.streams = 3});
  std::vector<std::thread> clients(6);
  for (std::thread& client : clients) {
    client = std::thread([&] {
      scheduler.submit(prompt, tokens_wanted(1000));  // and cancelled at once
      Ticket ticket = scheduler.submit(prompt, tokens_wanted(10));
      Tokens ids;
      for (Update news; !news.finish;) {
        news = ticket.wait(1s);
        for (const Token& token : news.tokens) ids.push_back(token.id);
      }
      EXPECT_EQ(ids, alone.ids);
    });
  }
  for (std::thread& client : clients) client.join();
}

TEST_F(Steps, ASchedulerRefusesWhatItCannotTakeAndFailsTheRestWhenStopped) {
  copy_model("v4");
  Scheduler scheduler(Model(path, {.threads = 1}), std::nullopt, {.streams = 1, .queue = 1});
  EXPECT_THAT(test::error_of([&] { scheduler.submit({1 << 20}, {}); }),
              testing::HasSubstr("out of range"));
  Ticket tickets[] = {scheduler.submit({1}, tokens_wanted(1'000'000)),
                      scheduler.submit({2}, tokens_wanted(1'000'000))};
  EXPECT_THROW(scheduler.submit({3}, {}), Busy);
  scheduler.stop();
  // Each reads the reason on a thread of its own, which ThreadSanitizer watches.
  std::string reasons[2];
  const auto read_reason = [&](int i) {
    Ticket ticket = std::move(tickets[i]);
    try {
      ticket.wait(0ms), ticket.wait(0ms);
    } catch (const Busy& busy) {
      reasons[i] = busy.what();
    }
  };
  std::thread senders[] = {std::thread(read_reason, 0), std::thread(read_reason, 1)};
  for (std::thread& sender : senders) sender.join();
  EXPECT_THAT(reasons, testing::Each(testing::HasSubstr("shutting down")));
  EXPECT_THROW(scheduler.submit({3}, {}), Busy);
}

}  // namespace
}  // namespace kogia
