#pragma once

#include <cstddef>
#include <string_view>

namespace kogia::chat {

// Follows Markdown, to tell whether it is inside a code span or a fenced block.
class MarkdownCode {
 public:
  static bool is_mark(char c) { return c == '`' || c == '~'; }

  void push(char c) {
    if (run_ > 0 && c != mark_) end_run();
    if (is_mark(c)) {
      mark_ = c;
      ++run_;
      return;
    }
    if (c == '\n') {
      in_block_ = open_ > 0 && is_fence_;
      if (!in_block_) open_ = 0;
    }
    line_is_blank_ = c == '\n' || (line_is_blank_ && margins.find(c) != std::string_view::npos);
  }

  // Marks count once something else follows them.
  [[nodiscard]] bool inside() const { return open_ > 0; }

 private:
  static constexpr std::string_view margins = " \t>-*.0123456789";  // of quotations and lists

  void end_run() {
    if (open_ == 0) {
      is_fence_ = line_is_blank_ && run_ >= 3;
      in_block_ = false;
      opener_ = mark_;
      if (is_fence_ || mark_ == '`') open_ = run_;
    } else if (mark_ == opener_ && (in_block_ ? line_is_blank_ && run_ >= open_ : run_ == open_)) {
      open_ = 0;
    }
    run_ = 0;
    line_is_blank_ = false;
  }

  char mark_ = 0;
  std::size_t run_ = 0;  // of that mark, at the end so far
  char opener_ = 0;
  std::size_t open_ = 0;   // the length of the run that opened the code
  bool is_fence_ = false;  // that run opens a block, unless its own line closes it
  bool in_block_ = false;
  bool line_is_blank_ = true;
};

}  // namespace kogia::chat
