#pragma once

#include <cstddef>

namespace kogia::chat {

// Follows Markdown, to tell whether it is inside a code span or a fenced block.
class MarkdownCode {
 public:
  void push(char c) {
    if (c == '`') {
      ++run_;
      return;
    }
    if (run_ > 0) end_run();
    if (c == '\n' && !fenced_) open_ = 0;
    line_is_blank_ = c == '\n' || (line_is_blank_ && (c == ' ' || c == '\t'));
  }

  // Backticks count once something else follows them.
  [[nodiscard]] bool inside() const { return open_ > 0; }

 private:
  void end_run() {
    if (open_ == 0) {
      open_ = run_;
      fenced_ = line_is_blank_ && run_ >= 3;
    } else if (fenced_ ? line_is_blank_ && run_ >= open_ : run_ == open_) {
      open_ = 0;
    }
    run_ = 0;
    line_is_blank_ = false;
  }

  std::size_t run_ = 0;   // of backticks, at the end so far
  std::size_t open_ = 0;  // the length of the run that opened the code
  bool fenced_ = false;
  bool line_is_blank_ = true;
};

}  // namespace kogia::chat
