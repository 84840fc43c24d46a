// Each `turn` loads the model anew, as a later process would.

#include <cstring>
#include <fstream>
#include <utility>

#include "base/fs/files.h"
#include "cache/file_hashes.h"
#include "kogia/cache.h"
#include "kogia/generate.h"
#include "sequence_fixture.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;

class DiskCache : public LongModel {
 protected:
  DiskCache() { copy_model("v4-long"); }

  // Returns the tokens that were not computed again.
  Size turn(const Tokens& prompt, const ProgressCallback& progress = ignore_progress) {
    const Model model(path, options);
    Sequence sequence(model);
    const Size cached = sequence.resume(prompt);
    const std::span<const float> logits =
        sequence.append(std::span(prompt).subspan(cached), progress);
    sequence.mark_end();
    EXPECT_EQ(std::vector(logits.begin(), logits.end()), fresh(prompt, options.precision));
    problem = model.cache_problem();
    return cached;
  }

  [[nodiscard]] std::vector<fs::path> files(std::string_view suffix) const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(cache)) {
      if (entry.path().extension() == suffix) found.push_back(entry.path());
    }
    std::ranges::sort(found, std::greater{},
                      [](const fs::path& file) { return fs::last_write_time(file); });
    return found;
  }

  static void flip_byte(const fs::path& file, Size offset) {
    std::string bytes = read_file(file, 1 << 25);
    bytes[(offset + bytes.size()) % bytes.size()] ^= 1;
    std::ofstream(file, std::ios::binary) << bytes;
  }

  Tokens extended(Tokens ids, Size count) {
    std::ranges::copy(draw(count), std::back_inserter(ids));
    return ids;
  }

  fs::path cache = folder.path() / "cache";
  ModelOptions options{.threads = 2, .cache_folder = cache, .snapshot_interval = 512};
  std::string problem;
};

TEST_F(DiskCache, ARepeatOrAnEditReadsOnlyTheTail) {
  Tokens prompt = draw(1280);
  EXPECT_EQ(turn(prompt), 0);
  EXPECT_EQ(turn(prompt), 1152);
  EXPECT_EQ(turn(extended(prompt, 1)), 1152);
  EXPECT_EQ(turn(extended(prompt, 200)), 1280);
  prompt[1100] ^= 1;
  EXPECT_EQ(turn(prompt), 1024);
  prompt[5] ^= 1;
  EXPECT_EQ(turn(prompt), 0);
  EXPECT_EQ(problem, "");
}

// Its state is complete only at the prompt's end, and at every fourth interval.
TEST_F(DiskCache, ServesAModelWhoseTailLayersSkip) {
  fs::remove_all(path);
  copy_model("v41");
  options.snapshot_interval = 128;
  Tokens prompt = draw(1280);
  const auto stop = [](const Progress& progress) {
    if (progress.task == "reading" && progress.done > 1100) throw std::range_error("stop");
  };
  options.chunk = 300;
  EXPECT_THROW(turn(prompt, stop), std::range_error);
  EXPECT_EQ(turn(prompt), 512);
  EXPECT_EQ(turn(extended(prompt, 200)), 1152);
  prompt[1100] ^= 1;
  EXPECT_EQ(turn(prompt), 1024);
  EXPECT_EQ(problem, "");
}

TEST_F(DiskCache, ServesFamiliesWithoutAState) {
  for (const char* name : {"gqa", "v32-released"}) {
    fs::remove_all(path);
    copy_model(name);
    Tokens prompt = draw(1030);
    EXPECT_EQ(turn(prompt), 0);
    prompt[700] ^= 1;
    EXPECT_EQ(turn(prompt), 640);
  }
  EXPECT_TRUE(files(".state").empty() && files(".end").empty());
}

TEST_F(DiskCache, LeavesNoTraceOfShortPromptsAndHidesLongOnes) {
  EXPECT_EQ(turn(draw(1023)), 0);
  EXPECT_FALSE(fs::exists(cache));
  turn(draw(1024));
  const auto others = fs::perms::group_all | fs::perms::others_all;
  EXPECT_EQ(fs::status(cache).permissions() & others, fs::perms::none);
  for (const auto& entry : fs::recursive_directory_iterator(cache)) {
    EXPECT_EQ(entry.status().permissions() & others, fs::perms::none) << entry;
  }
  EXPECT_EQ(files(".block").size(), 7U);
}

TEST_F(DiskCache, ManyTurnsStoreEachBlockOnceAndFourEnds) {
  Tokens history = draw(1030);
  GenerateOptions reply;
  reply.max_tokens = 70;
  for (Size known = 0; known < 1800;) {
    const Model model(path, options);
    Sequence sequence(model);
    const Generation result = generate(sequence, history, nullptr, reply);
    EXPECT_LE(known - result.cached_tokens, 129);
    std::ranges::copy(result.ids, std::back_inserter(history));
    known = std::ssize(history);
    history = extended(history, 90);
  }
  EXPECT_EQ(std::ssize(files(".block")), (std::ssize(history) - 92) / 128);
  EXPECT_EQ(files(".state").size(), 3U);
  EXPECT_EQ(files(".end").size(), 4U);
  EXPECT_GT(turn(history), 1700);
}

TEST_F(DiskCache, AnInterruptedPrefillResumes) {
  options.chunk = 150;
  const Tokens prompt = draw(1300);
  const auto stop = [](const Progress& progress) {
    if (progress.done > 900) throw Error("stop");
  };
  EXPECT_EQ(error_of([&] { turn(prompt, stop); }), "stop");
  EXPECT_EQ(files(".end").size(), 1U);
  EXPECT_EQ(turn(prompt), 896);
}

TEST_F(DiskCache, WhateverChangesTheBitsMisses) {
  const Tokens prompt = draw(1030);
  turn(prompt);
  const fs::path weights = path / "model.safetensors";
  const auto time = fs::last_write_time(weights);
  flip_byte(weights, -2);
  fs::last_write_time(weights, time);
  EXPECT_EQ(turn(prompt), 0);
  options.precision = Precision::exact;
  EXPECT_EQ(turn(prompt), 0);
  folder.write("model/config.json", "{\"num_nextn_predict_layers\": 0," +
                                        read_file(path / "config.json", 1 << 20).substr(1));
  EXPECT_EQ(turn(prompt), 0);
  options.threads = 1;
  options.chunk = 77;
  EXPECT_EQ(turn(prompt), 1024);
  EXPECT_EQ(list_cache(cache).size(), 4U);
}

TEST_F(DiskCache, ServesCopiesAndLinksOfAModel) {
  const Tokens prompt = draw(1030);
  turn(prompt);
  const fs::path first = path;
  for (const auto how : {fs::copy_options::none, fs::copy_options::create_hard_links,
                         fs::copy_options::create_symlinks}) {
    fs::create_directory(path += "+");
    for (const fs::path& file : contents_of(first)) fs::copy(file, path / file.filename(), how);
    EXPECT_EQ(turn(prompt), 1024);
  }
  EXPECT_EQ(list_cache(cache).size(), 1U);
}

TEST_F(DiskCache, ServesCopiesOfALargeModelOnceItIsHashed) {
  const auto weights = [&] { return path / "model.safetensors"; };
  const auto finish_hashing = [&] {
    const std::array mapped{std::make_unique<MappedFile>(weights())};
    FileHashes hashes(mapped, cache);
    hashes.contents();
    hashes.wait();
  };
  // Spaces at the end of its header make it large.
  std::string bytes = read_file(weights(), 1 << 24);
  Size header = 0;
  std::memcpy(&header, bytes.data(), sizeof header);
  bytes.insert(sizeof header + header, small_file_bytes, ' ');
  header += small_file_bytes;
  std::memcpy(bytes.data(), &header, sizeof header);
  folder.write("model/model.safetensors", bytes);

  const Tokens prompt = draw(1030);
  EXPECT_EQ(turn(prompt), 0);
  EXPECT_EQ(turn(prompt), 1024);  // however far the hashing has got
  finish_hashing();
  EXPECT_EQ(turn(prompt), 1024);
  fs::copy(path, folder.path() / "copy");
  path = folder.path() / "copy";
  finish_hashing();
  EXPECT_EQ(turn(prompt), 1024);
  EXPECT_EQ(list_cache(cache).size(), 1U);

  const auto time = fs::last_write_time(weights());
  flip_byte(weights(), -2);
  fs::last_write_time(weights(), time);
  finish_hashing();
  EXPECT_EQ(turn(prompt), 0);
}

TEST_F(DiskCache, DamageCostsOnlyRecomputation) {
  const Tokens prompt = draw(1200);
  turn(prompt);
  flip_byte(files(".end")[0], 40);
  EXPECT_EQ(turn(prompt), 1024);
  fs::resize_file(files(".block")[8], 10);
  EXPECT_EQ(turn(prompt), 1024);
  flip_byte(files(".block")[6], -1);
  EXPECT_EQ(turn(prompt), 512);
  fs::copy_file(files(".block")[0], files(".block")[5], fs::copy_options::overwrite_existing);
  EXPECT_EQ(turn(prompt), 512);
  fs::remove(files(".block")[0]);
  EXPECT_EQ(turn(prompt), 0);
  EXPECT_EQ(turn(prompt), 1152);
}

TEST_F(DiskCache, OneRunMendsAllThatIsDamaged) {
  options.threads = 1;  // which reads 4,096 tokens at a time
  const Tokens prompt = draw(4500);
  turn(prompt);
  for (const char* kind : {".block", ".state", ".end"}) {
    for (const fs::path& file : files(kind)) fs::resize_file(file, 0);
  }
  EXPECT_EQ(turn(prompt), 0);
  EXPECT_EQ(turn(prompt), 4480);
}

TEST_F(DiskCache, ASlowRunTakesTheRoomOfThoseThatEndedMeanwhile) {
  const Tokens slow = draw(1600);
  turn(slow);
  options.cache_limit = 3 * clear_cache(cache) / 2;
  bool interrupted = false;
  turn(slow, [&](const Progress& progress) {
    if (progress.done < 600 || std::exchange(interrupted, true)) return;
    turn(draw(1600));
    fs::last_write_time(files(".state")[0],
                        fs::file_time_type::clock::now() + std::chrono::hours(24));
  });
  EXPECT_EQ(problem, "");
  EXPECT_EQ(turn(slow), 1536);
}

TEST_F(DiskCache, TheLimitEvictsWhatWasUsedLongestAgo) {
  const std::array prompts = {draw(1030), draw(1030), draw(1030)};
  turn(prompts[0]);
  const Size each = list_cache(cache).at(0).bytes;
  options.cache_limit = each * 11 / 4;
  turn(prompts[1]);
  EXPECT_EQ(turn(prompts[0]), 1024);
  turn(prompts[2]);
  EXPECT_LE(list_cache(cache).at(0).bytes, options.cache_limit);
  EXPECT_EQ(turn(prompts[0]), 1024);
  EXPECT_LT(turn(prompts[1]), 1024);

  // One that is too long keeps its start.
  options.cache_limit = each * 3 / 4;
  const Tokens prompt = draw(1030);
  turn(prompt);
  EXPECT_THAT(problem, testing::HasSubstr("limit"));
  EXPECT_EQ(turn(prompt), 512);
}

TEST_F(DiskCache, ASlowRunDoesNotAgeTheStartThatItShares) {
  options.chunk = 128;
  const Tokens start = draw(1030);
  const Tokens longer = extended(start, 512);
  bool overtaken = false;
  turn(start, [&](const Progress& progress) {
    if (progress.done > 500 && !std::exchange(overtaken, true)) turn(longer);
  });
  const Size stored = list_cache(cache).at(0).bytes;
  const Tokens other = draw(1030);
  options.cache_limit = stored * 8 / 5;
  turn(other);
  EXPECT_EQ(turn(longer), 1024);
}

// Ranks that share a folder set the times of the same entries at once, each by its own clock.
TEST_F(DiskCache, AnEntryNeverEvictsThoseThatLeadUpToIt) {
  using enum DiskStore::Kind;
  const std::vector keys = {std::string(64, 'a'), std::string(64, 'b')};
  DiskStore store(cache, std::string(64, '0'), "three entries", 12'288);
  for (const auto kind : {block, state, end}) ASSERT_TRUE(store.write({keys[0], kind}, {}, 10, {}));
  EXPECT_FALSE(store.write({keys[1], block}, {}, 20, keys));
  for (const auto kind : {block, state, end}) EXPECT_TRUE(store.holds({keys[0], kind}));
  EXPECT_TRUE(store.write({keys[1], block}, {}, 20, {}));
}

TEST_F(DiskCache, AFolderThatCannotBeWrittenCostsNothingElse) {
  options.cache_folder = folder.write("a file", "x") / "cache";
  EXPECT_EQ(turn(draw(1030)), 0);
  EXPECT_THAT(problem, testing::HasSubstr("cannot write"));
}

TEST_F(DiskCache, ClearingRemovesOnlyItsOwnFiles) {
  turn(draw(1030));
  const fs::path notes = folder.write("cache/notes.block", "mine");
  const fs::path inside = files(".state")[0].parent_path() / "notes.txt";
  fs::copy_file(notes, inside);
  const std::string digest(64, 'a');
  const fs::path lookalike = folder.write("cache/" + digest + "/" + digest + ".state", "mine");
  const CachedPrompts listed = list_cache(cache).at(0);
  EXPECT_EQ(listed.tokens, 1024);
  EXPECT_THAT(listed.model, testing::HasSubstr(path.string()));
  DiskStore(hashes_folder(cache), digest, "", 0).write({digest, DiskStore::Kind::hash}, {}, 1, {});
  EXPECT_EQ(clear_cache(cache), listed.bytes);
  EXPECT_FALSE(fs::exists(hashes_folder(cache)));
  EXPECT_TRUE(list_cache(cache).empty());
  EXPECT_TRUE(fs::exists(notes) && fs::exists(inside) && fs::exists(lookalike));
  EXPECT_THAT(error_of([&] { list_cache(notes); }), testing::HasSubstr("cannot read"));
}

}  // namespace
}  // namespace kogia::test
