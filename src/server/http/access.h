#pragma once

#include <set>
#include <string>
#include <vector>

#include "server/http/connection.h"

namespace kogia::server {

// Who may call the server. Its checks throw a Refusal.
class Access {
 public:
  // `host` is the name that it listens on. `key` is empty for none. A bad origin is an Error.
  Access(const std::string& host, const std::string& key, const std::vector<std::string>& origins);

  // Keeps other web pages out, and lets those of the allowed origins read the response.
  void check_origin(Connection& connection) const;
  // True if the request was a browser's CORS preflight, which carries no key.
  bool answer_preflight(Connection& connection) const;
  void check_key(const RequestHead& head) const;

 private:
  [[nodiscard]] bool has_allowed_origin(const RequestHead& head) const;

  std::string host_;
  std::string key_digest_;
  std::set<std::string> origins_;
};

}  // namespace kogia::server
