#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/fail.h"
#include "base/fs/files.h"
#include "cli/background_writer.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

bool output_is_relayed = false;
std::atomic<BackgroundWriter*> background_output = nullptr;
std::atomic<BackgroundWriter*> background_errors = nullptr;

std::string last_failure() { return std::generic_category().message(errno); }

void write_output(std::string_view bytes) {
  if (BackgroundWriter* const writer = background_output) return writer->write(bytes);
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", last_failure());
  }
}

}  // namespace

bool is_terminal(std::FILE* stream) {
  return isatty(fileno(stream)) != 0 && !(stream == stdout && output_is_relayed);
}

void treat_output_as_pipe() { output_is_relayed = true; }

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string read_standard_input(Size limit) {
  if (is_terminal(stdin)) say("type the text and end it with Ctrl-D, or use -p TEXT or -f FILE");
  std::string bytes;
  std::array<char, 1 << 16> block{};
  // Not stdio, which would want a terminal's Ctrl-D twice.
  while (const ssize_t count = read(STDIN_FILENO, block.data(), block.size())) {
    if (count < 0) fail("cannot read standard input: {}", last_failure());
    bytes.append(block.data(), count);
    if (std::ssize(bytes) > limit) {
      fail("standard input is larger than the limit of {}", readable_bytes(limit));
    }
  }
  return bytes;
}

void print(std::string_view text) {
  static const bool to_terminal = is_terminal(stdout);
  write_output(to_terminal ? printable(text, "\n\t") : text);
}

void print_dim(std::string_view text) {
  write_output(fmt::format("\x1b[2m{}\x1b[0m", printable(text, "\n\t")));
}

void say(std::string_view message) { write_log(stderr, "kogia: " + printable(message) + '\n'); }

void write_log(std::FILE* stream, const std::string& text) {
  BackgroundWriter* const writer = background_errors;
  if (stream == stderr && writer != nullptr) return writer->write(text);
  std::fputs(text.c_str(), stream);
}

void write_in_background() {
  static BackgroundWriter output(STDOUT_FILENO);
  static BackgroundWriter errors(STDERR_FILENO);
  background_output = &output;
  background_errors = &errors;
}

}  // namespace kogia::cli
