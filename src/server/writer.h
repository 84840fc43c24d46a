#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/integers.h"
#include "kogia/chat.h"
#include "kogia/generate.h"
#include "server/document.h"
#include "server/http/connection.h"
#include "server/refusal.h"

namespace kogia::server {

// A run of reasoning or of the answer, or one call.
struct Part {
  enum class Kind : std::uint8_t { reasoning, content, call };

  Kind kind = Kind::content;
  std::string id{};    // random, for an API to put its prefix on
  std::string name{};  // of the tool
  std::string text{};  // or the arguments
  std::vector<Token> tokens{};
  bool is_open = true;  // never so for a call, which comes whole
  bool is_cut = false;  // by the limit on tokens
};

struct Usage {
  Size prompt_tokens = 0;
  Size cached_tokens = 0;  // of those
  Size new_tokens = 0;
  Size reasoning_tokens = 0;  // of those
};

// The answer to one prompt, in no API's terms.
struct Reply {
  Usage usage{};
  bool repeats_prompt = false;  // of the reply before it
  std::vector<Token> prompt_scores{};
  std::vector<Part> parts{};
  Finish finish = Finish::length;
  std::string stop_string{};

  [[nodiscard]] bool is_cut() const {
    return finish == Finish::length || finish == Finish::context_full;
  }
  [[nodiscard]] Size calls() const;
};

// Gathers a request's replies, one after the other. A subclass says them in one API's terms: as
// events while they grow if the request is for a stream, and otherwise whole.
class Writer {
 public:
  Writer(Connection& connection, bool streams) : connection_(connection), streams_(streams) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  virtual ~Writer() = default;

  Reply& begin_reply(Reply reply);
  void note_prefill(Size read_tokens);  // of the last reply's prompt so far
  // `tokens` are those that gave the event's text.
  void add(const ReplyEvent& event, std::span<const Token> tokens);
  void end_reply();
  // Sends what there is, or an event that says nothing if a stream has been silent for `longest`.
  void flush(Clock::duration longest);

  // One of these two ends the response. `refuse` returns false if it is not too late for a status.
  void end();
  bool refuse(const Refusal& refusal);

  [[nodiscard]] Usage total_usage() const;

 protected:
  // Each is about the last reply, and the last part of it. A call gets on_call alone.
  virtual void on_begin(const Reply& /*reply*/) {}
  virtual void on_prefill(const Reply& /*reply*/, Size /*read_tokens*/) {}
  virtual void on_open(const Part& /*part*/) {}
  virtual void on_text(const Part& part, const std::string& text,
                       std::span<const Token> tokens) = 0;
  virtual void on_close(const Part& /*part*/) {}
  virtual void on_call(const Part& /*call*/) {}
  virtual void on_reply(const Reply& reply) = 0;
  virtual void on_end() {}
  virtual void on_silence() = 0;  // may come before any reply has begun
  virtual void on_refusal(const Refusal& refusal) = 0;
  [[nodiscard]] virtual bool refuses_in_stream(const Refusal& /*refusal*/) const { return false; }
  [[nodiscard]] virtual Document whole() const = 0;
  [[nodiscard]] virtual std::string whole_text() const;

  // As an event named by its `type`, if it has one.
  void send(const Document& event);
  void send_done() { connection_.send_event("", "[DONE]"); }
  [[nodiscard]] const std::vector<Reply>& replies() const { return replies_; }
  [[nodiscard]] Size part_index() const { return std::ssize(replies_.back().parts) - 1; }

 private:
  void close_part(bool is_cut);

  Connection& connection_;
  bool streams_;
  std::vector<Reply> replies_;
};

// 24 hexadecimal digits.
std::string random_id();

}  // namespace kogia::server
