#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace kogia::server {

struct RequestHead {
  std::string method{};
  std::string path{};  // without the query
  // Names are in lower case, and the values of a repeated one are joined by commas.
  std::map<std::string, std::string> headers{};
  bool is_http_1_0 = false;
  bool keep_alive = false;
  bool expects_continue = false;

  // Empty if it is absent.
  [[nodiscard]] std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// Reads one HTTP/1 request from bytes, however they are cut.
class RequestParser {
 public:
  explicit RequestParser(Size most_body_bytes);
  ~RequestParser();

  // Removes from `bytes` what it can use, stopping after the head and after the body. A malformed
  // or oversized request is a Refusal.
  void take(std::string& bytes);

  [[nodiscard]] bool has_head() const;
  [[nodiscard]] bool is_done() const;
  [[nodiscard]] RequestHead head() const;
  std::string& body();  // so far

 private:
  struct Beast;
  std::unique_ptr<Beast> beast_;
};

// Such as "Not Found".
std::string reason_phrase(int status);

}  // namespace kogia::server
