#pragma once

#include <chrono>

#include "base/integers.h"

namespace kogia::server {

// docs/server.md states them all.
struct Limits {
  Size connections = 512;  // each has a thread; more wait to be accepted
  Size body_bytes = 64'000'000;
  Size all_body_bytes = 512'000'000;  // of the requests under way
  // For a request's head, for each 64 KiB of its body, and for a client to read on.
  std::chrono::milliseconds idle{60'000};
  std::chrono::milliseconds keep_alive{5'000};  // the longest silence in a stream
  std::chrono::milliseconds grace{2'000};       // for requests to finish when the server stops
};

constexpr Size most_head_bytes = 64 << 10;
constexpr Size large_body_bytes = 4'000'000;  // those above are parsed one at a time
constexpr Size most_counted_tokens = 4'000'000;

// How long any wait goes on before it looks for a reason to end.
constexpr std::chrono::milliseconds poll_interval(50);

}  // namespace kogia::server
