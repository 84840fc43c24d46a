#pragma once

#include "kogia/scheduler.h"
#include "server/api.h"

namespace kogia::server {

// What every request shares.
struct ServerContext {
  Scheduler& scheduler;
  Size context;
  Clock::duration keep_alive;
  Log& log;
};

// The one path from any API's generations to its writer. If it throws, the generations are
// cancelled.
void run_generations(Work& work, const ServerContext& server, Connection& connection);

}  // namespace kogia::server
