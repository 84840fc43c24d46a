#include "runtime/loading/residency.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>

#include "base/fs/streamed_reads.h"
#include "tensor/numbers.h"

namespace kogia {
namespace {

using Item = WeightRegistry::Item;
using Items = std::vector<const Item*>;

constexpr Size batch_bytes = 128 << 20;  // between reports of progress
constexpr Size band_bytes = 512 << 10;   // passes through the second-level cache

Weight with_rows(Weight weight, Size rows) {
  weight.rows = rows;
  return weight;
}

// Some rows of one matrix, all for one node.
struct RowBand {
  const Item* item;
  Size node;
  Size first_row;
  Size rows;
};

class Repacker {
 public:
  Repacker(const WeightSource& source, const CpuBackend& cpu, bool tight)
      : cpu_(cpu), kernels_(cpu.kernels), tight_(tight) {
    for (const auto& file : source.files()) files_[file->bytes().data()] = file.get();
  }

  void add_bands(const Item& item, std::vector<RowBand>& bands) const {
    const Size slab_rows = item.weight.repacked->slab_rows;
    const Size each = round_up(divide_up(band_bytes, item.weight.row_bytes()), kernels_.panel_rows);
    for (Size row = 0; row < item.weight.rows; row += bands.back().rows) {
      const Size end = std::min({item.weight.rows, round_up(row + 1, slab_rows), row + each});
      bands.push_back({&item, row / slab_rows, row, end - row});
    }
  }

  void copy(const RowBand& band, Arena& scratch) const {
    const Arena::Scope scope(scratch);
    const Weight& whole = band.item->weight;
    Weight part = with_rows(whole, band.rows);
    const Size bytes = band.rows * whole.row_bytes();
    part.data = fetch(whole.data + band.first_row * whole.row_bytes(), bytes, scratch);
    if (in_nibbles(whole.format)) {
      part.scales.data = fetch(whole.scales.data + band.first_row * whole.scale_row_bytes(),
                               part.scale_bytes(), scratch);
    }
    if (has_hidden_nan(whole.format, {part.data, part.data + bytes})) {
      cpu_.host().refuse_nan(whole);
    }
    const Size before =
        kernels_.repacked_bytes(with_rows(whole, band.first_row % whole.repacked->slab_rows));
    kernels_.repack(part, whole.repacked->slabs[band.node] + before);
  }

  // Switches the model to the copy, and lets the original go.
  void finish(const Item& item) const {
    item.weight.repacked->ready = true;
    const Weight& weight = item.weight;
    release(weight.data, weight.rows * weight.row_bytes());
    if (in_nibbles(weight.format)) release(weight.scales.data, weight.scale_bytes());
  }

 private:
  // Null for a weight that is in none of the source's files.
  [[nodiscard]] const MappedFile* file_of(const std::byte* data) const {
    const auto after = files_.upper_bound(data);
    if (after == files_.begin()) return nullptr;
    const MappedFile* const file = std::prev(after)->second;
    return std::less()(&file->bytes().back(), data) ? nullptr : file;
  }

  // Reading is quicker than faulting the mapping in, and its errors can be reported.
  const std::byte* fetch(const std::byte* data, Size size, Arena& scratch) const {
    const MappedFile* const file = file_of(data);
    if (file == nullptr) return data;
    std::byte* const staged = scratch.bytes(size);
    file->read(data - file->bytes().data(), size, staged);
    return staged;
  }

  void release(const std::byte* data, Size size) const {
    discard_pages(data, size);
    const MappedFile* const file = file_of(data);
    if (tight_ && file != nullptr) file->release_cache(data - file->bytes().data(), size);
  }

  const CpuBackend& cpu_;
  const Kernels& kernels_;
  bool tight_;
  std::map<const std::byte*, const MappedFile*> files_;
};

// Gives each matrix its slabs, in few blocks of memory for each node. NVIDIA's driver refuses to
// pin one of 512 GB.
std::vector<Memory> allocate_slabs(const Items& items, const CpuBackend& cpu) {
  const auto slab_bytes = [&](const Weight& weight, Size node) {
    const Size each = cpu.slab_rows(weight.rows);
    const Size rows = std::clamp<Size>(weight.rows - node * each, 0, each);
    return round_up(cpu.kernels.repacked_bytes(with_rows(weight, rows)), 64);
  };
  std::vector<Memory> blocks;
  for (int node = 0; node < cpu.pool.nodes(); ++node) {
    for (auto first = items.begin(), end = first; first != items.end();) {
      Size bytes = 0;
      while (end != items.end() && bytes < Size{64} << 30)
        bytes += slab_bytes((*end++)->weight, node);
      const Memory& block = blocks.emplace_back(bytes);
      cpu.pool.place({block.data(), block.data() + block.size()}, node);
      for (std::byte* next = block.data(); first != end; ++first) {
        const Weight& weight = (*first)->weight;
        weight.repacked->slab_rows = cpu.slab_rows(weight.rows);
        weight.repacked->slabs.push_back(next);
        next += slab_bytes(weight, node);
      }
    }
  }
  return blocks;
}

Size stored_bytes(std::span<const Item* const> items) {
  Size bytes = 0;
  for (const Item* item : items) bytes += item->weight.bytes();
  return bytes;
}

void repack_now(const Repacker& repacker, std::span<const Item* const> items, CpuBackend& cpu,
                const ProgressCallback& progress) {
  Progress loading{"loading", Progress::Unit::bytes, 0, stored_bytes(items)};
  while (!items.empty()) {
    std::vector<RowBand> bands;
    Size count = 0;
    for (Size bytes = 0; count < std::ssize(items) && bytes < batch_bytes; ++count) {
      repacker.add_bands(*items[count], bands);
      bytes += items[count]->weight.bytes();
    }
    // Where placing is refused, a page goes to the node of the thread that first touches it.
    std::ranges::stable_sort(bands, {}, &RowBand::node);
    cpu.pool.for_each(std::ssize(bands),
                      [&](Size i, int thread) { repacker.copy(bands[i], cpu.scratch[thread]); });
    for (const Item* item : items.first(count)) repacker.finish(*item);
    loading.done += stored_bytes(items.first(count));
    items = items.subspan(count);
    progress(loading);
  }
}

// What is left in the files is tables of which a token reads a few rows, and perhaps experts.
void advise_on_files(const WeightSource& source, const Transformer& model, bool streams_experts) {
  if (source.files().empty()) return;
  for (const auto& file : source.files()) {
    if (streams_experts) advise_scattered_reads(file->bytes(), true);
  }
  for (const auto& [id, weight] : model.registry().weights) {
    const bool is_scattered = streams_experts ? model.looks_up(id) : stays_on_disk(id.role);
    if (!is_scattered || weight.data == nullptr) continue;
    advise_scattered_reads({weight.data, weight.data + weight.rows * weight.row_bytes()}, false);
    if (!weight.scaled()) continue;
    advise_scattered_reads({weight.scales.data, weight.scales.data + weight.scale_bytes()}, false);
  }
}

}  // namespace

Size room_for_copies(Size available) {
  return available - std::max(available / 5, std::min(available / 2, Size{1} << 30));
}

void Residency::pin(CudaBackend* gpu) {
  if (gpu == nullptr || !gpu->experts().misses() || streams_experts_) return;
  for (const Memory& block : memory_) {
    if (block.size() > 0 &&
        !pins_.emplace_back(gpu->device().pin({block.data(), block.data() + block.size()})))
      return;
  }
  gpu->experts().set_pinned();
}

Residency::Residency(const WeightSource& source, const Transformer& model, CpuBackend& cpu,
                     CudaBackend* gpu, const MemoryRules& rules, Size available,
                     const ProgressCallback& progress)
    : spare_memory_(available) {
  if (rules.shared) return;
  Items items;
  Items experts;
  for (const Item& item : model.registry().weights) {
    const bool is_held = item.weight.data != nullptr;
    if (!is_held || item.weight.repacked == nullptr || model.looks_up(item.id)) continue;
    if (gpu != nullptr && gpu->weights().find(item.weight) != nullptr) continue;
    (item.id.expert >= 0 ? experts : items).push_back(&item);
  }
  const Size dense_bytes = stored_bytes(items);
  const Size expert_bytes = stored_bytes(experts);
  // Weights without a file only change places.
  const bool moving = source.files().empty();
  const Size room = room_for_copies(available);
  streams_experts_ = !moving && !experts.empty() && dense_bytes + expert_bytes > room;
  if (streams_experts_) experts.clear();
  const bool makes_copies = moving || dense_bytes <= room;
  advise_on_files(source, model, streams_experts_ && makes_copies);
  if (!makes_copies) return;
  const Size waited_for =
      std::ssize(items) +
      (moving || expert_bytes <= rules.most_waited_for ? std::ssize(experts) : 0);
  items.insert(items.end(), experts.begin(), experts.end());
  if (!moving) spare_memory_ -= stored_bytes(items);

  // The system's cache of the files makes the next start quick, but only if it has room too.
  Repacker repacker(source, cpu, 2 * (dense_bytes + expert_bytes) > room);
  memory_ = allocate_slabs(items, cpu);
  repack_now(repacker, std::span(items).first(waited_for), cpu, progress);
  items.erase(items.begin(), items.begin() + waited_for);
  if (items.empty()) {
    pin(gpu);
    return;
  }
  // Another model may have counted on the same memory. Whoever finds it running out stops.
  const auto has_room = [now = rules.available, least = (available - room) / 2] {
    return now() > least;
  };
  background_ =
      std::thread([this, gpu, has_room, later = std::move(repacker), left = std::move(items)] {
        try {
          Arena scratch;
          for (auto item = left.begin(); item != left.end() && !stopping_ && has_room(); ++item) {
            std::vector<RowBand> bands;
            later.add_bands(**item, bands);
            for (const RowBand& band : bands) later.copy(band, scratch);
            later.finish(**item);
          }
          if (left.back()->weight.is_repacked()) pin(gpu);
        } catch (...) {
          failure_ = std::current_exception();
          failed_ = true;
        }
      });
}

void Residency::check() const {
  if (failed_) std::rethrow_exception(failure_);
}

void Residency::wait() {
  if (background_.joinable()) background_.join();
}

Residency::~Residency() {
  stopping_ = true;
  wait();
}

}  // namespace kogia
