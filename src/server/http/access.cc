#include "server/http/access.h"

#include <openssl/crypto.h>

#include "base/ascii.h"
#include "base/digest.h"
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

}  // namespace

Access::Access(const std::string& host, const std::string& key)
    : host_(lower_ascii(host)), key_digest_(key.empty() ? "" : digest_of(key)) {}

void Access::check_origin(const RequestHead& head) const {
  const std::string host = lower_ascii(head.header("host"));
  if (head.headers.contains("origin") && lower_ascii(head.header("origin")) != "http://" + host) {
    throw Refusal(403, "web pages may not call this server, and the request has a foreign Origin");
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
