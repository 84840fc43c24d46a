#include <cstdlib>
#include <string>

#include "base/fail.h"
#include "base/platform.h"
#include "kernels/prelude.h"

namespace kogia {

std::vector<const Kernels*> available_kernels() {
  [[maybe_unused]] const ProcessorFeatures has = processor_features();
  std::vector<const Kernels*> sets;
#if defined(__x86_64__)
  if (has.avx512) sets.push_back(&avx512::kernels);
  if (has.avx2) sets.push_back(&avx2::kernels);
#elif defined(__aarch64__)
  if (has.neon_dot) sets.push_back(&neon::kernels);
#endif
  sets.push_back(&plain::kernels);
  return sets;
}

const Kernels& default_kernels() {
  const char* const wanted = std::getenv("KOGIA_ISA");
  std::string names;
  for (const Kernels* set : available_kernels()) {
    if (wanted == nullptr || *wanted == 0 || set->name == wanted) return *set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set->name);
  }
  fail("KOGIA_ISA is '{}', but this processor runs only: {}", wanted, names);
}

}  // namespace kogia
