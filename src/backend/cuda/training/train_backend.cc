#include "backend/cuda/training/train_backend.h"

#include <numeric>
#include <utility>

namespace kogia {

// Enough blocks to fill a GPU, unless their sums would be large.
cuda::WarpRows::WarpRows(CudaBackend& gpu, Size rows, std::initializer_list<FloatView> vectors)
    : WarpRows(rows) {
  if (std::ranges::all_of(vectors, [](FloatView vector) { return vector.grad == nullptr; })) return;
  for (auto* target = sums.targets; const FloatView vector : vectors) {
    *target++ = {vector.grad, as_int(sums.width), as_int(vector.rows * vector.cols)};
    sums.width += round_up(vector.rows * vector.cols, 8);
  }
  constexpr Size most_sums = 8 << 20;
  const Size block_sums = std::max<Size>(block_warps * sums.width, 1);
  shape.blocks = std::min(shape.blocks, std::clamp<Size>(most_sums / block_sums, 1, 256));
  sums.rows = gpu.array<float>(shape.blocks * block_sums);
  sums.counters = gpu.counters();
}

CudaTrainBackend::CudaTrainBackend(CpuBackend& cpu, Precision precision, const cuda::Rules& rules)
    : CudaBackend(cpu, rules),
      format_(precision == Precision::exact ? Format::f32 : Format::bf16),
      gradients_(device().memory(false)),
      pinned_({[this](Size bytes) { return device().allocate_pinned(bytes); }}) {}

CudaTrainBackend::~CudaTrainBackend() { queue().abandon(); }

void CudaTrainBackend::keep_trainable(FloatView weight, bool is_multiplied) {
  const Size count = weight.rows * weight.cols;
  std::byte* const values = weights().make_room(weight.data, 4 * count);
  if (is_multiplied) {
    std::byte*& copy = product_copies_[weight.data];
    copy = format_ == Format::f32 ? values : weights().make_room(&copy, bytes_of(format_, count));
  }
  if (weight.grad != nullptr)
    clear(std::array{tensor_at(weights().make_room(weight.grad, 4 * count), 1, count)});
}

std::byte* CudaTrainBackend::product_copy(const void* values) const {
  const auto found = product_copies_.find(values);
  return found != product_copies_.end() ? found->second : nullptr;
}

void CudaTrainBackend::send(std::span<const std::span<std::byte>> ranges) {
  for (const std::span<std::byte> range : ranges) {
    std::byte* const place = weights().copy_of(range.data());
    if (place == nullptr) continue;
    queue().upload({place, range.data(), std::ssize(range)});
    if (std::byte* const narrow = product_copy(range.data());
        narrow != nullptr && narrow != place) {
      const Size count = std::ssize(range) / 4;
      copy(tensor_at(place, 1, count), tensor_at(narrow, 1, count, format_));
    }
  }
}

void CudaTrainBackend::fetch(std::span<const std::span<std::byte>> ranges) {
  std::vector<cuda::Queue::Transfer> transfers;
  for (const std::span<std::byte> range : ranges) {
    if (const std::byte* const place = weights().copy_of(range.data()))
      transfers.push_back({range.data(), place, std::ssize(range)});
  }
  download(transfers);
}

CudaTrainBackend::ArenaBytes CudaTrainBackend::rehearse(const std::function<void()>& step) {
  const double before = operations;
  ArenaBytes bytes{};
  bytes[0] = memory(Lifetime::scope).measure([&] {
    bytes[1] = memory(Lifetime::step).measure([&] {
      bytes[2] = gradients_.measure([&] { queue().rehearse(step); });
    });
  });
  operations = before;
  return bytes;
}

void CudaTrainBackend::reserve(const ArenaBytes& bytes) {
  queue().finish();
  for (auto next = bytes.begin();
       Arena * arena : {&memory(Lifetime::scope), &memory(Lifetime::step), &gradients_}) {
    arena->clear();
    arena->reserve(*next++);
  }
}

void CudaTrainBackend::report(Tensor x, const Take& take) {
  check_shapes("report", x.location == Location::device && (x.rows <= 1 || x.stride == x.cols));
  if (queue().is_rehearsing()) return;
  if (!reported_) reported_.emplace(pinned_);
  const Size bytes = x.offset_bytes(x.rows * x.cols);
  const Tensor copy{pinned_.bytes(bytes), x.rows, x.cols, x.cols, nullptr, x.format};
  queue().receive({copy.data, x.data, bytes});
  reports_.emplace_back(copy, take);
}

void CudaTrainBackend::report_sum(Tensor x, double factor, double& sum) {
  report(x, [factor, &sum](Tensor terms) {
    const float* const first = terms.host().data;
    sum += factor * std::accumulate(first, first + terms.rows * terms.cols, 0.0);
  });
}

void CudaTrainBackend::wait() {
  CudaBackend::wait();
  for (const auto& [values, take] : reports_) take(values);
  drop_reports();
}

// Copies that are still on their way come before any that would use their room.
void CudaTrainBackend::drop_reports() noexcept {
  reports_.clear();
  reported_.reset();
}

// Inspection has no use for a backend that trains.
FloatView CudaTrainBackend::attention_weights(const AttentionJob& /*job*/,
                                              const Entries& /*source*/, Size /*token*/) {
  refuse_shapes("attention_weights");
}

std::span<const float> CudaTrainBackend::index_scores(const StepPlan& /*plan*/,
                                                      const Selection& /*indexer*/,
                                                      Size /*token*/) {
  refuse_shapes("index_scores");
}

}  // namespace kogia
