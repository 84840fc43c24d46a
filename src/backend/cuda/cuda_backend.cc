#include "backend/cuda/cuda_backend.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"

namespace kogia {
namespace {

std::span<const std::byte> bytes_in(Tensor x) {
  check_shapes("a copy to or from the GPU", x.rows <= 1 || x.stride == x.cols);
  return {x.data, x.data + x.offset_bytes(x.rows * x.cols)};
}

}  // namespace

cuda::Shape cuda::cells(Size rows, Size cols) {
  const Size threads = std::clamp<Size>(round_up(cols, warp_lanes), warp_lanes, full_block);
  return {rows * divide_up(cols, threads), threads};
}

cuda::Shape cuda::rows_of(Size rows, Size cols, Size each, Size shared_bytes) {
  return {rows,
          std::clamp<Size>(round_up(divide_up(cols, each), warp_lanes), warp_lanes, most_threads),
          shared_bytes};
}

CudaBackend::CudaBackend(CpuBackend& cpu, const cuda::Rules& rules)
    : Backend(cpu.shared_host(), Location::device),
      cpu_(cpu),
      rules_(rules),
      device_(cuda::open_device()),
      queue_(*device_, device_->stream()),
      tensors_(device_->memory(rules.separate_tensors)),
      step_tensors_(device_->memory(rules.separate_tensors)),
      weights_(queue_, cpu, device_->memory(rules.separate_tensors)),
      experts_(queue_, weights_, cpu, rules.copies_per_token),
      host_experts_(queue_, experts_, cpu),
      fault_(device_->allocate_pinned(sizeof(int))),
      ahead_fault_(device_->allocate(sizeof(int))),
      counters_(device_->allocate(4 * most_counters)),
      heap_([this](Size bytes) { return device_->allocate(bytes); }) {
  *fault() = 0;
  queue_.upload(
      {counters_.get(), std::vector<std::byte>(4 * most_counters).data(), 4 * most_counters});
}

CudaBackend::~CudaBackend() { queue_.abandon(); }

Backward& CudaBackend::backward() {
  fail("inspection does not run on device 'cuda': use device 'cpu'");
}

void CudaBackend::begin_step(Size tokens) {
  queue_.restart(tokens <= rules_.gemm_limit ? 2 * tokens + (is_ahead_ ? 2 : 1) : 0);
  needed_host_ = false;
  passes_ = divide_up(tokens, rules_.longest_pass);
  if (!std::exchange(was_ahead_, is_ahead_) && is_ahead_) {
    constexpr std::array<std::byte, sizeof(int)> zero{};
    queue_.upload({ahead_fault_.get(), zero.data(), std::ssize(zero)});
  }
  if (experts_.misses() || !borrowed_.empty()) queue_.finish();
  borrowed_.clear();
  if (experts_.misses()) experts_.choose_admissions();
  if (!rules_.separate_tensors) return;
  queue_.finish();
  tensors_.clear();
  step_tensors_.clear();
}

// After an exception, the GPU may still be waiting for the host's experts.
void CudaBackend::end_step() noexcept {
  try {
    if (experts_.misses()) host_experts_.settle();
  } catch (const std::exception&) {
    // No result of the step has been taken.
  }
}

// Only if there is enough for a graph of its own. A step that is queued ahead goes as one, since
// the GPU has work already, and so does one in which the host has experts to compute.
void CudaBackend::submit() {
  if (!is_ahead_ && !experts_.misses() && queue_.waiting() >= 64) queue_.submit();
}

void CudaBackend::while_waiting() {
  if (!experts_.misses()) return;
  queue_.submit();
  experts_.copy_admissions();
  if (host_experts_.is_expecting()) queue_.stream().sleep_until_idle();
}

void CudaBackend::wait() {
  while_waiting();
  queue_.finish();
  check_fault();
}

// A failure on the host comes first, since it leaves any values.
void CudaBackend::check_fault() {
  try {
    if (experts_.misses()) host_experts_.settle();
  } catch (const std::exception&) {
    *fault() = 0;
    throw;
  }
  if (*static_cast<volatile int*>(fault()) == 0) return;
  queue_.finish();
  *fault() = 0;
  fail("the indexer's scores are not finite: the weights hold NaN or infinity, or overflow");
}

void CudaBackend::need_host() {
  check_shapes("a step that is queued ahead", !is_ahead_);
  needed_host_ = true;
}

Allocation CudaBackend::allocate(Size bytes) {
  const Size size = round_up(bytes, cuda::alignment);
  std::unique_lock lock(heap_mutex_);
  std::byte* const data = heap_.take(size, std::numeric_limits<Size>::max());
  lock.unlock();
  return {data, [self = shared_from_this(), size](std::byte* back) {
            const std::lock_guard guard(self->heap_mutex_);
            self->heap_.give_back(back, size);
          }};
}

Tensor CudaBackend::borrow(Size rows, Size cols, Format format) {
  return tensor_at(borrowed_.emplace_back(experts_.lend(bytes_of(format, rows * cols))).get(), rows,
                   cols, format);
}

const std::byte* CudaBackend::put_bytes(std::span<const std::byte> bytes, bool recurs,
                                        Arena& if_large) {
  if (std::ssize(bytes) <= cuda::TableBuffer::most_bytes) return queue_.table(bytes, recurs);
  std::byte* const place = if_large.bytes(std::ssize(bytes));
  queue_.upload({place, bytes.data(), std::ssize(bytes)});
  return place;
}

Tensor CudaBackend::table(Tensor x) {
  check_shapes("table", x.location == Location::host);
  const std::byte* const copy = put_bytes(bytes_in(x), false, step_tensors_);
  return tensor_at(const_cast<std::byte*>(copy), x.rows, x.cols, x.format);
}

Tensor CudaBackend::from_host(Tensor x) {
  check_shapes("from_host", x.location == Location::host);
  need_host();
  const Tensor copy = tensor(x.rows, x.cols, x.format);
  queue_.upload({copy.data, x.data, std::ssize(bytes_in(x))});
  return copy;
}

void CudaBackend::download(std::span<const cuda::Queue::Transfer> transfers,
                           const std::function<void()>& meanwhile) {
  need_host();
  const auto both = [&] {
    if (meanwhile) meanwhile();
    while_waiting();
  };
  queue_.download(transfers, std::cref(both));
  check_fault();
}

void CudaBackend::to_host(std::span<Tensor> tensors, const std::function<void()>& meanwhile) {
  const auto transfers = arena().array<cuda::Queue::Transfer>(std::ssize(tensors));
  for (auto next = transfers.begin(); Tensor & x : tensors) {
    check_shapes("to_host", x.location == Location::device);
    if (x.rows > 1 && x.stride != x.cols) {
      const Tensor strided = std::exchange(x, tensor(x.rows, x.cols, x.format));
      copy(strided, x);
    }
    const std::span<const std::byte> there = bytes_in(x);
    x = cpu_.tensor(x.rows, x.cols, x.format);
    *next++ = {x.data, there.data(), std::ssize(there)};
  }
  download(transfers, meanwhile);
}

Tensor CudaBackend::to_host(Tensor x) {
  to_host({&x, 1});
  return x;
}

Tensor CudaBackend::to_host_queuing_ahead(Tensor x, const std::function<void()>& next) {
  const auto meanwhile = [&]() noexcept {
    is_ahead_ = true;
    next();
    is_ahead_ = false;
  };
  to_host({&x, 1}, std::cref(meanwhile));
  return x;
}

}  // namespace kogia
