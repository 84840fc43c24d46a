#pragma once

#include <condition_variable>
#include <mutex>

namespace kogia::server {

// A body takes many times its size while it is parsed and tokenized, so only a few are at once.
// libstdc++ 12's own semaphore can miss a wake-up.
class ParseLimiter {
 public:
  explicit ParseLimiter(int seats) : seats_(seats) {}

  void lock() {
    std::unique_lock guard(mutex_);
    has_seat_.wait(guard, [this] { return seats_ > 0; });
    --seats_;
  }

  void unlock() {
    const std::lock_guard guard(mutex_);
    ++seats_;
    has_seat_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable has_seat_;
  int seats_;
};

}  // namespace kogia::server
