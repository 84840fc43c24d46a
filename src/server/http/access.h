#pragma once

#include <string>

#include "server/http/request_parser.h"

namespace kogia::server {

// Who may call the server. Its checks throw a Refusal.
class Access {
 public:
  // `host` is the name that it listens on. `key` is empty for none.
  Access(const std::string& host, const std::string& key);

  // Keeps web pages out.
  void check_origin(const RequestHead& head) const;
  void check_key(const RequestHead& head) const;

 private:
  std::string host_;
  std::string key_digest_;
};

}  // namespace kogia::server
