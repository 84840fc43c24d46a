// Replies of OpenAI's /v1/responses.

#include <ctime>
#include <nlohmann/json.hpp>

#include "server/openai/responses.h"
#include "server/openai/token_scores.h"
#include "server/reading.h"

namespace kogia::server {
namespace {

// The members of a response that repeat its request.
Document response_settings(const Request& request, const GenerateOptions& options) {
  Document settings{{"id", "resp_" + random_id()},
                    {"object", "response"},
                    {"created_at", std::time(nullptr)},
                    {"model", read_model_name(request)},
                    {"store", false},
                    {"temperature", options.sampling.temperature},
                    {"top_p", options.sampling.top_p},
                    {"parallel_tool_calls", true},
                    {"tool_choice", "auto"},
                    {"tools", Document::array()}};
  for (const char* name : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                           "reasoning", "text", "tool_choice", "tools"}) {
    if (const Field given = request.body[name]) settings[name] = given.value();
  }
  return settings;
}

class ResponseWriter final : public Writer {
 public:
  ResponseWriter(const Request& request, const GenerateOptions& options, ClientTools tools)
      : Writer(request.connection, request.body["stream"].flag_or(false)),
        service_(request.service),
        settings_(response_settings(request, options)),
        tools_(std::move(tools)),
        seals_reasoning_(is_included(request, "reasoning.encrypted_content")) {}

 private:
  void on_begin(const Reply& /*reply*/) override { on_silence(); }

  void on_open(const Part& part) override {
    emit("output_item.added", {{"output_index", part_index()}, {"item", item(part)}});
    emit_about(part, "content_part.added", {{"part", content(part)}});
  }

  void on_text(const Part& part, const std::string& text, std::span<const Token> tokens) override {
    if (part.kind == Part::Kind::reasoning) {
      emit_about(part, "reasoning_text.delta", {{"delta", text}});
    } else {
      emit_about(part, "output_text.delta",
                 {{"delta", text}, {"logprobs", token_scores(tokens, service_)}});
    }
  }

  void on_close(const Part& part) override {
    if (part.kind == Part::Kind::reasoning) {
      emit_about(part, "reasoning_text.done", {{"text", part.text}});
    } else {
      emit_about(part, "output_text.done",
                 {{"text", part.text}, {"logprobs", token_scores(part.tokens, service_)}});
    }
    emit_about(part, "content_part.done", {{"part", content(part)}});
    emit("output_item.done", {{"output_index", part_index()}, {"item", item(part)}});
  }

  // Functions and custom tools have events for their text, and other items come whole.
  void on_call(const Part& call) override {
    const Document done = item(call);
    const bool is_function = done["type"] == "function_call";
    const bool has_text = is_function || done["type"] == "custom_tool_call";
    const std::string key = is_function ? "arguments" : "input";
    Document added = done;
    added["status"] = "in_progress";
    if (has_text) added[key] = "";
    emit("output_item.added", {{"output_index", part_index()}, {"item", added}});
    if (has_text) {
      const std::string event = done["type"].get<std::string>() + '_' + key;
      emit_about(call, event + ".delta", {{"delta", done[key]}});
      emit_about(call, event + ".done", {{"name", done["name"]}, {key, done[key]}});
    }
    emit("output_item.done", {{"output_index", part_index()}, {"item", done}});
  }

  void on_reply(const Reply& reply) override {
    emit(reply.is_cut() ? "incomplete" : "completed", {{"response", whole()}});
  }

  void on_silence() override {
    if (sequence_ == 0) emit("created", {{"response", response("in_progress")}});
    emit("in_progress", {{"response", response("in_progress")}});
  }

  void on_refusal(const Refusal& refusal) override {
    if (sequence_ == 0) {
      // They may be what is too long, and each event has a copy.
      settings_.update({{"instructions", nullptr}, {"tools", Document::array()}});
      on_silence();
    }
    Document failed = response("failed");
    failed["error"] = {{"code", refusal.code.empty() ? "server_error" : refusal.code},
                       {"message", refusal.what()}};
    emit("failed", {{"response", failed}});
  }

  // Codex knows an overflow only as a response that has failed.
  [[nodiscard]] bool refuses_in_stream(const Refusal& refusal) const override {
    return refusal.code == overflow_code;
  }

  [[nodiscard]] Document whole() const override {
    const Reply& reply = replies().back();
    const Usage& usage = reply.usage;
    Document ended = response(reply.is_cut() ? "incomplete" : "completed");
    if (reply.is_cut()) ended["incomplete_details"] = {{"reason", "max_output_tokens"}};
    ended["usage"] = {{"input_tokens", usage.prompt_tokens},
                      {"input_tokens_details",
                       {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
                      {"output_tokens", usage.new_tokens},
                      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
                      {"total_tokens", usage.prompt_tokens + usage.new_tokens}};
    return ended;
  }

  [[nodiscard]] Document response(std::string_view status) const {
    Document output = Document::array();
    for (const Reply& reply : replies()) {
      for (const Part& part : reply.parts) {
        if (!part.is_open) output.push_back(item(part));
      }
    }
    Document written = settings_;
    written.update({{"status", status},
                    {"error", nullptr},
                    {"incomplete_details", nullptr},
                    {"output", output},
                    {"usage", nullptr}});
    return written;
  }

  [[nodiscard]] ClientTool tool(const Part& part) const {
    const auto found = tools_.find(part.name);
    return found == tools_.end() ? ClientTool{"function", part.name} : found->second;
  }

  [[nodiscard]] std::string item_id(const Part& part) const {
    if (part.kind == Part::Kind::call)
      return (tool(part).type == "custom_tool" ? "ctc_" : "fc_") + part.id;
    return (part.kind == Part::Kind::reasoning ? "rs_" : "msg_") + part.id;
  }

  [[nodiscard]] Document content(const Part& part) const {
    if (part.kind == Part::Kind::reasoning)
      return {{"type", "reasoning_text"}, {"text", part.text}};
    return {{"type", "output_text"},
            {"text", part.text},
            {"annotations", Document::array()},
            {"logprobs", token_scores(part.tokens, service_)}};
  }

  [[nodiscard]] Document item(const Part& part) const {
    const char* status = part.is_open ? "in_progress" : part.is_cut ? "incomplete" : "completed";
    Document written{{"id", item_id(part)}, {"status", status}};
    if (part.kind == Part::Kind::call) {
      written["call_id"] = "call_" + part.id;
      written.update(call_item(tool(part), part.text));
      return written;
    }
    written["content"] = part.is_open ? Document::array() : Document::array({content(part)});
    if (part.kind == Part::Kind::content) {
      written.update({{"type", "message"}, {"role", "assistant"}});
    } else {
      written.update({{"type", "reasoning"}, {"summary", Document::array()}});
      if (seals_reasoning_ && !part.is_open) {
        written["encrypted_content"] = std::string(reasoning_mark) + part.text;
      }
    }
    return written;
  }

  void emit(const std::string& type, const Document& members) {
    Document event{{"type", "response." + type}, {"sequence_number", sequence_++}};
    event.update(members);
    send(event);
  }

  void emit_about(const Part& part, const std::string& type, Document members) {
    members["item_id"] = item_id(part);
    members["output_index"] = part_index();
    if (part.kind != Part::Kind::call) members["content_index"] = 0;
    emit(type, members);
  }

  const Service& service_;
  Document settings_;
  ClientTools tools_;
  bool seals_reasoning_;
  Size sequence_ = 0;
};

}  // namespace

std::unique_ptr<Writer> response_writer(const Request& request, const GenerateOptions& options,
                                        ClientTools tools) {
  return std::make_unique<ResponseWriter>(request, options, std::move(tools));
}

}  // namespace kogia::server
