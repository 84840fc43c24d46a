#pragma once

#include <cstdlib>

namespace kogia::test {

// While it lives, new thread pools see the machine that this describes to hwloc.
class SyntheticMachine {
 public:
  explicit SyntheticMachine(const char* description) { setenv("HWLOC_SYNTHETIC", description, 1); }
  SyntheticMachine(const SyntheticMachine&) = delete;
  SyntheticMachine& operator=(const SyntheticMachine&) = delete;
  ~SyntheticMachine() { unsetenv("HWLOC_SYNTHETIC"); }
};

}  // namespace kogia::test
