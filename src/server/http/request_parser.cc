// Boost.Beast is slow to compile, so no other file includes it, and this one takes only its parser.

#include "server/http/request_parser.h"

#include <fmt/format.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/ascii.h"
#include "base/fs/files.h"
#include "server/refusal.h"
#include "server/server_limits.h"

namespace kogia::server {

namespace http = boost::beast::http;

namespace {

std::string_view plain(boost::beast::string_view text) { return {text.data(), text.size()}; }

[[noreturn]] void refuse_long_head() {
  throw Refusal(431, fmt::format("the request's headers are over {} bytes", most_head_bytes));
}

}  // namespace

struct RequestParser::Beast {
  http::request_parser<http::string_body> parser;
  Size most_body_bytes = 0;
};

RequestParser::RequestParser(Size most_body_bytes) : beast_(std::make_unique<Beast>()) {
  beast_->most_body_bytes = most_body_bytes;
  beast_->parser.header_limit(most_head_bytes);
  beast_->parser.body_limit(most_body_bytes);
}

RequestParser::~RequestParser() = default;

void RequestParser::take(std::string& bytes) {
  const bool had_head = has_head();
  // Given a head in parts, Beast counts each part against the limit on its own.
  if (!had_head && bytes.find("\r\n\r\n") == std::string::npos) {
    if (std::ssize(bytes) > most_head_bytes) refuse_long_head();
    return;
  }
  std::size_t used = 0;
  boost::beast::error_code error;
  while (!error && used < bytes.size() && !is_done() && has_head() == had_head) {
    try {
      used += beast_->parser.put(boost::asio::buffer(bytes) + used, error);
    } catch (const std::length_error&) {
      refuse_long_head();
    }
  }
  bytes.erase(0, used);
  if (error == http::error::body_limit) {
    throw Refusal(413, "the request's body is over " + readable_bytes(beast_->most_body_bytes));
  }
  if (error == http::error::need_more) {
    if (std::ssize(bytes) > most_head_bytes) refuse_long_head();  // a chunk's, or the trailer
  } else if (error == http::error::header_limit) {
    refuse_long_head();
  } else if (error) {
    throw Refusal(400, "the request is not valid HTTP/1.1: " + error.message());
  }
}

bool RequestParser::has_head() const { return beast_->parser.is_header_done(); }
bool RequestParser::is_done() const { return beast_->parser.is_done(); }
std::string& RequestParser::body() { return beast_->parser.get().body(); }

RequestHead RequestParser::head() const {
  const auto& request = beast_->parser.get();
  const std::string_view target = plain(request.target());
  RequestHead head;
  head.method = plain(request.method_string());
  head.path = target.substr(0, target.find('?'));
  for (const auto& field : request) {
    std::string& value = head.headers[lower_ascii(plain(field.name_string()))];
    if (!value.empty()) value += ',';
    value += plain(field.value());
  }
  head.is_http_1_0 = request.version() == 10;
  head.keep_alive = beast_->parser.keep_alive() && !head.is_http_1_0;
  head.expects_continue = lower_ascii(head.header("expect")) == "100-continue";
  // Beast would take such a body for the next request.
  if (head.headers.contains("transfer-encoding") && !beast_->parser.chunked()) {
    throw Refusal(400, "the only Transfer-Encoding that is understood is chunked");
  }
  return head;
}

std::string reason_phrase(int status) {
  return std::string(plain(http::obsolete_reason(static_cast<http::status>(status))));
}

}  // namespace kogia::server
