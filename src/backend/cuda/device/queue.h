#pragma once

#include <array>
#include <cstring>
#include <functional>
#include <unordered_map>
#include <vector>

#include "backend/cuda/device/table_buffer.h"

namespace kogia::cuda {

// Work for the GPU, in order. Launches are collected, and go out together with the small tables
// that they read. A run of launches that has come before goes as a graph. Every launch is compared
// with the graph's, so nothing stale can run; and positions, lengths and page addresses are in the
// tables, so from one decoded token to the next hardly any differs.
class Queue {
 public:
  static constexpr Size staging_bytes = Stream::staging_bytes;

  struct Transfer {
    std::byte* to;
    const std::byte* from;
    Size bytes;
  };

  struct Counts {
    Size kernels = 0;          // that ran: alone, in graphs or for cuBLASLt
    Size single_launches = 0;  // those that ran alone
    Size graph_runs = 0;
    Size graph_changes = 0;
    Size blas_calls = 0;
    Size host_waits = 0;
    Size bytes_to_gpu = 0;
    Size bytes_from_gpu = 0;
  };

  Queue(CudaDevice& device, Stream& stream)
      : device_(device), stream_(stream), step_tables_(device), recurring_tables_(device) {}

  [[nodiscard]] CudaDevice& device() const { return device_; }
  [[nodiscard]] Stream& stream() const { return stream_; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] Size waiting() const { return waiting_; }

  // Starts a step, without waiting for the last one, whose tables it forgets. Runs are compared
  // with those after earlier restarts of the same `kind`; with 0 they are not worth a graph.
  void restart(Size kind);

  template <class Job>
  void launch(Kernel kernel, const Shape& shape, const Job& job) {
    static_assert(sizeof job <= 4096, "CUDA's limit on a kernel's arguments");
    if (shape.blocks > 0) add(kernel, shape, std::as_bytes(std::span(&job, 1)));
  }
  // The newest launch, if it has not gone out and is of that kernel. The next op may join it.
  [[nodiscard]] Launch* newest(Kernel kernel) {
    Launch* const last = waiting_ > 0 ? &launches_[waiting_ - 1] : nullptr;
    return last != nullptr && last->kernel == kernel ? last : nullptr;
  }
  // For an op that launches it again, with its own work.
  void drop_newest() { --waiting_; }
  void multiply(const BlasGemm& product);
  // A copy on the GPU for later launches, until the next restart. If it `recurs`, later steps find
  // it there.
  const std::byte* table(std::span<const std::byte> bytes, bool recurs) {
    return (recurs ? recurring_tables_ : step_tables_).put(bytes);
  }
  void submit();
  // Later work waits for all that the other has so far.
  void follow(Queue& other);
  // Waits only if there is work.
  void finish();
  // Before memory goes: drops what has not been submitted, and waits for the rest.
  void abandon() noexcept;
  // Drops all the work that `plan` adds, and only counts it.
  void rehearse(const std::function<void()>& plan);
  [[nodiscard]] bool is_rehearsing() const { return is_rehearsing_; }

  // Up to `staging_bytes` of pinned memory, to fill and send before any other work.
  std::byte* staging(Size bytes);
  void send(const Transfer& from_pinned);
  // It has arrived after the next wait.
  void receive(const Transfer& to_pinned);
  // These take any memory of the host, and are done with it when they return. `meanwhile` may add
  // work, which runs while the caller goes on.
  void upload(const Transfer& transfer);
  void download(std::span<const Transfer> transfers, const std::function<void()>& meanwhile = {});

 private:
  struct Known {
    std::unique_ptr<Graph> graph;  // once the run has come again
    std::vector<Launch> launches;  // the graph's
    Size bytes = 0;
    Size last_use = 0;
  };
  static constexpr int upload_buffers = Stream::events - 1;  // the last is for downloads

  void add(Kernel kernel, const Shape& shape, std::span<const std::byte> job);
  bool run_as_graph(std::span<const Launch> launches);
  void forget_oldest_runs();
  // As staging() and send(), but what is waiting stays.
  std::byte* take_staging(Size bytes);
  void copy_to_gpu(const Transfer& from_staging);
  void wait_for(int event);

  CudaDevice& device_;
  Stream& stream_;
  std::vector<Launch> launches_;  // those past the waiting ones keep their memory for later jobs
  Size waiting_ = 0;
  std::uint64_t history_ = 0;  // a hash of the kernels since the restart; 0 for no graphs
  std::unordered_map<std::uint64_t, Known> known_;
  Size known_bytes_ = 0;
  Size runs_ = 0;
  TableBuffer step_tables_, recurring_tables_;
  bool is_busy_ = false;                          // the GPU may have work
  std::array<bool, upload_buffers> in_flight_{};  // it may have yet to read a buffer that was left
  bool is_rehearsing_ = false;
  int buffer_ = 0;
  Size buffer_used_ = 0;
  Size turns_ = 0;  // from one buffer to the next
  Counts counts_;
};

}  // namespace kogia::cuda
