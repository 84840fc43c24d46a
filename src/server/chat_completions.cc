// OpenAI's /v1/chat/completions, with DeepSeek's `reasoning_content` and `prefix`.

#include <nlohmann/json.hpp>

#include "server/openai.h"
#include "server/reading.h"

namespace kogia::server {
namespace {

Message read_chat_message(const Field& field) {
  Message message{.role = read_role(field["role"])};
  const bool is_assistant = message.role == ChatRole::assistant;
  message.content = read_content(field["content"], is_assistant ? "" : "\n\n");
  message.tool_call_id = field["tool_call_id"].text_or("");
  if (!is_assistant) return message;
  // vLLM and OpenRouter taught clients the second name.
  message.reasoning = field["reasoning_content"].text_or("");
  if (message.reasoning.empty() && field["reasoning"].is_text()) {
    message.reasoning = field["reasoning"].text();
  }
  for (const Field& call : field["tool_calls"].items()) {
    const Field function = call["function"].required();
    const Field arguments = function["arguments"];
    message.tool_calls.push_back(
        {call["id"].text_or(""), function["name"].text(),
         arguments.is_text() ? arguments.text() : arguments.object_text()});
  }
  return message;
}

Conversation read_chat(const Request& request) {
  const Field& body = request.body;
  Conversation conversation;
  const std::vector<Field> messages = body["messages"].required().items();
  if (messages.empty()) body["messages"].refuse("is empty");
  for (const Field& message : messages) conversation.messages.push_back(read_chat_message(message));
  if (messages.back()["prefix"].flag_or(body["continue_final_message"].flag_or(false))) {
    conversation.ending = Ending::prefill;
  }

  for (const Field& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].text_or("function"); type == "function") {
      conversation.tools.push_back(read_tool(tool["function"], "parameters"));
    } else {
      request.journal.note_left_out("tool type", type);
    }
  }
  const Field choice = body["tool_choice"];
  read_tool_choice(
      request, choice.is_text() ? choice : choice["allowed_tools"],
      [](const Field& tool) { return tool[tool["type"].text()]["name"].text(); }, conversation);
  return conversation;
}

std::string_view chat_finish_reason(const Reply& reply) {
  if (reply.is_cut()) return "length";
  return reply.calls() > 0 ? "tool_calls" : "stop";
}

Document chat_call(const Part& part) {
  return {{"id", "call_" + part.id},
          {"type", "function"},
          {"function", {{"name", part.name}, {"arguments", part.text}}}};
}

class ChatWriter final : public ChunkWriter {
 public:
  ChatWriter(const Request& request, bool with_scores)
      : ChunkWriter(request, "chatcmpl-", "chat.completion.chunk"),
        service_(request.service),
        with_scores_(with_scores) {}

 private:
  void on_begin(const Reply& /*reply*/) override {
    send_delta({{"role", "assistant"}, {"content", ""}});
  }

  void on_open(const Part& part) override {
    if (part.kind != Part::Kind::call) return;
    ++call_index_;
    send_call(chat_call(part));
  }

  void on_text(const Part& part, const std::string& text, std::span<const Token> tokens) override {
    if (part.kind == Part::Kind::call) return send_call({{"function", {{"arguments", text}}}});
    if (part.kind == Part::Kind::reasoning) return send_delta({{"reasoning_content", text}});
    send_choice(choice("delta", {{"content", text}}, scores(tokens), nullptr));
  }

  void on_reply(const Reply& reply) override {
    send_choice(choice("delta", Document::object(), nullptr, chat_finish_reason(reply)));
  }

  void on_silence() override { send_delta(Document::object()); }

  [[nodiscard]] Document whole() const override {
    const Reply& reply = replies().back();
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
    return with_usage(
        "chat.completion",
        Document::array({choice("message", message, scores(tokens), chat_finish_reason(reply))}));
  }

  void send_delta(const Document& delta) { send_choice(choice("delta", delta, nullptr, nullptr)); }

  void send_call(Document call) {
    call["index"] = call_index_;
    send_delta({{"tool_calls", Document::array({call})}});
  }

  [[nodiscard]] Document scores(std::span<const Token> tokens) const {
    if (!with_scores_) return nullptr;
    return {{"content", token_scores(tokens, service_)}, {"refusal", nullptr}};
  }

  static Document choice(const char* key, const Document& message, const Document& logprobs,
                         const Document& finish) {
    return {{"index", 0}, {key, message}, {"logprobs", logprobs}, {"finish_reason", finish}};
  }

  const Service& service_;
  bool with_scores_;
  Size call_index_ = -1;
};

}  // namespace

Work read_chat_completion(const Request& request) {
  GenerateOptions options = read_options(request);
  const bool with_scores = request.body["logprobs"].flag_or(false);
  const Size rivals = request.body["top_logprobs"].integer_or(0, 0, most_top_logprobs);
  if (rivals > 0 && !with_scores) request.body["top_logprobs"].refuse("needs logprobs to be true");
  if (with_scores) options.logprobs = rivals;
  auto writer = std::make_unique<ChatWriter>(request, with_scores);
  Conversation conversation = read_chat(request);
  return chat_work(render(request, conversation), std::move(options), std::move(writer));
}

}  // namespace kogia::server
