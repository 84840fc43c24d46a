#pragma once

#include <atomic>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/platform.h"
#include "base/spill_file.h"
#include "cache/stream.h"

namespace kogia {

using SharedPage = std::shared_ptr<std::byte[]>;

// The pages of all of a model's sequences. Past a budget they lie in a mapped file, which the
// system writes out as memory runs short and reads back row by row. Sparse streams go there first,
// at half the budget, since the others are read whole for every token.
class PagePool : public std::enable_shared_from_this<PagePool> {
 public:
  PagePool() = default;
  PagePool(Size budget, std::filesystem::path spill_folder)
      : budget_(budget), spill_folder_(std::move(spill_folder)) {}

  // It comes back when its last holder lets go, and is kept for the next of its size.
  SharedPage take(const Stream& stream);

  [[nodiscard]] Size budget() const { return budget_; }
  [[nodiscard]] Size bytes_in_use() const { return in_use_; }
  [[nodiscard]] Size bytes_spilled() const { return spilled_.taken; }

 private:
  struct Shelf {
    std::span<std::byte> fresh;
    std::map<Size, std::vector<std::byte*>> returned;  // by size
    Size taken = 0;
  };

  std::span<std::byte> more_room(bool spills, Size least);

  Size budget_ = std::numeric_limits<Size>::max();
  std::filesystem::path spill_folder_;
  std::mutex mutex_;
  std::atomic<Size> in_use_{0};
  Shelf memory_;
  Shelf spilled_;
  std::vector<Memory> blocks_;
  std::optional<SpillFile> file_;
};

}  // namespace kogia
