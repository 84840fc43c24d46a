#pragma once

#include <atomic>
#include <deque>

#include "backend/cuda/moe/expert_heat.h"
#include "backend/cuda/weights.h"

namespace kogia::cuda {

// The three matrices of an expert lie one after the other. The last is where they end.
std::array<Size, 4> expert_offsets(const Expert& expert);
// Whether one launch can multiply them all.
bool are_alike(std::span<const Expert> experts);

struct ExpertLayer {
  std::vector<Expert> experts;
  Size first = 0;  // of all layers' experts
  Size fixed = 0;  // the first ones stay on the GPU, and the host has no copy of them
  std::array<Size, 4> offsets{};
  // For kernels: where each expert is, or null. Unless all are fixed, it is in pinned memory.
  const std::byte** places = nullptr;
  bool is_last = false;    // so that a prompt seldom needs it for many tokens
  bool is_uniform = true;  // otherwise no launch could multiply them, and all stay on the host

  [[nodiscard]] Size count() const { return std::ssize(experts); }
  [[nodiscard]] bool misses() const { return fixed < count(); }
};

// The experts that the GPU holds. Those that are not fixed take turns at slots, and are copied on
// streams of their own. The slots share their room with all that lend() gives out.
class ExpertCache {
 public:
  struct Room {
    Size bytes = 0;         // for slots and for what is lent
    Size cached_bytes = 0;  // for slots, at most
    // Besides those, for two or more slots that only hold streamed experts.
    Size spare_bytes = 0;
  };

  ExpertCache(Queue& queue, Weights& weights, CpuBackend& cpu, Size copies_per_token);
  ExpertCache(const ExpertCache&) = delete;
  ExpertCache& operator=(const ExpertCache&) = delete;
  ~ExpertCache();

  // ---- Loading, in this order.

  // Sends the fixed ones, and tells of each of their matrices.
  void add_layer(std::vector<Expert> experts, Size fixed, bool is_last = false,
                 const std::function<void(const Weight&)>& sent = {});
  void set_room(const Room& room);
  // With the hottest experts, or without any heat the first of each layer.
  void fill(const std::function<void(Size sent, Size all)>& progress);
  // The repacked copies are in pinned memory from now on. Any thread may say so.
  void set_pinned() { is_pinned_ = true; }

  // Whether some experts are not fixed.
  [[nodiscard]] bool misses() const { return misses_; }
  [[nodiscard]] bool is_pinned() const { return is_pinned_; }
  [[nodiscard]] const ExpertLayer& layer_of(std::span<const Expert> experts) const {
    return *layer_by_data_.at(experts[0].gate.data);
  }
  // Null after the last.
  [[nodiscard]] const ExpertLayer* layer_after(const ExpertLayer& layer) const;
  [[nodiscard]] const std::byte* place_of(const ExpertLayer& layer, Size expert) const {
    return all_[layer.first + expert].place;
  }
  [[nodiscard]] Size capacity() const;  // in experts, with the fixed ones
  [[nodiscard]] Size copies() const { return copies_; }
  [[nodiscard]] ExpertHeat& heat() { return heat_; }

  // The GPU's memory, for which slots may have to go. They come back after it has.
  Allocation lend(Size bytes);

  // ---- Following the text.

  // Of a step, whose tokens each pay for some copies.
  void add_routes(const ExpertLayer& layer, IndexView routes);
  // Before a step, when no kernel reads an expert: frees slots for hotter ones.
  void choose_admissions();
  // While the step runs. Each is listed in its layer's places once it has arrived.
  void copy_admissions();

  // ---- Streaming, for launches that are told the places of a wave of experts.

  // The slots of earlier waves may be overwritten once all launches so far have run.
  void begin_wave();
  // Keeps the expert until the next wave, if it is on the GPU or on its way.
  bool hold(const ExpertLayer& layer, Size expert);
  // The same, and otherwise sends it in the place of the coldest that is not held, if there is one.
  bool bring(const ExpertLayer& layer, Size expert);
  // Later launches wait for it.
  void await(const ExpertLayer& layer, Size expert);
  [[nodiscard]] Size slots_for(const ExpertLayer& layer) const;
  [[nodiscard]] Size copies_in_flight() const;

 private:
  static constexpr Size none = -1;

  struct Entry {
    const ExpertLayer* layer;
    const std::byte* place = nullptr;
    Size slot = none;
  };
  struct Slot {
    std::byte* data;
    Size bytes;
    bool is_spare;
    Size expert = none;
    Size ticket = 0;  // of its last copy, in its stream
    Size wave = 0;    // that last held it
    bool is_listed = false;
  };
  struct Block {
    Allocation memory;
    Size slots;
    Size bytes;
  };
  // A slot always has the same one, so its copies come in order.
  struct Link {
    Link(Queue& main, int index, Size panel_rows);
    [[nodiscard]] Size arrived() const;

    Queue queue;
    MatrixSender sender;
    Allocation counter;  // pinned
    Size issued = 0;
    Size awaited = 0;
  };
  struct Admission {
    Size expert, slot;
  };

  [[nodiscard]] Link& link_of(Size slot) { return links_[slot % CudaDevice::copy_streams]; }
  [[nodiscard]] bool is_arriving(Size slot) {
    return slots_[slot].ticket > link_of(slot).arrived();
  }
  [[nodiscard]] float heat_of(const Slot& slot) const;
  [[nodiscard]] bool may_come(Size expert) const;
  [[nodiscard]] const std::byte** listing_of(Size expert) const;
  void add_block(Size slot_bytes, Size slots, bool is_spare);
  void grow();
  void drop_block();
  void evict(Slot& slot);
  void send(const Admission& what, ThreadPool& pool, bool lists);
  void finish();

  Queue& queue_;
  Weights& weights_;
  CpuBackend& cpu_;
  Size copies_per_token_;
  std::vector<Allocation> fixed_memory_;
  std::deque<ExpertLayer> layers_;
  std::unordered_map<const void*, const ExpertLayer*> layer_by_data_;
  std::vector<Entry> all_;
  bool misses_ = false;
  ExpertHeat heat_;

  Room room_;
  std::atomic<Size> lent_bytes_ = 0;
  Size cached_bytes_ = 0;
  std::vector<Block> blocks_;
  std::vector<Slot> slots_;  // of the blocks, in order

  std::deque<Link> links_;
  ThreadPool alone_{1};  // the others may be computing
  std::atomic<bool> is_pinned_ = false;
  std::deque<Admission> admissions_;
  Size budget_ = 0;
  Size wave_ = 1;
  Size copies_ = 0;
};

}  // namespace kogia::cuda
