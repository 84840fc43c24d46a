#pragma once

// What OpenAI's three APIs have in common.

#include <functional>

#include "server/api.h"

namespace kogia::server {

ChatRole read_role(const Field& role);
// `allowed` holds the mode and the tools of a choice of the type "allowed_tools". `name_of` gives
// the name by which the model knows a tool that the choice points at.
void read_tool_choice(const Request& request, const Field& allowed,
                      const std::function<std::string(const Field&)>& name_of,
                      Conversation& conversation);

// Each token with its bytes, its log-probability and its rivals.
Document token_scores(std::span<const Token> tokens, const Service& service);
// Its text if that is whole characters, else as in "bytes:\xe2\x80", or "token_id:7" if it has
// none.
std::string token_name(TokenId id, const Service& service);

// Completions and chat completions, whose events are chunks of choices.
class ChunkWriter : public Writer {
 public:
  ChunkWriter(const Request& request, const std::string& id_prefix, std::string chunk_type);

 protected:
  void send_choice(const Document& choice);
  // The response that holds `choices`, with their usage.
  [[nodiscard]] Document with_usage(std::string_view type, const Document& choices) const;

 private:
  void on_end() override;
  void on_refusal(const Refusal& refusal) override;
  [[nodiscard]] Document envelope(std::string_view type, const Document& choices) const;

  std::string id_;
  std::string chunk_type_;
  std::string model_;
  Size created_ = seconds_since_1970();
  bool streams_usage_;
};

}  // namespace kogia::server
