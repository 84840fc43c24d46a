#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/integers.h"
#include "kogia/scheduler.h"

namespace kogia::server {

// The log and the metrics. Neither is ever given a prompt, a reply or an error's text, which may
// quote them.
class Log {
 public:
  using Sink = std::function<void(std::string_view line)>;

  explicit Log(Sink sink) : sink_(std::move(sink)) {}

  void note_once(const std::string& line);
  // Notes once that `name`, which a client chose, is a `kind` of thing that has no effect here.
  void note_left_out(std::string_view kind, std::string_view name);
  // `details`, unless empty, are logged.
  void count_request(std::string_view route, int status, std::string_view details);
  void count_first_token(double seconds);

  // In Prometheus' text format.
  std::string metrics(const SchedulerStatistics& scheduler, Size connections);

 private:
  static constexpr std::array first_token_bounds{0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 60.0, 600.0};

  Sink sink_;
  std::mutex mutex_;
  std::set<std::string> notes_;
  std::map<std::pair<std::string, int>, Size> requests_;
  std::array<Size, first_token_bounds.size()> first_tokens_within_{};
  Size first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace kogia::server
