#pragma once

#include <string>

namespace kogia {

// What the launcher did with this process, in its own words. Each is empty where it does not say.
struct LaunchBinding {
  std::string policy;   // such as "CORE:IF-SUPPORTED"
  std::string mapping;  // such as "BYNODE:NOOVERSUBSCRIBE"
  std::string cpus;     // such as "0-3"
};

// Asks through the PMIx library that MPI has loaded, if there is one. Only for Open MPI's mpirun:
// another launcher may keep the caller waiting for keys that it does not have.
LaunchBinding launch_binding();

}  // namespace kogia
