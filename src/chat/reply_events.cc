#include "chat/reply_events.h"

#include <algorithm>

#include "chat/json_text.h"

namespace kogia::chat {

using EventKind = ReplyEvent::Kind;

std::string hold_newlines(std::string& held, std::string_view text, std::size_t count) {
  std::string all = held.append(text);
  const std::size_t newlines = std::min(count, all.size() - (all.find_last_not_of('\n') + 1));
  held.assign(newlines, '\n');
  all.resize(all.size() - newlines);
  return all;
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
  if (after_markup_) text = trimmed_start(text, white_space);
  after_markup_ = after_markup_ && text.empty();
  if (filter == Filter::text_as_reasoning) reasoning(text);
  if (filter != Filter::none || over()) return;
  const std::size_t gap = syntax_.calls != nullptr ? syntax_.calls->gap.size() : 0;
  release_content(stops_.push(hold_newlines(content_held_, text, gap)));
}

void ReplyEvents::markup() {
  if (over()) return;
  content_held_.clear();
  release_content(stops_.finish());
  after_markup_ = true;
}

void ReplyEvents::start_call(std::string_view name) {
  markup();
  if (over() || name.empty() || filter == Filter::text_as_reasoning ||
      std::ssize(message_.tool_calls) >= syntax_.most_calls) {
    return;
  }
  call_ = {.name = std::string(name)};
  add(EventKind::call_start, name);
}

void ReplyEvents::arguments(std::string_view text) {
  if (!call_) return;
  call_->arguments += text;
  add(EventKind::call_arguments, text);
}

void ReplyEvents::end_call() {
  if (!call_) return;
  if (!spaced_object(call_->arguments)) return abandon_call();
  message_.tool_calls.push_back(std::move(*call_));
  call_.reset();
  add(EventKind::call_end, {});
}

void ReplyEvents::abandon_call() {
  abandoned_ = abandoned_ || call_.has_value();
  call_.reset();
}

void ReplyEvents::finish() {
  if (over()) return;
  release_content(stops_.push(std::exchange(content_held_, {})));
  release_content(stops_.finish());
}

}  // namespace kogia::chat
