#include "server/writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace kogia::server {

Size Reply::calls() const { return std::ranges::count(parts, Part::Kind::call, &Part::kind); }

Reply& Writer::begin_reply(Reply reply) {
  replies_.push_back(std::move(reply));
  if (streams_) on_begin(replies_.back());
  return replies_.back();
}

void Writer::note_prefill(Size read_tokens) {
  if (streams_) on_prefill(replies_.back(), read_tokens);
}

void Writer::add(const ReplyEvent& event, std::span<const Token> tokens) {
  using Event = ReplyEvent::Kind;
  std::vector<Part>& parts = replies_.back().parts;
  if (event.kind == Event::call_start) {
    close_part(false);
    return parts.push_back(
        {.kind = Part::Kind::call, .id = random_id(), .name = event.text, .is_open = false});
  }
  if (event.kind == Event::call_arguments || event.kind == Event::call_end) {
    parts.back().text += event.text;
    if (streams_ && event.kind == Event::call_end) on_call(parts.back());
    return;
  }
  const auto kind = event.kind == Event::reasoning ? Part::Kind::reasoning : Part::Kind::content;
  if (parts.empty() || !parts.back().is_open || parts.back().kind != kind) {
    close_part(false);
    parts.push_back({.kind = kind, .id = random_id()});
    if (streams_) on_open(parts.back());
  }
  Part& part = parts.back();
  part.text += event.text;
  part.tokens.insert(part.tokens.end(), tokens.begin(), tokens.end());
  if (streams_) on_text(part, event.text, tokens);
}

void Writer::close_part(bool is_cut) {
  std::vector<Part>& parts = replies_.back().parts;
  if (parts.empty() || !parts.back().is_open) return;
  parts.back().is_open = false;
  parts.back().is_cut = is_cut;
  if (streams_) on_close(parts.back());
}

void Writer::end_reply() {
  close_part(replies_.back().is_cut());
  if (streams_) on_reply(replies_.back());
}

void Writer::flush(Clock::duration longest) {
  connection_.flush_events();
  if (!streams_ || connection_.silence() < longest) return;
  on_silence();
  connection_.flush_events();
}

void Writer::end() {
  if (!streams_) return connection_.respond(200, "application/json", whole_text());
  on_end();
  connection_.end_events();
}

bool Writer::refuse(const Refusal& refusal) {
  if (!connection_.is_streaming() && !(streams_ && refuses_in_stream(refusal))) return false;
  on_refusal(refusal);
  connection_.end_events();
  return true;
}

std::string Writer::whole_text() const { return to_json(whole()); }

Usage Writer::total_usage() const {
  Usage total;
  for (const Reply& reply : replies_) {
    total.new_tokens += reply.usage.new_tokens;
    total.reasoning_tokens += reply.usage.reasoning_tokens;
    if (reply.repeats_prompt) continue;
    total.prompt_tokens += reply.usage.prompt_tokens;
    total.cached_tokens += reply.usage.cached_tokens;
  }
  return total;
}

void Writer::send(const Document& event) {
  connection_.send_event(event.value("type", ""), to_json(event));
}

std::string random_id() {
  return fmt::format("{:08x}{:08x}{:08x}", random_seed(), random_seed(), random_seed());
}

}  // namespace kogia::server
