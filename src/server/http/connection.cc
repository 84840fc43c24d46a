#include "server/http/connection.h"

#include <fmt/format.h>

#include "server/refusal.h"

namespace kogia::server {
namespace {

constexpr Size body_step = 64 << 10;
constexpr std::chrono::seconds longest_lingering(2);

}  // namespace

Connection::Connection(Socket socket, SharedState& shared)
    : socket_(std::move(socket)), shared_(shared) {}

Connection::~Connection() { release_body(); }

void Connection::release_body() {
  if (parser_) std::string().swap(parser_->body());
  shared_.body_bytes -= std::exchange(counted_bytes_, 0);
}

void Connection::read_head() {
  release_body();
  head_ = {};
  added_headers_.clear();
  streaming_ = false;
  RequestParser& parser = parser_.emplace(shared_.limits.body_bytes);
  const Clock::time_point deadline = Clock::now() + shared_.limits.idle;
  for (parser.take(input_); !parser.has_head(); parser.take(input_)) await_input(deadline);
  head_ = parser.head();
}

std::string Connection::read_body() {
  if (!parser_) throw Hangup();
  RequestParser& parser = *parser_;
  if (head_.expects_continue && !parser.is_done()) write("HTTP/1.1 100 Continue\r\n\r\n");
  Clock::time_point deadline = Clock::now() + shared_.limits.idle;
  while (true) {
    parser.take(input_);
    const Size before = std::exchange(counted_bytes_, std::ssize(parser.body()));
    if ((shared_.body_bytes += counted_bytes_ - before) > shared_.limits.all_body_bytes) {
      throw Refusal(503, "too many large requests are under way: send this one again later");
    }
    if (parser.is_done()) break;
    if (counted_bytes_ / body_step > before / body_step) {
      deadline = Clock::now() + shared_.limits.idle;
    }
    await_input(deadline);
  }
  last_activity_ = Clock::now();
  return std::move(parser.body());
}

void Connection::add_header(std::string_view name, std::string_view value) {
  added_headers_ += fmt::format("{}: {}\r\n", name, value);
}

void Connection::respond(int status, std::string_view content_type, std::string_view body) {
  release_body();  // a refused one must not count while the connection lingers
  write(fmt::format("{}Content-Length: {}\r\n\r\n{}", response_head(status, content_type),
                    body.size(), head_.method == "HEAD" ? "" : body));
}

void Connection::send_event(std::string_view name, std::string_view data) {
  if (!std::exchange(streaming_, true)) {
    // nginx holds a response back unless it is told not to.
    write(fmt::format("{}X-Accel-Buffering: no\r\n{}\r\n", response_head(200, "text/event-stream"),
                      head_.is_http_1_0 ? "" : "Transfer-Encoding: chunked\r\n"));
  }
  if (!name.empty()) events_ += fmt::format("event: {}\n", name);
  events_ += fmt::format("data: {}\n\n", data);
}

void Connection::flush_events() {
  if (events_.empty()) return;
  const std::string events = std::exchange(events_, {});
  write(head_.is_http_1_0 ? events : fmt::format("{:x}\r\n{}\r\n", events.size(), events));
  last_activity_ = Clock::now();
}

void Connection::end_events() {
  flush_events();
  if (!head_.is_http_1_0) write("0\r\n\r\n");
}

void Connection::throw_if_gone() {
  // The end of the input may lie behind a request that was sent early.
  while (std::ssize(input_) < most_head_bytes && socket_.receive(input_)) {
  }
}

bool Connection::takes_another_request() const {
  return head_.keep_alive && parser_ && parser_->is_done() && !shared_.stopping;
}

void Connection::linger() {
  socket_.end_sending();
  const Clock::time_point deadline = Clock::now() + longest_lingering;
  while (true) {  // until Hangup
    input_.clear();
    await_input(deadline);
  }
}

void Connection::await_input(Clock::time_point deadline) {
  while (Clock::now() < deadline && !shared_.stopping) {
    if (socket_.await_input() && socket_.receive(input_)) return;
  }
  throw Hangup();
}

void Connection::write(std::string_view bytes) {
  Clock::time_point last_progress = Clock::now();
  while (!bytes.empty()) {
    if (socket_.send(bytes)) {
      last_progress = Clock::now();
    } else if (!socket_.await_writable()) {
      if (shared_.stopping || Clock::now() - last_progress > shared_.limits.idle) throw Hangup();
    }
  }
}

std::string Connection::response_head(int status, std::string_view content_type) const {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\n"
      "X-Content-Type-Options: nosniff\r\n{}{}{}{}",
      status, reason_phrase(status), content_type, added_headers_,
      status == 401 ? "WWW-Authenticate: Bearer\r\n" : "",
      status >= 503 ? "Retry-After: 1\r\n" : "",
      takes_another_request() ? "" : "Connection: close\r\n");
}

}  // namespace kogia::server
