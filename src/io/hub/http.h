#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/integers.h"
#include "io/hub/settings.h"

namespace kogia::hub {

struct Response {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // names in lower case
  std::string redirect;                                     // an absolute URL, if any

  // Empty if there is none.
  [[nodiscard]] std::string header(std::string_view name) const;
  // From the hub's RateLimit header, or Retry-After as seconds or a date.
  [[nodiscard]] std::optional<std::chrono::seconds> requested_wait() const;
  [[nodiscard]] bool succeeded() const { return status / 100 == 2; }
};

// Takes the body of a successful response, piece by piece.
using Receiver = std::function<void(const Response&, std::string_view bytes)>;
// Called at least once a second during any wait, and may throw to end it.
using ProgressFn = std::function<void()>;

// Requests over connections that stay open. A failed connection throws Unreachable; a status is
// the caller's to judge. The token goes only to the endpoint's own scheme, host and port.
class Http {
 public:
  Http(Settings settings, ProgressFn on_progress);

  // Stops at a redirect to storage, because that one carries the file's hash and size.
  Response head(const std::string& url);
  // `range` is "FIRST-LAST" in bytes, or empty for all.
  Response get(const std::string& url, const std::string& range, std::chrono::seconds timeout,
               const Receiver& receive);

 private:
  Response follow(std::string url, const std::string& range, std::chrono::seconds timeout,
                  const Receiver* receive);
  Response exchange(const std::string& url, const std::string& range, std::chrono::seconds timeout,
                    const Receiver* receive);

  Settings settings_;
  ProgressFn on_progress_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// The number that `text` starts with, or -1.
Size leading_number(std::string_view text);

// Percent-encodes all but unreserved characters and those in `keep`.
std::string url_escape(std::string_view text, std::string_view keep = {});

}  // namespace kogia::hub
