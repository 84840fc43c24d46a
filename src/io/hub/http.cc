#include "io/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <exception>
#include <utility>

#include "base/ascii.h"
#include "base/fail.h"
#include "io/hub/errors.h"

namespace kogia::hub {
namespace {

constexpr int most_redirects = 10;

// "https://host:port/"
std::string origin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3)) + '/';
}

struct Transfer {
  CURL* curl;
  const Receiver* receive;
  const ProgressFn* on_progress;
  Response response{};
  std::exception_ptr failure{};

  // An exception must not unwind through libcurl's frames.
  template <class Action>
  bool guard(const Action& action) {
    try {
      if (!failure) action();
    } catch (...) {
      failure = std::current_exception();
    }
    return !failure;
  }

  void add_header(std::string_view line) {
    if (line.starts_with("HTTP/")) response.headers.clear();  // those were a proxy's
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    const std::string_view value = trimmed(line.substr(colon + 1), " \t\r\n");
    if (!value.empty()) response.headers[lower_ascii(line.substr(0, colon))] = value;
  }

  void add_body(std::string_view bytes) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (response.succeeded()) (*receive)(response, bytes);
  }
};

template <void (Transfer::*add)(std::string_view)>
std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.guard([&] { (transfer.*add)({data, size}); }) ? size : 0;
}

int on_tick(void* context, curl_off_t /*unused*/, curl_off_t /*unused*/, curl_off_t /*unused*/,
            curl_off_t /*unused*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  return transfer.guard(*transfer.on_progress) ? 0 : 1;
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* const curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) fail("cannot start libcurl");
  return curl;
}

}  // namespace

std::string Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

std::optional<std::chrono::seconds> Response::requested_wait() const {
  // As in "api";r=0;t=55: no requests remain for 55 seconds.
  std::string limit = header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view spent = ";r=0;t=";
  const std::size_t at = status == 429 ? limit.find(spent) : std::string::npos;
  const std::string retry = header("retry-after");
  Size wait = at == std::string::npos ? -1 : leading_number(limit.substr(at + spent.size()));
  if (wait < 0) wait = leading_number(retry);
  if (wait >= 0) return std::chrono::seconds(wait);

  const std::time_t date = curl_getdate(retry.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  const std::time_t sent = curl_getdate(header("date").c_str(), nullptr);  // our clock may be off
  return std::chrono::seconds(std::max<Size>(date - (sent < 0 ? std::time(nullptr) : sent), 0));
}

Http::Http(Settings settings, ProgressFn on_progress)
    : settings_(std::move(settings)),
      on_progress_(std::move(on_progress)),
      curl_(new_handle(), curl_easy_cleanup) {}

Response Http::head(const std::string& url) {
  return follow(url, {}, settings_.metadata_timeout, nullptr);
}

Response Http::get(const std::string& url, const std::string& range, std::chrono::seconds timeout,
                   const Receiver& receive) {
  return follow(url, range, timeout, &receive);
}

Response Http::follow(std::string url, const std::string& range, std::chrono::seconds timeout,
                      const Receiver* receive) {
  for (int hop = 0; hop <= most_redirects; ++hop) {
    Response response = exchange(url, range, timeout, receive);
    const bool describes_file = receive == nullptr && response.headers.contains("x-linked-size");
    if (response.redirect.empty() || describes_file) return response;
    url = response.redirect;
    if (!url.starts_with("https://") && !url.starts_with("http://")) {
      throw Unavailable("the hub redirects to " + printable_ascii(url) +
                        ", which is not a web address");
    }
  }
  throw Unavailable(fmt::format("{} redirects more than {} times", origin(url), most_redirects));
}

Response Http::exchange(const std::string& url, const std::string& range,
                        std::chrono::seconds timeout, const Receiver* receive) {
  CURL* const curl = curl_.get();
  Transfer transfer{curl, receive, &on_progress_};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const long seconds = timeout.count();

  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, receive == nullptr ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "kogia");
  if (!range.empty()) curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  if (!settings_.token.empty() && url.starts_with(origin(settings_.endpoint))) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  if (!settings_.certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.certificates.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &on_data<&Transfer::add_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &on_data<&Transfer::add_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);

  const CURLcode result = curl_easy_perform(curl);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  curl_easy_reset(curl);  // forgets the token and this frame's addresses, and keeps connections

  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (result != CURLE_OK) {
    throw Unreachable(fmt::format(
        "the connection to {} failed: {}", printable_ascii(origin(url)),
        printable_ascii(reason[0] != '\0' ? reason.data() : curl_easy_strerror(result))));
  }
  return std::move(transfer.response);
}

Size leading_number(std::string_view text) {
  Size number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string url_escape(std::string_view text, std::string_view keep) {
  std::string escaped;
  for (const char c : text) {
    const bool plain = is_ascii_word_character(c) || c == '-' || c == '.' ||
                       keep.find(c) != std::string_view::npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

}  // namespace kogia::hub
