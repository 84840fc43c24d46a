#pragma once

// From a conversation to a prompt in the checkpoint's own format, and from the model's tokens back
// to reasoning, an answer and tool calls. JSON is passed as text, which keeps the order of its
// keys.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kogia/constraint.h"
#include "kogia/tokenizer.h"

namespace kogia {

// A set of texts, as OpenAI's custom tools give one.
struct TextGrammar {
  enum class Syntax : std::uint8_t { regex, lark };

  Syntax syntax = Syntax::regex;
  std::string definition{};
};

struct Tool {
  std::string name{};
  std::optional<std::string> description{};
  std::string parameters{};  // a JSON schema; empty for none
  bool strict = false;       // holds the arguments to the schema while sampling
  // It can be called, but a message holds its definition and the list of tools does not, so adding
  // it keeps earlier turns cached. If all tools are deferred, they are listed.
  bool deferred = false;
  // For a tool whose only parameter is the string `input`: holds that to a grammar while sampling.
  std::optional<TextGrammar> input_grammar{};
};

struct ToolCall {
  std::string id{};  // the caller's, to pair it with its result; empty in a parsed reply
  std::string name{};
  std::string arguments{};  // a JSON object
};

enum class ChatRole : std::uint8_t {
  // After the first turn, only V4.1 has a place for it. Others read it as the user's, so that
  // earlier turns stay cached.
  system,
  developer,  // the same as `system`, unless it has tools of its own
  user,
  assistant,
  tool,      // the result of one call
  reminder,  // `latest_reminder` in V4's and V4.1's encoders; other formats read it as `system`
};

// None of its text can become a control token.
struct Message {
  ChatRole role = ChatRole::user;
  std::string content{};
  std::string reasoning{};
  std::vector<ToolCall> tool_calls{};
  std::string tool_call_id{};
  // For V4 and V4.1 alone: tools that are listed with this message, and one of their quick tasks,
  // such as "title".
  std::vector<Tool> tools{};
  std::string task{};
  std::string name{};  // tells speakers of one role apart
};

enum class ToolChoice : std::uint8_t { automatic, none, required, named };
enum class ResponseFormat : std::uint8_t { text, json_object, json_schema };
// A format takes the nearest that it has. `xhigh` lies between `high` and `max`.
enum class ReasoningEffort : std::uint8_t { low, medium, high, max, xhigh };

enum class Ending : std::uint8_t {
  reply,    // opens a new turn of the assistant
  prefill,  // leaves the last message, which is the assistant's, open to be continued
  closed,   // adds nothing after a last message of the assistant, as in a transcript
};

struct Conversation {
  std::vector<Message> messages{};
  std::vector<Tool> tools{};
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string named_tool{};
  std::vector<std::string> allowed_tools{};  // unless empty, no others can be called
  bool parallel_calls = true;
  ResponseFormat response_format = ResponseFormat::text;
  std::string response_schema{};
  // Unset, the format's own default holds. A model that cannot think ignores both.
  std::optional<bool> thinking{};
  std::optional<ReasoningEffort> effort{};
  std::optional<std::int64_t> thinking_budget{};  // tokens, after which the thought is closed
  Ending ending = Ending::reply;
  std::string template_variables{};  // a JSON object, or empty; it can override thinking and effort
};

struct ReplySyntax;

struct ChatPrompt {
  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> end_ids;          // to add to GenerateOptions::eos_ids
  std::shared_ptr<Constraint> constraint;     // may be null; serves one reply
  std::shared_ptr<const ReplySyntax> syntax;  // for ReplyParser
};

// Tokens to train on.
struct Transcript {
  std::vector<std::int32_t> ids;
  std::vector<std::uint8_t> is_reply;  // 1 for each that the model writes
};

// Copies share one immutable format, and any number of threads may use it at once.
class ChatFormat {
 public:
  // `model` is as for Tokenizer. `replacement`, unless empty, is a file that is used in place of
  // the model's format: a Jinja template, or an encoder's paragraphs as JSON or Python. A model
  // with no chat format is an Error.
  ChatFormat(const std::filesystem::path& model, const Tokenizer& tokenizer,
             const std::filesystem::path& replacement = {});

  // A conversation that the format cannot hold is an Error, which says why. Past `most_tokens` that
  // is TooManyTokens.
  [[nodiscard]] ChatPrompt prompt(const Conversation& conversation,
                                  std::int64_t most_tokens = Tokenizer::unlimited) const;

  // The assistant's messages from index `first` on, each after the prompt that it answers. They are
  // one transcript, unless the format rewrites earlier turns, as by dropping their reasoning.
  [[nodiscard]] std::vector<Transcript> transcripts(const Conversation& conversation,
                                                    std::int64_t first = 0) const;

  // For people to read, such as "DeepSeek-V4 encoder".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool can_think() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

struct ReplyEvent {
  enum class Kind : std::uint8_t {
    reasoning,
    content,
    call_start,      // the text is the tool's name
    call_arguments,  // a JSON object
    call_end,        // it has no text
  };

  Kind kind = Kind::content;
  std::string text{};  // whole UTF-8 characters
};

// Reads one reply as it is generated, and accepts any tokens. Reasoning comes first. A call is held
// back until it is whole, and its three events then come together. One that is unfinished or broken
// becomes content, without its markup.
class ReplyParser {
 public:
  // Stop strings apply to the content alone, so leave them out of GenerateOptions. An empty one is
  // an Error.
  explicit ReplyParser(const ChatPrompt& prompt, std::vector<std::string> stop_strings = {});
  ReplyParser(ReplyParser&& other) noexcept;
  ReplyParser& operator=(ReplyParser&& other) noexcept;
  ~ReplyParser();

  // What `id` makes certain, which is often nothing. Special tokens, such as the one that ends the
  // reply, give no text.
  std::vector<ReplyEvent> push(std::int32_t id);
  // What was still held back. A reply is `cut_short` unless the model ended its turn.
  std::vector<ReplyEvent> finish(bool cut_short);

  // The stop string that has ended the reply. Stop generating then: later tokens are ignored.
  [[nodiscard]] const std::optional<std::string>& stopped_at() const;
  [[nodiscard]] std::int64_t reasoning_tokens() const;
  // The events so far as the assistant's message.
  [[nodiscard]] const Message& message() const;

 private:
  class Reader;
  std::unique_ptr<Reader> reader_;
};

}  // namespace kogia
