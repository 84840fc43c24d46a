#include "cli/background_writer.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "base/integers.h"

namespace kogia::cli {

struct BackgroundWriter::Queue {
  static constexpr std::size_t most_bytes = 1 << 20;

  void write_until_closed(int descriptor) {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return !is_written || is_closed; });
      if (is_written) return;
      std::string bytes = std::exchange(waiting, {});
      if (dropped > 0) {
        bytes += fmt::format("kogia: {} lines were dropped while nothing read them\n",
                             std::exchange(dropped, 0));
      }
      lock.unlock();
      for (std::string_view rest = bytes; !rest.empty();) {
        const ssize_t count = ::write(descriptor, rest.data(), rest.size());
        if (count < 0) break;  // there is nowhere to say so
        rest.remove_prefix(count);
      }
      lock.lock();
      is_written = waiting.empty();
      is_behind = is_behind && !is_written;
      changed.notify_all();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  Size dropped = 0;
  bool is_written = true;
  bool is_behind = false;
  bool is_closed = false;
};

BackgroundWriter::BackgroundWriter(int descriptor) : queue_(std::make_shared<Queue>()) {
  std::thread([queue = queue_, descriptor] { queue->write_until_closed(descriptor); }).detach();
}

BackgroundWriter::~BackgroundWriter() {
  std::unique_lock lock(queue_->mutex);
  queue_->is_closed = true;
  queue_->changed.notify_all();
  queue_->changed.wait_for(lock, std::chrono::seconds(1), [&] { return queue_->is_written; });
}

void BackgroundWriter::write(std::string_view line) {
  Queue& queue = *queue_;
  std::unique_lock lock(queue.mutex);
  if (queue.waiting.size() >= Queue::most_bytes) {
    ++queue.dropped;
    return;
  }
  queue.waiting += line;
  queue.is_written = false;
  queue.changed.notify_all();
  // The process may be about to end without its destructors.
  queue.is_behind = queue.is_behind || !queue.changed.wait_for(lock, std::chrono::milliseconds(50),
                                                               [&] { return queue.is_written; });
}

}  // namespace kogia::cli
