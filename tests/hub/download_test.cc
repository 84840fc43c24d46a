#include <algorithm>
#include <future>
#include <optional>

#include "base/fs/open_file.h"
#include "hub_fixture.h"
#include "io/hub/http.h"
#include "io/hub/snapshot.h"

namespace kogia::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Stop {};

class Download : public Hub {
 protected:
  void leave_partial(const std::string& bytes) { home.write(blob(".incomplete").string(), bytes); }
  void on_shard(const std::function<void(Reply&)>& change) {
    hub.tamper = [change](const Request& request, Reply& reply) {
      if (fetches_shard(request)) change(reply);
    };
  }
};

TEST_F(Download, ProgressCoversEveryFile) {
  std::vector<Size> done;
  Size total = 0;
  locate(model, Files::all, [&](const Progress& progress) {
    EXPECT_TRUE(total == 0 || progress.total == total);
    total = progress.total;
    done.push_back(progress.done);
  });
  EXPECT_TRUE(std::is_sorted(done.begin(), done.end()));
  EXPECT_EQ(done.back(), total);
  Size expected = 0;
  for (const std::string& name : files_in(locate(model))) {
    if (name != index) expected += std::ssize(hub.files[name]);
  }
  EXPECT_EQ(total, expected);
}

TEST_F(Download, AThrowingCallbackKeepsThePartialFileForNextTime) {
  const auto stop = [](const Progress& progress) {
    if (progress.done > 1000) throw Stop();
  };
  EXPECT_THROW(locate(model, Files::all, stop), Stop);
  EXPECT_FALSE(fs::exists(blob()));
  const Size kept = fs::file_size(blob(".incomplete"));
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(), ElementsAre(0, kept));
  EXPECT_FALSE(fs::exists(blob(".incomplete")));
}

TEST_F(Download, GoesOnAfterAnyNumberOfDropsThatBringBytes) {
  on_shard([](Reply& reply) { reply.cut_after = 200'000; });
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(),
              ElementsAre(0, 200'000, 400'000, 600'000, 800'000, 1'000'000, 1'200'000));
}

TEST_F(Download, AsksForALargeFileInBoundedRangesFromWhereItStopped) {
  leave_partial(hub.files[shard].substr(0, 100));
  kogia::hub::Settings settings = kogia::hub::settings_from_environment();
  settings.longest_range = 500'000;
  kogia::hub::complete_snapshot(
      settings,
      {{model, "main", ""}, Files::all, kogia::hub::Purpose::complete, ignore_progress, {}});
  EXPECT_THAT(shard_starts(), ElementsAre(100, 500'100, 1'000'100));
  expect_shard_arrives();
}

TEST(Response, TellsHowLongToWait) {
  const auto wait = [](long status,
                       const std::map<std::string, std::string, std::less<>>& headers) {
    const hub::Response response{status, headers, {}};
    return response.requested_wait().value_or(std::chrono::seconds(-1)).count();
  };
  EXPECT_EQ(wait(503, {{"retry-after", "120"}}), 120);
  EXPECT_EQ(wait(503, {{"retry-after", "Wed, 21 Oct 2015 07:28:09 GMT"},
                       {"date", "Wed, 21 Oct 2015 07:28:00 GMT"}}),
            9);
  EXPECT_EQ(wait(429, {{"retry-after", "Wed, 21 Oct 2015 07:28:09 GMT"}}), 0);
  EXPECT_EQ(wait(429, {{"ratelimit", R"("api"; r=0; t=55)"}, {"retry-after", "1"}}), 55);
  EXPECT_EQ(wait(429, {{"ratelimit", R"("api";r=7;t=55)"}}), -1);
  EXPECT_EQ(wait(429, {{"retry-after", "soon"}}), -1);
}

TEST_F(Download, EveryCallShowsTheWaitThatTheHubAsksForAndCanBeStopped) {
  for (const char* call : {"GET /api/", "HEAD /owner/", "GET /large/"}) {
    const auto refuse_with = [&](const char* seconds, int times) {
      hub.tamper = [=](const Request& request, Reply& reply) mutable {
        if (!(request.method + ' ' + request.target).starts_with(call) || times-- <= 0) return;
        reply = {429, {{"Retry-After", seconds}}};
      };
    };
    fs::remove_all(repository());
    refuse_with("300", 1);
    const auto stop = [](const Progress& progress) {
      if (progress.unit == Progress::Unit::seconds && progress.total == 300) throw Stop();
    };
    EXPECT_THROW(locate(model, Files::all, stop), Stop) << call;
    refuse_with("86400", 1);
    EXPECT_THAT(failure(), HasSubstr("asks to wait 86400 more seconds")) << call;
    refuse_with("0", 1);
    expect_shard_arrives();
  }
}

TEST_F(Download, RetriesABusyOrSilentServer) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "1");
  on_shard([tries = 0](Reply& reply) mutable {
    if (++tries == 1) reply = {503, {}, "busy"};
    if (tries == 2) std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  });
  expect_shard_arrives();
  EXPECT_GE(shard_starts().size(), 3);
}

TEST_F(Download, GivesUpWhenNothingArrivesAndSaysHowToResume) {
  leave_partial(hub.files[shard].substr(0, 100));
  on_shard([](Reply& reply) { reply.cut_after = 0; });
  EXPECT_THAT(failure(), AllOf(HasSubstr(shard), HasSubstr("resume")));
  EXPECT_EQ(fs::file_size(blob(".incomplete")), 100);
}

TEST_F(Download, CopesWithAServerThatIgnoresRange) {
  leave_partial(hub.files[shard].substr(0, 700'001));
  on_shard([&](Reply& reply) { reply = {200, {}, hub.files[shard]}; });
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(), ElementsAre(700'001));
}

TEST_F(Download, StartsAgainWhenThePartialFileIsDamaged) {
  leave_partial("wrong");
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(), ElementsAre(5, 0));
  fs::remove(blob());
  leave_partial(hub.files[shard] + "too long");
  expect_shard_arrives();
}

TEST_F(Download, AWholePartialFileNeedsNoRequest) {
  leave_partial(hub.files[shard]);
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(), IsEmpty());
}

TEST_F(Download, WrongBytesNeverGetTheFinalName) {
  on_shard([](Reply& reply) { reply.body[77] ^= 1; });
  EXPECT_THAT(failure(), AllOf(HasSubstr(shard), HasSubstr("hash")));
  EXPECT_FALSE(fs::exists(blob()) || fs::exists(blob(".incomplete")));
  on_shard([](Reply& reply) { reply.body += "more"; });
  EXPECT_THAT(failure(), HasSubstr("other bytes"));
  hub.tamper = [](const Request& request, Reply& reply) {
    if (request.target == "/small/config.json") reply.body = "[]";
  };
  EXPECT_THAT(failure(model, Files::config), AllOf(HasSubstr("config.json"), HasSubstr("hash")));
  EXPECT_FALSE(fs::exists(repository() / "snapshots"));
}

TEST_F(Download, ChecksDiskSpaceForAllFilesTogether) {
  const std::string most = std::to_string(fs::space(home.path()).available / 4 * 3);
  hub.tamper = [&](const Request&, Reply& reply) {
    if (reply.status == 302) reply.headers["X-Linked-Size"] = most;
  };
  EXPECT_THAT(failure(), AllOf(HasSubstr("the download needs"), HasSubstr("HF_HOME")));
  EXPECT_THAT(hub.storage.take_requests(), IsEmpty());
}

TEST_F(Download, TheTokenGoesToTheHubAlone) {
  set("HF_TOKEN", "secret");
  locate(model);
  for (const Request& request : hub.site.take_requests()) {
    EXPECT_EQ(request.authorization, "Bearer secret");
  }
  const std::vector<Request> elsewhere = hub.storage.take_requests();
  EXPECT_EQ(elsewhere.size(), 2);
  for (const Request& request : elsewhere) EXPECT_EQ(request.authorization, "");
}

TEST_F(Download, RedirectsEndAndStayOnTheWeb) {
  on_shard([](Reply& reply) { reply = {302, {{"Location", "one.safetensors"}}}; });
  EXPECT_THAT(failure(), HasSubstr("redirects more than"));
  const std::string local = "file://" + home.write("local", hub.files[shard]).string();
  on_shard([&](Reply& reply) { reply = {302, {{"Location", local}}}; });
  EXPECT_THAT(failure(), HasSubstr("not a web address"));
}

TEST_F(Download, TwoPullsAtOnceFetchEachBlobOnce) {
  auto other = std::async(std::launch::async, [] { return pull(model); });
  EXPECT_EQ(pull(model), other.get());
  expect_shard_arrives();
  EXPECT_THAT(shard_starts(), ElementsAre(0));
}

TEST_F(Download, WaitsForTheLockAndUsesItsHoldersBlob) {
  std::optional<kogia::OpenFile> lock;
  lock.emplace(home.path() / "hub/.locks/models--owner--model" / (hub.hash_of(shard) + ".lock"));
  ASSERT_TRUE(lock->try_lock());
  int waits = 0;
  locate(model, Files::all, [&](const Progress& progress) {
    if (progress.total == 0 || ++waits != 3) return;
    home.write(blob().string(), hub.files[shard]);
    lock.reset();
  });
  EXPECT_THAT(shard_starts(), IsEmpty());
}

}  // namespace
}  // namespace kogia::test
