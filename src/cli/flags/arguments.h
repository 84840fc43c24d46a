#pragma once

#include <functional>

#include "kogia/cluster.h"
#include "kogia/error.h"

namespace kogia::cli {

// A command line that cannot be understood.
class UsageError : public Error {
 public:
  using Error::Error;
};

// This rank's part of the work that the command line asks for, ready to run.
std::function<void()> parse_arguments(int argc, const char* const* argv, Cluster& cluster);

}  // namespace kogia::cli
