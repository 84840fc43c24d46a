#pragma once

#include <memory>
#include <optional>
#include <string>

namespace kogia::cli {

// Reads messages from the terminal, with editing and history. It holds the terminal between
// messages too, so that what is typed or pasted meanwhile waits, whole and unseen.
class LineEditor {
 public:
  // Whether standard input and output are a terminal that can do this.
  static bool is_possible();

  LineEditor();
  ~LineEditor();

  // None after Ctrl-D. Needs a SurviveCtrlC: Ctrl-C drops what was typed, and SIGTERM throws.
  std::optional<std::string> read();

 private:
  class Editor;
  std::unique_ptr<Editor> editor_;
};

}  // namespace kogia::cli
