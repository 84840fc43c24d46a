#pragma once

#include "kogia/scheduler.h"
#include "server/api.h"

namespace kogia::server {

// Where orders are carried out.
struct Workshop {
  Scheduler& scheduler;
  Size context;
  Clock::duration keep_alive;
  Journal& journal;
};

// The one path from any API's orders to its writer. If it throws, the orders are cancelled.
void carry_out(Work& work, const Workshop& workshop, Connection& connection);

}  // namespace kogia::server
