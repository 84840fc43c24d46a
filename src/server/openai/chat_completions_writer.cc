// Replies of OpenAI's /v1/chat/completions.

#include <nlohmann/json.hpp>

#include "server/openai/chat_completions.h"
#include "server/openai/chunk_writer.h"
#include "server/openai/token_scores.h"
#include "server/tools.h"

namespace kogia::server {
namespace {

std::string_view chat_finish_reason(const Reply& reply) {
  if (reply.is_cut()) return "length";
  return reply.calls() > 0 ? "tool_calls" : "stop";
}

class ChatWriter final : public ChunkWriter {
 public:
  ChatWriter(const Request& request, bool with_scores, std::set<std::string> custom_tools)
      : ChunkWriter(request, "chatcmpl-", "chat.completion.chunk"),
        service_(request.service),
        with_scores_(with_scores),
        custom_tools_(std::move(custom_tools)) {}

 private:
  void on_begin(const Reply& /*reply*/) override {
    calls_ = 0;
    send_delta({{"role", "assistant"}, {"content", ""}});
  }

  void on_call(const Part& part) override {
    Document call = chat_call(part);
    call["index"] = calls_++;
    send_delta({{"tool_calls", Document::array({call})}});
  }

  void on_text(const Part& part, const std::string& text, std::span<const Token> tokens) override {
    if (part.kind == Part::Kind::reasoning) return send_delta({{"reasoning_content", text}});
    send_choice(delta_choice({{"content", text}}, scores(tokens)));
  }

  void on_reply(const Reply& reply) override {
    send_choice(delta_choice(Document::object(), nullptr, chat_finish_reason(reply)));
  }

  Document empty_choice() override { return delta_choice(Document::object()); }

  [[nodiscard]] Document whole() const override {
    Document choices = Document::array();
    for (const Reply& reply : replies())
      choices.push_back(whole_choice(std::ssize(choices), reply));
    return with_usage("chat.completion", choices);
  }

  [[nodiscard]] Document whole_choice(Size index, const Reply& reply) const {
    Document message{{"role", "assistant"}, {"content", nullptr}, {"refusal", nullptr}};
    std::string content;
    std::string reasoning;
    std::vector<Token> tokens;
    for (const Part& part : reply.parts) {
      if (part.kind == Part::Kind::call) {
        message["tool_calls"].push_back(chat_call(part));
      } else {
        (part.kind == Part::Kind::content ? content : reasoning) += part.text;
        tokens.insert(tokens.end(), part.tokens.begin(), part.tokens.end());
      }
    }
    if (!content.empty() || reply.calls() == 0) message["content"] = content;
    if (!reasoning.empty()) message["reasoning_content"] = reasoning;
    return choice(index, "message", message, scores(tokens), chat_finish_reason(reply));
  }

  [[nodiscard]] Document delta_choice(const Document& delta, const Document& logprobs = nullptr,
                                      const Document& finish = nullptr) const {
    return choice(choice_index(), "delta", delta, logprobs, finish);
  }

  void send_delta(const Document& delta) { send_choice(delta_choice(delta)); }

  [[nodiscard]] Document chat_call(const Part& part) const {
    const bool is_custom = custom_tools_.contains(part.name);
    const char* const type = is_custom ? "custom" : "function";
    return {
        {"id", "call_" + part.id},
        {"type", type},
        {type,
         {{"name", part.name},
          {is_custom ? "input" : "arguments", is_custom ? custom_input(part.text) : part.text}}}};
  }

  [[nodiscard]] Document scores(std::span<const Token> tokens) const {
    if (!with_scores_) return nullptr;
    return {{"content", token_scores(tokens, service_)}, {"refusal", nullptr}};
  }

  static Document choice(Size index, const char* key, const Document& message,
                         const Document& logprobs, const Document& finish) {
    return {{"index", index}, {key, message}, {"logprobs", logprobs}, {"finish_reason", finish}};
  }

  const Service& service_;
  bool with_scores_;
  std::set<std::string> custom_tools_;
  Size calls_ = 0;
};

}  // namespace

std::unique_ptr<Writer> chat_completion_writer(const Request& request, bool with_scores,
                                               std::set<std::string> custom_tools) {
  return std::make_unique<ChatWriter>(request, with_scores, std::move(custom_tools));
}

}  // namespace kogia::server
