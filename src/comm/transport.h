#pragma once

#include <functional>

#include "comm/rank_message.h"

namespace kogia {

// Moves messages between ranks without waiting. Any thread may call it, but one at a time.
class Transport {
 public:
  using Deliver = std::function<void(int from, int tag, RankMessage)>;

  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int ranks() const = 0;

  virtual void send(int to, int tag, RankMessage message) = 0;
  // Nothing moves between calls. Each rank's messages are delivered in the order that it sent them.
  virtual void advance(const Deliver& deliver) = 0;
  [[nodiscard]] virtual bool is_sending() const = 0;
  [[nodiscard]] virtual bool is_receiving() const = 0;
  // Returns when all ranks have called it.
  virtual void finish() = 0;
};

// Fails in a build without MPI.
std::unique_ptr<Transport> open_transport();

}  // namespace kogia
