#pragma once

#include <ctime>

#include "server/api.h"

namespace kogia::server {

// Completions and chat completions, whose events are chunks of choices.
class ChunkWriter : public Writer {
 public:
  ChunkWriter(const Request& request, const std::string& id_prefix, std::string chunk_type);

 protected:
  // Of the last reply, or of the first while it is yet to begin.
  [[nodiscard]] Size choice_index() const;
  [[nodiscard]] virtual Document empty_choice() = 0;
  void send_choice(const Document& choice);
  // The response that holds `choices`, with their usage.
  [[nodiscard]] Document with_usage(std::string_view type, const Document& choices) const;

 private:
  void on_prefill(const Reply& reply, Size read_tokens) override;
  void on_silence() override;
  void on_end() override;
  void on_refusal(const Refusal& refusal) override;
  [[nodiscard]] Document chunk(const Document& choice) const;
  [[nodiscard]] Document envelope(std::string_view type, const Document& choices) const;

  std::string id_;
  std::string chunk_type_;
  std::string model_;
  std::time_t created_ = std::time(nullptr);
  bool streams_usage_;
  bool streams_progress_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace kogia::server
