#include "comm/launch_binding.h"

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>

namespace kogia {
namespace {

// From PMIx's standard ABI. Packages of Open MPI do not all bring its header, and a program built
// with version 4 also runs with version 5.
struct PmixProcess {
  std::array<char, 256> job;
  std::uint32_t rank;
};
struct PmixValue {  // its start
  std::uint16_t type;
  char* string;
};
constexpr std::uint32_t pmix_whole_job = UINT32_MAX - 1;
constexpr std::uint16_t pmix_string = 3;

template <class... Args>
bool call_pmix(const char* name, Args... args) {
  const auto function = reinterpret_cast<int (*)(Args...)>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr && function(args...) == 0;
}

constexpr void* no_options = nullptr;

std::string pmix_text(const PmixProcess& process, const char* key) {
  PmixValue* value = nullptr;
  if (!call_pmix("PMIx_Get", &process, key, no_options, std::size_t{0}, &value)) return {};
  std::string text;
  if (value->type == pmix_string && value->string != nullptr) {
    text = value->string;
    std::free(value->string);
  }
  std::free(value);
  return text;
}

}  // namespace

LaunchBinding launch_binding() {
  PmixProcess self{};
  // PMIx counts its users, so this leaves MPI's connection open.
  if (!call_pmix("PMIx_Init", &self, no_options, std::size_t{0})) return {};
  const PmixProcess job{self.job, pmix_whole_job};
  LaunchBinding binding{pmix_text(job, "pmix.bindto"), pmix_text(job, "pmix.mapby"),
                        pmix_text(self, "pmix.cpuset")};
  call_pmix("PMIx_Finalize", no_options, std::size_t{0});
  binding.cpus.erase(0, binding.cpus.find(':') + 1);  // some versions write "hwloc:0-3"
  return binding;
}

}  // namespace kogia
