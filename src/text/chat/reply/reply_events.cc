#include "text/chat/reply/reply_events.h"

#include <algorithm>

#include "text/chat/json_text.h"

namespace kogia::chat {
namespace {

using EventKind = ReplyEvent::Kind;

// Adds `text` to `held`, and takes all of that but up to `count` newlines at its end.
std::string hold_newlines(std::string& held, std::string_view text, std::size_t count) {
  std::string all = held.append(text);
  const std::size_t newlines = std::min(count, all.size() - (all.find_last_not_of('\n') + 1));
  held.assign(newlines, '\n');
  all.resize(all.size() - newlines);
  return all;
}

}  // namespace

std::string_view paragraph_break(std::string_view before) {
  return before.empty() || before.ends_with('\n') ? "" : "\n\n";
}

ReplyEvents::ReplyEvents(const ReplySyntax& syntax, std::vector<std::string> stop_strings)
    : syntax_(syntax), stops_(std::move(stop_strings)) {}

void ReplyEvents::add(EventKind kind, std::string_view text) {
  if (text.empty() && kind != EventKind::call_end) return;
  if (events_.empty() || events_.back().kind != kind) events_.push_back({kind});
  events_.back().text += text;
}

void ReplyEvents::reasoning(std::string_view text) {
  if (syntax_.pads_thinking && message_.reasoning.empty()) text = trimmed_start(text, "\n");
  const std::string certain = hold_newlines(reasoning_held_, text, syntax_.pads_thinking ? 1 : 0);
  message_.reasoning += certain;
  add(EventKind::reasoning, certain);
}

void ReplyEvents::release_content(std::string_view text) {
  message_.content += text;
  add(EventKind::content, text);
}

void ReplyEvents::content(std::string_view text) {
  if (stops_.stopped()) return;
  if (std::exchange(after_markup_, false)) release_content(paragraph_break(message_.content));
  const std::size_t gap = syntax_.calls != nullptr ? syntax_.calls->gap.size() : 0;
  release_content(stops_.push(hold_newlines(content_held_, text, gap)));
}

void ReplyEvents::markup(std::string_view words) {
  if (stops_.stopped()) return;
  content_held_.clear();
  release_content(stops_.finish());
  after_markup_ = true;
  if (words.empty()) return;
  release_content(paragraph_break(message_.content));
  release_content(words);
}

void ReplyEvents::call(ToolCall call) {
  markup({});
  if (stops_.stopped()) return;
  add(EventKind::call_start, call.name);
  add(EventKind::call_arguments, call.arguments);
  add(EventKind::call_end, {});
  message_.tool_calls.push_back(std::move(call));
}

void ReplyEvents::finish() {
  if (stops_.stopped()) return;
  release_content(stops_.push(std::exchange(content_held_, {})));
  release_content(stops_.finish());
}

}  // namespace kogia::chat
