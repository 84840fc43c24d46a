#include "cli/line_editor.h"

#include <fmt/format.h>
#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <map>
#include <utility>

#include "base/fs/files.h"
#include "cli/input.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/terminal_mode_guard.h"
#include "cli/text.h"

namespace kogia::cli {
namespace {

// libedit redraws the whole message at every key, and only within one screen.
constexpr Size most_shown_lines = 10;
constexpr Size most_shown_bytes = 800;

// Besides libedit's own, which are Emacs's.
constexpr std::array<std::array<const wchar_t*, 2>, 11> key_bindings = {{
    {L"\\e[200~", L"paste"},
    {L"\\e^M", L"break-line"},
    {L"^M", L"enter"},
    {L"^I", L"ed-insert"},
    {L"^R", L"em-inc-search-prev"},
    {L"^W", L"ed-delete-prev-word"},
    {L"\\e[1~", L"ed-move-to-beg"},
    {L"\\e[3~", L"ed-delete-next-char"},
    {L"\\e[4~", L"ed-move-to-end"},
    {L"\\e[1;5C", L"em-next-word"},
    {L"\\e[1;5D", L"ed-prev-word"},
}};

std::string utf8_of(std::wstring_view text) {
  std::string bytes;
  for (const wchar_t character : text) {
    std::array<char, MB_LEN_MAX> some{};
    bytes.append(some.data(), std::max(std::wctomb(some.data(), character), 0));
  }
  return bytes;
}

unsigned char break_line(EditLine* line, wint_t /*key*/) {
  el_winsertstr(line, L"\n");
  return CC_REFRESH;
}

unsigned char enter(EditLine* line, wint_t key) {
  const LineInfoW& typed = *el_wline(line);
  if (typed.cursor == typed.lastchar && typed.cursor > typed.buffer && typed.cursor[-1] == L'\\') {
    el_wdeletestr(line, 1);
    return break_line(line, key);
  }
  el_wpush(line, L"\n");  // which libedit takes as the end
  return CC_NORM;
}

const wchar_t* input_prompt(EditLine* /*line*/) { return L"> "; }

}  // namespace

class LineEditor::Editor {
 public:
  Editor() {
    // Messages are UTF-8 whatever the locale says, and libedit goes by the locale.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "en_US.UTF-8");
    line_.reset(el_init("kogia", stdin, stdout, stderr));
    if (!line_ || !history_) throw std::bad_alloc();
    EditLine* const line = line_.get();
    HistEventW event{};
    history_w(history_.get(), &event, H_SETSIZE, 1000);
    history_w(history_.get(), &event, H_SETUNIQUE, 1);
    el_wset(line, EL_HIST, history_w, history_.get());
    el_wset(line, EL_CLIENTDATA, this);
    el_wset(line, EL_EDITOR, L"emacs");
    el_wset(line, EL_PROMPT, input_prompt);
    el_wset(
        line, EL_GETCFN, +[](EditLine* from, wchar_t* key) { return of(from).next_key(*key); });
    el_wset(
        line, EL_ADDFN, L"paste", L"", +[](EditLine* from, wint_t) { return of(from).paste(); });
    el_wset(line, EL_ADDFN, L"break-line", L"", break_line);
    el_wset(line, EL_ADDFN, L"enter", L"", enter);
    for (const auto& [keys, action] : key_bindings) el_wset(line, EL_BIND, keys, action, nullptr);
    // While editing (-d) and between messages (-x), bytes arrive as they were sent.
    for (const wchar_t* mode : {L"-d", L"-x"}) {
      el_wset(line, EL_SETTY, mode, L"-icanon", L"-echo", L"-icrnl", L"-inlcr", nullptr);
    }
  }

  std::optional<std::string> read() {
    cancelled_ = false;
    columns_ = terminal_columns();
    TerminalModeGuard::was_suspended();
    int count = 0;
    const wchar_t* const typed = el_wgets(line_.get(), &count);
    if (typed == nullptr || count <= 0) {
      print("\n");
      return std::nullopt;
    }
    const std::wstring text(typed, count - 1);  // without its newline
    if (cancelled_) {
      dismiss_ctrl_c();
      if (text.empty()) say("Ctrl-D leaves");
      return "";
    }
    HistEventW event{};
    if (!text.empty()) history_w(history_.get(), &event, H_ENTER, text.c_str());
    return with_pastes(utf8_of(text));
  }

 private:
  static Editor& of(EditLine* line) {
    void* editor = nullptr;
    el_wget(line, EL_CLIENTDATA, &editor);
    return *static_cast<Editor*>(editor);
  }

  // Takes up to `ahead` bytes from the terminal at once. None after Ctrl-C, or if it is gone.
  std::optional<char> next_byte(Size ahead) {
    while (taken_ == received_.size()) {
      // Another thread may get the signal, so the wait has to end by itself.
      pollfd input{STDIN_FILENO, POLLIN, 0};
      const bool ready = poll(&input, 1, 200) > 0;
      cancelled_ = was_interrupted();
      if (cancelled_) return std::nullopt;
      if (TerminalModeGuard::was_suspended() || columns_ != terminal_columns()) redraw();
      if (!ready) continue;
      received_.resize(ahead);
      const ssize_t count = ::read(STDIN_FILENO, received_.data(), ahead);
      received_.resize(std::max<ssize_t>(count, 0));
      taken_ = 0;
      if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN)) return std::nullopt;
    }
    return received_[taken_++];
  }

  void redraw() {
    columns_ = terminal_columns();
    el_resize(line_.get());
    std::fputs("\r\x1b[J", stdout);
    el_wset(line_.get(), EL_REFRESH);
  }

  // 1 with a key, and 0 at the end of the input.
  int next_key(wchar_t& key) {
    std::mbstate_t state{};
    while (!cancelled_) {
      const std::optional<char> byte = next_byte(1);
      if (!byte) break;
      const auto length = static_cast<ssize_t>(std::mbrtowc(&key, &*byte, 1, &state));
      if (length >= 0) return 1;
      if (length == -1) state = {};  // not UTF-8, so no key
    }
    key = L'\n';  // ending the line takes the cursor below it
    return cancelled_ ? 1 : 0;
  }

  unsigned char paste() {
    constexpr std::string_view end_mark = "\x1b[201~";
    std::string text;
    bool too_large = false;
    for (char previous = 0; !text.ends_with(end_mark);) {
      const std::optional<char> byte = next_byte(4096);
      if (!byte) return CC_NORM;
      if (*byte != '\n' || previous != '\r') text += *byte == '\r' ? '\n' : *byte;
      previous = *byte;
      if (std::ssize(text) > largest_input + std::ssize(end_mark)) {
        too_large = true;
        text.erase(0, largest_input);
      }
    }
    text.resize(text.size() - end_mark.size());
    if (too_large) {
      say("the paste is larger than the limit of " + readable_bytes(largest_input));
      return CC_REDISPLAY;
    }
    const Size lines = count_lines(text);
    if (lines > most_shown_lines || std::ssize(text) > most_shown_bytes ||
        printable(text, "\n\t") != text) {
      const std::string label = fmt::format("[paste {}: {} line{}]", pastes_.size() + 1,
                                            grouped(lines), lines == 1 ? "" : "s");
      pastes_[label] = std::exchange(text, label);
    }
    el_insertstr(line_.get(), text.c_str());
    return CC_REFRESH;
  }

  [[nodiscard]] std::string with_pastes(std::string_view typed) const {
    std::string text;
    while (!typed.empty()) {
      const auto found = typed.starts_with("[paste ")
                             ? pastes_.find(typed.substr(0, typed.find(']') + 1))
                             : pastes_.end();
      text += found != pastes_.end() ? std::string_view(found->second) : typed.substr(0, 1);
      typed.remove_prefix(found != pastes_.end() ? found->first.size() : 1);
    }
    return text;
  }

  TerminalModeGuard mode_guard_;
  std::unique_ptr<HistoryW, void (*)(HistoryW*)> history_{history_winit(), history_wend};
  std::unique_ptr<EditLine, void (*)(EditLine*)> line_{nullptr, el_end};
  std::map<std::string, std::string, std::less<>> pastes_;  // by the label that stands for each
  std::string received_;
  std::size_t taken_ = 0;
  int columns_ = 0;
  bool cancelled_ = false;
};

bool LineEditor::is_possible() {
  const char* const kind = std::getenv("TERM");
  return is_terminal(stdin) && is_terminal(stdout) &&
         (kind == nullptr || std::string_view(kind) != "dumb");
}

LineEditor::LineEditor() : editor_(std::make_unique<Editor>()) {}
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() { return editor_->read(); }

}  // namespace kogia::cli
