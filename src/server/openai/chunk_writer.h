#pragma once

#include <ctime>

#include "server/api.h"

namespace kogia::server {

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
  std::time_t created_ = std::time(nullptr);
  bool streams_usage_;
};

}  // namespace kogia::server
