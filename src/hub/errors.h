#pragma once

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

}  // namespace kogia::hub
