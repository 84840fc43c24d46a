#include "server/openai/chunk_writer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/reading.h"

namespace kogia::server {

ChunkWriter::ChunkWriter(const Request& request, const std::string& id_prefix,
                         std::string chunk_type)
    : Writer(request.connection, request.body["stream"].flag_or(false)),
      id_(id_prefix + random_id()),
      chunk_type_(std::move(chunk_type)),
      model_(read_model_name(request)),
      streams_usage_(request.body["stream_options"]["include_usage"].flag_or(false)),
      streams_progress_(request.body["return_progress"].flag_or(false)) {}

Document ChunkWriter::envelope(std::string_view type, const Document& choices) const {
  return {{"id", id_},
          {"object", type},
          {"created", created_},
          {"model", model_},
          {"choices", choices}};
}

Document ChunkWriter::chunk(const Document& choice) const {
  Document written = envelope(chunk_type_, Document::array({choice}));
  if (streams_usage_) written["usage"] = nullptr;
  return written;
}

Size ChunkWriter::choice_index() const { return std::max<Size>(0, std::ssize(replies()) - 1); }

void ChunkWriter::send_choice(const Document& choice) { send(chunk(choice)); }

void ChunkWriter::on_silence() { send_choice(empty_choice()); }

// In llama.cpp's terms.
void ChunkWriter::on_prefill(const Reply& reply, Size read_tokens) {
  if (!streams_progress_) return;
  Document written = chunk(empty_choice());
  written["prompt_progress"] = {
      {"total", reply.usage.prompt_tokens},
      {"cache", reply.usage.cached_tokens},
      {"processed", read_tokens},
      {"time_ms", (Clock::now() - start_) / std::chrono::milliseconds(1)}};
  send(written);
}

Document ChunkWriter::with_usage(std::string_view type, const Document& choices) const {
  const Usage usage = total_usage();
  Document response = envelope(type, choices);
  response["usage"] = {
      {"prompt_tokens", usage.prompt_tokens},
      {"completion_tokens", usage.new_tokens},
      {"total_tokens", usage.prompt_tokens + usage.new_tokens},
      {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
      {"prompt_cache_hit_tokens", usage.cached_tokens},  // DeepSeek's names
      {"prompt_cache_miss_tokens", usage.prompt_tokens - usage.cached_tokens},
      {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
  return response;
}

void ChunkWriter::on_end() {
  if (streams_usage_) send(with_usage(chunk_type_, Document::array()));
  send_done();
}

void ChunkWriter::on_refusal(const Refusal& refusal) { send(openai_error(refusal)); }

}  // namespace kogia::server
