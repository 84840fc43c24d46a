#pragma once

#include <filesystem>
#include <optional>

#include "base/fs/open_file.h"

namespace kogia {

// A hidden, private folder where an output is written before it gets its name. It goes with this
// object, or after a kill with the next one in the same `home`. Failures are filesystem_error.
class Staging {
 public:
  explicit Staging(const std::filesystem::path& home);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // Empty at first, with the permissions of any new folder in `home`.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  // Renames folder(), or something in it.
  void publish(const std::filesystem::path& staged, const std::filesystem::path& target) const;
  // Moves all that folder() holds into `home`. If that is cut short, what was moved goes with the
  // staging.
  void publish_contents() const;

 private:
  std::filesystem::path root_;
  std::filesystem::path folder_;
  std::optional<OpenFile> lock_;
};

// Those of processes that have ended.
void remove_abandoned_stagings(const std::filesystem::path& home);

}  // namespace kogia
