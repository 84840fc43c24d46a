// The tiny chat model knows a few dialogues by heart: see tools/make_chat_model.py.

#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <sstream>
#include <utility>

#include "base/fs/files.h"
#include "command_fixture.h"

namespace kogia::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* greeting = "Hello from the deep 🐋, où il fait frais.";
constexpr const char* counting = "one, two, three, four, five, six.";

std::string pasted(const std::string& text) { return "\x1b[200~" + text + "\x1b[201~"; }

std::string nonsense(int bytes) {
  std::mt19937 random(1);
  std::string text(bytes, ' ');
  for (char& letter : text) letter = static_cast<char>('A' + random() % 26);
  return text;
}

std::string without(std::string text, std::string_view part) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos;) {
    text.erase(at, part.size());
  }
  return text;
}

// The program on a terminal, ready for keys.
class Talk : public Process {
 public:
  explicit Talk(const Arguments& arguments, Channel terminal = Channel::terminal())
      : Process(arguments, terminal, terminal.twin(), {-1, dup(terminal.theirs)}),
        terminal_(terminal.ours) {
    next_output("Ctrl-D leaves");
  }

  // What is shown for these keys and Enter: through `last`, and on to the next prompt.
  std::string enter(const std::string& keys, std::string_view last = "from the cache)") {
    type(keys + '\r');
    const std::string shown = next_output(last);
    return shown + next_output("> ");
  }

  Outcome leave() {
    type("\x04");
    return finish();
  }

  [[nodiscard]] bool echoes() const {
    termios modes{};
    return tcgetattr(terminal_, &modes) == 0 && (modes.c_lflag & ECHO) != 0;
  }

 private:
  int terminal_;
};

class ChatCommand : public Command {
 protected:
  ChatCommand() {
    std::filesystem::remove_all(model);
    std::filesystem::copy(data_path("chat"), model, std::filesystem::copy_options::recursive);
    setenv("TERM", "xterm", 1);
  }

  [[nodiscard]] Arguments chat(Arguments flags = {}) const {
    flags.insert(flags.end(), {"--threads", "1", "--conversation", saved, "--commands"});
    return line("chat", flags);
  }

  // With these flags it writes any byte, and never an end.
  Arguments babbling(Arguments flags) {
    std::filesystem::remove(model / "tokenizer_config.json");
    change("config.json", {{"eos_token_id", nullptr}, {"max_position_embeddings", 4'000'000}});
    flags.insert(flags.end(), {"--temperature", "100", "--seed", "1", "--chat-template",
                               file("{% for m in messages %}{{ m.content }}\n{% endfor %}")});
    return chat(flags);
  }

  [[nodiscard]] std::vector<std::string> contents() const {
    const Json root = read_json(saved);
    std::vector<std::string> texts;
    for (const Json& message : root.at("messages")) texts.push_back(message.at("content"));
    return texts;
  }

  static std::vector<Json> answers(Arguments arguments, std::string_view input) {
    arguments.emplace_back("--json");
    const Outcome outcome = run(arguments, input);
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    std::vector<Json> objects;
    std::istringstream lines(outcome.output);
    for (std::string text; std::getline(lines, text);) objects.push_back(Json::parse(text));
    return objects;
  }

  std::filesystem::path saved = folder.path() / "saved.json";
};

TEST_F(ChatCommand, APipeGetsPlainAnswersAndNothingIsSavedUnasked) {
  const Outcome outcome = run(line("chat", {"--think", "on", "--threads", "1"}),
                              "\xef\xbb\xbf\r\nSay hello.\r\n\r\nCount to six.");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.output, std::string(greeting) + '\n' + counting + '\n');
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    if (entry.is_regular_file()) {
      EXPECT_THAT(read_file(entry, 1 << 20), Not(HasSubstr("Say hello.")));
    }
  }
}

TEST_F(ChatCommand, PipedCommandsAreTextWithoutTheFlag) {
  const std::string attach = "/file " + file("private");
  const std::filesystem::path copy = folder.path() / "copy.json";
  const std::string save = "/save " + copy.string();
  run(line("chat", {"--threads", "1", "--conversation", saved, "-n", "1"}),
      attach + '\n' + save + "\n/undo\n");
  using testing::_;
  EXPECT_THAT(contents(), ElementsAre(attach, _, save, _, "/undo", _));
  EXPECT_FALSE(std::filesystem::exists(copy));
}

TEST_F(ChatCommand, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> inputs = {
      {"/undo", "nothing to take back"},
      {"/retry", "no message"},
      {"/nwe", "/help"},
      {"/undo 2", "/help"},
      {"/think hard", "off, on, low"},
      {"/file", "takes a file's name"},
      {"/file " + (folder.path() / "absent").string(), "No such file"},
      {"/file " + model.string(), "not a regular file"},
      {"/file " + file("\xff\xfeh"), "UTF-16"},
      {"/save " + file("mine"), "exists already"},
      {"\nok\xff", "line 2 of standard input is not valid UTF-8"}};
  for (const auto& [input, message] : inputs) EXPECT_TRUE(fails(run(chat(), input), 1, message));
  EXPECT_TRUE(fails(run(chat({"--think", "hard"})), 2, "--think takes"));
  EXPECT_TRUE(fails(run(chat({"--chat-template", "absent"})), 1, "--chat-template: "));
  EXPECT_TRUE(fails(run(line("chat", {"--conversation", model})), 1, "not a regular file"));
  EXPECT_TRUE(fails(run(line("chat", {"--conversation", saved / "a"})), 1, "cannot save"));
  EXPECT_TRUE(fails(run({"chat", bare_model}), 1, "kogia generate"));
  std::filesystem::remove_all(model / "encoding");
  EXPECT_TRUE(fails(run(chat()), 1, "kogia generate"));
  EXPECT_FALSE(std::filesystem::exists(saved));
}

TEST_F(ChatCommand, ThinkingIsDimmedAndTheTerminalIsGivenBack) {
  Talk talk(chat({"--think", "on"}));
  const std::string shown = without(talk.enter("Say hello."), "\x1b[0m\x1b[2m");
  EXPECT_THAT(shown,
              HasSubstr("\x1b[2mA greeting will do.\x1b[0m\r\n\r\n" + std::string(greeting)));
  EXPECT_FALSE(talk.echoes());
  talk.enter("/nwe", "is no command");
  talk.enter("/help", "/retry");
  EXPECT_THAT(talk.enter("/think off\r/retry"), Not(HasSubstr("will")));
  const Outcome outcome = talk.leave();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::StartsWith("\x1b[?2004h"));
  EXPECT_THAT(outcome.output, testing::EndsWith("\x1b[?2004l"));
  EXPECT_TRUE(talk.echoes());

  Talk again(chat());
  EXPECT_THAT(again.next_output(greeting), HasSubstr("> Say hello."));
}

TEST_F(ChatCommand, KeysAndPastesMakeOneMessage) {
  const std::string long_line = nonsense(6000);  // more than a terminal's own line can hold
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"ay hellx\x7fo.\x01S", "Say hello."},
      {"\x1b[A é中🐋\x7f", "Say hello. é中"},
      {"ac\x1b[Db\x1b[3~ gone\x17", "ab "},
      {"one\\\rtwo\x1b\rthree", "one\ntwo\nthree"},
      {"see " + pasted("a\r\n\tb\rc\n") + "!", "see a\n\tb\nc\n!"},
      {pasted("/new\rtext"), "/new\ntext"},
      {pasted("\x1b]0;title\a") + " [paste 9: 1 line]", "\x1b]0;title\a [paste 9: 1 line]"},
      {pasted(long_line + "\r\r") + "?", long_line + "\n\n?"},
      {"/usr/bin is full", "/usr/bin is full"}};
  Talk talk(babbling({"-n", "2"}));
  for (const auto& [keys, message] : cases) {
    talk.enter(keys);
    const std::vector<std::string> texts = contents();
    EXPECT_EQ(texts.at(texts.size() - 2), message);
  }
  EXPECT_EQ(contents().size(), 2 * cases.size());
  EXPECT_THAT(talk.leave().output, Not(HasSubstr("\x1b]0;")));
}

TEST_F(ChatCommand, NoAnswerOrFileDrivesTheTerminal) {
  folder.write("saved.json", R"({"kogia_conversation": 1, "messages": [
      {"role": "user", "content": "\u001b]0;a\u0007"}, {"role": "assistant", "content": "\u001b[2J"}]})");
  Talk talk(babbling({"-n", "3000"}));
  std::string shown = talk.enter("/undo\r/file " + file("\x1b[2J") + "\rgo");
  EXPECT_THAT(contents().at(1), HasSubstr("\x1b"));
  EXPECT_THAT(shown, HasSubstr("\\u001b]0;a\\u0007"));
  for (const char* own : {"\x1b[2m", "\x1b[0m", "\x1b[K"}) shown = without(shown, own);
  EXPECT_EQ(shown.find_first_of("\x1b\a"), std::string::npos);
}

TEST_F(ChatCommand, CommandsChangeTheConversation) {
  const std::filesystem::path notes = folder.write("my notes.md", "\xef\xbb\xbf```\r\ncode\r\n```");
  const std::string attach = "/file '" + notes.string() + "'\n";
  const Arguments arguments = chat({"--system", "Be brief.", "-n", "40"});
  run(arguments, "Say hello.\nCount to six.\n/undo\n" + attach + "/undo\n/retry\n");
  EXPECT_THAT(contents(), ElementsAre("Say hello.", greeting));
  EXPECT_EQ(read_json(saved)["system"], "Be brief.");
  EXPECT_EQ(std::filesystem::status(saved).permissions(), std::filesystem::perms(0600));

  const std::filesystem::path first = std::exchange(saved, folder.path() / "second.json");
  const std::string before = read_file(first, 1 << 20);
  run(arguments, "/new\nCount to six.\n/save " + saved.string() + '\n' + attach + "Why?\n");
  EXPECT_EQ(read_file(first, 1 << 20), before);
  EXPECT_THAT(contents(),
              ElementsAre("Count to six.", counting,
                          "my notes.md:\n````\n```\ncode\n```\n````\n\nWhy?", testing::_));
}

TEST_F(ChatCommand, FlagsShapeTheAnswers) {
  const auto first = [&](const Arguments& flags) {
    return answers(line("chat", flags), "Count to six.").at(0);
  };
  const Json stopped = first({"--think", "on", "--stop", " three", "--stop", "order"});
  EXPECT_EQ(stopped["reasoning"], "Numbers in order.");
  EXPECT_EQ(stopped["text"], "one, two,");
  EXPECT_EQ(stopped["finish_reason"], "stop_string");
  EXPECT_EQ(first({"--think", "low"})["prompt_tokens"], stopped["prompt_tokens"]);
  EXPECT_GT(first({"--think", "high"})["prompt_tokens"], stopped["prompt_tokens"]);
  EXPECT_EQ(first({"-n", "2"})["finish_reason"], "length");
  EXPECT_NE(first({"-n", "50", "--repetition-penalty", "100"})["text"], counting);
  EXPECT_EQ(first({"--repetition-penalty", "100", "--repeat-last-n", "0"})["text"], counting);

  const std::vector<Json> tries =
      answers(babbling({"-n", "400", "--no-cache"}), nonsense(300) + "\n/retry\n");
  EXPECT_NE(tries.at(0)["text"], tries.at(1)["text"]);
  EXPECT_EQ(contents().at(1), tries[1]["text"]);
  EXPECT_GE(tries[1]["cached_tokens"], 256);
}

TEST_F(ChatCommand, CtrlCStopsOnlyWhatIsUnderWay) {
  Talk talk(babbling({"--no-cache"}));
  talk.type("dropped");
  talk.next_output("dropped");
  talk.type("\x03");
  talk.next_output("> ");
  talk.type("first\r");
  talk.next_output("\\u001b");
  talk.type("\x03");
  talk.next_output("the answer so far is kept");
  talk.next_output("> ");
  const std::vector<std::string> kept = contents();
  ASSERT_THAT(kept, ElementsAre("first", HasSubstr("\x1b")));

  talk.type("/file " + file(nonsense(1'000'000)) + "\rsecond\r");
  talk.next_output("reading");
  talk.type("\x03");
  talk.next_output("/retry goes on");
  talk.next_output("> ");
  EXPECT_THAT(contents(), ElementsAre(kept[0], kept[1], testing::EndsWith("second")));

  talk.type("third\r");
  talk.next_output("\\u001b");
  talk.signal(SIGTERM);
  EXPECT_EQ(talk.finish().status, 130);
  EXPECT_TRUE(talk.echoes());
  EXPECT_THAT(contents(), ElementsAre(kept[0], kept[1], "third", HasSubstr("\x1b")));
}

TEST_F(ChatCommand, AFullContextLosesNothing) {
  const Arguments arguments = babbling({});
  change("config.json", {{"max_position_embeddings", 64}});
  Talk talk(arguments);
  talk.enter("first", "stopped early: the context is full");
  talk.enter(nonsense(64), "the 64 tokens that the model holds");
  EXPECT_THAT(contents(), ElementsAre("first", Not(testing::IsEmpty()), nonsense(64)));
  talk.enter("/undo\r/undo\ragain", "stopped early");
  EXPECT_THAT(contents(), ElementsAre("again", testing::_));
  EXPECT_EQ(talk.leave().status, 0);
  EXPECT_TRUE(fails(run(arguments, nonsense(64)), 1, "the context is full"));
  EXPECT_EQ(contents().size(), 3U);
}

TEST_F(ChatCommand, AReopenedConversationComesFromTheDiskCache) {
  // Neither answer is sent back as it was written: the first loses its thinking, and the second's
  // random tokens are not those of its text.
  const std::vector<Arguments> settings = {{"--think", "high", "-n", "30"}, {"-n", "600"}};
  for (const Arguments& flags : settings) {
    const bool thinks = flags.size() > 2;
    std::filesystem::remove(saved);
    answers(thinks ? chat(flags) : babbling(flags), nonsense(2000) + "\nSay hello.\n");
    const std::string before = read_file(saved, 1 << 20);
    const auto reopen = [&](const Arguments& more) {
      folder.write("saved.json", before);
      return answers(thinks ? chat(more) : babbling(more), "Count to six.").at(0);
    };
    const Json warm = reopen({"-n", "30"});
    const Json cold = reopen({"-n", "30", "--no-cache"});
    EXPECT_GT(warm["prompt_tokens"], 2000);
    EXPECT_LT(warm["prompt_tokens"].get<int>() - warm["cached_tokens"].get<int>(), 128 + 20);
    EXPECT_EQ(cold["cached_tokens"], 0);
    for (const char* key : {"text", "reasoning"}) EXPECT_EQ(warm[key], cold[key]);
  }
}

TEST_F(ChatCommand, AFileThatCannotBeReadIsLeftAlone) {
  const std::string head = R"({"kogia_conversation": 1, )";
  const std::vector<std::pair<std::string, std::string>> files = {
      {"my diary", "not valid JSON"},
      {head + R"("messages": [{"role": "us)", "not valid JSON"},
      {"[]", "kogia_conversation"},
      {std::string(100'000, '['), "nested"},
      {R"({"kogia_conversation": 2, "messages": []})", "version 2"},
      {head + R"("messages": [], "notes": ""})", "notes"},
      {head + R"("messages": [], "think": "hard"})", "off, on, low"},
      {head + R"("messages": 3})", "must be a list"},
      {head + R"("messages": [3]})", "message 1"},
      {head + R"("messages": [{"role": "assistant", "content": ""}]})", "message 1"},
      {head + R"("messages": [{"role": "user", "content": []}]})", "must be text"}};
  for (const auto& [bytes, message] : files) {
    folder.write("saved.json", bytes);
    EXPECT_TRUE(fails(run(chat(), "Say hello."), 1, message));
    EXPECT_TRUE(read_file(saved, 1 << 20) == bytes) << message;
  }
}

TEST_F(ChatCommand, AnEditedFileOpensThroughALink) {
  const std::filesystem::path target =
      folder.write("target.json",
                   "\xef\xbb\xbf{\"kogia_conversation\": 1,\r\n\"messages\": [\r\n"
                   "{\"role\": \"user\", \"content\": \"Say hello.\"}]}\r\n");
  std::filesystem::create_symlink(target, saved);
  EXPECT_EQ(run(chat(), "/retry").status, 0);
  EXPECT_THAT(contents(), ElementsAre("Say hello.", greeting));
  EXPECT_TRUE(std::filesystem::is_symlink(saved));
}

TEST_F(ChatCommand, TwoChatsDoNotOverwriteEachOther) {
  Talk talk(chat());
  run(chat(), "Count to six.");
  talk.enter("Say hello.", "another program has changed it");
  EXPECT_THAT(contents(), ElementsAre("Count to six.", counting));
  saved = folder.path() / "rescued.json";
  talk.enter("/save " + saved.string(), "kept up to date");
  EXPECT_THAT(contents(), ElementsAre("Say hello.", greeting));
  EXPECT_EQ(talk.leave().status, 0);
}

}  // namespace
}  // namespace kogia::test
