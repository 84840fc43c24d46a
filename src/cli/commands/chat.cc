#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/fail.h"
#include "cli/commands/chat_model.h"
#include "cli/commands/chat_view.h"
#include "cli/input.h"
#include "cli/line_editor.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "cli/text.h"
#include "cli/think_level.h"

namespace kogia::cli {
namespace {

constexpr std::string_view chat_help = R"(/file PATH     Add a text file to the next message
/undo          Take back the last message and its answer, or the added files
/retry         Answer the last message again
/new           Start again; a saved conversation stays as it is
/save FILE     Keep the conversation in a new file, from now on
/think LEVEL   off, on, low, medium, high or max
/help          Show this
Alt-Enter, or \ and Enter, starts a new line. Ctrl-C stops an answer. Ctrl-D leaves.
)";

// One line, whose first word is a slash and letters. So "/usr/bin is full" is a message.
bool is_command(std::string_view line) {
  const std::string_view word = line.substr(0, line.find(' '));
  return word.size() > 1 && word[0] == '/' && line.find('\n') == std::string_view::npos &&
         std::ranges::all_of(word.substr(1), [](char c) { return c >= 'a' && c <= 'z'; });
}

// A file that is dropped on a terminal arrives in quotes.
std::string typed_path(std::string_view text, std::string_view command) {
  if (text.size() > 1 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"')) {
    text = text.substr(1, text.size() - 2);
  }
  if (text.empty()) fail("{} takes a file's name", command);
  const char* const home = std::getenv("HOME");
  if (home != nullptr && text.starts_with("~/")) return home + std::string(text.substr(1));
  return std::string(text);
}

// The fence is longer than any in the text, so none of those ends it.
std::string fenced(std::string_view name, std::string_view text) {
  Size longest = 2;
  for (Size run = 0; const char c : text) longest = std::max(longest, run = c == '`' ? run + 1 : 0);
  return fmt::format("{0}:\n{1}\n{2}{3}{1}\n\n", name, std::string(longest + 1, '`'), text,
                     text.ends_with('\n') ? "" : "\n");
}

class Chat {
 public:
  explicit Chat(const ChatArguments& arguments)
      : file_(arguments.conversation),
        transcript_(file_ ? file_->read() : Transcript()),
        editor_(LineEditor::is_possible() && !arguments.json ? std::make_unique<LineEditor>()
                                                             : nullptr),
        view_(editor_          ? ChatView::Style::terminal
              : arguments.json ? ChatView::Style::json
                               : ChatView::Style::plain),
        model_(arguments),
        takes_commands_(arguments.commands || (is_terminal(stdin) && !arguments.json)) {
    transcript_.system = arguments.system.value_or(transcript_.system);
    if (arguments.think) set_thinking(*arguments.think);
  }

  // At a terminal a mistake or Ctrl-C ends one step, since the conversation may be nowhere else.
  void run() {
    std::optional<SurviveCtrlC> survive;
    if (editor_) {
      survive.emplace();
      print_dim("/help lists the commands, and Ctrl-D leaves.\n");
      view_.recall(transcript_);
      if (transcript_.awaits_answer()) say("the last message has no answer yet; /retry gives one");
    }
    while (const auto line = editor_ ? editor_->read() : read_input_line(++lines_)) {
      try {
        take(*line);
      } catch (const std::exception& error) {
        if (!editor_) throw;
        say(error.what());
      }
      dismiss_ctrl_c();
    }
    leave();
  }

 private:
  void take(const std::string& line) {
    if (without_blanks(line).empty()) return;
    if (!takes_commands_ || !is_command(line)) return send(line);
    const std::string name = line.substr(0, line.find(' '));
    const std::string_view rest = without_blanks(std::string_view(line).substr(name.size()));
    if (name == "/file") return attach(typed_path(rest, name));
    if (name == "/save") return save_as(typed_path(rest, name));
    if (name == "/think") {
      set_thinking(rest);
      return save();
    }
    if (rest.empty()) {
      if (name == "/undo") return undo();
      if (name == "/retry") return retry();
      if (name == "/new") return start_again();
      if (name == "/help") return print(chat_help);
    }
    fail("{:.60} is no command: /help lists them, and a space before it makes it a message",
         quote(line));
  }

  void send(const std::string& text) {
    check_utf8(text, "the message");
    if (transcript_.awaits_answer()) {
      transcript_.messages.pop_back();
      say("this takes the place of the message that had no answer");
    }
    transcript_.messages.push_back({ChatRole::user, std::exchange(attached_, {}) + text});
    attempt_ = 0;
    respond();
  }

  void retry() {
    if (transcript_.messages.empty()) fail("there is no message to answer yet");
    if (!transcript_.awaits_answer()) ++attempt_;
    respond();
  }

  void respond() {
    const DeferInterrupt until_it_is_saved;
    const Answer answer =
        model_.answer(transcript_, attempt_, [&](const ReplyEvent& event) { view_.add(event); });
    const bool counts = answer.finish || !answer.message.content.empty();
    if (counts) {
      if (!transcript_.awaits_answer()) transcript_.messages.pop_back();
      transcript_.messages.push_back(
          {ChatRole::assistant, answer.message.content, answer.message.reasoning});
      has_answered_ = true;
    }
    view_.finish(answer, model_.model().context());
    save();
    if (answer.failure) std::rethrow_exception(answer.failure);
    if (answer.finish == Finish::context_full) {
      say("stopped early: the context is full. Nothing is lost: /undo takes messages back, and "
          "/new starts again");
    } else if (!answer.finish && editor_) {
      say(counts                        ? "stopped; the answer so far is kept"
          : transcript_.awaits_answer() ? "stopped; /retry goes on, and a new message replaces it"
                                        : "stopped; the earlier answer is kept");
    }
  }

  void attach(const std::string& path) {
    // A pipe or a device could keep the chat waiting for ever.
    if (std::filesystem::exists(path) && !std::filesystem::is_regular_file(path)) {
      fail("{} is not a regular file", path);
    }
    const std::string text = read_text_file(path);
    attached_ += fenced(printable(std::filesystem::path(path).filename().string()), text);
    const Size lines = count_lines(text);
    say(fmt::format("{} ({} line{}) goes with the next message", path, grouped(lines),
                    lines == 1 ? "" : "s"));
  }

  void undo() {
    if (!std::exchange(attached_, {}).empty()) return say("took back the added files");
    std::vector<Message>& messages = transcript_.messages;
    if (messages.empty()) fail("there is nothing to take back");
    if (!transcript_.awaits_answer()) messages.pop_back();
    say("took back " + quote(fit(messages.back().content, 50)));
    messages.pop_back();
    save();
  }

  void start_again() {
    leave();
    say(file_ ? "a new conversation, which is not saved; the last is in " + file_->path().string()
              : "a new conversation");
    file_.reset();
    transcript_.messages.clear();
    attached_.clear();
  }

  void set_thinking(std::string_view setting) {
    if (const std::string problem = think_problem(setting, "/think"); !problem.empty()) {
      throw Error(problem);
    }
    transcript_.think = setting;
    if (setting != "off" && !model_.format().can_think())
      say("this model's format has no thinking");
  }

  void save_as(const std::string& path) {
    ConversationFile file(path);
    if (file_ && file.path() == file_->path()) {
      file = *file_;
    } else if (!file.is_blank()) {
      fail("{} exists already: choose another name, or open it with --conversation", path);
    }
    file.write(transcript_);
    file_ = std::move(file);
    is_behind_ = false;
    say(fmt::format("saved in {}, and kept up to date", path));
  }

  void save() {
    if (!file_) return;
    try {
      file_->write(transcript_);
      is_behind_ = false;
    } catch (const Error& error) {
      if (!editor_) throw;
      is_behind_ = true;
      say(fmt::format("{}; /save FILE keeps it elsewhere", error.what()));
    }
  }

  void leave() {
    if (file_ && is_behind_) file_->write(transcript_);
    if (!attached_.empty()) say("the added files were not sent, since no message followed them");
    if (!file_ || !std::exchange(has_answered_, false) || transcript_.awaits_answer()) return;
    try {
      model_.store(transcript_);
    } catch (const Interrupted&) {
      dismiss_ctrl_c();
    }
    if (const std::string problem = model_.model().cache_problem(); !problem.empty()) {
      say("not all of the conversation is in the disk cache: " + problem);
    }
  }

  std::optional<ConversationFile> file_;
  Transcript transcript_;
  std::unique_ptr<LineEditor> editor_;  // null for plain lines
  ChatView view_;
  ChatModel model_;
  bool takes_commands_;
  std::string attached_;  // goes before the next message
  Size lines_ = 0;
  Size attempt_ = 0;
  bool has_answered_ = false;
  bool is_behind_ = false;  // the last save failed
};

}  // namespace

void run_chat(const ChatArguments& arguments) { Chat(arguments).run(); }

}  // namespace kogia::cli
