#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/integers.h"

namespace kogia::test {

struct Request {
  std::string method;
  std::string target;
  std::string authorization;
  Size range_start = -1;
  Size range_end = -1;  // past the last byte; -1 if it is open
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers{};
  std::string body{};
  Size cut_after = -1;  // bytes of the body to send before hanging up
};

// HTTP on a free loopback port, one request to a connection.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<Reply(const Request&)> answer);
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer();

  [[nodiscard]] const std::string& url() const { return url_; }
  // Those since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(int connection);

  std::function<Reply(const Request&)> answer_;
  int listener_;
  std::array<int, 2> stop_pipe_{};
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

// The model "owner/model" as the real hub serves it: weights by a redirect to storage at
// another origin, only in bounded ranges, and other files by a relative redirect.
class MockHub {
 public:
  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;
  // Changes replies before they are sent.
  std::function<void(const Request&, Reply&)> tamper = [](const Request&, Reply&) {};

  LoopbackServer storage{[this](const Request& request) { return answer(request); }};
  LoopbackServer site{[this](const Request& request) { return answer(request); }};

  [[nodiscard]] std::string hash_of(const std::string& name) const;

 private:
  [[nodiscard]] Reply answer(const Request& request) const;
  [[nodiscard]] Reply route(const Request& request) const;
};

}  // namespace kogia::test
