#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "kogia/error.h"
#include "kogia/generate.h"
#include "kogia/tokenizer.h"

namespace kogia {

struct SchedulerOptions {
  std::int64_t streams = 16;  // most requests that run at once
  std::int64_t queue = 256;   // most that wait
  // Bytes of cache for running requests and kept prefixes; 0 for half of what the weights leave.
  std::int64_t memory = 0;
};

// A request was refused or dropped through no fault of its own, and may be sent again.
class Busy : public Error {
 public:
  using Error::Error;
};

// What has become of a request since it was last asked.
struct Update {
  // Of the prompt, those that need no computing. Set from when it leaves the queue.
  std::optional<std::int64_t> cached_tokens;
  std::int64_t read_tokens = 0;      // of the prompt so far, cached ones included
  std::vector<Token> prompt_scores;  // with GenerateOptions::score_prompt
  std::vector<Token> tokens;
  std::optional<Finish> finish;
};

// The sender's side of a request. Destroying it cancels the request; what was read stays cached.
class Ticket {
 public:
  struct Mailbox;
  explicit Ticket(std::shared_ptr<Mailbox> mailbox);
  Ticket(Ticket&& other) noexcept = default;
  Ticket& operator=(Ticket&& other) = delete;
  ~Ticket();

  // Returns when there is news, or after `patience`. Throws Busy or Error if the request failed.
  Update wait(std::chrono::milliseconds patience);

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

struct SchedulerStatistics {
  std::int64_t running = 0;
  std::int64_t waiting = 0;  // with one that is being restored from the disk cache
  std::int64_t kept_prefixes = 0;
  std::int64_t cache_bytes = 0;
  // Since the start.
  std::int64_t prompt_tokens = 0;  // computed
  std::int64_t cached_tokens = 0;
  std::int64_t generated_tokens = 0;
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
  // On rank 0's GPU: routes to experts, and those that it held. Streamed passes do not count.
  std::int64_t expert_routes = 0;
  std::int64_t expert_hits = 0;
  std::string cache_problem;  // as Model's
};

// Runs many requests in shared forward passes, on a thread of its own. On the CPU, each gets the
// tokens that `generate` would give it alone. Any thread may call it; nothing else may use the
// model meanwhile.
class Scheduler {
 public:
  Scheduler(const Model& model, std::optional<Tokenizer> tokenizer,
            const SchedulerOptions& options = {});
  ~Scheduler();

  // Throws Error for a bad prompt or option, and Busy if the queue is full or it has stopped.
  Ticket submit(std::vector<std::int32_t> prompt, GenerateOptions options);
  // Fails all requests with Busy. When it returns, the disk cache has all that they had read.
  void stop();

  [[nodiscard]] SchedulerStatistics statistics() const;
  // Why the model cannot be trusted: a file has changed, or a weight is NaN. Empty if it can.
  [[nodiscard]] std::string damage() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace kogia
