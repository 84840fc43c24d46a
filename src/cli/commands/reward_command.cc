#include "cli/commands/reward_command.h"

#include <sstream>

#include "base/ascii.h"
#include "base/child_process.h"
#include "base/fail.h"
#include "base/json_writer.h"
#include "base/parse_double.h"

namespace kogia::cli {

RewardCallback reward_from(std::string command) {
  return [command = std::move(command)](std::span<const RewardRequest> requests) {
    // A file, so that neither side waits for the other to read.
    const OpenFile input = OpenFile::nameless(std::filesystem::temp_directory_path());
    for (const auto& [prompt, answer, is_finished, row] : requests) {
      JsonObject line;
      line.add("prompt", prompt).add("completion", answer).add("finished", is_finished);
      input.append(to_json(line.add("row", RawJson{std::string(row)})) + '\n');
    }
    ChildProcess child({"/bin/sh", "-c", command}, input);
    constexpr std::size_t longest_line = 1024;
    std::string output;
    std::string block(longest_line, '\0');
    while (const std::size_t count = child.read(block)) {
      output.append(block, 0, count);
      if (output.size() > requests.size() * longest_line)
        fail("--reward-command prints far more than one number for each answer");
    }
    if (const int status = child.wait(); status != 0)
      fail("--reward-command ended with status {}", status);
    std::vector<double> rewards;
    std::istringstream words(output);
    for (std::string word; words >> word;) {
      const std::optional<double> reward = parse_double(word);
      if (!reward)
        fail("--reward-command printed `{}`, which is not a number", printable_ascii(word));
      rewards.push_back(*reward);
    }
    if (rewards.size() != requests.size())
      fail("--reward-command printed {} numbers for {} answers", rewards.size(), requests.size());
    return rewards;
  };
}

}  // namespace kogia::cli
