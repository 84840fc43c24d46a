#include "base/fs/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/fs/files.h"
#include "base/fs/staging.h"
#include "support/support.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;

class Outputs : public testing::Test {
 protected:
  [[nodiscard]] fs::path at(std::string_view name) const { return folder.path() / name; }
  [[nodiscard]] Size entries() const { return std::ssize(contents_of(folder.path())); }
  static void put_page(const fs::path& path) { NamedOutput(path, html_file).write(page); }
  static std::string refusal(const fs::path& path, const std::vector<fs::path>& inputs = {}) {
    return error_of([&] { const NamedOutput output(path, html_file, inputs); });
  }

  static constexpr std::string_view page = "<!DOCTYPE html>new";
  TemporaryFolder folder;
};

TEST_F(Outputs, ReplaceOnlyTheirOwnKind) {
  for (const fs::path& path : {folder.write("empty", ""), folder.write("a.HTML", "mine"),
                               folder.write("marked", "\xEF\xBB\xBF<!doctype HTML>"), at("x/y")}) {
    put_page(path);
    EXPECT_EQ(read_file(path, 100), page);
  }
  fs::create_symlink(folder.write("config.json", "{}"), at("link.html"));
  for (const fs::path& path : {at("config.json"), at("link.html"),
                               folder.write("model.html", std::string_view("GGUF\3\0\0\0", 8))}) {
    EXPECT_THAT(refusal(path), testing::HasSubstr("is not an HTML page"));
  }
  EXPECT_THAT(refusal(at("x")), testing::HasSubstr("is not a regular file"));
  EXPECT_THAT(refusal(at("empty/below")), testing::HasSubstr("cannot write"));
  fs::create_symlink("loop", at("loop"));
  EXPECT_THAT(refusal(at("loop")), testing::HasSubstr("cannot write"));

  const NamedOutput late(at("late"), html_file);
  folder.write("late", "came meanwhile");
  EXPECT_THAT(error_of([&] { late.write(page); }), testing::HasSubstr("is not an HTML page"));
}

TEST_F(Outputs, SpareInputsByAnyNameAndTheHubsCache) {
  const fs::path input = folder.write("in/text.html", "<!DOCTYPE html>");
  fs::create_symlink(input, at("soft.html"));
  fs::create_hard_link(input, at("hard.html"));
  fs::create_symlink("in", at("way"));
  for (const char* name : {"soft.html", "hard.html", "way/text.html", "in/../in/text.html"}) {
    EXPECT_THAT(refusal(at(name), {input}), testing::HasSubstr("would replace the input")) << name;
  }
  fs::create_symlink(folder.write("models--a--b/blobs/12ab", "<!DOCTYPE html>"), at("card.html"));
  EXPECT_THAT(refusal(at("card.html")), testing::HasSubstr("hub's cache"));
}

TEST_F(Outputs, KeepLinksAndPermissions) {
  fs::create_symlink("page", at("link"));
  put_page(at("link"));  // which leads nowhere yet
  for (const auto mode : {fs::perms(0600), fs::perms(0666)}) {
    fs::permissions(at("page"), mode);
    put_page(at("link"));
    EXPECT_EQ(fs::status(at("page")).permissions(), mode);
  }
  EXPECT_TRUE(fs::is_symlink(at("link")));

  replace_text(at("link"), "a run's file");
  EXPECT_EQ(read_file(at("page"), 100), page);
  replace_text(at("secret"), "", {.if_new = FileAccess()});
  EXPECT_EQ(fs::status(at("secret")).permissions(), fs::perms(0600));
  EXPECT_EQ(entries(), 3);
}

TEST_F(Outputs, GoThroughAPipe) {
  ASSERT_EQ(mkfifo(at("pipe").c_str(), 0600), 0);
  const OpenFile reader(open(at("pipe").c_str(), O_RDONLY | O_NONBLOCK), {});
  put_page(at("pipe"));
  std::string got(page.size(), 0);
  ASSERT_EQ(read(reader.descriptor(), got.data(), got.size()), std::ssize(page));
  EXPECT_EQ(got, page);
  EXPECT_TRUE(fs::is_fifo(at("pipe")));
}

TEST_F(Outputs, AKillLeavesTheOldFileAndTheNextWriteCleansUp) {
  const fs::path file = folder.write("file", "old");
  const auto half = [](const fs::path& staged) {
    OpenFile(staged).write(0, "ne");
    static_cast<void>(raise(SIGKILL));
  };
  for (int run = 0; run < 2; ++run) {
    EXPECT_EXIT(replace_file(file, half), testing::KilledBySignal(SIGKILL), "");
    EXPECT_EQ(read_file(file, 100), "old");
    EXPECT_EQ(entries(), 2);
  }
  const Staging in_use(folder.path());
  replace_text(file, "new");
  EXPECT_THAT(contents_of(folder.path()),
              testing::UnorderedElementsAre(file, in_use.folder().parent_path()));
}

TEST_F(Outputs, AFolderIsFilledWhollyOrNotAtAll) {
  for (const char* blocked : {"a", "b"}) {  // so that one of the two comes second
    fs::create_directories(at(blocked) / "theirs");
    {
      const Staging staging(folder.path());
      for (const char* name : {"a", "b"}) OpenFile(staging.folder() / name).write(0, name);
      EXPECT_THROW(staging.publish_contents(), fs::filesystem_error);
    }
    EXPECT_THAT(contents_of(folder.path()), testing::ElementsAre(at(blocked)));
    fs::remove_all(at(blocked));
  }
}

}  // namespace
}  // namespace kogia::test
