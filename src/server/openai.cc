#include "server/openai.h"

#include <fmt/core.h>

#include <array>
#include <nlohmann/json.hpp>

#include "server/reading.h"

namespace kogia::server {
namespace {

std::string_view bytes_of(TokenId id, const Service& service) {
  return service.offer.tokenizer ? service.offer.tokenizer->bytes(id) : "";
}

Document token_score(TokenId id, float logprob, const Service& service) {
  Document bytes = Document::array();
  for (const char byte : bytes_of(id, service)) bytes.push_back(static_cast<unsigned char>(byte));
  return {{"token", token_name(id, service)}, {"logprob", logprob}, {"bytes", bytes}};
}

}  // namespace

Document openai_error(const Refusal& refusal) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? Document() : Document(text);
  };
  return {{"error",
           {{"message", refusal.what()},
            {"type", refusal.status >= 500 ? "server_error" : "invalid_request_error"},
            {"param", or_null(refusal.field)},
            {"code", or_null(refusal.code)}}}};
}

ChatRole read_role(const Field& role) {
  using enum ChatRole;
  return std::array{system, developer, user, assistant, tool, reminder}[role.one_of(
      {"system", "developer", "user", "assistant", "tool", "latest_reminder"})];
}

void read_tool_choice(const Request& request, const Field& allowed,
                      const std::function<std::string(const Field&)>& name_of,
                      Conversation& conversation) {
  conversation.parallel_calls = request.body["parallel_tool_calls"].flag_or(true);
  const Field choice = request.body["tool_choice"];
  if (!choice || has_only_hosted_tools(request, conversation)) return;
  const auto mode = [](const Field& word) {
    using enum ToolChoice;
    return std::array{automatic, none, required}[word.one_of({"auto", "none", "required"})];
  };
  if (choice.is_text()) {
    conversation.tool_choice = mode(choice);
  } else if (choice["type"].one_of({"allowed_tools", "function", "custom"}) == 0) {
    conversation.tool_choice = mode(allowed["mode"]);
    std::set<std::string> names;
    for (const Field& tool : allowed["tools"].items()) names.insert(name_of(tool));
    std::erase_if(conversation.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
  } else {
    conversation.tool_choice = ToolChoice::named;
    conversation.named_tool = name_of(choice);
  }
}

std::string token_name(TokenId id, const Service& service) {
  const std::string_view bytes = bytes_of(id, service);
  if (bytes.empty() || !service.offer.tokenizer) return fmt::format("token_id:{}", id);
  if (service.offer.tokenizer->decode({&id, 1}) == bytes) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return name;
}

Document token_scores(std::span<const Token> tokens, const Service& service) {
  Document scores = Document::array();
  for (const Token& token : tokens) {
    Document score = token_score(token.id, token.logprob, service);
    Document& rivals = score["top_logprobs"] = Document::array();
    for (const Token::Rival& rival : token.likeliest) {
      rivals.push_back(token_score(rival.id, rival.logprob, service));
    }
    scores.push_back(std::move(score));
  }
  return scores;
}

ChunkWriter::ChunkWriter(const Request& request, const std::string& id_prefix,
                         std::string chunk_type)
    : Writer(request.connection, request.body["stream"].flag_or(false)),
      id_(id_prefix + random_id()),
      chunk_type_(std::move(chunk_type)),
      model_(read_model_name(request)),
      streams_usage_(request.body["stream_options"]["include_usage"].flag_or(false)) {}

Document ChunkWriter::envelope(std::string_view type, const Document& choices) const {
  return {{"id", id_},
          {"object", type},
          {"created", created_},
          {"model", model_},
          {"choices", choices}};
}

void ChunkWriter::send_choice(const Document& choice) {
  Document chunk = envelope(chunk_type_, Document::array({choice}));
  if (streams_usage_) chunk["usage"] = nullptr;
  send(chunk);
}

Document ChunkWriter::with_usage(std::string_view type, const Document& choices) const {
  const Usage usage = total_usage();
  Document response = envelope(type, choices);
  response["usage"] = {
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.new_tokens},
      {"total_tokens", usage.prompt_tokens + usage.new_tokens},
      {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
      {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
  return response;
}

void ChunkWriter::on_end() {
  if (streams_usage_) send(with_usage(chunk_type_, Document::array()));
  send_done();
}

void ChunkWriter::on_refusal(const Refusal& refusal) { send(openai_error(refusal)); }

}  // namespace kogia::server
