#include "backend/cuda/moe/expert_cache.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace kogia::cuda {
namespace {

constexpr Size most_slot_block_bytes = 256 << 20;  // which is the step in which room is lent
constexpr Size most_paying_tokens = 4;             // of one step, so that copies keep up

}  // namespace

std::array<Size, 4> expert_offsets(const Expert& expert) {
  std::array<Size, 4> offsets{};
  for (int i = 0; i < 3; ++i) offsets[i + 1] = offsets[i] + matrix_bytes(*expert.matrices()[i]);
  return offsets;
}

bool are_alike(std::span<const Expert> experts) {
  const auto same = [](const Weight* a, const Weight* b) {
    return a->unpacked_as() == b->unpacked_as() && a->scales.block_rows == b->scales.block_rows;
  };
  return std::ranges::all_of(experts, [&](const Expert& expert) {
    return std::ranges::equal(expert.matrices(), experts[0].matrices(), same);
  });
}

ExpertCache::Link::Link(Queue& main, int index, Size panel_rows)
    : queue(main.device(), main.device().copy_stream(index)),
      sender(queue, panel_rows),
      counter(main.device().allocate_pinned(sizeof(Size))) {
  *reinterpret_cast<Size*>(counter.get()) = 0;
}

Size ExpertCache::Link::arrived() const {
  return std::atomic_ref(*reinterpret_cast<Size*>(counter.get())).load();
}

ExpertCache::ExpertCache(Queue& queue, Weights& weights, CpuBackend& cpu, Size copies_per_token)
    : queue_(queue), weights_(weights), cpu_(cpu), copies_per_token_(copies_per_token) {}

ExpertCache::~ExpertCache() {
  for (Link& link : links_) link.queue.abandon();
}

void ExpertCache::add_layer(std::vector<Expert> experts, Size fixed, bool is_last,
                            const std::function<void(const Weight&)>& sent) {
  ExpertLayer& layer =
      layers_.emplace_back(ExpertLayer{std::move(experts), std::ssize(all_), fixed});
  layer_by_data_[layer.experts[0].gate.data] = &layer;
  layer.offsets = expert_offsets(layer.experts[0]);
  layer.is_last = is_last;
  layer.is_uniform = are_alike(layer.experts);
  all_.resize(all_.size() + layer.count(), {&layer});
  heat_.add_experts(layer.count());
  misses_ |= layer.misses();

  const Size table_bytes = layer.count() * Size{sizeof(std::byte*)};
  const Size fixed_bytes = fixed * layer.offsets[3];
  std::byte* const memory =
      fixed_memory_.emplace_back(queue_.device().allocate(fixed_bytes + table_bytes)).get();
  std::vector<const std::byte*> places(layer.count());
  for (Size e = 0; e < fixed; ++e) {
    places[e] = all_[layer.first + e].place = memory + e * layer.offsets[3];
    for (int i = 0; i < 3; ++i) {
      const Weight& weight = *layer.experts[e].matrices()[i];
      weights_.keep_matrix_at(weight, places[e] + layer.offsets[i]);
      if (sent) sent(weight);
    }
  }
  std::byte* table = memory + fixed_bytes;
  if (layer.misses()) {
    table = fixed_memory_.emplace_back(queue_.device().allocate_pinned(table_bytes)).get();
    std::memcpy(table, places.data(), table_bytes);
  } else {
    queue_.upload({table, reinterpret_cast<const std::byte*>(places.data()), table_bytes});
  }
  layer.places = reinterpret_cast<const std::byte**>(table);
}

void ExpertCache::add_block(Size slot_bytes, Size slots, bool is_spare) {
  constexpr Size driver_unit = 2 << 20;  // of large allocations
  const Size bytes = slots * slot_bytes;
  const Allocation memory = queue_.device().allocate(bytes);
  blocks_.push_back({memory, slots,
                     is_spare                  ? 0
                     : bytes < 8 * driver_unit ? bytes
                                               : round_up(bytes, driver_unit)});
  cached_bytes_ += blocks_.back().bytes;
  for (Size i = 0; i < slots; ++i)
    slots_.push_back({memory.get() + i * slot_bytes, slot_bytes, is_spare});
}

void ExpertCache::set_room(const Room& room) {
  room_ = room;
  if (!misses_) return;
  Size bytes = 1;
  Size count = 0;
  for (const ExpertLayer& layer : layers_) {
    bytes = std::max(bytes, layer.offsets[3]);
    count = std::max(count, layer.count());
    // A codebook is sent at its first use, which must not be amid a step.
    for (const Weight* weight : layer.experts[0].matrices()) weights_.matrix_at(*weight, nullptr);
  }
  queue_.finish();
  for (int i = 0; i < CudaDevice::copy_streams; ++i)
    links_.emplace_back(queue_, i, cpu_.kernels.panel_rows);
  add_block(bytes, std::max<Size>(std::min(room.spare_bytes / bytes, count), 2), true);
  grow();
}

// Layers may differ in their experts' size. Each size gets slots for about the same share of them.
void ExpertCache::grow() {
  const auto left = [&] {
    return std::min(room_.cached_bytes, room_.bytes - lent_bytes_) - cached_bytes_;
  };
  if (std::ranges::none_of(layers_,
                           [&](const ExpertLayer& one) { return one.offsets[3] <= left(); }))
    return;
  struct Need {
    Size experts = 0, slots = 0;
  };
  std::map<Size, Need> sizes;
  for (const ExpertLayer& layer : layers_)
    sizes[layer.offsets[3]].experts += layer.is_uniform ? layer.count() - layer.fixed : 0;
  for (const Slot& slot : slots_) sizes[slot.bytes].slots += slot.is_spare ? 0 : 1;
  const Size block_bytes = std::min(room_.cached_bytes / 32, most_slot_block_bytes);
  while (true) {
    std::erase_if(sizes, [&](const auto& size) {
      return size.second.slots >= size.second.experts || size.first > left();
    });
    if (sizes.empty()) return;
    auto& [bytes, need] = *std::ranges::min_element(sizes, {}, [](const auto& size) {
      return static_cast<double>(size.second.slots) / static_cast<double>(size.second.experts);
    });
    const Size slots =
        std::min({divide_up(block_bytes + 1, bytes), left() / bytes, need.experts - need.slots});
    try {
      add_block(bytes, slots, false);
    } catch (const Error&) {
      // Another process has taken the rest. Tables, graphs and activations may yet want some.
      room_.bytes = lent_bytes_ + std::max<Size>(cached_bytes_ - most_slot_block_bytes, 0);
      while (cached_bytes_ + lent_bytes_ > room_.bytes) drop_block();
      return;
    }
    need.slots += slots;
  }
}

void ExpertCache::finish() {
  queue_.finish();
  for (Link& link : links_) link.queue.finish();
}

void ExpertCache::drop_block() {
  finish();
  admissions_.clear();
  for (Size i = 0; i < blocks_.back().slots; ++i, slots_.pop_back()) evict(slots_.back());
  cached_bytes_ -= blocks_.back().bytes;
  blocks_.pop_back();
}

Allocation ExpertCache::lend(Size bytes) {
  while (cached_bytes_ > 0 && cached_bytes_ + lent_bytes_ + bytes > room_.bytes) drop_block();
  const Allocation memory = queue_.device().allocate(bytes);
  lent_bytes_ += bytes;
  return {memory.get(), [this, memory, bytes](std::byte* /*data*/) { lent_bytes_ -= bytes; }};
}

const ExpertLayer* ExpertCache::layer_after(const ExpertLayer& layer) const {
  const Size next = layer.first + layer.count();
  return next < std::ssize(all_) ? all_[next].layer : nullptr;
}

Size ExpertCache::capacity() const {
  Size count = std::ranges::count(slots_, false, &Slot::is_spare);
  for (const ExpertLayer& layer : layers_) count += layer.fixed;
  return count;
}

float ExpertCache::heat_of(const Slot& slot) const {
  return slot.expert == none ? -1 : heat_.of(slot.expert);
}

bool ExpertCache::may_come(Size expert) const {
  return all_[expert].place == nullptr && all_[expert].layer->is_uniform;
}

const std::byte** ExpertCache::listing_of(Size expert) const {
  return all_[expert].layer->places + (expert - all_[expert].layer->first);
}

void ExpertCache::evict(Slot& slot) {
  if (slot.expert == none) return;
  std::atomic_ref(*listing_of(slot.expert)).store(nullptr);
  all_[slot.expert] = {all_[slot.expert].layer};
  slot.expert = none;
  slot.is_listed = false;
}

void ExpertCache::send(const Admission& what, ThreadPool& pool, bool lists) {
  Slot& slot = slots_[what.slot];
  Link& link = link_of(what.slot);
  const ExpertLayer& layer = *all_[what.expert].layer;
  evict(slot);
  for (int i = 0; i < 3; ++i) {
    const Weight& weight = *layer.experts[what.expert - layer.first].matrices()[i];
    const Matrix matrix = weights_.matrix_at(weight, slot.data + layer.offsets[i]);
    if (!link.sender.send(weight, matrix, pool, is_pinned_)) cpu_.host().refuse_nan(weight);
  }
  link.queue.launch(Kernel::post, {1, warp_lanes},
                    PostJob{reinterpret_cast<Size*>(link.counter.get()), ++link.issued,
                            lists ? listing_of(what.expert) : nullptr, slot.data});
  link.queue.submit();
  all_[what.expert] = {&layer, slot.data, what.slot};
  slot.expert = what.expert;
  slot.ticket = link.issued;
  slot.is_listed = lists;
  ++copies_;
}

void ExpertCache::fill(const std::function<void(Size sent, Size all)>& progress) {
  std::vector<Size> order(all_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Size expert) {
    return std::pair(-heat_.of(expert), expert - all_[expert].layer->first);
  });
  finish();
  std::map<Size, std::vector<Size>> free;  // by their size
  for (Size i = std::ssize(slots_) - 1; i >= 0; --i) {
    evict(slots_[i]);
    if (!slots_[i].is_spare) free[slots_[i].bytes].push_back(i);
  }
  for (Size sent = 0; const Size expert : order) {
    std::vector<Size>& slots = free[all_[expert].layer->offsets[3]];
    if (slots.empty() || !may_come(expert)) continue;
    send({expert, slots.back()}, cpu_.pool, true);
    progress(sent += slots_[slots.back()].bytes, cached_bytes_);
    slots.pop_back();
  }
  finish();
  progress(cached_bytes_, cached_bytes_);
}

void ExpertCache::add_routes(const ExpertLayer& layer, IndexView routes) {
  for (Size t = 0; t < routes.rows; ++t)
    heat_.add_token({layer.first, layer.first + layer.count()},
                    std::span(routes.row(t), routes.cols));
  budget_ = std::max(budget_, copies_per_token_ * std::min(routes.rows, most_paying_tokens));
}

void ExpertCache::choose_admissions() {
  admissions_.clear();
  grow();
  using Ranking = std::vector<std::pair<float, Size>>;
  std::map<Size, Ranking> coldest;  // by the slots' size
  for (Size i = 0; i < std::ssize(slots_); ++i) {
    Slot& slot = slots_[i];
    if (slot.is_spare || is_arriving(i)) continue;
    // It was streamed.
    if (slot.expert != none && !std::exchange(slot.is_listed, true))
      std::atomic_ref(*listing_of(slot.expert)).store(slot.data);
    coldest[slot.bytes].emplace_back(heat_of(slot), i);
  }
  const Size budget = std::exchange(budget_, 0) - copies_in_flight();
  if (budget <= 0) return;
  Ranking hottest;
  for (Size e = 0; e < std::ssize(all_); ++e) {
    const bool is_spare = all_[e].slot != none && slots_[all_[e].slot].is_spare;
    if (heat_.of(e) > 0 && (is_spare || may_come(e))) hottest.emplace_back(-heat_.of(e), e);
  }
  const auto keep_first = [budget](Ranking& list) {
    const Size count = std::min<Size>(budget, std::ssize(list));
    std::partial_sort(list.begin(), list.begin() + count, list.end());
    list.resize(count);
  };
  keep_first(hottest);
  for (auto& size : coldest) keep_first(size.second);
  for (const auto& candidate : hottest) {
    const Size expert = candidate.second;
    Ranking& victims = coldest[all_[expert].layer->offsets[3]];
    if (victims.empty() || victims[0].first >= heat_.of(expert)) continue;
    if (all_[expert].slot != none) evict(slots_[all_[expert].slot]);
    evict(slots_[victims[0].second]);
    admissions_.push_back({expert, victims[0].second});
    victims.erase(victims.begin());
  }
  // The first layers' are wanted first.
  std::ranges::sort(admissions_, {}, &Admission::expert);
}

// What is not pinned takes this thread's time, so it stops when the step is done.
void ExpertCache::copy_admissions() {
  while (!admissions_.empty()) {
    const Admission next = admissions_.front();
    admissions_.pop_front();
    send(next, alone_, true);
    if (!is_pinned_ && queue_.stream().is_idle()) return;
  }
}

void ExpertCache::begin_wave() {
  admissions_.clear();
  ++wave_;
  for (Link& link : links_) link.queue.follow(queue_);
}

bool ExpertCache::hold(const ExpertLayer& layer, Size expert) {
  const Entry& entry = all_[layer.first + expert];
  if (entry.slot != none) slots_[entry.slot].wave = wave_;
  return entry.place != nullptr;
}

bool ExpertCache::bring(const ExpertLayer& layer, Size expert) {
  if (hold(layer, expert)) return true;
  if (!may_come(layer.first + expert)) return false;
  Size victim = none;
  float lowest = std::numeric_limits<float>::infinity();
  for (Size i = 0; i < std::ssize(slots_); ++i) {
    const Slot& slot = slots_[i];
    // One that is about to list its expert would undo the eviction.
    if (slot.wave == wave_ || (slot.is_listed && is_arriving(i))) continue;
    const float heat = slot.is_spare ? -2 : heat_of(slot);
    if (heat >= lowest || slot.bytes < layer.offsets[3]) continue;
    lowest = heat;
    victim = i;
  }
  if (victim == none) return false;
  send({layer.first + expert, victim}, cpu_.pool, false);
  return hold(layer, expert);
}

void ExpertCache::await(const ExpertLayer& layer, Size expert) {
  const Size slot = all_[layer.first + expert].slot;
  if (slot == none || slots_[slot].ticket <= link_of(slot).awaited || !is_arriving(slot)) return;
  queue_.follow(link_of(slot).queue);
  link_of(slot).awaited = link_of(slot).issued;
}

Size ExpertCache::slots_for(const ExpertLayer& layer) const {
  return std::ranges::count_if(slots_,
                               [&](const Slot& slot) { return slot.bytes >= layer.offsets[3]; });
}

Size ExpertCache::copies_in_flight() const {
  Size count = 0;
  for (const Link& link : links_) count += link.issued - link.arrived();
  return count;
}

}  // namespace kogia::cuda
