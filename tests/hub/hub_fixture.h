#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/fs/files.h"
#include "kogia/hub.h"
#include "mock_hub.h"
#include "support/support.h"

namespace kogia::test {

// A sharded model on a mock hub, and an empty cache.
class Hub : public testing::Test {
 protected:
  static constexpr const char* model = "owner/model";
  static constexpr const char* index = "model.safetensors.index.json";
  static constexpr const char* shard = "one.safetensors";

  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT",
          "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      unsetenv(name);
    }
    set("HF_HOME", home.path());
    set("HF_ENDPOINT", hub.site.url() + "/");
    set("no_proxy", "*");
    std::string weights;
    for (int i = 0; i < 250'000; ++i) weights += std::to_string(i);
    hub.files = {{"config.json", "{}"},
                 {"generation_config.json", "{ }"},
                 {"tokenizer.json", "tokens"},
                 {"README.md", "not needed"},
                 {"unnamed.safetensors", "not needed"},
                 {index, R"({"weight_map": {"a": "one.safetensors", "b": "sub/two.safetensors"}})"},
                 {shard, weights},
                 {"sub/two.safetensors", "second shard"}};
  }

  static void set(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }
  static std::string contents(const std::filesystem::path& file) {
    return read_file(file, 10'000'000);
  }
  static std::string failure(const std::string& name = model, Files needed = Files::all) {
    return error_of([&] { locate(name, needed); });
  }
  static std::vector<std::string> files_in(const std::filesystem::path& folder) {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_directory()) names.push_back(entry.path().lexically_relative(folder));
    }
    return names;
  }
  static bool fetches_shard(const Request& request) {
    return request.method == "GET" && request.target == std::string("/large/") + shard;
  }

  [[nodiscard]] std::filesystem::path repository() const {
    return home.path() / "hub/models--owner--model";
  }
  [[nodiscard]] std::filesystem::path blob(const std::string& ending = {}) const {
    return repository() / "blobs" / (hub.hash_of(shard) + ending);
  }
  // Where each download of the first shard started, since the last call.
  std::vector<Size> shard_starts() {
    std::vector<Size> starts;
    for (const Request& request : hub.storage.take_requests()) {
      if (fetches_shard(request)) starts.push_back(std::max<Size>(request.range_start, 0));
    }
    return starts;
  }
  void expect_shard_arrives() { EXPECT_TRUE(contents(locate(model) / shard) == hub.files[shard]); }

  TemporaryFolder home;
  MockHub hub;
};

}  // namespace kogia::test
