#pragma once

#include <condition_variable>
#include <thread>

#include "backend/cuda/moe/expert_cache.h"

namespace kogia::cuda {

// In pinned memory. Rows of results are whole octets.
struct HostRows {
  FloatView x;        // [tokens]
  FloatView results;  // [routes]
};

// Fills the results of the routes to some of the job's experts, which it sorts.
void run_on_host(CpuBackend& cpu, const ExpertsJob& job, const Slots& slots, std::span<Size> some,
                 const HostRows& rows);

// The host's part in steps that do not wait for it. The GPU leaves each layer's routes in a
// mailbox, and a thread here computes the missed experts. That thread makes no CUDA call, so
// nothing that waits for the GPU can hold it up, and it answers even if it fails.
class HostExperts {
 public:
  static constexpr Size most_routes = 1024;  // in a mailbox

  struct Mailbox {
    alignas(128) int state;
    alignas(128) std::array<int, most_routes> routes;
  };

  HostExperts(Queue& queue, ExpertCache& cache, CpuBackend& cpu)
      : queue_(queue), cache_(cache), cpu_(cpu) {}
  HostExperts(const HostExperts&) = delete;
  HostExperts& operator=(const HostExperts&) = delete;
  ~HostExperts();

  // All layers share them, since the GPU waits for each one's answer.
  HostRows rows_for(const ExpertsJob& job);
  // The mailbox of a launch that is about to ask.
  Mailbox& expect(const ExpertLayer& layer, const ExpertsJob& job, const HostRows& rows);
  // Room for some routes that only the cache is to learn of.
  IndexView room_for_routes(const ExpertLayer& layer, Size tokens, Size chosen);

  [[nodiscard]] bool is_expecting() const { return expected_ > 0; }
  // Waits for the GPU, hands the routes to the cache, and throws what the thread has met.
  void settle();

 private:
  struct LayerMail {
    Allocation memory;
    IndexView routes{};  // that are to come
    bool is_expected = false;
  };
  struct Request {
    Mailbox* mailbox;
    ExpertsJob job;
    HostRows rows;
  };

  LayerMail& mail_of(const ExpertLayer& layer, Size tokens, Size chosen);
  void count_misses(IndexView routes);
  void serve();
  [[nodiscard]] bool is_asked(const Mailbox& mailbox);
  void answer(const Request& request);

  Queue& queue_;
  ExpertCache& cache_;
  CpuBackend& cpu_;
  std::unordered_map<const ExpertLayer*, LayerMail> mail_;
  Allocation rows_;
  Size rows_bytes_ = 0;
  Size expected_ = 0;

  std::optional<CpuBackend> own_cpu_;  // since the caller goes on planning with the other
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> requests_;  // the first is being served
  std::atomic<bool> gives_up_ = false;
  bool stops_ = false;
  std::exception_ptr failure_;
  double seconds_ = 0;
  std::thread thread_;
};

}  // namespace kogia::cuda
