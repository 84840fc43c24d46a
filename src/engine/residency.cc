#include "engine/residency.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "io/tensor_names.h"

namespace kogia {
namespace {

constexpr Size page = MappedFile::huge_page;
constexpr Size longest_move = 32 * page;  // each may stay a mapping, and a process has 65,530
constexpr Size most_waited_for = Size{6} << 30;

enum class Use : std::uint8_t { seldom, experts, always };

struct Move {
  const MappedFile* file;
  Size offset;
  Size size;

  void operator()(bool release_cache) const {
    file->make_resident(offset, size);
    if (release_cache) file->release_cache(offset, size);
  }
};

// How often each huge page of each file is read.
class PageUses {
 public:
  explicit PageUses(const WeightSource& checkpoint) {
    for (const auto& file : checkpoint.files()) {
      files_[file->bytes().data()] = {
          file.get(), std::vector(divide_up(std::ssize(file->bytes()), page), Use{})};
    }
  }

  void mark(const std::byte* data, Size bytes, Use use) {
    if (bytes == 0) return;
    auto& [start, file] = *std::prev(files_.upper_bound(data));
    for (Size i = (data - start) / page; i < divide_up(data - start + bytes, page); ++i) {
      file.pages[i] = std::max(file.pages[i], use);
    }
  }

  [[nodiscard]] std::vector<Move> moves(Use use) const {
    std::vector<Move> result;
    for (const auto& [start, file] : files_) {
      for (Size i = 0; i < std::ssize(file.pages); ++i) {
        if (file.pages[i] != use) continue;
        if (i == 0 || file.pages[i - 1] != use || result.back().size == longest_move) {
          result.push_back({file.mapped, i * page, 0});
        }
        result.back().size += page;
      }
    }
    return result;
  }

 private:
  struct File {
    const MappedFile* mapped = nullptr;
    std::vector<Use> pages;
  };
  std::map<const std::byte*, File> files_;
};

Size total_size(std::span<const Move> moves) {
  Size total = 0;
  for (const Move& move : moves) total += move.size;
  return total;
}

// The kernels read FP8's NaN as a number, so it is looked for here, where the bytes are at hand.
void refuse_fp8_nan(const Transformer& model, bool with_experts, ThreadPool& pool) {
  const std::vector<Inventory::Item>& items = model.inventory().weights;
  pool.for_each(std::ssize(items), [&](Size i, int /*thread*/) {
    const auto& [id, weight] = items[i];
    if (weight.format != Format::fp8 || (id.expert >= 0 && !with_experts)) return;
    std::uint8_t largest = 0;
    for (const std::byte code : std::span(weight.data, weight.rows * weight.cols)) {
      largest = std::max<std::uint8_t>(largest, static_cast<std::uint8_t>(code) & 0x7F);
    }
    if (largest == 0x7F) {
      fail("{} is not finite: it holds NaN, so the checkpoint is damaged",
           tensor_name(released_layout(model.config()), id));
    }
  });
}

}  // namespace

Residency::Residency(const WeightSource& checkpoint, const Transformer& model, ThreadPool& pool,
                     const ProgressCallback& progress) {
  PageUses uses(checkpoint);
  for (const auto& [id, weight] : model.inventory().weights) {
    if (model.looks_up(id)) continue;
    const Use use = id.expert >= 0 ? Use::experts : Use::always;
    uses.mark(weight.data, weight.rows * weight.row_bytes(), use);
    uses.mark(weight.scales.data, weight.scale_bytes(), use);
  }
  // Unlike a file's pages, these cannot be evicted, so leave room for the cache and other programs.
  const Size available = available_memory();
  const Size room = available - std::max<Size>(available / 5, Size{1} << 30);
  std::vector<Move> now = uses.moves(Use::always);
  std::vector<Move> later = uses.moves(Use::experts);
  // The system's cache of the files makes the next start quick, but only if it has room too.
  const bool tight = 2 * (total_size(now) + total_size(later)) > room;
  if (total_size(now) + total_size(later) > room) later.clear();
  if (total_size(now) > room) now.clear();
  const bool experts_now = !later.empty() && total_size(later) <= most_waited_for;
  if (experts_now) {
    now.insert(now.end(), later.begin(), later.end());
    later.clear();
  }

  Progress loading{"loading", Progress::Unit::bytes, 0, total_size(now)};
  for (std::span<const Move> left = now; !left.empty();) {
    const auto batch = left.first(std::min<Size>(std::ssize(left), Size{4} * pool.threads()));
    pool.for_each(std::ssize(batch), [&](Size i, int /*thread*/) { batch[i](tight); });
    left = left.subspan(batch.size());
    loading.done += total_size(batch);
    progress(loading);
  }
  if (!now.empty()) refuse_fp8_nan(model, experts_now, pool);
  if (later.empty()) return;
  background_ = std::thread([this, tight, moves = std::move(later)] {
    try {
      for (auto move = moves.begin(); move != moves.end() && !stopping_; ++move) (*move)(tight);
    } catch (const Error&) {
      return;  // the rest keep running from their files
    }
  });
}

void Residency::wait() {
  if (background_.joinable()) background_.join();
}

Residency::~Residency() {
  stopping_ = true;
  wait();
}

}  // namespace kogia
