#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "kogia/error.h"

namespace kogia::hub {

// The hub does not give what was asked for.
class Unavailable : public Error {
 public:
  using Error::Error;
};

// The same, for a reason that may pass: a dropped connection or a busy server.
class Unreachable : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

// The hub itself has said so.
class Busy : public Unreachable {
 public:
  Busy(const std::string& message, std::optional<std::chrono::seconds> wait)
      : Unreachable(message), wait_(wait) {}

  // How long it asks to be left alone.
  [[nodiscard]] std::optional<std::chrono::seconds> wait() const { return wait_; }

 private:
  std::optional<std::chrono::seconds> wait_;
};

}  // namespace kogia::hub
