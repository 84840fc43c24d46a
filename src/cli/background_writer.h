#pragma once

#include <memory>
#include <string_view>

namespace kogia::cli {

// Writes lines on a thread of its own, so that a reader that stalls holds up nobody. A megabyte
// waits for such a reader. Later lines are dropped, and a line in their place says how many.
class BackgroundWriter {
 public:
  explicit BackgroundWriter(int descriptor);
  BackgroundWriter(const BackgroundWriter&) = delete;
  BackgroundWriter& operator=(const BackgroundWriter&) = delete;
  // Gives the reader a last second.
  ~BackgroundWriter();

  // Returns when it is written, unless the reader is behind. Any thread may call it.
  void write(std::string_view line);

 private:
  struct Queue;
  std::shared_ptr<Queue> queue_;  // the thread shares it, since a write may never return
};

}  // namespace kogia::cli
