#include "cache/file_hashes.h"

#include <set>

#include "base/fs/open_file.h"
#include "support/support.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;

// A process that has one large file open.
struct HashedFile {
  HashedFile(const fs::path& path, const fs::path& cache)
      : files{std::make_unique<MappedFile>(path)}, hashes(files, cache, 6 << 20) {}

  std::string awaited() {
    hashes.contents();
    hashes.wait();
    return hashes.contents();
  }

  std::array<std::unique_ptr<MappedFile>, 1> files;
  FileHashes hashes;
};

class LargeFile : public testing::Test {
 protected:
  LargeFile() { OpenFile(path).truncate(small_file_bytes + 1); }

  TemporaryFolder folder;
  fs::path path = folder.path() / "weights";
  fs::path cache = folder.path() / "cache";
};

TEST_F(LargeFile, IsHashedOnceInTheBackgroundAndAsItsCopiesAre) {
  HashedFile first(path, cache);
  EXPECT_EQ(first.hashes.contents(), "");
  const std::string hash = first.awaited();
  EXPECT_NE(hash, "");
  EXPECT_EQ(HashedFile(path, cache).hashes.contents(), hash);

  fs::copy(path, folder.path() / "copy");
  HashedFile copy(folder.path() / "copy", cache);
  EXPECT_NE(copy.hashes.stamp(), first.hashes.stamp());
  EXPECT_EQ(copy.awaited(), hash);
  fs::create_hard_link(path, folder.path() / "link");
  EXPECT_EQ(first.awaited(), hash);
  EXPECT_EQ(HashedFile(folder.path() / "link", cache).hashes.contents(), hash);
}

TEST_F(LargeFile, GetsAnotherHashForOneByteThatNoSampleHolds) {
  std::set<std::string> hashes = {"", HashedFile(path, cache).awaited()};
  for (const Size offset : {Size{5000}, Size{7'000'000}, small_file_bytes}) {
    HashedFile in_use(path, cache);
    const auto time = fs::last_write_time(path);
    OpenFile(path).write(offset, "x");
    fs::last_write_time(path, time);
    EXPECT_EQ(in_use.awaited(), "");
    EXPECT_TRUE(hashes.insert(HashedFile(path, cache).awaited()).second) << offset;
    EXPECT_EQ(in_use.awaited(), "");
  }
}

TEST_F(LargeFile, GoesOnFromAnUnfinishedHashAndMendsADamagedOne) {
  const std::string hash = HashedFile(path, cache).awaited();
  const fs::path record = stored_entries(stored_models(hashes_folder(cache)).at(0)).at(0).path;
  OpenFile(record).write(30, "?");
  EXPECT_EQ(HashedFile(path, cache).awaited(), hash);

  // The file's pieces are all zeros, and these are the first two.
  OpenFile(folder.path() / "start").truncate(12 << 20);
  const std::string of_start = HashedFile(folder.path() / "start", cache).awaited();
  const auto resumed_from = [&](Size bytes, const std::string& so_far) {
    DiskStore(hashes_folder(cache), record.parent_path().filename(), "", 0)
        .write({record.stem(), DiskStore::Kind::hash},
               std::string(reinterpret_cast<const char*>(&bytes), sizeof bytes) + so_far, 1, {});
    return HashedFile(path, cache).awaited();
  };
  EXPECT_EQ(resumed_from(12 << 20, of_start), hash);
  EXPECT_NE(resumed_from(6 << 20, of_start), hash);
}

TEST(SharedIdentity, TakesOverTheEntriesOfEachCopy) {
  const TemporaryFolder folder;
  const auto name = [](char digit) {
    return DiskStore::Name{std::string(64, digit), DiskStore::Kind::block};
  };
  std::string shared;
  const auto open = [&](char digit) {
    return DiskStore(folder.path(), std::string(64, digit), "", 0, [&] { return shared; });
  };
  DiskStore first = open('a');
  DiskStore copy = open('b');
  ASSERT_TRUE(first.write(name('1'), std::string("one"), 1, {}));
  ASSERT_TRUE(copy.write(name('2'), std::string("two"), 1, {}));
  EXPECT_FALSE(copy.holds(name('1')));

  shared.assign(64, 'c');
  first.follow_identity();
  ASSERT_TRUE(copy.write(name('3'), std::string("six"), 1, {}));
  EXPECT_EQ(stored_models(folder.path()), std::vector{folder.path() / shared});
  std::vector<char> buffer;
  for (const char digit : {'1', '2', '3'})
    EXPECT_EQ(first.read(name(digit), 3, buffer).size(), 3U) << digit;

  shared.clear();
  ASSERT_TRUE(copy.write(name('4'), {}, 1, {}));
  EXPECT_FALSE(first.holds(name('4')));
}

}  // namespace
}  // namespace kogia::test
