#include "server/http/acceptor.h"

#include <list>

namespace kogia::server {
namespace {

struct ConnectionThread {
  std::thread thread;
  std::atomic<bool> has_ended = false;
};

}  // namespace

Acceptor::Acceptor(Socket listener, const Limits& limits, Handler serve_request)
    : traffic_{limits},
      serve_request_(std::move(serve_request)),
      thread_([this, socket = std::move(listener)]() mutable { accept_all(std::move(socket)); }) {}

Acceptor::~Acceptor() {
  traffic_.stopping = true;
  thread_.join();
}

void Acceptor::drain() {
  traffic_.stopping = true;
  const Clock::time_point deadline = Clock::now() + traffic_.limits.grace;
  while (connections_ > 0 && Clock::now() < deadline) std::this_thread::sleep_for(glance / 5);
}

void Acceptor::accept_all(std::optional<Socket> listener) {
  std::list<ConnectionThread> threads;
  while (listener && !traffic_.stopping) {
    threads.remove_if([](ConnectionThread& one) {
      if (!one.has_ended) return false;
      one.thread.join();
      return true;
    });
    connections_ = std::ssize(threads);
    if (connections_ >= traffic_.limits.connections) {
      std::this_thread::sleep_for(glance);
    } else if (std::optional<Socket> socket = listener->accept()) {
      ConnectionThread& added = threads.emplace_back();
      try {
        added.thread = std::thread([this, &added, accepted = std::move(*socket)]() mutable {
          converse(std::move(accepted));
          added.has_ended = true;
        });
      } catch (const std::system_error&) {
        threads.pop_back();  // the system has no thread to spare, so this client is turned away
      }
    }
  }
  listener.reset();
  for (ConnectionThread& one : threads) one.thread.join();
  connections_ = 0;
}

void Acceptor::converse(Socket socket) {
  try {
    Connection connection(std::move(socket), traffic_);
    do {
      serve_request_(connection);
    } while (connection.takes_another_request());
    connection.linger();
  } catch (const std::exception&) {
    // A Hangup, or no memory even for an error's text. Either way the connection just ends.
    return;
  }
}

}  // namespace kogia::server
