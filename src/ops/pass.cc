#include "ops/pass.h"

#include <limits>
#include <utility>

#include "ops/expert_parallel_group.h"
#include "ops/gpu_ops.h"
#include "ops/stored_rows.h"

namespace kogia {

std::span<const Place> blocks_of(Arena& arena, std::span<const Segment> segments, Size stride) {
  Size count = 0;
  for (const Segment& segment : segments) count += divide_up(segment.length, stride);
  const auto places = arena.array<Place>(count);
  count = 0;
  for (Size s = 0; s < std::ssize(segments); ++s) {
    const Size start = segments[s].start();
    for (Size block = start / stride; block < (start + segments[s].length) / stride; ++block) {
      places[count++] = {s, block};
    }
  }
  return places.first(count);
}

Pass::Scope::Scope(Pass& pass)
    : pass_(pass),
      memory_(pass.has_tape() ? pass.device_.gradients : pass.device_.activations),
      gpu_memory_(pass.gpu_ != nullptr ? &pass.gpu_->stack() : nullptr),
      first_gradient_(pass.has_tape() ? pass.tape_->uncleared.size() : 0) {}

Pass::Scope::~Scope() {
  if (!pass_.has_tape()) return;
  std::vector<std::span<float>>& uncleared = pass_.tape_->uncleared;
  std::vector own(uncleared.begin() + static_cast<Size>(first_gradient_), uncleared.end());
  uncleared.resize(first_gradient_);
  pass_.record([&pass = pass_, own = std::move(own)] { pass.clear(own); });
}

Pass::Pass(Device& device, std::span<const Segment> segments, std::span<const TokenId> ids,
           const TrainContext* train_context, const ExpertParallelGroup* ep_group)
    : device_(device),
      gpu_(device.gpu.get()),
      gpu_use_(gpu_, std::ssize(ids)),
      scope_(device.activations),
      segments_(segments),
      ids_(ids),
      tokens_(blocks(1)),
      train_context_(train_context),
      ep_group_(ep_group) {}

Pass::Pass(const Pass& batch, gpu::Gpu* gpu)
    : device_(batch.device_),
      gpu_(gpu),
      gpu_use_(gpu, 0),
      scope_(device_.activations),
      segments_(batch.segments_),
      ids_(batch.ids_),
      tokens_(batch.tokens_),
      train_context_(nullptr),
      ep_group_(nullptr) {}

Tensor Pass::from_host(Tensor x) {
  if (gpu_ == nullptr) return x;
  const Tensor copy = tensor(x.rows, x.cols);
  const Scope scope(*this);
  on_gpu::copy(*this, on_gpu::put(*this, x), copy);
  return copy;
}

Tensor Pass::to_host(Tensor x) {
  if (gpu_ == nullptr) return x;
  const Tensor copy = arena().matrix(x.rows, x.cols);
  on_gpu::download(*this, x, copy);
  return copy;
}

Tensor Pass::tensor(Size rows, Size cols) {
  if (gpu_ != nullptr) return gpu_->stack().matrix(rows, cols);
  Tensor result = arena().matrix(rows, cols);
  if (has_tape()) {
    result.grad = tape_->uncleared.emplace_back(device_.gradients.array<float>(rows * cols)).data();
  }
  return result;
}

Tensor Pass::overwrite(Tensor x) const {
  if (has_tape()) x.data = arena().array<float>(x.rows * x.stride).data();
  return x;
}

// Each thread clears the rows that it is likely to work on.
void Pass::clear(std::span<const std::span<float>> gradients) const {
  constexpr Size pieces = 256;
  Size cost = 0;
  for (const std::span<float> gradient : gradients) cost += std::ssize(gradient);
  for_runs(pieces, cost, [&](Size begin, Size end, Arena& /*scratch*/) {
    for (const std::span<float> gradient : gradients) {
      std::fill(gradient.begin() + std::ssize(gradient) * begin / pieces,
                gradient.begin() + std::ssize(gradient) * end / pieces, 0.0F);
    }
  });
}

void Pass::learn(const std::function<void()>& forward) {
  const Arena::Scope values(device_.activations);
  const Arena::Scope gradients(device_.gradients);
  Tape tape;
  Tape* const outer = std::exchange(tape_, &tape);
  forward();
  clear(tape.uncleared);
  for (; !tape.steps.empty(); tape.steps.pop_back()) {
    const auto scope = temporaries();
    tape.steps.back()();
  }
  tape_ = outer;
}

Tensor Pass::recomputed(Tensor x, const std::function<Tensor(Tensor)>& layer) {
  if (!has_tape()) return layer(x);
  const Tensor copy = overwrite(x);
  std::copy_n(x.data, x.rows * x.stride, copy.data);
  record([this, x, layer] { learn([&] { layer(x); }); });
  Tape* const tape = std::exchange(tape_, nullptr);
  provisional_ = true;
  const Tensor result = layer(copy);
  provisional_ = false;
  tape_ = tape;
  return result;
}

// Each sequence's fresh rows are its one page.
Rows Pass::without_cache(const Stream& stream, Tensor fresh) const {
  const auto tables = arena().array<Rows::PageTable>(std::ssize(segments_));
  const auto pages = arena().array<std::byte*>(std::ssize(segments_));
  for (Size s = 0, first = 0; s < std::ssize(segments_); ++s) {
    pages[s] = reinterpret_cast<std::byte*>(fresh.row(first));
    tables[s] = {&pages[s], 0, first};
    first += segments_[s].length / stream.stride;
  }
  return {{stream.width, stream.stride},
          std::numeric_limits<std::uint32_t>::max(),
          bytes_of(Format::f32, fresh.stride),
          tables.data(),
          fresh};
}

Rows Pass::extend(const Stream& stream, Tensor fresh) {
  const auto timing = timed("extend cache");
  if (segments_[0].cache == nullptr) return without_cache(stream, fresh);
  const auto tables = arena().array<Rows::PageTable>(std::ssize(segments_));
  for (Size s = 0; s < std::ssize(segments_); ++s) {
    const Segment& segment = ep_group_ != nullptr ? ep_group_->whole[s] : segments_[s];
    SequenceCache& cache = *segment.cache;
    const Size first = stream.live_pages(segment.start()).begin;
    const auto pages =
        arena().array<std::byte*>(stream.live_pages(segment.start() + segment.length).end - first);
    const Size first_written = segment.start() / stream.stride / stream.page_rows();
    for (Size page = first; page < first + std::ssize(pages); ++page) {
      std::byte*& address = pages[page - first];
      address = cache.find_page(stream, page);
      if (page < first_written) continue;
      // What a long chunk writes and then forgets never reaches the sequence.
      const bool passing = address == nullptr && segment.drafts == 0 &&
                           !cache.will_keep(stream, page, segment.ahead + segment.length);
      address = !passing          ? cache.own_page(stream, page)
                : gpu_ != nullptr ? gpu_->stack().bytes(round_up(stream.page_bytes(), 4))
                                  : arena().bytes(stream.page_bytes());
    }
    tables[s] = {pages.data(), first};
  }
  const Rows rows{stream, static_cast<std::uint32_t>(stream.page_rows()), stream.row_bytes(),
                  tables.data()};
  const std::span<const Place> places = blocks(stream.stride);
  if (gpu_ != nullptr) {
    on_gpu::store(*this, fresh, rows, places);
    return rows;
  }
  for_runs(fresh.rows, fresh.rows * fresh.cols, [&](Size begin, Size end, Arena& scratch) {
    for (Size i = begin; i < end; ++i)
      write_row(kernels(), stream, fresh.row(i), rows.row(places[i]), scratch);
  });
  if (ep_group_ != nullptr) share_rows(*this, rows, places);
  return rows;
}

}  // namespace kogia
