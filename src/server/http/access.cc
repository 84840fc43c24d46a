#include "server/http/access.h"

#include <openssl/crypto.h>

#include "base/ascii.h"
#include "base/digest.h"
#include "base/fail.h"
#include "server/refusal.h"

namespace kogia::server {
namespace {

// Digests are compared, so that the time taken tells neither the key's bytes nor its length.
std::string digest_of(std::string_view key) {
  Digest digest = Digest::sha256();
  digest.add(key);
  return digest.finish();
}

std::string without_port(const std::string& host) {
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  return host.substr(0, host.find(':'));
}

// As a browser sends it. "null" is no origin, since any page can send that.
std::string origin_of(std::string_view given) {
  if (given == "*") return "*";
  std::string origin = lower_ascii(given.substr(0, given.size() - (given.ends_with('/') ? 1 : 0)));
  const std::size_t gap = origin.find("://");
  if (gap == 0 || gap == std::string::npos || gap + 3 == origin.size() ||
      origin.find_first_of("/*?#@, ", gap + 3) != std::string::npos) {
    fail(
        "--allow-origin takes a scheme, a host and any port, as in http://localhost:3000, not '{}'",
        printable_ascii(given));
  }
  const bool has_default_port = (origin.starts_with("http://") && origin.ends_with(":80")) ||
                                (origin.starts_with("https://") && origin.ends_with(":443"));
  if (has_default_port) origin.erase(origin.rfind(':'));
  return origin;
}

}  // namespace

Access::Access(const std::string& host, const std::string& key,
               const std::vector<std::string>& origins)
    : host_(lower_ascii(host)), key_digest_(key.empty() ? "" : digest_of(key)) {
  for (const std::string& origin : origins) origins_.insert(origin_of(origin));
  if (origins_.contains("*") && key.empty()) {
    fail("--allow-origin '*' lets in every page that you visit, so it needs an API key");
  }
}

bool Access::has_allowed_origin(const RequestHead& head) const {
  return head.headers.contains("origin") &&
         (origins_.contains("*") || origins_.contains(lower_ascii(head.header("origin"))));
}

bool Access::answer_preflight(Connection& connection) const {
  const RequestHead& head = connection.head();
  if (head.method != "OPTIONS" || !has_allowed_origin(head)) return false;
  connection.add_header("Access-Control-Allow-Methods", "GET, POST");
  connection.add_header("Access-Control-Allow-Headers",
                        head.header("access-control-request-headers"));
  connection.add_header("Access-Control-Allow-Private-Network", "true");
  connection.add_header("Access-Control-Max-Age", "600");
  connection.respond(200, "text/plain", "");
  return true;
}

void Access::check_origin(Connection& connection) const {
  const RequestHead& head = connection.head();
  const std::string host = lower_ascii(head.header("host"));
  if (has_allowed_origin(head)) {
    connection.add_header("Access-Control-Allow-Origin", head.header("origin"));
  } else if (head.headers.contains("origin") &&
             lower_ascii(head.header("origin")) != "http://" + host) {
    throw Refusal(403, "the request has a foreign Origin, which only --allow-origin lets in");
  }
  // A page whose own name has been pointed at 127.0.0.1 has the same origin as the server.
  if (!key_digest_.empty() || host.empty()) return;
  const std::string name = without_port(host);
  if (name != host_ && name != "localhost" && name != "127.0.0.1" && name != "::1") {
    throw Refusal(403, "the Host header must name localhost, unless the server has an API key");
  }
}

void Access::check_key(const RequestHead& head) const {
  if (key_digest_.empty()) return;
  const auto is_key = [&](std::string_view given) {
    return CRYPTO_memcmp(digest_of(given).data(), key_digest_.data(), key_digest_.size()) == 0;
  };
  const std::string authorization = head.header("authorization");
  const std::string_view scheme = "bearer ";
  if (lower_ascii(authorization).starts_with(scheme) &&
      is_key(authorization.substr(scheme.size()))) {
    return;
  }
  if (is_key(head.header("x-api-key"))) return;
  throw Refusal(401, "send the server's API key, as 'Authorization: Bearer KEY' or as x-api-key",
                "invalid_api_key");
}

}  // namespace kogia::server
