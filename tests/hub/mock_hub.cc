#include "mock_hub.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <sstream>
#include <utility>

#include "base/digest.h"
#include "base/fail.h"

namespace kogia::test {

LoopbackServer::LoopbackServer(std::function<Reply(const Request&)> answer)
    : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  std::signal(SIGPIPE, SIG_IGN);  // clients hang up on purpose
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_, generic, size) != 0 || listen(listener_, 16) != 0 ||
      getsockname(listener_, generic, &size) != 0 || pipe(stop_pipe_.data()) != 0) {
    fail("cannot listen on loopback");
  }
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    std::array<pollfd, 2> waits{{{listener_, POLLIN, 0}, {stop_pipe_[0], POLLIN, 0}}};
    while (poll(waits.data(), waits.size(), -1) > 0 && waits[1].revents == 0) {
      const int connection = accept(listener_, nullptr, nullptr);
      serve(connection);
      close(connection);
    }
  });
}

LoopbackServer::~LoopbackServer() {
  close(stop_pipe_[1]);
  thread_.join();
  close(stop_pipe_[0]);
  close(listener_);
}

std::vector<Request> LoopbackServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void LoopbackServer::serve(int connection) {
  std::string text;
  for (char c = 0; !text.ends_with("\r\n\r\n"); text += c) {
    if (read(connection, &c, 1) != 1) return;
  }
  Request request;
  std::istringstream lines(text);
  lines >> request.method >> request.target;
  for (std::string line; std::getline(lines, line, '\r'); lines.ignore()) {
    if (line.starts_with("Authorization: ")) request.authorization = line.substr(15);
    if (!line.starts_with("Range: bytes=")) continue;
    request.range_start = std::stoll(line.substr(13));
    if (!line.ends_with('-')) request.range_end = std::stoll(line.substr(line.find('-') + 1)) + 1;
  }
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }
  Reply reply = answer_(request);
  reply.headers.emplace("Content-Length", std::to_string(reply.body.size()));
  std::string out = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\n", reply.status);
  for (const auto& [name, value] : reply.headers) out += fmt::format("{}: {}\r\n", name, value);
  out += "\r\n";
  if (request.method == "GET") out += reply.body.substr(0, reply.cut_after);
  send(connection, out.data(), out.size(), 0);
}

namespace {

bool is_large(std::string_view name) {
  return name.ends_with(".safetensors") || name.ends_with(".gguf");
}

}  // namespace

std::string MockHub::hash_of(const std::string& name) const {
  const std::string& bytes = files.at(name);
  auto digest = is_large(name) ? Digest::sha256() : Digest::git_blob(std::ssize(bytes));
  digest.add(bytes);
  return digest.finish();
}

Reply MockHub::answer(const Request& request) const {
  Reply reply = route(request);
  tamper(request, reply);
  return reply;
}

Reply MockHub::route(const Request& request) const {
  std::string rest;
  const auto under = [&](const std::string& prefix) {
    if (request.target.starts_with(prefix)) rest = request.target.substr(prefix.size());
    return request.target.starts_with(prefix);
  };
  if (under("/api/models/owner/model/revision/")) {
    if (rest != "main" && rest != "refs%2Fpr%2F1" && rest != commit) {
      return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    }
    std::string siblings;
    for (const auto& [name, bytes] : files) {
      siblings += fmt::format(R"({}{{"rfilename": "{}"}})", siblings.empty() ? "" : ",", name);
    }
    return {.body = fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit, siblings)};
  }
  if (under("/owner/model/resolve/" + commit + "/")) {
    if (!files.contains(rest)) return {404, {{"X-Error-Code", "EntryNotFound"}}};
    if (!is_large(rest)) return {307, {{"Location", "/small/" + rest}}, "Moved"};
    return {302,
            {{"Location", storage.url() + "/large/" + rest},
             {"X-Linked-ETag", '"' + hash_of(rest) + '"'},
             {"X-Linked-Size", std::to_string(files.at(rest).size())}},
            "Found"};
  }
  if (under("/small/") || under("/large/")) {
    const std::string& bytes = files.at(rest);
    if (request.method == "GET" && is_large(rest) && request.range_end < 0) return {400};
    if (request.range_start < 0) return {200, {{"ETag", "W/\"" + hash_of(rest) + '"'}}, bytes};
    const Size end = std::min<Size>(request.range_end, std::ssize(bytes));
    return {206,
            {{"Content-Range",
              fmt::format("bytes {}-{}/{}", request.range_start, end - 1, bytes.size())}},
            bytes.substr(request.range_start, end - request.range_start)};
  }
  return {401};
}

}  // namespace kogia::test
