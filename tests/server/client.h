#pragma once

#include <chrono>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "server/server.h"
#include "support/support.h"

namespace kogia::test {

struct HttpAnswer {
  int status = 0;  // 0 if the connection ended first
  std::string head;
  std::string body;

  [[nodiscard]] Json json() const { return Json::parse(body); }
  // The data of each server-sent event, but for [DONE].
  [[nodiscard]] std::vector<Json> events() const;
};

// Writes any bytes to a port of 127.0.0.1. A read that takes a minute fails the test.
class RawClient {
 public:
  explicit RawClient(int port);
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;
  ~RawClient();

  void send(std::string_view bytes) const;
  // Up to and with `mark`, or else all until the connection ends.
  std::string read_through(std::string_view mark);
  HttpAnswer read_answer();
  [[nodiscard]] bool hears_within(std::chrono::milliseconds time) const;

 private:
  bool receive();
  std::string read_bytes(std::size_t count);

  int socket_;
  std::string input_;
};

// `headers` are whole lines.
std::string http_request(std::string_view method, std::string_view path, std::string_view body = "",
                         std::string_view headers = "Host: localhost\r\n");

// A request for one token, in the form that `path` takes.
Json asking(std::string_view path, const std::string& text = "Hi");

class ServerFixture : public testing::Test {
 protected:
  // Without a model, it answers as while loading.
  void listen();
  void load(std::string_view model = "chat", const std::filesystem::path& chat_template = {});
  void start(std::string_view model = "chat");

  [[nodiscard]] HttpAnswer exchange(std::string_view request) const;
  [[nodiscard]] HttpAnswer post(std::string_view path, const Json& body) const;
  [[nodiscard]] Size metric(const std::string& name) const;
  // Waits until the metric is from `least` to `most`.
  void await_metric(const std::string& name, Size least, Size most) const;
  std::string log();

  server::ServerOptions options_{.port = 0};
  ModelOptions engine_{.threads = 1};
  std::optional<Model> model_;
  std::mutex log_mutex_;
  std::string log_;
  std::unique_ptr<server::Server> server_;
};

}  // namespace kogia::test
