#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "runtime/scheduling/continuation.h"
#include "runtime/scheduling/kept_prefixes.h"
#include "runtime/scheduling/stored_prompts.h"

namespace kogia {

// All that a request's sender and the scheduler's thread share.
struct Ticket::Mailbox {
  // Not the exception itself: ThreadSanitizer cannot see how the standard library counts its
  // holders.
  struct Failure {
    enum class Kind : std::uint8_t { error, busy, no_memory } kind;
    std::string message{};
  };

  void post(Update update, const std::exception_ptr& reason);

  std::atomic<bool> cancelled{false};
  std::mutex mutex;
  std::condition_variable arrived;
  bool has_news = false;
  Update news;
  std::optional<Failure> failure;
};

// The requests of a scheduler, and what each of its steps does. For one thread.
class Requests {
 public:
  struct Request {
    std::shared_ptr<Ticket::Mailbox> mailbox;
    std::vector<TokenId> prompt;
    GenerateOptions options;

    // While it waits for another to read that many tokens of its prompt.
    std::shared_ptr<Ticket::Mailbox> leader{};
    Size awaited = 0;
    bool awaits_disk = false;  // or for another to be restored

    // Once it is restored or runs.
    std::optional<History> history{};
    Size shared = 0;  // as Reuse's
    std::unique_ptr<Continuation> continuation{};
    Size bytes = 0;        // set aside for it
    Size branch = 0;       // a place in its prompt where others part from it, to keep a fork of
    bool suspect = false;  // it was in a step that failed, and now gets one alone
  };

  // `counted` is called when statistics() has changed, before any sender hears of the same.
  Requests(std::shared_ptr<Engine> engine, const Tokenizer* tokenizer,
           const SchedulerOptions& options, std::function<void()> counted);

  [[nodiscard]] bool empty() const {
    return waiting_.empty() && restoring_.empty() && running_.empty();
  }
  [[nodiscard]] SchedulerStatistics statistics() const;

  void add(std::list<Request>& more) { waiting_.splice(waiting_.end(), more); }
  // Lets in those that have room, and runs one forward pass. It ends early once `stopping` is set.
  void step(const std::atomic<bool>& stopping);
  void drop_all(const std::exception_ptr& reason);

 private:
  // Of its prompt, or with `and_reply` of all that it holds.
  [[nodiscard]] ReusePoints points_of(const Request& request, bool and_reply = false) const;
  [[nodiscard]] bool must_follow(Request& request);
  [[nodiscard]] StoredPrompts::Match on_disk(Request& request) const;
  void fork(Request& request);
  void start(Request& request, const ProgressCallback& progress);
  void bring_in(std::list<Request>& from, std::list<Request>::iterator request,
                const std::atomic<bool>& stopping);
  void admit(const std::atomic<bool>& stopping);
  std::vector<Request*> plan();
  void run(std::span<Request* const> batch, const std::atomic<bool>& stopping);
  void retire();
  void trim(Size bytes, Size fewest);

  std::shared_ptr<Engine> engine_;
  const Tokenizer* tokenizer_;
  std::function<void()> counted_;
  Size most_running_;
  Size memory_;
  Speculator speculator_;
  std::list<Request> waiting_;
  std::list<Request> restoring_;  // one at most, whose blocks are read between the steps
  std::list<Request> running_;
  KeptPrefixes kept_;
  StoredPrompts stored_;
  Size others_cache_bytes_ = 0;  // on the fullest other rank, when the prefixes were last trimmed
  double owed_seconds_ = 0;      // to the replies, before a long prompt goes on
  double step_seconds_ = 0;      // of the last one, which a restore may take in turn
  SchedulerStatistics totals_;
};

}  // namespace kogia
