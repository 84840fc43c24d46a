#pragma once

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

#include "../train/tiny_run.h"
#include "base/fs/files.h"
#include "command_fixture.h"

namespace kogia::test {

class TrainCommand : public testing::Test {
 protected:
  [[nodiscard]] Arguments line(const std::string& out, Arguments flags) const {
    Arguments words = {"train", recipe, "--data", text, "--out", folder.path() / out};
    words.insert(words.end(), {"--set", "model.layers=1", "--threads", "1"});
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }

  [[nodiscard]] std::string file(const std::string& name) const {
    return read_file(folder.path() / name, 1 << 30);
  }

  // Checks that the lines count the steps from 1.
  [[nodiscard]] std::vector<double> losses(const std::string& out) const {
    std::vector<double> result;
    std::istringstream lines(file(out + "/metrics.jsonl"));
    for (std::string text_line; std::getline(lines, text_line);) {
      const Json step = Json::parse(text_line);
      result.push_back(step.at("loss"));
      EXPECT_EQ(step.at("step"), result.size());
      EXPECT_GT(step.at("tokens_per_second"), 0);
    }
    return result;
  }

  void await_steps(const std::string& out, Size steps) const {
    const std::string name = out + "/metrics.jsonl";
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    while (!std::filesystem::exists(folder.path() / name) ||
           std::ranges::count(file(name), '\n') < steps) {
      ASSERT_LT(std::chrono::steady_clock::now(), deadline);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  TemporaryFolder folder;
  std::string recipe = folder.write("tiny.toml", tiny_recipe("mha"));
  std::string text = folder.write("text.txt", tiny_text(100));
};

}  // namespace kogia::test
