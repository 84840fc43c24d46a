#pragma once

#include <atomic>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/fs/mapping.h"
#include "base/fs/spill_file.h"
#include "cache/stream.h"

namespace kogia {

using SharedPage = std::shared_ptr<std::byte[]>;

// Memory for pages that the host cannot read or write itself.
class PageMemory {
 public:
  using Runs = std::span<const std::span<std::byte>>;

  PageMemory() = default;
  PageMemory(const PageMemory&) = delete;
  PageMemory& operator=(const PageMemory&) = delete;
  virtual ~PageMemory() = default;

  // Null if all pages together would need more than `budget`.
  virtual std::byte* take_page(Size bytes, Size budget) = 0;
  virtual void return_page(std::byte* page, Size bytes) = 0;
  virtual void copy(std::span<const std::byte> from, std::byte* to) = 0;
  virtual void gather(Runs runs, std::byte* to) = 0;
  virtual void scatter(const std::byte* from, Runs runs) = 0;
};

// The pages of all of a model's sequences. Past a budget they lie in a mapped file, which the
// system writes out as memory runs short and reads back row by row. Sparse streams go there first,
// at half the budget, since the others are read whole for every token.
class PagePool : public std::enable_shared_from_this<PagePool> {
 public:
  PagePool() = default;
  PagePool(Size budget, std::filesystem::path spill_folder)
      : budget_(budget), spill_folder_(std::move(spill_folder)) {}
  // On a GPU nothing spills, and a page past the budget is an error.
  PagePool(Size budget, std::shared_ptr<PageMemory> gpu) : budget_(budget), gpu_(std::move(gpu)) {}

  // It comes back when its last holder lets go. The host keeps it for the next of its size; on a
  // GPU, where room is fixed, it serves any size.
  SharedPage take(const Stream& stream);

  // The only ways for the host to reach pages, wherever they lie: from one to another, and between
  // runs of their bytes and one buffer. Several threads may scatter at once.
  void copy(std::span<const std::byte> from, std::byte* to) const;
  void gather(PageMemory::Runs runs, std::byte* to) const;
  void scatter(const std::byte* from, PageMemory::Runs runs) const;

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
  SharedPage take_from_gpu(Size size);

  Size budget_ = std::numeric_limits<Size>::max();
  std::filesystem::path spill_folder_;
  std::shared_ptr<PageMemory> gpu_;
  std::mutex mutex_;
  std::atomic<Size> in_use_{0};
  Shelf memory_;
  Shelf spilled_;
  std::vector<Memory> blocks_;
  std::optional<SpillFile> file_;
};

}  // namespace kogia
