#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/request_parser.h"
#include "server/http/socket.h"
#include "server/server_limits.h"

namespace kogia::server {

using Clock = std::chrono::steady_clock;

// What all of a server's connections share.
struct SharedState {
  Limits limits;
  std::atomic<bool> stopping = false;
  std::atomic<Size> body_bytes = 0;
};

// One client's requests and their responses, in turn. Any call may throw Hangup.
class Connection {
 public:
  Connection(Socket socket, SharedState& shared);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Waits for the next request. Both throw a Refusal for a bad one.
  void read_head();
  std::string read_body();
  [[nodiscard]] const RequestHead& head() const { return head_; }

  // For the response to this request, whatever it turns out to be.
  void add_header(std::string_view name, std::string_view value);
  void respond(int status, std::string_view content_type, std::string_view body);

  // Server-sent events. The first one sent begins a response with status 200.
  void send_event(std::string_view name, std::string_view data);
  void flush_events();
  void end_events();
  [[nodiscard]] bool is_streaming() const { return streaming_; }
  [[nodiscard]] Clock::duration silence() const { return Clock::now() - last_activity_; }

  void throw_if_gone();
  [[nodiscard]] bool takes_another_request() const;
  // Closing with unread input would reset the connection, and could lose the last response.
  [[noreturn]] void linger();

 private:
  void release_body();
  void await_input(Clock::time_point deadline);
  void write(std::string_view bytes);
  [[nodiscard]] std::string response_head(int status, std::string_view content_type) const;

  Socket socket_;
  SharedState& shared_;
  std::string input_;
  std::optional<RequestParser> parser_;
  RequestHead head_;
  std::string added_headers_;
  Size counted_bytes_ = 0;  // in SharedState::body_bytes
  bool streaming_ = false;
  std::string events_;  // not yet written
  Clock::time_point last_activity_;
};

}  // namespace kogia::server
