#pragma once

// The thinnest layer over CUDA.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/jobs/jobs.h"
#include "kogia/error.h"
#include "tensor/arena.h"

namespace kogia::cuda {

constexpr Size alignment = 256;  // of tensors and matrices

struct Shape {
  Size blocks = 0;
  Size threads = 0;
  Size shared_bytes = 0;

  bool operator==(const Shape&) const = default;
};

struct Launch {
  Kernel kernel{};
  Shape shape;
  std::vector<std::byte> job{};

  template <class Job>
  Job& job_as() {
    return *reinterpret_cast<Job*>(job.data());
  }
};

// Launches that run one after the other, for the cost of one.
class Graph {
 public:
  virtual ~Graph() = default;
  // For later runs only. The kernel stays the same.
  virtual void change(Size index, const Launch& launch) = 0;
  virtual void run() = 0;
};

// out = α · input · weightᵀ + β · addend, for each of a batch. The factors are both F16, BF16 or
// F32, and `out` is F32 or as they are.
struct BlasGemm {
  GemmMatrix input;
  GemmMatrix weight;
  GemmMatrix out;
  float beta = 0;
  Size batch = 1;
  float alpha = 1;
  const std::byte* addend = nullptr;  // laid out like `out`; null for that itself

  [[nodiscard]] Size depth() const { return input.transposed ? input.x.rows : input.x.cols; }
};

struct DeviceFacts {
  std::string name;
  std::string uuid;  // the same in all processes that share it
  int processors = 0;
  Size shared_bytes = 0;  // that one block may have
  std::string numerics;   // all else that may change a result's bits
};

struct LaunchTime {
  std::string_view kernel;
  Size blocks = 0;  // 0 for cuBLASLt
  double seconds = 0;
};

// Its work runs in order.
class Stream {
 public:
  static constexpr int events = 4;
  static constexpr Size staging_bytes = 16 << 20;

  virtual ~Stream() = default;

  // One pinned staging buffer for each event, which lasts as long as the GPU.
  virtual std::byte* staging(int index) = 0;
  // The host's side must be pinned, and is in use until the copy has finished.
  virtual void upload(std::byte* to, const std::byte* from, Size bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, Size bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual std::unique_ptr<Graph> make_graph(std::span<const Launch> launches) = 0;
  virtual void multiply(const BlasGemm& product) = 0;
  // Later work waits for all that the other stream has now.
  virtual void follow(Stream& other) = 0;

  virtual void record(int event) = 0;
  // Until all before that event has finished, if it has been recorded.
  virtual void wait_for(int event) = 0;
  virtual bool is_idle() = 0;
  virtual void finish() = 0;
  // The same, but it leaves its core to other threads, and wakes later.
  virtual void sleep_until_idle() = 0;
};

class CudaDevice {
 public:
  // Two streams send experts, so that one copies while the other tiles.
  static constexpr int copy_streams = 2;

  virtual ~CudaDevice() = default;

  [[nodiscard]] virtual const DeviceFacts& facts() const = 0;
  [[nodiscard]] virtual Size free_bytes() = 0;

  // These must go before the GPU, and after all work that uses them has finished.
  virtual Allocation allocate(Size bytes) = 0;
  virtual Allocation allocate_pinned(Size bytes) = 0;  // in the host's memory
  // For an Arena.
  Arena::Device memory(bool separate) {
    return {[this](Size bytes) { return allocate(bytes); }, alignment, separate};
  }
  // Until the result goes. It is null if the system refuses. Any thread may call this.
  virtual Allocation pin(std::span<std::byte> memory) = 0;

  virtual Stream& stream() = 0;
  virtual Stream& copy_stream(int index) = 0;

  // Calls `work`, and gives each launch's time on the GPU. Graphs then run node by node.
  virtual std::vector<LaunchTime> time_launches(const std::function<void()>& work) = 0;
};

// There is no GPU at all, as against one that does not work.
class NoGpu : public Error {
 public:
  using Error::Error;
};

// This process's GPU. Its libraries are loaded only now, so that the program starts without them.
// The error says what is missing. Opening is slow, so a GPU that is let go is kept for the next
// caller.
std::shared_ptr<CudaDevice> open_device();
void close_idle_device();

// A machine's ranks take the GPUs that CUDA shows them in turn. Until this call, it is the first.
void set_local_rank(int rank);

}  // namespace kogia::cuda
