#include "backend/cuda/device/queue.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.h"

namespace kogia::cuda {
namespace {

constexpr std::size_t fewest_in_graph = 3;
constexpr Size most_known_bytes = 128 << 20;
// Guesses at what the driver keeps. The first also bounds the number of runs that are known.
constexpr Size known_run_bytes = 16 << 10;
constexpr Size graph_node_bytes = 1 << 10;

// A vector's own comparison goes byte by byte.
bool is_same_launch(const Launch& a, const Launch& b) {
  return a.shape == b.shape && a.job.size() == b.job.size() &&
         std::memcmp(a.job.data(), b.job.data(), a.job.size()) == 0;
}

}  // namespace

void Queue::restart(Size kind) {
  submit();
  step_tables_.clear();
  if (recurring_tables_.is_large()) recurring_tables_.clear();
  history_ = kind << 32;
  forget_oldest_runs();
}

void Queue::forget_oldest_runs() {
  while (known_bytes_ > most_known_bytes) {
    const auto oldest =
        std::ranges::min_element(known_, {}, [](const auto& one) { return one.second.last_use; });
    known_bytes_ -= oldest->second.bytes;
    known_.erase(oldest);
  }
}

void Queue::add(Kernel kernel, const Shape& shape, std::span<const std::byte> job) {
  if (shape.shared_bytes > device_.facts().shared_bytes) {
    fail(
        "the model's heads are too wide for {}: a kernel needs {} KB of shared memory, and a block "
        "has {}. Use precision 'fast' or device 'cpu'",
        device_.facts().name, shape.shared_bytes >> 10, device_.facts().shared_bytes >> 10);
  }
  if (shape.blocks > std::numeric_limits<int>::max()) {
    fail("this is too much work for the GPU at once: use a smaller chunk");
  }
  if (history_ != 0) history_ = (history_ + static_cast<int>(kernel)) * 0x9E3779B97F4A7C15 + 1;
  if (waiting_ == std::ssize(launches_)) launches_.emplace_back();
  Launch& launch = launches_[waiting_];
  launch.kernel = kernel;
  launch.shape = shape;
  launch.job.assign(job.begin(), job.end());
  ++waiting_;
}

// Not the first time, since making a graph costs more than its launches.
bool Queue::run_as_graph(std::span<const Launch> launches) {
  if (history_ == 0 || launches.size() < fewest_in_graph) return false;
  const auto [place, is_new] = known_.try_emplace(history_);
  Known& known = place->second;
  known.last_use = ++runs_;
  if (is_new) {
    known_bytes_ += known.bytes = known_run_bytes;
    return false;
  }
  if (!known.graph) {
    known.launches.assign(launches.begin(), launches.end());
    known.graph = stream_.make_graph(launches);
    known_bytes_ -= known.bytes;
    for (const Launch& launch : launches) known.bytes += graph_node_bytes + std::ssize(launch.job);
    known_bytes_ += known.bytes;
  }
  if (!std::ranges::equal(known.launches, launches, {}, &Launch::kernel, &Launch::kernel)) {
    // The same kernels have gone out in other pieces.
    known_bytes_ -= known.bytes - known_run_bytes;
    known = {nullptr, {}, known_run_bytes, runs_};
    return false;
  }
  for (Size i = 0; i < std::ssize(launches); ++i) {
    const Launch& wanted = launches[i];
    Launch& held = known.launches[i];
    if (is_same_launch(held, wanted)) continue;
    known.graph->change(i, wanted);
    held = wanted;
    ++counts_.graph_changes;
  }
  known.graph->run();
  ++counts_.graph_runs;
  return true;
}

// Tables go through the staging buffers, so the next step may collect its own while this one runs.
void Queue::submit() {
  if (waiting_ == 0) return;
  const auto launches = std::span(launches_).first(std::exchange(waiting_, 0));
  counts_.kernels += std::ssize(launches);
  if (is_rehearsing_) return;
  is_busy_ = true;
  const auto upload = [&](std::span<const std::byte> tables, std::byte* place) {
    std::byte* const from = take_staging(std::ssize(tables));
    std::memcpy(from, tables.data(), tables.size());
    copy_to_gpu({place, from, std::ssize(tables)});
  };
  step_tables_.send(upload);
  recurring_tables_.send(upload);
  if (run_as_graph(launches)) return;
  for (const Launch& launch : launches) stream_.launch(launch);
  counts_.single_launches += std::ssize(launches);
}

void Queue::multiply(const BlasGemm& product) {
  submit();
  ++counts_.kernels;
  ++counts_.blas_calls;
  if (is_rehearsing_) return;
  is_busy_ = true;
  stream_.multiply(product);
}

void Queue::follow(Queue& other) {
  submit();
  other.submit();
  is_busy_ = true;
  stream_.follow(other.stream_);
}

void Queue::finish() {
  submit();
  if (!is_busy_) return;
  ++counts_.host_waits;
  stream_.finish();
  is_busy_ = false;
  in_flight_ = {};
}

void Queue::abandon() noexcept {
  waiting_ = 0;
  try {
    stream_.finish();
  } catch (const Error&) {
    // The GPU has failed, and whoever waited for its results has heard of that.
  }
}

void Queue::rehearse(const std::function<void()>& plan) {
  finish();
  is_rehearsing_ = true;
  const auto end = [](Queue* self) {
    self->waiting_ = 0;
    self->is_rehearsing_ = false;
  };
  const std::unique_ptr<Queue, decltype(end)> guard(this, end);
  plan();
  submit();
}

void Queue::wait_for(int event) {
  ++counts_.host_waits;
  stream_.wait_for(event);
}

// The buffers take turns, so the host fills one while the GPU copies from the others.
std::byte* Queue::take_staging(Size bytes) {
  if (buffer_used_ + bytes > staging_bytes) {
    stream_.record(buffer_);
    in_flight_[buffer_] = true;
    buffer_ = (buffer_ + 1) % upload_buffers;
    buffer_used_ = 0;
    ++turns_;
    if (std::exchange(in_flight_[buffer_], false)) wait_for(buffer_);
  }
  return stream_.staging(buffer_) + std::exchange(buffer_used_, round_up(buffer_used_ + bytes, 64));
}

std::byte* Queue::staging(Size bytes) {
  submit();
  return take_staging(bytes);
}

void Queue::send(const Transfer& from_pinned) {
  if (from_pinned.bytes == 0) return;
  submit();
  copy_to_gpu(from_pinned);
}

void Queue::receive(const Transfer& to_pinned) {
  submit();
  if (to_pinned.bytes == 0 || is_rehearsing_) return;
  is_busy_ = true;
  counts_.bytes_from_gpu += to_pinned.bytes;
  stream_.download(to_pinned.to, to_pinned.from, to_pinned.bytes);
}

void Queue::copy_to_gpu(const Transfer& from_staging) {
  if (is_rehearsing_) return;
  is_busy_ = true;
  counts_.bytes_to_gpu += from_staging.bytes;
  stream_.upload(from_staging.to, from_staging.from, from_staging.bytes);
}

void Queue::upload(const Transfer& transfer) {
  for (Size done = 0; done < transfer.bytes; done += staging_bytes) {
    const Size bytes = std::min(staging_bytes, transfer.bytes - done);
    std::byte* const from = staging(bytes);
    std::memcpy(from, transfer.from + done, bytes);
    send({transfer.to + done, from, bytes});
  }
}

void Queue::download(std::span<const Transfer> transfers, const std::function<void()>& meanwhile) {
  submit();
  if (is_rehearsing_) {
    for (const Transfer& transfer : transfers)
      std::fill_n(transfer.to, transfer.bytes, std::byte{});
    return;
  }
  is_busy_ = true;
  std::byte* const buffer = stream_.staging(upload_buffers);
  std::vector<Transfer> arriving;
  Size used = 0;
  const auto collect = [&](bool last) {
    stream_.record(upload_buffers);
    const Size before = counts_.kernels + counts_.bytes_to_gpu;
    const Size turns_before = turns_;
    if (last && meanwhile) meanwhile();
    submit();
    wait_for(upload_buffers);
    if (counts_.kernels + counts_.bytes_to_gpu == before) is_busy_ = false;
    if (turns_ == turns_before) in_flight_ = {};
    counts_.bytes_from_gpu += used;
    for (const Transfer& piece : arriving) std::memcpy(piece.to, piece.from, piece.bytes);
    arriving.clear();
    used = 0;
  };
  for (const Transfer& transfer : transfers) {
    for (Size done = 0; done < transfer.bytes;) {
      if (used == staging_bytes) collect(false);
      const Size bytes = std::min(staging_bytes - used, transfer.bytes - done);
      stream_.download(buffer + used, transfer.from + done, bytes);
      arriving.push_back({transfer.to + done, buffer + used, bytes});
      used += bytes;
      done += bytes;
    }
  }
  collect(true);
}

}  // namespace kogia::cuda
