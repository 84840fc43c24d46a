#include "train/data/corpus.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <random>

#include "support/support.h"
#include "train/data/bpe_trainer.h"
#include "train/data/merges.h"

namespace kogia {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

Documents in_file(const fs::path& path) { return documents_in(list_data_files({&path, 1})); }

class Data : public testing::Test {
 protected:
  Tokenizer train(std::string_view text, Size size, Size sample_bytes = 1 << 30) {
    const fs::path path = folder.write("words.txt", text);
    const auto trained = train_tokenizer(in_file(path), size, ignore_progress, sample_bytes);
    folder.write("tokenizer_config.json", trained.tokenizer_config_json);
    Tokenizer tokenizer(folder.write("tokenizer.json", trained.tokenizer_json));
    EXPECT_EQ(tokenizer.size(), trained.size);
    return tokenizer;
  }

  Corpus corpus_of(std::string_view text) {
    const fs::path path = folder.write("data.txt", text);
    return {in_file(path), bytewise, folder.path()};
  }

  Corpus random_corpus(std::mt19937& random) {
    std::string text;
    for (auto documents = 1 + random() % 12; documents > 0; --documents) {
      text += std::string(1 + random() % 40, 'a') + "\n<|endoftext|>\n";
    }
    return corpus_of(text + "a last document that is longer than any batch");
  }

  test::TemporaryFolder folder;
  Tokenizer bytewise = train("a", TrainedTokenizer::smallest_size);
};

std::vector<std::string> learnt_tokens(const Tokenizer& tokenizer) {
  std::vector<std::string> tokens;
  for (TokenId id = TrainedTokenizer::smallest_size; id < tokenizer.size(); ++id) {
    tokens.emplace_back(tokenizer.bytes(id));
  }
  return tokens;
}

// The definition of BPE: counts every pair afresh for each merge.
std::vector<Merge> plain_merges(const WordCounts& counts) {
  std::vector<std::pair<std::vector<TokenId>, Size>> words;
  for (const auto& [text, count] : counts) {
    words.emplace_back(std::vector<TokenId>(text.begin(), text.end()), count);
  }
  for (std::vector<Merge> merges;;) {
    std::map<Merge, Size> pairs;
    for (const auto& [word, count] : words) {
      for (std::size_t i = 1; i < word.size(); ++i) pairs[{word[i - 1], word[i]}] += count;
    }
    const auto best = std::max_element(pairs.begin(), pairs.end(),
                                       [](auto& a, auto& b) { return a.second < b.second; });
    if (best == pairs.end() || best->second < 2) return merges;
    for (auto& [word, count] : words) {
      for (Size i = 1; i < std::ssize(word); ++i) {
        if (Merge(word[i - 1], word[i]) != best->first) continue;
        word[i - 1] = static_cast<TokenId>(256 + merges.size());
        word.erase(word.begin() + i);
      }
    }
    merges.push_back(best->first);
  }
}

TEST(Merges, AgreeWithTheDefinition) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    WordCounts words;
    for (int i = 0; i < 30; ++i) {
      std::string word(1 + random() % 12, 'a');
      for (char& c : word) c = static_cast<char>('a' + random() % (1 + trial % 4));
      words[word] += 1 + static_cast<Size>(random() % 2);
    }
    ASSERT_EQ(learn_merges(words, 10'000, ignore_progress), plain_merges(words)) << trial;
  }
}

TEST_F(Data, TheTrainerLearnsTheseTokensAndStopsWhenNoPairRepeats) {
  const std::string text = "low low low lower lower newest newest widest";
  const Tokenizer tokenizer = train(text, 1000);
  EXPECT_THAT(learnt_tokens(tokenizer), ElementsAre("lo", "low", " low", "es", "est", " n", "er",
                                                    "ew", " lower", " new", " newest"));
  EXPECT_THAT(tokenizer.encode_prompt(" lowest"), ElementsAre(0, 260, 262));
  EXPECT_EQ(tokenizer.end_of_text(), TrainedTokenizer::end_of_text);
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("\t語🐋\r\n")), "\t語🐋\r\n");
  EXPECT_THAT(learnt_tokens(train(text, 260)), ElementsAre("lo", "low"));
  EXPECT_THAT(error_of([&] { train(text, 257); }), HasSubstr("take 258"));
}

TEST_F(Data, AMillionEqualCharactersGiveBoundedTokens) {
  EXPECT_EQ(learnt_tokens(train(std::string(1'000'000, 'a'), 1000)).back(), std::string(64, 'a'));
}

TEST_F(Data, TheSampleIsSpreadOverAllTheData) {
  std::string text;
  for (const char* word : {"ab", "cd", "ef"}) {
    for (int i = 0; i < 1000; ++i) text.append(word).append("\n<|endoftext|>\n");
  }
  text += "zz\nzz";  // between two samples
  EXPECT_THAT(learnt_tokens(train(text, 1000, 510)),
              testing::UnorderedElementsAre("ab", "cd", "ef"));
}

TEST_F(Data, DocumentsAreFramedAndSpecialSpellingsStayText) {
  const Corpus corpus = corpus_of("é\n<|endoftext|>\n<|beginoftext|>");
  EXPECT_EQ(bytewise.decode(corpus.tokens()),
            "<|beginoftext|>é<|endoftext|><|beginoftext|><|beginoftext|><|endoftext|>");
  EXPECT_EQ(corpus.tokens().size(), 4 + 17);
  const ValidationSet all = corpus.validation(100, 1, 100);
  EXPECT_EQ(all.text_bytes, 17);
  EXPECT_EQ(all.excerpts.size(), 2);
  for (const auto& entry : fs::directory_iterator(folder.path())) {
    EXPECT_FALSE(entry.path().filename().string().starts_with('.'));
  }
}

TEST_F(Data, ALongDocumentHasTheTokensOfItsWholeText) {
  std::string text;
  while (text.size() < 600'000) text += "The whale's  song,\n\n  語 123 ";
  text += "ends";
  const Tokenizer tokenizer = train(text, 400);
  const fs::path path = folder.path() / "words.txt";
  const Corpus corpus(in_file(path), tokenizer, folder.path());
  const auto whole = tokenizer.encode_prompt(text + "<|endoftext|>");
  EXPECT_TRUE(
      std::equal(whole.begin(), whole.end(), corpus.tokens().begin(), corpus.tokens().end()));
}

TEST_F(Data, NoTargetComesFromTheNextDocumentEvenWithoutSpecialTokens) {
  const Tokenizer bare(folder.write("bare.json", R"({
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"vocab": {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4, "f": 5}, "merges": []}})"));
  const fs::path path = folder.write("data.txt", "abc\n<|endoftext|>\ndef");
  const Corpus corpus(in_file(path), bare, folder.path());
  std::vector<std::string> seen;
  for (const Excerpt& excerpt : corpus.batch(1, 0, {1, 6, 2})) {
    seen.push_back(bare.decode(excerpt.tokens));
  }
  EXPECT_THAT(seen, testing::UnorderedElementsAre("abc", "bc", "c", "def", "ef", "f"));

  const fs::path joined = folder.write("joined.txt", "abcdef");
  EXPECT_NE(Corpus(in_file(joined), bare, folder.path()).fingerprint(), corpus.fingerprint());
}

TEST_F(Data, AnEpochReadsEachTokenOnceButForLessThanAWindow) {
  std::mt19937 random(2);
  const auto up_to = [&](unsigned most) { return 1 + static_cast<Size>(random() % most); };
  for (int trial = 0; trial < 100; ++trial) {
    const Corpus corpus = random_corpus(random).hold_out(0.1, 100).training;
    const auto tokens = corpus.tokens();
    const BatchShape shape{up_to(9), up_to(4), up_to(3)};
    const Size per_epoch = std::ssize(tokens) / shape.sequence_length * shape.sequence_length;
    std::vector<Size> order;
    for (Size step = 0; std::ssize(order) < 2 * per_epoch; ++step) {
      for (const auto& [ids, inputs, weights, routes] : corpus.batch(trial, step, shape)) {
        const Size start = ids.data() - tokens.data();
        const Size end = start + std::ssize(ids);
        ASSERT_TRUE(start >= 0 && end <= std::ssize(tokens) && inputs > 0);
        ASSERT_EQ(std::count(ids.begin() + 1, ids.end(), TrainedTokenizer::begin_of_text), 0);
        const bool cut = end == std::ssize(tokens) || ids.back() == TrainedTokenizer::end_of_text;
        const Size beyond = std::ssize(ids) - inputs;
        ASSERT_TRUE(beyond == shape.lookahead || (cut && beyond >= 0 && beyond < shape.lookahead));
        for (Size i = 0; i < inputs; ++i) order.push_back(start + i);
      }
      ASSERT_EQ(std::ssize(order), (step + 1) * shape.sequence_length * shape.sequences_per_batch);
    }
    for (const auto epoch : {order.begin(), order.begin() + per_epoch}) {
      std::sort(epoch, epoch + per_epoch);
      ASSERT_TRUE(std::adjacent_find(epoch, epoch + per_epoch) == epoch + per_epoch) << trial;
    }
  }
}

TEST_F(Data, ABatchDependsOnItsSeedAndStepAlone) {
  const std::string text(998, 'a');
  const auto starts = [](const Corpus& corpus, std::uint64_t seed, Size step) {
    std::vector<Size> positions;
    for (const Excerpt& excerpt : corpus.batch(seed, step, {10, 4})) {
      positions.push_back(excerpt.tokens.data() - corpus.tokens().data());
    }
    return positions;
  };
  const Corpus corpus = corpus_of(text);
  const auto first = starts(corpus, 1, 0);
  EXPECT_NE(starts(corpus, 2, 0), first);
  EXPECT_NE(starts(corpus, 1, 25)[0] % 10, first[0] % 10);  // the next epoch's phase
  EXPECT_EQ(starts(corpus, 1, 31), starts(corpus_of(text), 1, 31));
  EXPECT_EQ(corpus_of(text + "\r\n").fingerprint(), corpus.fingerprint());
  EXPECT_NE(corpus_of("b" + text.substr(1)).fingerprint(), corpus.fingerprint());
  // A saved run resumes on the same data only while these stay.
  EXPECT_THAT(first, ElementsAre(511, 221, 821, 601));
  EXPECT_EQ(corpus.fingerprint(), 0x194987809845995FU);
}

TEST_F(Data, ValidationScoresEachTargetOnce) {
  std::mt19937 random(3);
  for (Size length = 1; length < 50; ++length) {
    const Corpus corpus = random_corpus(random);
    const ValidationSet set = corpus.validation(length, 2, 1'000'000);
    std::vector<TokenId> targets;
    for (const auto& [ids, inputs, weights, routes] : set.excerpts) {
      ASSERT_TRUE(inputs <= length && inputs < std::ssize(ids));
      targets.insert(targets.end(), ids.begin() + 1, ids.begin() + 1 + inputs);
    }
    std::vector<TokenId> expected(corpus.tokens().begin(), corpus.tokens().end());
    std::erase(expected, TrainedTokenizer::begin_of_text);
    ASSERT_EQ(targets, expected);
    EXPECT_EQ(set.targets, std::ssize(expected));
    EXPECT_EQ(set.text_bytes,
              set.targets - std::ranges::count(expected, TrainedTokenizer::end_of_text));
    EXPECT_EQ(corpus.validation(length, 1, 17).targets, 17);
  }
}

TEST_F(Data, HoldingOutCutsBetweenDocumentsIfItCan) {
  const Corpus whole = corpus_of(std::string(86, 'a') + "\n<|endoftext|>\n0123456789");
  const auto [training, validation] = whole.hold_out(0.1, 1000);
  EXPECT_EQ(bytewise.decode(validation.tokens()), "<|beginoftext|>0123456789<|endoftext|>");
  EXPECT_EQ(training.tokens().size(), 86 + 2);
  EXPECT_NE(training.fingerprint(), whole.fingerprint());

  const Corpus::Split single = corpus_of(std::string(98, 'a')).hold_out(0.5, 20);
  EXPECT_EQ(single.training.tokens().size(), 80);
  EXPECT_EQ(single.validation.validation(8, 1, 1000).targets, 19);
}

TEST_F(Data, TooLittleDataIsAnErrorWithTheNumbers) {
  EXPECT_THAT(error_of([&] {
                return corpus_of("abc").batch(0, 0, {3, 2});
              }),
              HasSubstr("has 5 tokens, and one batch takes 6 (2 sequences of 3)"));
  EXPECT_THAT(error_of([&] { return corpus_of("a").hold_out(0.1, 9).training.hold_out(0.1, 9); }),
              HasSubstr("too few to hold out"));
}

TEST_F(Data, AScratchFileThatCannotGrowIsAnError) {
  const fs::path path = folder.write("data.txt", std::string(5000, 'a'));
  EXPECT_THAT(error_of([&] { return Corpus(in_file(path), bytewise, folder.path() / "absent"); }),
              HasSubstr("cannot create the tokenized data in"));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error =
      error_of([&] { return Corpus(in_file(path), bytewise, folder.path()); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot write the tokenized data in"));
}

}  // namespace
}  // namespace kogia
