#include <csignal>
#include <random>
#include <thread>

#include "base/fs/files.h"
#include "command_fixture.h"

namespace kogia::test {
namespace {

class CacheCommand : public Command {
 protected:
  CacheCommand() {
    std::filesystem::remove_all(model);
    std::filesystem::copy(data_path("models/v4-long"), model);
    std::vector<int> ids(2000);
    for (int& id : ids) id = static_cast<int>(random() % 50);
    flags = {"--tokens",
             file(Json(ids).dump()),
             "-n",
             "20",
             "--ignore-eos",
             "--chunk",
             "64",
             "--threads",
             "1"};
  }

  [[nodiscard]] Arguments with(const Arguments& more) const {
    Arguments all = flags;
    all.insert(all.end(), more.begin(), more.end());
    return all;
  }

  std::mt19937 random{2};
  Arguments flags;
};

TEST_F(CacheCommand, IsOnByDefaultAndCanBeListedAndCleared) {
  const Json plain = json("generate", with({"--no-cache"}));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "kogia"));
  EXPECT_EQ(json("generate", flags)["cached_tokens"], 0);
  const Json again = json("generate", flags);
  EXPECT_EQ(again["cached_tokens"], 1920);
  EXPECT_EQ(again["ids"], plain["ids"]);
  EXPECT_EQ(json("generate", with({"--cache-dir", folder.path() / "other"}))["cached_tokens"], 0);

  EXPECT_THAT(run({"cache", "list"}).output, testing::HasSubstr("1,920"));
  const Json listed = Json::parse(run({"cache", "list", "--json"}).output);
  EXPECT_EQ(Json::parse(run({"cache", "clear", "--json"}).output)["removed_bytes"],
            listed["bytes"]);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path() / "kogia"));
  EXPECT_TRUE(fails(run({"cache", "drop"}), 2, "list or clear"));
}

TEST_F(CacheCommand, ProcessesThatShareItOrAreKilledLeaveItRight) {
  const auto start = std::chrono::steady_clock::now();
  const Json plain = json("generate", with({"--cache-dir", folder.path() / "clean"}));
  const auto whole_run = std::chrono::steady_clock::now() - start;
  for (int round = 0; round < 4; ++round) {
    run({"cache", "clear"});
    Process survivor(line("generate", with({"--json"})));
    for (int killed = 0; killed < 2; ++killed) {
      Process victim(line("generate", flags));
      std::this_thread::sleep_for(whole_run * (random() % 100) / 100);
      victim.signal(SIGKILL);
      victim.finish();
    }
    if (round % 2 == 0) {
      survivor.signal(SIGKILL);
    } else {
      EXPECT_EQ(Json::parse(survivor.finish().output)["ids"], plain["ids"]);
    }
    const Json resumed = json("generate", flags);
    EXPECT_EQ(resumed["ids"], plain["ids"]);
    EXPECT_GE(resumed["cached_tokens"], round % 2 == 0 ? 0 : 1920);
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(folder.path() / "clean")) {
      if (!entry.is_regular_file()) continue;
      const auto twin =
          folder.path() / "kogia" / entry.path().lexically_relative(folder.path() / "clean");
      EXPECT_TRUE(read_file(twin, 1 << 20) == read_file(entry, 1 << 20)) << twin;
    }
  }
}

TEST_F(CacheCommand, PlanComparesModelsAndDrawsThem) {
  const std::filesystem::path page = folder.path() / "plan.html";
  const std::filesystem::path odd =
      folder.write("<b>.json", read_file(data_path("models/gqa/config.json"), 1 << 16));
  const Json result =
      json("plan", {odd, "--context", "2000", "--html", page, "--threads", "1", "--ranks", "3"});
  EXPECT_EQ(result["ranks"][2]["layers"], 0);  // the model has two
  EXPECT_EQ(result["models"].size(), 2U);
  for (const char* key :
       {"weight_bytes", "cache_bytes", "flops_per_token", "decode_tokens_per_second"}) {
    EXPECT_GT(result.at(key), 0) << key;
    EXPECT_EQ(result[key], result["models"][0][key]);
  }
  EXPECT_THAT(read_file(page, 1 << 20),
              testing::AllOf(testing::HasSubstr("<svg"), testing::HasSubstr("&#60;b&#62;.json")));
}

}  // namespace
}  // namespace kogia::test
